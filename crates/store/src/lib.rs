//! Guardrails Kit's state and audit trail on SQLite or PostgreSQL.
//!
//! Both run the same queries. Any number of processes may share either.
//!
//! ```
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! use std::sync::Arc;
//! use guardrails_gate::ledger::Query;
//! use guardrails_gate::{Gateway, Ledger, Registry, Route, Untrusted};
//! use guardrails_store::SqlStore;
//!
//! let folder = tempfile::tempdir()?;
//! let path = folder.path().join("state.db");
//! let open = async || Ledger::open(Arc::new(SqlStore::sqlite(&path).await?)).await;
//!
//! let gateway = Gateway::new("notes", Registry::default()).with_ledger(open().await?);
//! let _ = gateway.screen("note", Route::Resource, Untrusted::text("Buy milk.")).await;
//! // Records of reads are queued, so flush them before the program ends.
//! gateway.ledger().flush().await?;
//!
//! let events = open().await?.events(&Query { limit: 1, ..Query::default() }).await?;
//! assert_eq!(events[0].1.tool, "note");
//! # Ok(()) }
//! ```

pub mod files;
mod open;
mod queries;
mod retention;
mod writer;

use async_trait::async_trait;
use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::{Batch, Result, Row, Store, StoreError};
use sqlx::AnyPool;
use writer::Writer;

/// No operation waits longer, so a database that hangs fails calls instead of holding them.
const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(10);

/// A [`Store`] on a SQL database. It must stay on the Tokio runtime that opened it.
pub struct SqlStore {
    pool: AnyPool,
    writer: Writer,
}

impl SqlStore {
    /// `begin` starts a transaction that has the trail to itself.
    fn new(pool: AnyPool, begin: &'static str) -> Self {
        Self { writer: Writer::start(pool.clone(), begin), pool }
    }

    /// Deletes what has outlived its retention. This also happens by itself every ten minutes
    /// while anything is being written.
    pub async fn prune(&self) -> Result<()> {
        retention::prune(&self.pool).await.map_err(failure)
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<String>> {
        in_time(queries::get(&self.pool, kind, id)).await
    }

    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<String>> {
        in_time(queries::list(&self.pool, kind, prefix)).await
    }

    async fn swap(&self, old: Option<&str>, new: Row) -> Result<bool> {
        in_time(queries::swap(&self.pool, old, &new)).await
    }

    async fn remove(&self, kind: &'static str, id: &str, old: &str) -> Result<bool> {
        in_time(queries::remove(&self.pool, kind, id, old)).await
    }

    async fn write(&self, batch: Batch) -> Result<()> {
        self.writer.write(batch).await
    }

    fn write_later(&self, batch: Batch) {
        self.writer.write_later(batch);
    }

    fn check_backlog(&self) -> Result<()> {
        self.writer.check_backlog()
    }

    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        in_time(queries::events(&self.pool, query)).await
    }
}

async fn in_time<T>(operation: impl Future<Output = sqlx::Result<T>>) -> Result<T> {
    match tokio::time::timeout(TIMEOUT, operation).await {
        Err(_) | Ok(Err(sqlx::Error::PoolTimedOut)) => {
            Err(failure("the database did not answer in time; is it running, and reachable?"))
        }
        // Its full text ends with a line number of the database's own source.
        Ok(Err(sqlx::Error::Database(error))) => Err(failure(error.message())),
        Ok(finished) => finished.map_err(failure),
    }
}

fn failure(error: impl std::fmt::Display) -> StoreError {
    StoreError(error.to_string())
}
