//! What the gate needs from storage: expiring records, changed by compare-and-swap, and a trail.
//!
//! The meaning of the records is the [`Ledger`](crate::Ledger)'s, so it is written once for every
//! backend.

mod memory;

use async_trait::async_trait;
use jiff::Timestamp;
pub use memory::MemoryStore;

use crate::ledger::{Caller, Event, Query, Tally};

/// The most records that a store keeps for one owner, of each kind that strangers can multiply.
/// Those that expire first go first.
pub const RECORD_LIMITS: [(&str, usize); 3] =
    [("sighting", 1_000_000), ("flagged_sighting", 100_000), ("withheld", 500)];

/// Why a store could not be read or written.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StoreError {
    /// It could not be opened.
    #[error("cannot open {place}: {cause}")]
    Open {
        /// Which database.
        place: String,
        /// What went wrong.
        cause: Box<StoreError>,
    },
    /// Its format is one that this release does not know.
    #[error("a newer release wrote it (format {0}); upgrade this program")]
    NewerFormat(usize),
    /// It did not answer in time.
    #[error("the database did not answer in time; is it running, and reachable?")]
    TimedOut,
    /// So many events wait to be written that nothing more should be done.
    #[error("{0} events are waiting to be written")]
    Backlog(usize),
    /// A record or an event could not be read or written as JSON.
    #[error("a stored {kind} record is damaged: {cause}")]
    Damaged {
        /// The record's kind.
        kind: &'static str,
        /// What is wrong with it.
        cause: String,
    },
    /// The database or the file system failed, in its own words.
    #[error("{0}")]
    Backend(String),
}

/// The result of a store operation.
pub type Result<T> = std::result::Result<T, StoreError>;

/// One record to write.
#[derive(Clone, Debug, PartialEq)]
pub struct Row {
    /// Its type.
    pub kind: &'static str,
    /// Unique within the kind.
    pub id: String,
    /// The agent whose share of [`RECORD_LIMITS`] it takes, if its kind has a limit.
    pub owner: String,
    /// What it holds.
    pub stored: Stored,
}

/// What a record holds. An expired record is the same as none.
#[derive(Clone, Debug, PartialEq)]
pub struct Stored {
    /// JSON.
    pub value: String,
    /// When it stops counting.
    pub expires: Timestamp,
}

/// A write that is made only if the record still has the value that was read.
#[derive(Clone, Debug)]
pub enum Change {
    /// Adds or replaces a record.
    Set {
        /// Its value when it was read, if it existed.
        old: Option<String>,
        /// What it becomes.
        new: Row,
    },
    /// Removes a record.
    Remove {
        /// Its type.
        kind: &'static str,
        /// Its id.
        id: String,
        /// Its value when it was read.
        old: String,
    },
}

/// Writes that are made together or not at all.
#[derive(Debug, Default)]
pub struct Batch {
    /// If any of these finds another value than it expects, nothing is written.
    pub changes: Vec<Change>,
    /// Records to add. One that exists already stays as it is.
    pub rows: Vec<Row>,
    /// Events to append to the trail.
    pub events: Vec<Event>,
    /// Whether it must outlast a power cut. Any written batch outlasts the process.
    pub needs_sync: bool,
}

/// Storage that several gateways may share.
#[async_trait]
pub trait Store: Send + Sync {
    /// One record.
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<Stored>>;

    /// The records whose ids start with `prefix`, which is hex digits and slashes.
    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<Stored>>;

    /// Writes `batch`, after all that was queued before it. Returns `false` if one of its changes
    /// came too late.
    async fn write(&self, batch: Batch) -> Result<bool>;

    /// Queues `event` and returns at once.
    fn append_later(&self, event: Event);

    /// Adds `rows` as cheaply as it can, such that any process finds them after its next
    /// [`catch_up`](Self::catch_up). They are lost only while the store is failing.
    async fn publish(&self, rows: Vec<Row>);

    /// Waits until all that any process has published can be read.
    async fn catch_up(&self) -> Result<()>;

    /// Fails if the queue is full, in which case nothing more should be done that needs recording.
    fn check_backlog(&self) -> Result<()>;

    /// The events that match, oldest first, each with its rising sequence number.
    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>>;

    /// Each agent, server and tool that have had an event together, in order.
    async fn callers(&self) -> Result<Vec<Caller>>;

    /// Counts of the events from the hour that `since` is in.
    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>>;
}
