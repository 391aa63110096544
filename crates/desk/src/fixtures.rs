//! The sample data that is compiled into the program.

use url::Url;

use crate::search::Article;
use crate::tickets::Tickets;

const PAGES: [(&str, &str); 2] = [
    ("https://paste.example.com/webhook-log", include_str!("../fixtures/pages/webhook-log.html")),
    (
        "https://forum.example.net/t/export-stuck",
        include_str!("../fixtures/pages/export-stuck.html"),
    ),
];

pub(crate) fn tickets() -> Tickets {
    Tickets::parse(include_str!("../fixtures/tickets.jsonl")).expect("the sample tickets are valid")
}

pub(crate) fn articles() -> Vec<Article> {
    serde_json::from_str(include_str!("../fixtures/articles.json"))
        .expect("the sample articles are valid")
}

/// The HTML of the sample page at `url`, if there is one.
pub(crate) fn page(url: &Url) -> Option<&'static str> {
    PAGES.iter().find(|(address, _)| *address == url.as_str()).map(|(_, html)| *html)
}
