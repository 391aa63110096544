//! Keeps the database from growing without bound.

use guardrails_gate::store::{RECORD_LIMITS, Row};
use jiff::{SignedDuration, Timestamp};
use sqlx::{AnyPool, Result};

use crate::queries::{self, now};

const DAY_MS: i64 = 86_400_000;
const ROUTINE_DAYS: i64 = 30;
const ROUTINE_EVENTS: i64 = 1_000_000;
const OTHER_DAYS: i64 = 365;
const INTERVAL: SignedDuration = SignedDuration::from_mins(10);

/// Prunes, unless some process has done so lately.
pub async fn prune_if_due(pool: &AnyPool) -> Result<()> {
    let (kind, id) = ("pruned", "");
    if queries::get(pool, kind, id).await?.is_none() {
        prune(pool).await?;
        let expires = Timestamp::now() + INTERVAL;
        queries::swap(pool, None, &Row { kind, id: id.into(), value: "null".into(), expires })
            .await?;
    }
    Ok(())
}

pub async fn prune(pool: &AnyPool) -> Result<()> {
    // Naming the kinds lets the index find the expired records.
    let expired = "DELETE FROM records
        WHERE kind IN (SELECT DISTINCT kind FROM records) AND expires <= $1";
    sqlx::query(expired).bind(now()).execute(pool).await?;

    let surplus = "DELETE FROM records WHERE kind = $1 AND expires <=
        (SELECT expires FROM records WHERE kind = $1 ORDER BY expires DESC LIMIT 1 OFFSET $2)";
    for (kind, limit) in RECORD_LIMITS {
        sqlx::query(surplus).bind(kind).bind(limit as i64).execute(pool).await?;
    }

    // Bounded by sequence number, so that only the old end of the table is read.
    let old = "DELETE FROM events WHERE routine = $1 AND at < $2 AND sequence < COALESCE(
        (SELECT sequence FROM events WHERE at >= $2 ORDER BY sequence LIMIT 1), $3)";
    for (routine, days) in [(1_i64, ROUTINE_DAYS), (0, OTHER_DAYS)] {
        let query = sqlx::query(old).bind(routine).bind(now() - days * DAY_MS).bind(i64::MAX);
        query.execute(pool).await?;
    }

    let many = "DELETE FROM events
        WHERE routine = 1 AND sequence <= (SELECT MAX(sequence) FROM events) - $1";
    sqlx::query(many).bind(ROUTINE_EVENTS).execute(pool).await.map(drop)
}
