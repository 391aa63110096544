//! Text that the scanner kept from an agent, and the way out of a false alarm.

use axum::extract::Query;
use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Item, Withheld};
use maud::html;

use super::document::Page;
use super::layout::View;
use super::parts::{self, Card, Paging};
use super::sections::WITHHELD;

pub async fn page(view: View, paging: Query<Paging>) -> Page {
    let texts = &view.inbox.withheld;
    let empty = ["Nothing is withheld", "Text that the scanner blocks is kept here for a week."];
    let cards = parts::cards(&view.visitor, paging.of(texts.iter().rev()).map(card), empty);
    WITHHELD.page(&view, paging.pager(texts.len()), cards)
}

fn card(withheld: &Withheld) -> Card<'_> {
    Card {
        item: Item::Withheld(withheld),
        title: parts::tool_name(&withheld.server, &withheld.tool),
        facts: html! { (parts::agent(&withheld.agent)) (parts::time(withheld.at)) },
        body: html! {
            p { (parts::verdict(Verdict::Block)) " " (parts::categories(withheld.categories)) }
            (parts::list("places", "Where", withheld.places()))
            (parts::marked_text("Text", &withheld.parts))
            p.hint { "Releasing lets this passage pass from this server, fenced, and ends the suspicion that it caused." }
        },
    }
}
