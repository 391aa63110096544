//! Passages that a person has dismissed or released, and the way to undo that.

use guardrails_gate::ledger::{FalseAlarm, Item, Judged};
use maud::html;

use super::document::Page;
use super::layout::View;
use super::notice::Asked;
use super::parts::{self, Card, Paging};
use super::sections::FALSE_ALARMS;
use super::text;

pub async fn page(mut view: View, Asked(paging): Asked<Paging>) -> Page {
    view.inbox.false_alarms.reverse();
    let alarms = &view.inbox.false_alarms;
    let empty = ["No false alarms", "A passage that you dismiss or release will appear here."];
    let cards = parts::cards(&view.visitor, paging.of(alarms).map(card), empty);
    FALSE_ALARMS.page(&view, paging.pager(alarms.len()), cards)
}

fn card(alarm: &FalseAlarm) -> Card<'_> {
    Card {
        item: Item::FalseAlarm(alarm),
        title: text::line(&alarm.clearance.to_string()),
        facts: html! {
            @if let Some(Judged { by, at, .. }) = &alarm.decision {
                span { "By " (text::line(by)) }
                (parts::time(*at))
            }
        },
        body: html! {
            @if let Some(Judged { passage, source, .. }) = &alarm.decision {
                (text::passage("Passage", source, passage))
            }
        },
    }
}
