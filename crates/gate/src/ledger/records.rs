//! How the ledger's values are kept in a store, and changed several at a time.

use std::collections::HashMap;

use jiff::{SignedDuration, Timestamp};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Event, Ledger};
use crate::store::{Batch, Change, Result, Row, StoreError, Stored};

/// How far apart two honest clocks may be.
const CLOCK_DRIFT: SignedDuration = SignedDuration::from_mins(5);

/// A value that the ledger can keep.
pub trait Record: Serialize + DeserializeOwned + Send + Sync {
    /// The name of the type in the store.
    const KIND: &'static str;

    /// Whether it permits something. Such a record does not count while it has more than its
    /// lifetime left, which means that it was written under a clock that ran ahead.
    const PERMITS: bool = false;

    /// How long it lasts after each write, if not for good.
    fn lifetime(&self) -> Option<SignedDuration>;

    /// When it would end if it were written now.
    fn end(&self) -> Timestamp {
        self.lifetime().map_or(Timestamp::MAX, |lifetime| Timestamp::now() + lifetime)
    }
}

/// Changes that are written in one step, and only if nobody else has changed those records since
/// they were read.
pub struct Transaction<'l> {
    pub ledger: &'l Ledger,
    /// The stored text of each record that was read.
    seen: HashMap<(&'static str, String), String>,
    batch: Batch,
}

impl Transaction<'_> {
    pub async fn get<T: Record>(&mut self, id: &str) -> Result<Option<T>> {
        let Some(stored) = self.ledger.store.get(T::KIND, id).await? else { return Ok(None) };
        let record = decode(&stored);
        self.seen.insert((T::KIND, id.into()), stored.value);
        record
    }

    /// Replaces a record that was read, or adds one.
    pub fn set<T: Record>(&mut self, id: &str, record: &T) -> Result<()> {
        let (old, new) = (self.seen.remove(&(T::KIND, id.into())), encode(id, record)?);
        if old.as_ref() != Some(&new.stored.value) {
            self.batch.changes.push(Change::Set { old, new });
        }
        Ok(())
    }

    /// Removes a record that was read.
    pub fn remove<T: Record>(&mut self, id: &str) {
        let old = self.seen.remove(&(T::KIND, id.into()));
        self.batch.changes.extend(old.map(|old| Change::Remove {
            kind: T::KIND,
            id: id.into(),
            old,
        }));
    }

    /// Adds a record, unless there is one with that id.
    pub fn add<T: Record>(&mut self, id: &str, owner: &str, record: &T) -> Result<()> {
        self.batch.rows.push(Row { owner: owner.into(), ..encode(id, record)? });
        Ok(())
    }

    pub fn record(&mut self, event: Event) {
        self.batch.events.push(event);
    }

    /// Returns `false` if another writer got there first. Nothing is written then.
    pub async fn commit(self) -> Result<bool> {
        let Batch { changes, rows, events, .. } = &self.batch;
        if changes.is_empty() && rows.is_empty() && events.is_empty() {
            return Ok(true);
        }
        self.ledger.store.write(Batch { needs_sync: true, ..self.batch }).await
    }

    /// The same, for changes that a power cut may lose.
    pub async fn commit_unsynced(self) -> Result<bool> {
        self.ledger.store.write(self.batch).await
    }
}

impl Ledger {
    pub(crate) fn begin(&self) -> Transaction<'_> {
        Transaction { ledger: self, seen: HashMap::new(), batch: Batch::default() }
    }

    pub(crate) async fn get<T: Record>(&self, id: &str) -> Result<Option<T>> {
        Ok(self.store.get(T::KIND, id).await?.as_ref().map(decode).transpose()?.flatten())
    }

    /// The records whose ids start with `prefix`.
    pub(crate) async fn list<T: Record>(&self, prefix: &str) -> Result<Vec<T>> {
        let all = self.store.list(T::KIND, prefix).await?;
        all.iter().filter_map(|stored| decode(stored).transpose()).collect()
    }

    /// Sets a record to `change` of its present value, and returns the new value. `change` runs
    /// again whenever another writer got there first.
    pub(crate) async fn update<T: Record>(
        &self,
        id: &str,
        mut change: impl FnMut(Option<T>) -> T + Send,
    ) -> Result<T> {
        loop {
            let mut transaction = self.begin();
            let new = change(transaction.get(id).await?);
            transaction.set(id, &new)?;
            if transaction.commit().await? {
                return Ok(new);
            }
        }
    }

    /// Removes a record if it passes `test`. Of all who race to take it, one gets it.
    pub(crate) async fn take<T: Record>(
        &self,
        id: &str,
        test: impl Fn(&T) -> bool + Send,
    ) -> Result<Option<T>> {
        loop {
            let mut transaction = self.begin();
            let Some(record) = transaction.get(id).await?.filter(&test) else { return Ok(None) };
            transaction.remove::<T>(id);
            if transaction.commit().await? {
                return Ok(Some(record));
            }
        }
    }
}

pub fn encode<T: Record>(id: &str, record: &T) -> Result<Row> {
    let value = serde_json::to_string(record).map_err(damaged::<T>)?;
    Ok(Row {
        kind: T::KIND,
        id: id.into(),
        owner: String::new(),
        stored: Stored { value, expires: record.end() },
    })
}

/// `None` for a record that does not count.
fn decode<T: Record>(Stored { value, expires }: &Stored) -> Result<Option<T>> {
    let record: T = serde_json::from_str(value).map_err(damaged::<T>)?;
    let has_end = expires.as_second() < Timestamp::MAX.as_second();
    let left = expires.duration_since(Timestamp::now());
    let is_early = has_end && record.lifetime().is_some_and(|whole| left > whole + CLOCK_DRIFT);
    Ok(Some(record).filter(|_| !(T::PERMITS && is_early)))
}

fn damaged<T: Record>(error: serde_json::Error) -> StoreError {
    StoreError::Damaged { kind: T::KIND, cause: error.to_string() }
}
