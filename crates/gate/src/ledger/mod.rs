//! What gateways and people share: approvals, grants, suspicion, pins, sightings of links, withheld
//! text and the audit trail.
//!
//! Text in these records can be a stranger's. Pass it through [`visible`](crate::visible()) before
//! showing it.

mod approval;
mod audit;
mod console;
mod grant;
mod pin;
mod question;
mod sighting;
mod suspicion;
mod withheld;

use std::sync::Arc;

pub(crate) use approval::Answer;
pub use approval::{Approval, Choice, Concern, MAX_PENDING};
pub use audit::{Decision, Event, Query};
pub use grant::{Grant, Scope};
use jiff::{SignedDuration, Timestamp};
pub use pin::{Offer, Pin, PinState, Pins};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub use sighting::Provenance;
use sighting::Recent;
pub(crate) use sighting::Sighting;
pub use suspicion::{RaisedRead, Suspicion};
pub use withheld::Withheld;
pub(crate) use withheld::{Releases, span_digest};

use crate::quarantine::Marks;
use crate::store::{Batch, MemoryStore, Result, Row, Store, StoreError};

const DAY: SignedDuration = SignedDuration::from_hours(24);

/// A typed view of a [`Store`]. Cheap to clone.
#[derive(Clone)]
pub struct Ledger {
    store: Arc<dyn Store>,
    pub(crate) marks: Marks,
    is_shared: bool,
    recent: Arc<Recent>,
}

/// A value that the ledger can keep.
pub trait Record: Serialize + DeserializeOwned + Send {
    /// The name of the type in the store.
    const KIND: &'static str;

    /// How long it lasts after each write, if not for good.
    fn lifetime(&self) -> Option<SignedDuration>;
}

/// The key behind [`Marks`], shared so that each gateway knows the others' markers.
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
        let store = Arc::new(MemoryStore::default());
        Self { store, marks: Marks::new(rand::random()), is_shared: false, recent: Arc::default() }
    }

    /// A ledger on `store`.
    pub async fn open(store: Arc<dyn Store>) -> Result<Self> {
        let fresh = MarkKey(rand::random());
        let ledger =
            Self { store, marks: Marks::new(fresh.0), is_shared: true, recent: Arc::default() };
        let key = ledger.update("marks", |key| key.unwrap_or_else(|| fresh.clone())).await?;
        Ok(Self { marks: Marks::new(key.0), ..ledger })
    }

    /// Whether other processes can see it, and so answer its approvals.
    pub fn is_shared(&self) -> bool {
        self.is_shared
    }

    /// Waits until every queued write is durable.
    pub async fn flush(&self) -> Result<()> {
        self.store.write(Batch::default()).await
    }

    /// Fails unless the store answers and keeps up with its writes.
    pub async fn check(&self) -> Result<()> {
        self.check_backlog()?;
        self.get::<MarkKey>("marks").await.map(drop)
    }

    pub(crate) fn check_backlog(&self) -> Result<()> {
        self.store.check_backlog()
    }

    /// One record.
    pub async fn get<T: Record>(&self, id: &str) -> Result<Option<T>> {
        self.store.get(T::KIND, id).await?.as_deref().map(decode).transpose()
    }

    /// The records whose ids start with `prefix`.
    async fn list<T: Record>(&self, prefix: &str) -> Result<Vec<T>> {
        self.store.list(T::KIND, prefix).await?.iter().map(|value| decode(value)).collect()
    }

    /// Durably adds a record, unless there is one with that id.
    pub async fn insert<T: Record + Sync>(&self, id: &str, record: &T) -> Result<()> {
        self.store.write(Batch { rows: vec![encode(id, record)?], events: Vec::new() }).await
    }

    /// Atomically sets a record to `change` of its present value, and returns the new value.
    /// `change` runs again whenever another writer got there first.
    pub async fn update<T: Record>(
        &self,
        id: &str,
        mut change: impl FnMut(Option<T>) -> T + Send,
    ) -> Result<T> {
        loop {
            let old = self.store.get(T::KIND, id).await?;
            let new = change(old.as_deref().map(decode).transpose()?);
            let row = encode(id, &new)?;
            if old.as_ref() == Some(&row.value) || self.store.swap(old.as_deref(), row).await? {
                return Ok(new);
            }
        }
    }

    /// Removes a record if it passes `test`. Of all who race to take it, one gets it.
    pub async fn take<T: Record>(
        &self,
        id: &str,
        test: impl Fn(&T) -> bool + Send,
    ) -> Result<Option<T>> {
        while let Some(value) = self.store.get(T::KIND, id).await? {
            let record = decode(&value)?;
            if !test(&record) {
                break;
            }
            if self.store.remove(T::KIND, id, &value).await? {
                return Ok(Some(record));
            }
        }
        Ok(None)
    }
}

fn encode<T: Record>(id: &str, record: &T) -> Result<Row> {
    let value = serde_json::to_string(record)
        .map_err(|error| StoreError(format!("cannot encode a {} record: {error}", T::KIND)))?;
    let expires = record.lifetime().map_or(Timestamp::MAX, |lifetime| Timestamp::now() + lifetime);
    Ok(Row { kind: T::KIND, id: id.to_owned(), value, expires })
}

fn decode<T: Record>(value: &str) -> Result<T> {
    serde_json::from_str(value)
        .map_err(|error| StoreError(format!("a stored {} record is damaged: {error}", T::KIND)))
}
