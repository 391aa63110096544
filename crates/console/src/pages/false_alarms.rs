//! Passages that a person has dismissed or released, and the way to undo that.

use axum::extract::Query;
use guardrails_gate::ledger::{FalseAlarm, Item, Judged};
use guardrails_gate::visible;
use maud::html;

use super::document::Page;
use super::layout::View;
use super::parts::{self, Card, Paging};
use super::sections::FALSE_ALARMS;

pub async fn page(view: View, paging: Query<Paging>) -> Page {
    let alarms = &view.inbox.false_alarms;
    let empty = ["No false alarms", "A passage that you dismiss or release will appear here."];
    let cards = parts::cards(&view.visitor, paging.of(alarms.iter().rev()).map(card), empty);
    FALSE_ALARMS.page(&view, paging.pager(alarms.len()), cards)
}

fn card(alarm: &FalseAlarm) -> Card<'_> {
    Card {
        item: Item::FalseAlarm(alarm),
        title: html! { (alarm.clearance) },
        facts: html! {
            @if let Some(Judged { by, at, .. }) = &alarm.decision {
                span { "By " bdi { (visible(by)) } }
                (parts::time(*at))
            }
        },
        body: html! {
            @if let Some(Judged { passage, source, .. }) = &alarm.decision {
                (parts::passage("Passage", source, passage))
            }
        },
    }
}
