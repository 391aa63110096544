//! Every read and write, in SQL that SQLite and PostgreSQL both understand.

use std::fmt::Write;

use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::{Batch, Change, Row};
use jiff::Timestamp;

const INSERT_RECORDS: &str = "INSERT INTO records (kind, id, owner, expires, value) VALUES";
const INSERT_EVENTS: &str =
    "INSERT INTO events (at, routine, agent, server, tool, decision, verdict, event) VALUES";
/// Makes an insert replace only an expired record. The present time must follow it.
const UNLESS_PRESENT: &str = " ON CONFLICT (kind, id) DO UPDATE SET owner = excluded.owner,
    expires = excluded.expires, value = excluded.value WHERE records.expires <=";
/// Rows go in groups of these sizes, so that few statements need preparing.
const GROUPS: [usize; 3] = [32, 4, 1];

/// A statement whose values are always bound, never written into its text. One that reads gives
/// two columns: a number and a text.
#[derive(Default)]
pub struct Statement {
    pub sql: String,
    pub values: Vec<Parameter>,
    /// Whether its transaction is undone unless it changes a row.
    pub must_change: bool,
}

pub enum Parameter {
    Number(i64),
    Text(String),
}

impl From<i64> for Parameter {
    fn from(number: i64) -> Self {
        Self::Number(number)
    }
}

impl From<&str> for Parameter {
    /// Replaces NUL, which PostgreSQL refuses. One refused event would block the queue forever.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl Statement {
    /// Starts with `sql` and a placeholder for `value`.
    pub fn new(sql: &str, value: impl Into<Parameter>) -> Self {
        Self::default().and(sql, value)
    }

    /// Appends `sql` and a placeholder for `value`.
    pub fn and(mut self, sql: &str, value: impl Into<Parameter>) -> Self {
        self.values.push(value.into());
        let _ = write!(self.sql, "{sql} ${}", self.values.len());
        self
    }

    pub fn then(mut self, sql: &str) -> Self {
        self.sql.push_str(sql);
        self
    }

    /// Narrows it to one record that has not expired.
    fn of_record(self, kind: &str, id: &str) -> Self {
        self.and(" WHERE kind =", kind).and(" AND id =", id).and(" AND expires >", now())
    }

    fn row(self, Row { kind, id, owner, stored }: &Row) -> Self {
        let row = self.and("(", *kind).and(",", &**id).and(",", &**owner);
        row.and(",", stored.expires.as_millisecond()).and(",", &*stored.value).then(")")
    }

    fn event(self, event: &Event) -> Self {
        let json = serde_json::to_string(event).expect("an event has only text and numbers");
        let start =
            self.and("(", event.at.as_millisecond()).and(",", i64::from(event.is_routine()));
        let (decision, verdict) = (event.decision.to_string(), event.verdict.map(|it| it.label()));
        let texts =
            [&*event.agent, &event.server, &event.tool, &decision, verdict.unwrap_or(""), &json];
        texts.into_iter().fold(start, |statement, text| statement.and(",", text)).then(")")
    }
}

pub fn now() -> i64 {
    Timestamp::now().as_millisecond()
}

pub fn get(kind: &str, id: &str) -> Statement {
    Statement::default().then("SELECT expires, value FROM records").of_record(kind, id)
}

pub fn list(kind: &str, prefix: &str) -> Statement {
    let of_kind = Statement::new("SELECT expires, value FROM records WHERE kind =", kind);
    let in_range = of_kind.and(" AND id >=", prefix).and(" AND id <", &*format!("{prefix}~"));
    in_range.and(" AND expires >", now()).then(" ORDER BY id")
}

/// The statements that write all of `batches`.
pub fn write(batches: &[&Batch]) -> Vec<Statement> {
    let changes = batches.iter().flat_map(|batch| &batch.changes).map(change);
    let mut rows: Vec<_> = batches.iter().flat_map(|batch| &batch.rows).collect();
    // PostgreSQL refuses the same key twice in one statement. The sort is stable, so the first
    // stays.
    rows.sort_by_key(|row| (row.kind, &row.id));
    rows.dedup_by_key(|row| (row.kind, &row.id));
    let rows = insert(INSERT_RECORDS, &rows, Statement::row);
    let rows = rows.into_iter().map(|statement| statement.and(UNLESS_PRESENT, now()));
    let events: Vec<_> = batches.iter().flat_map(|batch| &batch.events).collect();
    changes.chain(rows).chain(insert(INSERT_EVENTS, &events, Statement::event)).collect()
}

fn change(change: &Change) -> Statement {
    let statement = match change {
        Change::Set { old: None, new } => {
            Statement::default().then(INSERT_RECORDS).row(new).and(UNLESS_PRESENT, now())
        }
        Change::Set { old: Some(old), new: Row { kind, id, stored, .. } } => {
            let set = Statement::new("UPDATE records SET value =", &*stored.value);
            let set = set.and(", expires =", stored.expires.as_millisecond());
            set.of_record(kind, id).and(" AND value =", &**old)
        }
        Change::Remove { kind, id, old } => {
            let delete = Statement::default().then("DELETE FROM records");
            delete.of_record(kind, id).and(" AND value =", &**old)
        }
    };
    Statement { must_change: true, ..statement }
}

fn insert<T>(head: &str, mut items: &[&T], add: fn(Statement, &T) -> Statement) -> Vec<Statement> {
    let mut statements = Vec::new();
    while let Some((group, rest)) = GROUPS.iter().find_map(|&size| items.split_at_checked(size)) {
        let first = add(Statement::default().then(head), group[0]);
        statements.push(group[1..].iter().fold(first, |it, item| add(it.then(","), item)));
        items = rest;
    }
    statements
}

/// The newest events that match, newest first; or with `after`, the first ones after it.
pub fn events(query: &Query) -> Statement {
    let start = "SELECT sequence, event FROM events WHERE sequence >";
    let text = |wanted: Option<&str>| wanted.map(Parameter::from);
    let conditions = [
        (" AND sequence <", query.before.map(Parameter::from)),
        (" AND at >=", query.since.map(|since| since.as_millisecond().into())),
        (" AND agent =", text(query.agent.as_deref())),
        (" AND server =", text(query.server.as_deref())),
        (" AND tool =", text(query.tool.as_deref())),
        (" AND decision =", text(query.decision.map(|it| it.to_string()).as_deref())),
        (" AND verdict =", text(query.verdict.map(|verdict| verdict.label()))),
    ];
    let mut select = Statement::new(start, query.after.unwrap_or(0));
    for (condition, wanted) in conditions {
        if let Some(wanted) = wanted {
            select = select.and(condition, wanted);
        }
    }
    let order = if query.after.is_some() { "ASC" } else { "DESC" };
    let limit = query.limit.and_then(|limit| i64::try_from(limit).ok()).unwrap_or(i64::MAX);
    select.and(&format!(" ORDER BY sequence {order} LIMIT"), limit)
}
