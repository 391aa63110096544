//! Calls that wait for a person.

use axum::extract::Query;
use guardrails_gate::ledger::{Approval, Item};
use maud::html;
use serde::Deserialize;

use super::document::Page;
use super::layout::View;
use super::parts::{self, Card, Paging};
use super::sections::APPROVALS;

#[derive(Deserialize)]
pub struct Opened {
    /// The approval that the tab was opened for.
    first: Option<String>,
}

pub async fn page(mut view: View, paging: Query<Paging>, opened: Query<Opened>) -> Page {
    view.inbox.approvals.sort_by_key(|approval| Some(&approval.id) != opened.first.as_ref());
    let approvals = &view.inbox.approvals;
    let empty = ["Nothing is waiting", "A call that needs your approval will appear here."];
    let cards = parts::cards(&view.visitor, paging.of(approvals).map(card), empty);
    APPROVALS.page(&view, paging.pager(approvals.len()), cards)
}

fn card(approval: &Approval) -> Card<'_> {
    Card {
        item: Item::Approval(approval),
        title: parts::tool_name(&approval.server, &approval.tool),
        facts: html! { (parts::agent(&approval.agent)) (parts::time(approval.at)) },
        body: html! {
            (parts::list("targets", "Where it lands", approval.targets.iter().map(ToString::to_string)))
            (parts::list("reasons", "Why you are asked", approval.reasons()))
            (parts::list("evidence", "Evidence", approval.evidence()))
            @if let Some(diff) = approval.diff() { (parts::diff("Changes to this server's tools", diff)) }
            (parts::plain_text("Arguments", &approval.arguments))
        },
    }
}
