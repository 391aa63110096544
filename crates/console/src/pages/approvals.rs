//! Calls that wait for a person.

use axum::extract::Query;
use axum::http::StatusCode;
use axum::{Extension, Form};
use guardrails_gate::ledger::{Approval, Choice};
use guardrails_gate::visible;
use maud::html;
use serde::Deserialize;

use super::Notice;
use super::layout::{Page, Section, View};
use super::parts::{self, Card, Paging};
use crate::State;
use crate::access::Visitor;

pub const SECTION: Section = Section {
    path: "approvals",
    title: "Approvals",
    purpose: "These calls have not run. Each waits for your answer.",
    icon: "M4 13l2.5-8h11L20 13v6H4zM4 13h5l1 2.5h4l1-2.5h5",
};

#[derive(Deserialize)]
pub struct Opened {
    /// The approval that the tab was opened for.
    first: Option<String>,
}

pub async fn page(mut view: View, paging: Query<Paging>, opened: Query<Opened>) -> Page {
    view.all.approvals.sort_by_key(|approval| Some(&approval.id) != opened.first.as_ref());
    let approvals = &view.all.approvals;
    let empty = ["Nothing is waiting", "A call that needs your approval will appear here."];
    let cards = parts::cards(&view.visitor, paging.of(approvals).map(card), empty);
    SECTION.page(&view, paging.pager(approvals.len()), cards)
}

fn card(approval: &Approval) -> Card {
    let evidence = approval.evidence();
    let body = html! {
        section {
            h3 { "Why you are asked" }
            ul { @for concern in &approval.concerns { li { (concern) } } }
        }
        @if !evidence.is_empty() {
            section.evidence {
                h3 { "Evidence" }
                ul { @for line in &evidence { li { (visible(line)) } } }
            }
        }
        @if let Some(diff) = approval.diff() { (parts::diff("Changes to this server's tools", diff)) }
        (parts::plain_text("Arguments", &approval.arguments))
    };
    let button = |class: &str, choice: Choice| {
        let label = approval.describe(choice);
        html! { button class=(class) name="choice" value=(choice) { (visible(&label)) } }
    };
    let buttons = html! {
        @for &choice in &approval.choices {
            @match choice {
                Choice::Approve => (button("primary", choice)),
                Choice::Deny => (button("danger", choice)),
                _ => div { (button("further", choice)) },
            }
        }
    };
    Card {
        key: approval.id.clone(),
        title: parts::tool_name(&approval.server, &approval.tool),
        facts: html! { (parts::agent(&approval.agent)) (parts::time(approval.at)) },
        body,
        buttons,
    }
}

#[derive(Deserialize)]
pub struct Answer {
    key: String,
    choice: Choice,
}

pub async fn answer(
    console: State,
    visitor: Extension<Visitor>,
    Form(Answer { key, choice }): Form<Answer>,
) -> Result<Notice, Notice> {
    let ledger = &console.ledger;
    let late =
        || Notice::stale(&visitor, "Too late: it was already answered, withdrawn or expired.");
    let pending = ledger.pending().await?;
    let approval = pending.iter().find(|approval| approval.id == key).ok_or_else(late)?;
    if !approval.choices.contains(&choice) {
        return Err(Notice::new(StatusCode::BAD_REQUEST, "That answer was not offered."));
    }
    if !ledger.answer(approval, choice, &visitor.name).await? {
        return Err(late());
    }
    let outcome = match choice {
        Choice::Deny => "Denied.",
        Choice::ApproveAndResume if ledger.suspicion(&approval.agent).await?.is_some() => {
            "Approved. Its grants stay paused, as it has read more flagged text since."
        }
        _ => "Approved. If the agent has stopped waiting, have it repeat the call.",
    };
    Ok(Notice::done(&visitor, outcome))
}
