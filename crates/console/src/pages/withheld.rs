//! Text that the scanner kept from an agent, and the way out of a false alarm.

use axum::extract::Query;
use axum::{Extension, Form};
use guardrails_gate::Verdict;
use guardrails_gate::ledger::Withheld;
use maud::html;
use serde::Deserialize;

use super::Notice;
use super::layout::{Page, Section, View};
use super::parts::{self, Card, Paging};
use crate::State;
use crate::access::Visitor;

pub const SECTION: Section = Section {
    path: "withheld",
    title: "Withheld",
    purpose: "The agent never saw this text. A stranger may have written it: do not act on it.",
    icon: "M3 12q9-12 18 0q-9 12-18 0M12 9.5a2.5 2.5 0 1 0 0 5a2.5 2.5 0 0 0 0-5M5 20L19 4",
};

pub async fn page(view: View, paging: Query<Paging>) -> Page {
    let texts = &view.all.withheld;
    let empty = ["Nothing is withheld", "Text that the scanner blocks is kept here for a week."];
    let cards = parts::cards(&view.visitor, paging.of(texts.iter().rev()).map(card), empty);
    SECTION.page(&view, paging.pager(texts.len()), cards)
}

/// The id covers the server and the marked spans, which is all that a release lets through.
pub fn key(withheld: &Withheld) -> String {
    parts::key_of((&withheld.id, withheld.at))
}

fn card(withheld: &Withheld) -> Card {
    Card {
        key: key(withheld),
        title: parts::tool_name(&withheld.server, &withheld.tool),
        facts: html! { (parts::agent(&withheld.agent)) (parts::time(withheld.at)) },
        body: html! {
            p { (parts::verdict(Verdict::Block)) " " (parts::categories(withheld.categories)) }
            (parts::marked_text("Text", &withheld.parts))
            p.hint { "Releasing lets the marked text pass from this server from now on, fenced." }
        },
        buttons: html! {
            button.primary name="choice" value="dismiss" { "Keep it blocked" }
            button name="choice" value="release" { "Release: it is harmless" }
        },
    }
}

#[derive(Deserialize)]
pub struct Answer {
    key: String,
    choice: Choice,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Choice {
    Release,
    Dismiss,
}

pub async fn decide(
    console: State,
    visitor: Extension<Visitor>,
    Form(answer): Form<Answer>,
) -> Result<Notice, Notice> {
    let all = console.ledger.withheld().await?;
    let Some(withheld) = all.iter().find(|withheld| key(withheld) == answer.key) else {
        return Err(Notice::stale(&visitor, "Too late: it was already released or dismissed."));
    };
    let outcome = match answer.choice {
        Choice::Release => {
            console.ledger.release(withheld, &visitor.name).await?;
            "Released. Have the agent read it again."
        }
        Choice::Dismiss => {
            console.ledger.dismiss(withheld).await?;
            "It stays blocked, and is off this list."
        }
    };
    Ok(Notice::done(&visitor, outcome))
}
