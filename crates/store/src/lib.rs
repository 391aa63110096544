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
//! let events = open().await?.events(&Query::default()).await?;
//! assert_eq!(events[0].1.tool, "note");
//! # Ok(()) }
//! ```

mod chain;
mod database;
pub mod files;
mod lines;
mod postgres;
mod retention;
mod schema;
mod sqlite;
mod statement;
mod tallies;
mod verify;
mod writer;

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
pub use chain::Head;
use database::Database;
use guardrails_gate::ledger::{Caller, Event, Query, Tally};
use guardrails_gate::store::{Batch, Result, Row, Store, StoreError, Stored};
use jiff::Timestamp;
pub use verify::{CheckedLine, Fault, Verification};
use writer::Writer;

/// The longest wait for other processes to write their queued records. Without a limit, a process
/// that always has some queued would hold up calls forever.
const CATCH_UP: Duration = Duration::from_millis(200);

/// A [`Store`] on a SQL database. It must stay on the Tokio runtime that opened it.
pub struct SqlStore {
    database: Database,
    writer: Writer,
    /// This process's share of the lock on [`queue_file`](Self::queue_file), while it has one.
    queue_lock: Mutex<Weak<File>>,
}

impl SqlStore {
    /// Opens a SQLite file, creating it and its folder for the owner only. A file that cannot be
    /// read is an error and is left as it is.
    pub async fn sqlite(path: &Path) -> Result<Self> {
        let opened = sqlite::Sqlite::open(path).map(|sqlite| Database::Sqlite(Arc::new(sqlite)));
        Self::new(opened, format!("the database {}", path.display()))
    }

    /// Connects to a `postgres://` URL. The database must exist.
    pub async fn postgres(url: &str) -> Result<Self> {
        // The URL may hold a password, so an error does not repeat it.
        let opened = postgres::Postgres::open(url).await.map(Database::Postgres);
        Self::new(opened, "the PostgreSQL database".into())
    }

    fn new(opened: Result<Database>, place: String) -> Result<Self> {
        let database = opened.map_err(|cause| StoreError::Open { place, cause: cause.into() })?;
        Ok(Self { writer: Writer::start(database.clone()), database, queue_lock: Mutex::default() })
    }

    /// Deletes what has outlived its retention. This also happens by itself every ten minutes
    /// while anything is being written.
    pub async fn prune(&self) -> Result<()> {
        retention::prune(&self.database).await
    }

    /// The file on which each process holds a shared lock while it has records queued. Getting the
    /// exclusive lock therefore proves that all of them are written. PostgreSQL has no such file,
    /// since replicas run on different machines.
    fn queue_file(&self) -> Option<PathBuf> {
        let Database::Sqlite(sqlite) = &self.database else { return None };
        Some(sqlite.path.with_extension("lock"))
    }

    fn share_queue_lock(&self) -> Option<Arc<File>> {
        let mut held = self.queue_lock.lock().unwrap_or_else(PoisonError::into_inner);
        held.upgrade().or_else(|| {
            let file =
                Arc::new(files::private().read(true).create(true).open(self.queue_file()?).ok()?);
            *held = Arc::downgrade(&file);
            file.try_lock_shared().is_ok().then_some(file)
        })
    }
}

#[async_trait]
impl Store for SqlStore {
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<Stored>> {
        Ok(self.database.look_up(statement::get(kind, id)).await?.pop().map(stored))
    }

    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<Stored>> {
        let rows = match statement::list(kind, prefix) {
            all if prefix.is_empty() => self.database.search(all).await?,
            few => self.database.look_up(few).await?,
        };
        Ok(rows.into_iter().map(stored).collect())
    }

    async fn write(&self, batch: Batch) -> Result<bool> {
        self.writer.write(batch).await
    }

    fn append_later(&self, event: Event) {
        self.writer.append_later(event);
    }

    async fn publish(&self, rows: Vec<Row>) {
        self.writer.publish(rows, self.share_queue_lock()).await;
    }

    async fn catch_up(&self) -> Result<()> {
        self.write(Batch::default()).await?;
        if let Some(path) = self.queue_file() {
            // If this fails, a link that another gateway has just read is not yet known here. That
            // costs a question, and is safe.
            let _ = files::lock(&path, CATCH_UP).await;
        }
        Ok(())
    }

    fn check_backlog(&self) -> Result<()> {
        self.writer.check_backlog()
    }

    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        let rows = lines::search(&self.database, "SELECT e.sequence, e.event FROM events e", query)
            .await?;
        rows.iter().map(|(sequence, [json])| Ok((*sequence, lines::decode(json)?))).collect()
    }

    async fn callers(&self) -> Result<Vec<Caller>> {
        tallies::callers(&self.database).await
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        tallies::since(&self.database, since).await
    }
}

fn stored((expires, [value]): (i64, [String; 1])) -> Stored {
    Stored { value, expires: Timestamp::from_millisecond(expires).unwrap_or(Timestamp::MAX) }
}

fn failure(error: impl std::fmt::Display) -> StoreError {
    StoreError::Backend(error.to_string())
}
