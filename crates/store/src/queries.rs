//! Every read and write, in SQL that SQLite and PostgreSQL both understand.

use std::fmt::Write;

use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::{Batch, Row};
use jiff::Timestamp;
use sqlx::any::AnyArguments;
use sqlx::{AnyConnection, AnyPool, Arguments, AssertSqlSafe, Error, Result};

const INSERT_RECORDS: &str = "INSERT INTO records (kind, id, expires, value) VALUES";
const INSERT_EVENTS: &str =
    "INSERT INTO events (at, routine, agent, server, tool, decision, verdict, event) VALUES";
/// Followed by the present time. An expired record gives way as if it were absent.
const UNLESS_PRESENT: &str = "ON CONFLICT (kind, id) DO UPDATE
    SET expires = excluded.expires, value = excluded.value WHERE records.expires <=";
/// Rows go in groups of these sizes, so that few statements need preparing.
const GROUPS: [usize; 3] = [32, 4, 1];

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

/// PostgreSQL refuses NUL, and one refused event would hold up the queue for good.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// A statement whose values are always bound, never written into its text.
#[derive(Default)]
struct Statement {
    sql: String,
    values: AnyArguments,
}

impl Statement {
    fn new(sql: &str) -> Self {
        Self { sql: sql.into(), ..Self::default() }
    }

    /// Appends `sql` and a placeholder for `value`.
    fn bind<'v, T>(&mut self, sql: &str, value: T) -> Result<&mut Self>
    where
        T: sqlx::Encode<'v, sqlx::Any> + sqlx::Type<sqlx::Any>,
    {
        self.values.add(value).map_err(Error::Encode)?;
        let _ = write!(self.sql, "{sql} ${}", self.values.len());
        Ok(self)
    }

    fn row(&mut self, opening: &str, row: &Row) -> Result<()> {
        self.bind(opening, row.kind)?.bind(",", &row.id)?;
        self.bind(",", row.expires.as_millisecond())?.bind(",", &row.value)?.sql.push(')');
        Ok(())
    }

    fn event(&mut self, opening: &str, event: &Event) -> Result<()> {
        let json = serde_json::to_string(event).map_err(|error| Error::Encode(error.into()))?;
        self.bind(opening, event.at.as_millisecond())?.bind(",", i64::from(event.is_routine()))?;
        for name in [&event.agent, &event.server, &event.tool] {
            self.bind(",", storable(name))?;
        }
        self.bind(",", event.decision.to_string())?;
        self.bind(",", event.verdict.map_or("", |verdict| verdict.label()))?;
        self.bind(",", json)?.sql.push(')');
        Ok(())
    }

    async fn execute<'c>(self, on: impl sqlx::Executor<'c, Database = sqlx::Any>) -> Result<u64> {
        let done = sqlx::query_with(AssertSqlSafe(self.sql), self.values).execute(on).await?;
        Ok(done.rows_affected())
    }
}

pub async fn get(pool: &AnyPool, kind: &str, id: &str) -> Result<Option<String>> {
    let sql = "SELECT value FROM records WHERE kind = $1 AND id = $2 AND expires > $3";
    sqlx::query_scalar(sql).bind(kind).bind(storable(id)).bind(now()).fetch_optional(pool).await
}

pub async fn list(pool: &AnyPool, kind: &str, prefix: &str) -> Result<Vec<String>> {
    let sql = "SELECT value FROM records
        WHERE kind = $1 AND id >= $2 AND id < $3 AND expires > $4 ORDER BY id";
    let query = sqlx::query_scalar(sql).bind(kind).bind(prefix).bind(format!("{prefix}~"));
    query.bind(now()).fetch_all(pool).await
}

pub async fn swap(pool: &AnyPool, old: Option<&str>, new: &Row) -> Result<bool> {
    let mut statement = Statement::default();
    if let Some(old) = old {
        statement.bind("UPDATE records SET value =", &new.value)?;
        statement.bind(", expires =", new.expires.as_millisecond())?;
        statement.bind(" WHERE kind =", new.kind)?.bind(" AND id =", &new.id)?;
        statement.bind(" AND value =", old)?.bind(" AND expires >", now())?;
    } else {
        statement.row(&format!("{INSERT_RECORDS} ("), new)?;
        statement.bind(UNLESS_PRESENT, now())?;
    }
    Ok(statement.execute(pool).await? == 1)
}

pub async fn remove(pool: &AnyPool, kind: &str, id: &str, old: &str) -> Result<bool> {
    let sql = "DELETE FROM records WHERE kind = $1 AND id = $2 AND value = $3 AND expires > $4";
    let query = sqlx::query(sql).bind(kind).bind(id).bind(old).bind(now());
    Ok(query.execute(pool).await?.rows_affected() == 1)
}

/// Writes all of `batches` in one transaction, which `begin` starts.
pub async fn write(pool: &AnyPool, begin: &'static str, batches: &[&Batch]) -> Result<()> {
    let mut rows: Vec<_> = batches.iter().flat_map(|batch| &batch.rows).collect();
    // One order for all writers avoids deadlocks. The sort is stable, so the first of twins wins.
    rows.sort_by_key(|row| (row.kind, &row.id));
    rows.dedup_by_key(|row| (row.kind, &row.id));
    let events: Vec<_> = batches.iter().flat_map(|batch| &batch.events).collect();
    if rows.is_empty() && events.is_empty() {
        return Ok(());
    }
    let mut transaction = pool.begin_with(begin).await?;
    insert(&mut transaction, INSERT_RECORDS, &rows, Statement::row, Some(UNLESS_PRESENT)).await?;
    insert(&mut transaction, INSERT_EVENTS, &events, Statement::event, None).await?;
    transaction.commit().await
}

async fn insert<T>(
    connection: &mut AnyConnection,
    head: &str,
    mut items: &[&T],
    add: fn(&mut Statement, &str, &T) -> Result<()>,
    conflict: Option<&str>,
) -> Result<()> {
    while let Some((group, rest)) = GROUPS.iter().find_map(|&size| items.split_at_checked(size)) {
        let mut statement = Statement::new(head);
        for (index, item) in group.iter().enumerate() {
            add(&mut statement, if index == 0 { " (" } else { ", (" }, item)?;
        }
        if let Some(conflict) = conflict {
            statement.bind(conflict, now())?;
        }
        statement.execute(&mut *connection).await?;
        items = rest;
    }
    Ok(())
}

pub async fn events(pool: &AnyPool, query: &Query) -> Result<Vec<(i64, Event)>> {
    let mut select = Statement::default();
    select.bind("SELECT sequence, event FROM events WHERE sequence >", query.after.unwrap_or(0))?;
    let since = query.since.map(Timestamp::as_millisecond);
    for (condition, bound) in [(" AND sequence <", query.before), (" AND at >=", since)] {
        if let Some(bound) = bound {
            select.bind(condition, bound)?;
        }
    }
    for (condition, wanted) in [
        (" AND agent =", query.agent.clone()),
        (" AND server =", query.server.clone()),
        (" AND tool =", query.tool.clone()),
        (" AND decision =", query.decision.map(|decision| decision.to_string())),
        (" AND verdict =", query.verdict.map(|verdict| verdict.to_string())),
    ] {
        if let Some(wanted) = wanted {
            select.bind(condition, storable(&wanted))?;
        }
    }
    let order = if query.after.is_some() { "ASC" } else { "DESC" };
    let limit = i64::try_from(query.limit).unwrap_or(i64::MAX);
    select.bind(&format!(" ORDER BY sequence {order} LIMIT"), limit)?;
    let mut rows: Vec<(i64, String)> =
        sqlx::query_as_with(AssertSqlSafe(select.sql), select.values).fetch_all(pool).await?;
    rows.sort_unstable_by_key(|(sequence, _)| *sequence);
    let decode = |json: &str| serde_json::from_str(json).map_err(|e| Error::Decode(e.into()));
    rows.iter().map(|(sequence, json)| Ok((*sequence, decode(json)?))).collect()
}
