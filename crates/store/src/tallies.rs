//! Sums of the audit trail, which spare searches and charts from reading it all.
//!
//! Each full block of lines has a tally for each hour and kind of event in it, with their targets.
//! An index for each column would do less, and would slow every write.

use std::ops::Range;

use guardrails_gate::ledger::{Caller, Query, Tally};
use guardrails_gate::store::Result;
use jiff::Timestamp;

use crate::database::Database;
use crate::lines;
use crate::statement::Statement;

/// How many sequence numbers make a block.
const BLOCK: i64 = 2048;
/// Reading past this many lines is quicker than another query.
const SHORT_GAP: i64 = 200;
const HOUR_MS: i64 = 3_600_000;
const KIND: &str = "agent, server, tool, decision, verdict";
/// The first block that has no tallies.
const OPEN_BLOCK: &str = "(SELECT COALESCE(MAX(block) + 1, 0) FROM tallies)";
/// An agent can name any number of tools.
const MAX_CALLERS: i64 = 5000;

/// Tallies each block that has become full.
pub fn catch_up() -> Statement {
    Statement::default().then(&format!(
        "INSERT INTO tallies
        SELECT block, hour, routine, {KIND}, SUM(events), MIN(first_line), MAX(last_line),
            string_agg(targets, '') FROM (
            SELECT sequence / {BLOCK} AS block, at / {HOUR_MS} AS hour, routine, {KIND}, targets,
                COUNT(*) AS events, MIN(sequence) AS first_line, MAX(sequence) AS last_line
            FROM events WHERE sequence >= {OPEN_BLOCK} * {BLOCK}
                AND sequence < (SELECT MAX(sequence) FROM events) / {BLOCK} * {BLOCK}
            GROUP BY 1, 2, routine, {KIND}, targets
        ) AS alike GROUP BY block, hour, routine, {KIND}"
    ))
}

/// Drops the tallies whose lines have all been pruned.
pub fn prune(routine: i64, first_kept: i64) -> Statement {
    Statement::new("DELETE FROM tallies WHERE routine =", routine)
        .and(" AND block <", first_kept / BLOCK)
}

/// The stretches of sequence numbers in which lines may match `query`, in order.
pub async fn stretches(database: &Database, query: &Query) -> Result<Vec<Range<i64>>> {
    let first = query.after.map_or(0, |after| after.saturating_add(1));
    let whole = first..query.before.unwrap_or(i64::MAX);
    let blocks = lines::of_kind(
        Statement::default()
            .then("SELECT MIN(first_line), CAST(MAX(last_line) AS TEXT) FROM tallies e WHERE TRUE"),
        query,
    )
    .and_if(" AND hour >=", query.since.map(hour_of))
    .and_if(" AND hour <=", query.until.map(hour_of));
    if blocks.values.is_empty() || !query.calls.is_empty() {
        return Ok(vec![whole]);
    }
    // First, so that a block which is tallied meanwhile is not missed.
    let open =
        database.search::<0>(Statement::default().then(&format!("SELECT {OPEN_BLOCK}"))).await?;
    let open = open.first().map_or(0, |(block, [])| *block);
    let blocks = blocks
        .and(" AND block >=", whole.start / BLOCK)
        .and(" AND block <", open.min(whole.end / BLOCK + 1));
    let rows = database.search(blocks.then(" GROUP BY block ORDER BY block")).await?;
    let stretch = |(first, [last]): (i64, [String; 1])| {
        Some(first..last.parse::<i64>().ok()?.saturating_add(1))
    };
    let found: Vec<_> = rows.into_iter().filter_map(stretch).collect();
    let runs = found.chunk_by(|left, right| right.start.saturating_sub(left.end) < SHORT_GAP);
    let runs = runs.map(|run| run[0].start..run[run.len() - 1].end);
    let all = runs.chain(std::iter::once(open * BLOCK..i64::MAX));
    Ok(all.map(|it| it.start.max(whole.start)..it.end.min(whole.end)).collect())
}

pub async fn callers(database: &Database) -> Result<Vec<Caller>> {
    let select = format!(
        "SELECT DISTINCT CAST(0 AS BIGINT), agent, server, tool FROM {} LIMIT",
        with_open_block()
    );
    let rows = database.search(Statement::new(&select, MAX_CALLERS)).await?;
    let mut callers: Vec<_> =
        rows.into_iter().map(|(_, [agent, server, tool])| Caller { agent, server, tool }).collect();
    callers.sort();
    Ok(callers)
}

pub async fn since(database: &Database, since: Timestamp) -> Result<Vec<Tally>> {
    let select = format!(
        "SELECT hour, server, tool, decision, verdict, CAST(events AS TEXT) FROM {} WHERE hour >=",
        with_open_block()
    );
    let tally = |(hour, [server, tool, decision, verdict, count]): (i64, [String; 5])| {
        let hour = Timestamp::from_millisecond(hour.checked_mul(HOUR_MS)?).ok()?;
        let (decision, verdict, count) =
            (decision.parse().ok()?, verdict.parse().ok(), count.parse().ok()?);
        Some(Tally { hour, server, tool, decision, verdict, count })
    };
    Ok(database
        .search(Statement::new(&select, hour_of(since)))
        .await?
        .into_iter()
        .filter_map(tally)
        .collect())
}

/// The tallies, and one for each line that has none yet.
fn with_open_block() -> String {
    format!(
        "(SELECT hour, {KIND}, events FROM tallies UNION ALL
        SELECT at / {HOUR_MS}, {KIND}, 1 FROM events WHERE sequence >= {OPEN_BLOCK} * {BLOCK}) AS counted"
    )
}

fn hour_of(at: Timestamp) -> i64 {
    at.as_millisecond() / HOUR_MS
}
