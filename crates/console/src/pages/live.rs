//! What waits for a person now. Open pages ask each second, and fetch themselves when it changes.

use axum::extract::Query;
use axum::{Extension, Json};
use guardrails_gate::Ledger;
use guardrails_gate::ledger;
use guardrails_gate::store::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::notice::Notice;
use super::sections::{SECTIONS, Section};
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
    let state = |section: &&Section| {
        let keys: Value = section.items(&inbox).map(|item| (item.id(), item.key())).collect();
        (section.path, json!({"count": section.count(&inbox), "keys": keys}))
    };
    let sections: Value = SECTIONS.iter().map(state).collect();
    // What else makes a page out of date, besides its cards.
    let pins = inbox.pins.iter().flat_map(|pins| pins.tools.values());
    let pins: String = pins.map(|pin| format!("{} {} ", pin.state(), pin.tier())).collect();
    let revisions = json!({"timeline": newest, "grants": newest, "tools": blake3::hash(pins.as_bytes()).to_string()});
    Ok(Json(json!({"sections": sections, "revisions": revisions})))
}

#[derive(Deserialize)]
pub struct Gone {
    key: String,
}

/// What became of a card that is no longer listed.
pub async fn fate(
    console: State,
    Query(gone): Query<Gone>,
) -> std::result::Result<Json<String>, Notice> {
    Ok(Json(console.ledger.fate(&gone.key).await?))
}

/// The sequence number of the audit trail's last event.
pub async fn newest_event(ledger: &Ledger) -> Result<i64> {
    let events = ledger.events(&ledger::Query { limit: Some(1), ..Default::default() }).await?;
    Ok(events.last().map_or(0, |(sequence, _)| *sequence))
}
