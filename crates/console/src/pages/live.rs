//! What waits for a person now. Open pages ask each second, and fetch themselves when it changes.

use axum::extract::Query;
use axum::{Extension, Json};
use guardrails_gate::Ledger;
use guardrails_gate::ledger::{self, Approval, Grant, Pins, Suspicion, Withheld};
use guardrails_gate::store::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Notice, grants, tools, withheld};
use crate::State;
use crate::access::Visitor;

pub struct Overview {
    pub approvals: Vec<Approval>,
    pub withheld: Vec<Withheld>,
    pub pins: Vec<Pins>,
    pub suspects: Vec<Suspicion>,
    pub grants: Vec<Grant>,
}

impl Overview {
    pub async fn read(ledger: &Ledger) -> Result<Self> {
        Ok(Self {
            approvals: ledger.pending().await?,
            withheld: ledger.withheld().await?,
            pins: ledger.pins().await?,
            suspects: ledger.suspects().await?,
            grants: ledger.grants().await?,
        })
    }

    /// The keys of a section's cards. A key stands for just what its card shows, and is what the
    /// card's form sends, so an answer cannot fall on anything else.
    pub fn keys(&self, section: &str) -> Vec<String> {
        match section {
            "approvals" => self.approvals.iter().map(|approval| approval.id.clone()).collect(),
            "withheld" => self.withheld.iter().map(withheld::key).collect(),
            "tools" => tools::changes(&self.pins).iter().map(tools::Change::key).collect(),
            "grants" => {
                let suspects = self.suspects.iter().map(grants::suspicion_key);
                suspects.chain(self.grants.iter().map(grants::grant_key)).collect()
            }
            _ => Vec::new(),
        }
    }
}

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
    let all = Overview::read(&console.ledger).await?;
    let sections = ["approvals", "withheld", "tools", "grants"];
    let keys: Value = sections.into_iter().map(|section| (section, all.keys(section))).collect();
    // What else makes a page out of date, besides its cards.
    let pinned: usize = all.pins.iter().map(|pins| pins.tools.len()).sum();
    Ok(Json(
        json!({"keys": keys, "revisions": {"timeline": newest, "tools": pinned, "grants": newest}}),
    ))
}

/// The sequence number of the audit trail's last event.
pub async fn newest_event(ledger: &Ledger) -> Result<i64> {
    let events = ledger.events(&ledger::Query { limit: Some(1), ..Default::default() }).await?;
    Ok(events.last().map_or(0, |(sequence, _)| *sequence))
}
