//! What the gate needs from storage: expiring records, changed by compare-and-swap, and a trail.
//!
//! The meaning of the records is the [`Ledger`](crate::Ledger)'s, so it is written once for every
//! backend.

mod memory;

use async_trait::async_trait;
use jiff::Timestamp;
pub use memory::MemoryStore;

use crate::ledger::{Event, Query};

/// The most records that a store keeps of each kind that strangers can multiply. Those that expire
/// first go first.
pub const RECORD_LIMITS: [(&str, usize); 3] =
    [("sighting", 1_000_000), ("flagged_sighting", 100_000), ("withheld", 500)];

/// A store could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct StoreError(pub String);

/// The result of a store operation.
pub type Result<T> = std::result::Result<T, StoreError>;

/// One record. An expired record is the same as none.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its type.
    pub kind: &'static str,
    /// Unique within the kind.
    pub id: String,
    /// JSON.
    pub value: String,
    /// When it stops counting.
    pub expires: Timestamp,
}

/// Writes that are made together or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    /// Records to add. One that exists already stays as it is.
    pub rows: Vec<Row>,
    /// Events to append to the trail.
    pub events: Vec<Event>,
}

/// Storage that several gateways may share.
#[async_trait]
pub trait Store: Send + Sync {
    /// One record's value.
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<String>>;

    /// The values of the records whose ids start with `prefix`, which is hex digits and slashes.
    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<String>>;

    /// Durably sets a record, unless its value is no longer `old`. Says whether it did.
    async fn swap(&self, old: Option<&str>, new: Row) -> Result<bool>;

    /// Durably removes a record, unless its value is no longer `old`. Says whether it did.
    async fn remove(&self, kind: &'static str, id: &str, old: &str) -> Result<bool>;

    /// Writes `batch`, after all that was queued before it, and returns once it is durable.
    async fn write(&self, batch: Batch) -> Result<()>;

    /// Queues `batch` and returns at once.
    fn write_later(&self, batch: Batch);

    /// Fails if the queue is full, in which case nothing more should be done that needs recording.
    fn check_backlog(&self) -> Result<()>;

    /// The events that match, oldest first, each with its rising sequence number.
    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>>;
}
