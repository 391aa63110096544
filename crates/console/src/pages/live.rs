//! What waits for a person now. Open pages ask each second, and fetch themselves when it changes.

use axum::extract::Query;
use axum::{Extension, Json};
use guardrails_gate::Ledger;
use guardrails_gate::ledger;
use guardrails_gate::store::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::notice::Notice;
use super::sections::{APPROVALS, FALSE_ALARMS, GRANTS, TOOLS, WITHHELD};
use crate::State;
use crate::access::Visitor;

#[derive(Deserialize)]
pub struct Poll {
    #[serde(default)]
    visible: bool,
}

pub async fn poll(
    console: State,
    visitor: Extension<Visitor>,
    Query(poll): Query<Poll>,
) -> std::result::Result<Json<Value>, Notice> {
    // First, so that whatever was asked before the note is in this answer.
    if poll.visible && !visitor.is_team() {
        console.ledger.note_watched().await?;
    }
    let newest = newest_event(&console.ledger).await?;
    let inbox = console.ledger.inbox().await?;
    let sections = [APPROVALS, WITHHELD, FALSE_ALARMS, TOOLS, GRANTS];
    let keys: Value = sections.iter().map(|section| (section.path, section.keys(&inbox))).collect();
    // What else makes a page out of date, besides its cards.
    let pinned: usize = inbox.pins.iter().map(|pins| pins.tools.len()).sum();
    Ok(Json(
        json!({"keys": keys, "revisions": {"timeline": newest, "tools": pinned, "grants": newest}}),
    ))
}

/// The sequence number of the audit trail's last event.
pub async fn newest_event(ledger: &Ledger) -> Result<i64> {
    let events = ledger.events(&ledger::Query { limit: Some(1), ..Default::default() }).await?;
    Ok(events.last().map_or(0, |(sequence, _)| *sequence))
}
