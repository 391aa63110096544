//! What gateways and people share: approvals, grants, suspicion, pins, sightings of links, withheld
//! text, false alarms and the audit trail.
//!
//! Text in these records can be a stranger's. Pass it through [`visible`](crate::visible()) before
//! showing it.

mod allowance;
mod approval;
mod audit;
mod console;
mod conversation;
mod deciding;
mod false_alarm;
mod fields;
mod form;
mod grant;
mod inbox;
mod last_reads;
mod observation;
mod pin;
mod question;
mod records;
mod sighting;
mod starts;
mod suspicion;
mod upgrade;
mod withheld;

use std::sync::Arc;
use std::time::Duration;

pub use allowance::Allowance;
pub(crate) use approval::Answer;
pub use approval::{Approval, Choice, Concern, HOST_FORM, MAX_PENDING, ShownTarget, Standing};
pub use deciding::Decided;
pub(crate) use false_alarm::Cleared;
pub use false_alarm::{Clearance, FalseAlarm, Judged};
pub use fields::{Field, FieldValue};
pub use form::{FormAnswer, FormRoom};
pub use grant::{GRANT_TIME, Grant, GrantState, Scope, is_grant_time};
pub use inbox::{Inbox, Item};
use jiff::SignedDuration;
pub(crate) use last_reads::LastRead;
use last_reads::LastReads;
pub use observation::{Observation, Proposal};
pub(crate) use pin::Listed;
pub use pin::{Offer, Pin, PinState, Pins};
pub(crate) use records::Record;
use records::{Transaction, encode};
use serde::{Deserialize, Serialize};
pub use sighting::Provenance;
use sighting::Recent;
pub use starts::Start;
pub use suspicion::{RaisedRead, Suspicion};
pub use upgrade::Upgrade;
pub use withheld::Withheld;

pub use crate::event::{Decision, Event, NamedTarget};
use crate::quarantine::Markers;
pub use crate::quarantine::Passage;
pub use crate::query::{Caller, Query, Tally, moment};
use crate::store::{Batch, MemoryStore, Result, Store};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A typed view of a [`Store`]. Cheap to clone.
#[derive(Clone)]
pub struct Ledger {
    store: Arc<dyn Store>,
    pub(crate) markers: Markers,
    is_shared: bool,
    recent: Arc<Recent>,
    pub(crate) last_reads: Arc<LastReads>,
}

/// The key behind [`Markers`], shared so that each gateway knows the others' markers.
#[derive(Clone, Serialize, Deserialize)]
struct MarkKey([u8; 32]);

impl Record for MarkKey {
    const KIND: &'static str = "key";

    fn lifetime(&self) -> Option<SignedDuration> {
        None
    }
}

impl Ledger {
    /// A ledger that is gone when the process ends.
    pub fn in_memory() -> Self {
        Self {
            store: Arc::new(MemoryStore::default()),
            markers: Markers::new(rand::random()),
            is_shared: false,
            recent: Arc::default(),
            last_reads: Arc::default(),
        }
    }

    /// A ledger on `store`.
    pub async fn open(store: Arc<dyn Store>) -> Result<Self> {
        let fresh = MarkKey(rand::random());
        let ledger = Self { store, is_shared: true, ..Self::in_memory() };
        let key = ledger.update("marks", |key| key.unwrap_or_else(|| fresh.clone())).await?;
        Ok(Self { markers: Markers::new(key.0), ..ledger })
    }

    /// Whether other processes can see it, and so answer its approvals.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Waits until every queued write is made.
    pub async fn flush(&self) -> Result<()> {
        self.store.write(Batch::default()).await.map(drop)
    }

    /// The same for a program that is ending. It gives up after two seconds, and logs that.
    pub async fn flush_at_exit(&self) {
        let flushed = tokio::time::timeout(Duration::from_secs(2), self.flush()).await;
        if !matches!(flushed, Ok(Ok(()))) {
            tracing::error!("the last read-only calls could not be recorded");
        }
    }

    /// Fails unless the store answers and keeps up with its writes.
    pub async fn check(&self) -> Result<()> {
        self.check_backlog()?;
        self.get::<MarkKey>("marks").await.map(drop)
    }

    /// Waits until the sightings that any gateway has queued can be read.
    pub(crate) async fn catch_up(&self) -> Result<()> {
        self.store.catch_up().await
    }

    pub(crate) fn check_backlog(&self) -> Result<()> {
        self.store.check_backlog()
    }
}
