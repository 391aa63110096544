//! Runs statements on either database.

use std::sync::Arc;

use guardrails_gate::store::{Result, StoreError};

use crate::lines::Line;
use crate::postgres::Postgres;
use crate::sqlite::{Role, Sqlite};
use crate::statement::{Rows, Statement};

#[derive(Clone)]
pub enum Database {
    Sqlite(Arc<Sqlite>),
    Postgres(Postgres),
}

impl Database {
    /// Reads by a record's id. On SQLite that is quicker than changing threads, so it runs on this
    /// one.
    pub async fn look_up(&self, statement: Statement) -> Result<Rows<1>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.select(Role::LookUp, &statement),
            Self::Postgres(postgres) => postgres.select(statement).await,
        }
    }

    /// Runs a query that may be slow, without blocking the runtime.
    pub async fn search<const TEXTS: usize>(&self, statement: Statement) -> Result<Rows<TEXTS>> {
        match self.clone() {
            Self::Sqlite(sqlite) => blocking(move || sqlite.select(Role::Search, &statement)).await,
            Self::Postgres(postgres) => postgres.select(statement).await,
        }
    }

    /// Runs `statements` and appends `lines` to the audit trail, as one transaction. Only one runs at
    /// a time, so each line follows the last, and a reader that follows the trail misses none. Returns
    /// how many rows changed, or `None` if it was rolled back because of a statement's `must_change`.
    pub async fn write(
        &self,
        statements: Vec<Statement>,
        lines: Vec<Line>,
        needs_sync: bool,
    ) -> Result<Option<u64>> {
        match self.clone() {
            _ if statements.is_empty() && lines.is_empty() => Ok(Some(0)),
            Self::Sqlite(sqlite) => {
                blocking(move || sqlite.write(statements, &lines, needs_sync)).await
            }
            Self::Postgres(postgres) => postgres.write(statements, &lines, needs_sync).await,
        }
    }
}

async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|error| StoreError::Backend(error.to_string()))?
}
