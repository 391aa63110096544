//! The tables, and the steps from each stored format to the next.

use guardrails_gate::store::{Result, StoreError};

use crate::tallies;

/// Each format's step from the one before. A released step is never edited.
const MIGRATIONS: [&str; 2] = [
    "
    CREATE TABLE records (
        kind TEXT NOT NULL,
        id {BYTEWISE_TEXT} NOT NULL,
        expires BIGINT NOT NULL,
        value TEXT NOT NULL,
        PRIMARY KEY (kind, id)
    );
    CREATE INDEX records_by_expiry ON records (kind, expires);
    CREATE TABLE events (
        sequence {SERIAL_KEY},
        at BIGINT NOT NULL,
        routine BIGINT NOT NULL,
        agent TEXT NOT NULL,
        server TEXT NOT NULL,
        tool TEXT NOT NULL,
        decision TEXT NOT NULL,
        verdict TEXT NOT NULL,
        event TEXT NOT NULL
    );",
    "
    ALTER TABLE records ADD COLUMN owner TEXT NOT NULL DEFAULT '';
    DROP INDEX records_by_expiry;
    CREATE INDEX records_by_owner ON records (kind, owner, expires);
    ALTER TABLE events ADD COLUMN call_id TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN targets TEXT NOT NULL DEFAULT '';
    ALTER TABLE events ADD COLUMN place BIGINT NOT NULL DEFAULT 0;
    ALTER TABLE events ADD COLUMN link TEXT NOT NULL DEFAULT '';
    UPDATE events SET call_id = substr(event, {FIND}(event, '\"call\":\"') + 8, 32)
        WHERE routine = 0 AND {FIND}(event, '\"call\":\"') > 0;
    CREATE INDEX events_by_call ON events (call_id) WHERE call_id <> '';
    CREATE INDEX events_by_place ON events (routine, place);
    CREATE TABLE chains (
        routine BIGINT PRIMARY KEY,
        length BIGINT NOT NULL,
        head TEXT NOT NULL,
        pruned BIGINT NOT NULL,
        pruned_link TEXT NOT NULL
    );
    INSERT INTO chains VALUES (0, 0, '', 0, ''), (1, 0, '', 0, '');
    CREATE TABLE tallies (
        block BIGINT NOT NULL,
        hour BIGINT NOT NULL,
        routine BIGINT NOT NULL,
        agent TEXT NOT NULL,
        server TEXT NOT NULL,
        tool TEXT NOT NULL,
        decision TEXT NOT NULL,
        verdict TEXT NOT NULL,
        events BIGINT NOT NULL,
        first_line BIGINT NOT NULL,
        last_line BIGINT NOT NULL,
        targets TEXT NOT NULL
    );
    CREATE INDEX tallies_by_block ON tallies
        (block, hour, routine, agent, server, tool, decision, verdict, events, first_line, last_line);",
];

pub const LATEST: i64 = MIGRATIONS.len() as i64;
pub const CREATE_VERSIONS: &str =
    "CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)";
pub const COUNT_VERSIONS: &str = "SELECT COUNT(*) FROM migrations";

/// How a database spells what differs.
pub struct Dialect {
    pub bytewise_text: &'static str,
    pub serial_key: &'static str,
    /// The function that gives the place of one text in another.
    pub find: &'static str,
}

/// The script that brings a database from format `applied` to the latest.
pub fn upgrade(applied: i64, dialect: &Dialect) -> Result<String> {
    let applied = applied as usize;
    let missing = MIGRATIONS.get(applied..).ok_or(StoreError::NewerFormat(applied))?;
    let steps = missing.iter().zip(applied + 1..);
    let script: String = steps
        .map(|(step, version)| format!("{step} INSERT INTO migrations VALUES ({version});"))
        .collect();
    Ok((script + &tallies::catch_up().sql)
        .replace("{FIND}", dialect.find)
        .replace("{BYTEWISE_TEXT}", dialect.bytewise_text)
        .replace("{SERIAL_KEY}", dialect.serial_key))
}
