//! Standing permissions, and the agents whose grants are paused.

use axum::{Extension, Form};
use guardrails_gate::ledger::{Grant, Suspicion};
use guardrails_gate::visible;
use maud::html;
use serde::Deserialize;

use super::Notice;
use super::layout::{Page, Section, View};
use super::parts::{self, Card};
use crate::State;
use crate::access::Visitor;

pub const SECTION: Section = Section {
    path: "grants",
    title: "Grants",
    purpose: "What runs without asking. An agent's grants pause once it has read flagged text.",
    icon: "M8 11a4.5 4.5 0 1 0 0 9a4.5 4.5 0 0 0 0-9M11.2 12.3L20 3.5M16.5 7l3 3",
};

pub async fn page(view: View) -> Page {
    let View { visitor, all } = &view;
    let is_paused = |grant: &Grant| all.suspects.iter().any(|suspect| suspect.agent == grant.agent);
    let grants = all.grants.iter().map(|grant| grant_card(grant, is_paused(grant)));
    let empty = ["No grants", "When you approve a call, you can allow its tool or its host too."];
    let cards = parts::cards(visitor, all.suspects.iter().map(suspect_card).chain(grants), empty);
    SECTION.page(&view, html! {}, cards)
}

pub fn suspicion_key(suspicion: &Suspicion) -> String {
    parts::key_of(suspicion)
}

pub fn grant_key(grant: &Grant) -> String {
    parts::key_of((&grant.id, grant.expires))
}

fn suspect_card(suspicion: &Suspicion) -> Card {
    Card {
        key: suspicion_key(suspicion),
        title: html! { (parts::agent(&suspicion.agent)) " is suspect" },
        facts: html! { span.tag.paused { "grants paused" } },
        body: html! {
            section.evidence {
                h3 { "Evidence" }
                ul { @for read in &suspicion.reads { li { (visible(&read.to_string())) } } }
            }
        },
        buttons: html! { button { "These reads were harmless: resume its grants" } },
    }
}

fn grant_card(grant: &Grant, is_paused: bool) -> Card {
    let state = if is_paused { "paused" } else { "active" };
    Card {
        key: grant_key(grant),
        title: html! { "Allows " (grant) },
        facts: html! {
            span id={ "state-" (grant_key(grant)) } data-live="copy" {
                span class={ "tag state " (state) } { (state) }
            }
        },
        body: html! {
            p.facts {
                (parts::agent(&grant.agent))
                span { "Given by " bdi { (visible(&grant.by)) } }
                span { "Ends " (parts::time(grant.expires)) }
            }
        },
        buttons: html! { button.danger { "Revoke" } },
    }
}

#[derive(Deserialize)]
pub struct Answer {
    key: String,
}

/// Revokes the grant or resumes the agent that the key names.
pub async fn change(
    console: State,
    visitor: Extension<Visitor>,
    Form(Answer { key }): Form<Answer>,
) -> Result<Notice, Notice> {
    let ledger = &console.ledger;
    if let Some(grant) = ledger.grants().await?.iter().find(|grant| grant_key(grant) == key) {
        ledger.revoke(grant, &visitor.name).await?;
        return Ok(Notice::done(&visitor, "Revoked."));
    }
    if let Some(seen) = ledger.suspects().await?.iter().find(|seen| suspicion_key(seen) == key)
        && ledger.resume(seen, &visitor.name).await?
    {
        return Ok(Notice::done(&visitor, "Resumed."));
    }
    Err(Notice::stale(&visitor, "Nothing was done: this has changed since it was shown."))
}
