//! Keeps the database from growing without bound.
//!
//! Age is counted in days on which the store was used, and not by the clock alone. A clock that
//! jumps a year ahead then ages the records by one day, and deletes nothing that it should keep.

use std::time::Duration;

use guardrails_gate::store::{Batch, Change, RECORD_LIMITS, Result, Row, Stored};
use jiff::{SignedDuration, Timestamp};

use crate::chain;
use crate::database::Database;
use crate::statement::{self, Statement, now};

const DAY_MS: i64 = 86_400_000;
const EXPIRED_RECORD_DAYS: usize = 7;
const ROUTINE_DAYS: usize = 30;
const OTHER_DAYS: usize = 365;
const ROUTINE_EVENTS: i64 = 1_000_000;
const INTERVAL: SignedDuration = SignedDuration::from_mins(10);
/// The most rows that one transaction deletes, so that calls never wait long behind it.
const AT_A_TIME: i64 = 5000;
const PAUSE: Duration = Duration::from_millis(50);

/// Prunes, unless some process has done so lately.
pub async fn prune_if_due(database: &Database) -> Result<()> {
    let (kind, expires) = ("pruned", Timestamp::now() + INTERVAL);
    let last = database.look_up(statement::get(kind, "")).await?.pop();
    // The record of the last pruning expires when the next is due. If that is too far ahead, the
    // clock was wrong then, and the record is ignored.
    if last.as_ref().is_some_and(|(until, _)| *until <= (expires + INTERVAL).as_millisecond()) {
        return Ok(());
    }
    prune(database).await?;
    let stored = Stored { value: "null".into(), expires };
    let new = Row { kind, id: String::new(), owner: String::new(), stored };
    let changes = vec![Change::Set { old: last.map(|(_, [value])| value), new }];
    database
        .write(statement::write(&[&Batch { changes, ..Batch::default() }]), Vec::new(), false)
        .await
        .map(drop)
}

pub async fn prune(database: &Database) -> Result<()> {
    let days = format!("SELECT DISTINCT at / {DAY_MS} FROM events WHERE at <=");
    let days = Statement::new(&days, now()).and(" ORDER BY 1 DESC LIMIT", OTHER_DAYS as i64 + 1);
    let days = database.search(days).await?;
    // The start of the day after which the store has been used on `count` days.
    let before = |count: usize| days.get(count).map(|(day, [])| day * DAY_MS);

    if let Some(then) = before(EXPIRED_RECORD_DAYS) {
        delete_records(database, |select| select.and(" expires <", then)).await?;
    }
    for (kind, limit) in RECORD_LIMITS {
        let owners = Statement::new("SELECT COUNT(*), owner FROM records WHERE kind =", kind);
        let owners = owners.and(" GROUP BY owner HAVING COUNT(*) >", limit as i64);
        for (_, [owner]) in database.search(owners).await? {
            let of_owner = |it: Statement| it.and(" kind =", kind).and(" AND owner =", &*owner);
            let last = of_owner(Statement::default().then("SELECT expires FROM records WHERE"));
            let last = last.and(" ORDER BY expires DESC LIMIT 1 OFFSET", limit as i64);
            for (last, []) in database.search(last).await? {
                delete_records(database, |it| of_owner(it).and(" AND expires <=", last)).await?;
            }
        }
    }

    for (routine, then) in [(1, before(ROUTINE_DAYS)), (0, before(OTHER_DAYS))] {
        let Some(then) = then else { continue };
        // Events are deleted by their number and not their date, so that a recent one stays even if
        // a slow clock dated it.
        let first_kept = Statement::new("SELECT sequence FROM events WHERE at >=", then);
        for (first, []) in database.search(first_kept.then(" ORDER BY sequence LIMIT 1")).await? {
            delete_events(database, routine, first).await?;
        }
    }
    let newest = "SELECT sequence FROM events ORDER BY sequence DESC LIMIT";
    for (newest, []) in database.search(Statement::new(newest, 1)).await? {
        delete_events(database, 1, newest + 1 - ROUTINE_EVENTS).await?;
    }
    Ok(())
}

/// `which` ends the `WHERE` of a `SELECT`.
async fn delete_records(database: &Database, which: impl Fn(Statement) -> Statement) -> Result<()> {
    let start = "DELETE FROM records WHERE (kind, id) IN (SELECT kind, id FROM records WHERE";
    let some = || vec![which(Statement::default().then(start)).and(" LIMIT", AT_A_TIME).then(")")];
    while database.write(some(), Vec::new(), false).await? == Some(AT_A_TIME as u64) {
        tokio::time::sleep(PAUSE).await;
    }
    Ok(())
}

async fn delete_events(database: &Database, routine: i64, before: i64) -> Result<()> {
    loop {
        let oldest = Statement::new("SELECT sequence FROM events WHERE routine + 0 =", routine);
        let oldest = oldest.and(" AND sequence <", before).then(" ORDER BY sequence LIMIT 1");
        let Some((oldest, [])) = database.search(oldest).await?.pop() else { return Ok(()) };
        let end = before.min(oldest + AT_A_TIME);
        database.write(chain::prune(routine, end), Vec::new(), false).await?;
        tokio::time::sleep(PAUSE).await;
    }
}
