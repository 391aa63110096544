//! Finds the links in a ticket.

use std::collections::HashSet;

use linkify::{LinkFinder, LinkKind};
use url::Url;

/// The distinct links in `text`, in order.
pub(crate) fn find(text: &str) -> Vec<Url> {
    let mut seen = HashSet::new();
    LinkFinder::new()
        .kinds(&[LinkKind::Url])
        .url_must_have_scheme(false)
        .links(text)
        .filter_map(|link| parse(link.as_str()))
        .filter(|url| seen.insert(url.clone()))
        .collect()
}

/// Parses a link into the form in which links are compared. It must have a scheme, or start with
/// `www.`.
pub(crate) fn parse(link: &str) -> Option<Url> {
    let link = link.trim();
    let mut url = if link.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("www.")) {
        Url::parse(&format!("https://{link}")).ok()?
    } else {
        Url::parse(link).ok().filter(Url::has_authority)?
    };
    // A fragment is never sent to the server, so it makes no difference.
    url.set_fragment(None);
    Some(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_are_found_as_people_write_them() {
        for (text, links) in [
            ("See https://example.com/a.", &["https://example.com/a"][..]),
            (
                "(https://example.com/a_(b)), <HTTP://EXAMPLE.com>",
                &["https://example.com/a_(b)", "http://example.com/"],
            ),
            ("[log](https://example.com/l?a=1&b=2#top)", &["https://example.com/l?a=1&b=2"]),
            ("www.example.com/x and https://www.example.com/x", &["https://www.example.com/x"]),
            ("README.md, me@example.com and example.com:80", &[]),
        ] {
            assert_eq!(find(text).iter().map(Url::as_str).collect::<Vec<_>>(), links, "{text}");
        }
    }
}
