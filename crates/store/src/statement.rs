//! Statements, and those for records, in SQL that SQLite and PostgreSQL both understand.

use std::fmt::Write;

use guardrails_gate::store::{Batch, Change, Row};
use jiff::Timestamp;

const INSERT_RECORDS: &str = "INSERT INTO records (kind, id, owner, expires, value) VALUES";
/// Makes an insert replace only an expired record. The present time must follow it.
const UNLESS_PRESENT: &str = " ON CONFLICT (kind, id) DO UPDATE SET owner = excluded.owner,
    expires = excluded.expires, value = excluded.value WHERE records.expires <=";
/// Rows go in groups of these sizes, so that few statements need preparing.
const GROUPS: [usize; 3] = [32, 4, 1];

/// A statement whose values are always bound, never written into its text. One that reads gives
/// a number and then texts.
#[derive(Default)]
pub struct Statement {
    pub sql: String,
    pub values: Vec<Parameter>,
    /// Whether its transaction is undone unless it changes a row.
    pub must_change: bool,
}

/// The rows that a statement reads.
pub type Rows<const TEXTS: usize> = Vec<(i64, [String; TEXTS])>;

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

    /// Appends `sql` and a placeholder for `value`, if there is a value.
    pub fn and_if(self, sql: &str, value: Option<impl Into<Parameter>>) -> Self {
        value.into_iter().fold(self, |statement, value| statement.and(sql, value))
    }

    /// Narrows it to one record that has not expired.
    fn of_record(self, kind: &str, id: &str) -> Self {
        self.and(" WHERE kind =", kind).and(" AND id =", id).and(" AND expires >", now())
    }

    fn row(self, Row { kind, id, owner, stored }: &Row) -> Self {
        let row = self.and("(", *kind).and(",", &**id).and(",", &**owner);
        row.and(",", stored.expires.as_millisecond()).and(",", &*stored.value).then(")")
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

/// The statements that write the records of `batches`.
pub fn write(batches: &[&Batch]) -> Vec<Statement> {
    let changes = batches.iter().flat_map(|batch| &batch.changes).map(change);
    let mut rows: Vec<_> = batches.iter().flat_map(|batch| &batch.rows).collect();
    // PostgreSQL refuses the same key twice in one statement. The sort is stable, so the first
    // stays.
    rows.sort_by_key(|row| (row.kind, &row.id));
    rows.dedup_by_key(|row| (row.kind, &row.id));
    let rows = insert(INSERT_RECORDS, &rows, |statement, row| statement.row(row));
    let rows = rows.into_iter().map(|statement| statement.and(UNLESS_PRESENT, now()));
    changes.chain(rows).collect()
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

pub fn insert<T>(
    head: &str,
    mut items: &[T],
    add: impl Fn(Statement, &T) -> Statement,
) -> Vec<Statement> {
    let mut statements = Vec::new();
    while let Some((group, rest)) = GROUPS.iter().find_map(|&size| items.split_at_checked(size)) {
        let first = add(Statement::default().then(head), &group[0]);
        statements.push(group[1..].iter().fold(first, |it, item| add(it.then(","), item)));
        items = rest;
    }
    statements
}
