//! A store that lasts as long as the process.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Batch, RECORD_LIMITS, Result, Row, Store};
use crate::ledger::{Event, Query};

const MAX_EVENTS: usize = 10_000;
const FIRST_PRUNE: usize = 1_000;

/// Keeps records, and the last 10,000 events, in memory.
#[derive(Default)]
pub struct MemoryStore(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    rows: BTreeMap<(&'static str, String), Row>,
    rows_after_pruning: usize,
    events: VecDeque<(i64, Event)>,
}

impl MemoryStore {
    fn tables(&self) -> MutexGuard<'_, Tables> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Tables {
    fn value(&self, kind: &'static str, id: &str) -> Option<&str> {
        let row = self.rows.get(&(kind, id.to_owned()))?;
        (row.expires > Timestamp::now()).then_some(&row.value)
    }

    fn insert(&mut self, row: Row) {
        self.rows.insert((row.kind, row.id.clone()), row);
        // Pruning at each doubling keeps the cost of an insert constant.
        if self.rows.len() > FIRST_PRUNE.max(2 * self.rows_after_pruning) {
            self.prune();
        }
    }

    fn prune(&mut self) {
        let now = Timestamp::now();
        self.rows.retain(|_, row| row.expires > now);
        for (kind, limit) in RECORD_LIMITS {
            let of_kind = self.rows.values().filter(|row| row.kind == kind);
            let mut expiries: Vec<_> = of_kind.map(|row| row.expires).collect();
            if let Some(last_to_go) = expiries.len().checked_sub(limit + 1) {
                let cutoff = *expiries.select_nth_unstable(last_to_go).1;
                self.rows.retain(|_, row| row.kind != kind || row.expires > cutoff);
            }
        }
        self.rows_after_pruning = self.rows.len();
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<String>> {
        Ok(self.tables().value(kind, id).map(str::to_owned))
    }

    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<String>> {
        let (tables, now) = (self.tables(), Timestamp::now());
        let rows = tables.rows.range((kind, prefix.to_owned())..).map(|(_, row)| row);
        let rows = rows.take_while(|row| row.kind == kind && row.id.starts_with(prefix));
        Ok(rows.filter(|row| row.expires > now).map(|row| row.value.clone()).collect())
    }

    async fn swap(&self, old: Option<&str>, new: Row) -> Result<bool> {
        let mut tables = self.tables();
        let unchanged = tables.value(new.kind, &new.id) == old;
        if unchanged {
            tables.insert(new);
        }
        Ok(unchanged)
    }

    async fn remove(&self, kind: &'static str, id: &str, old: &str) -> Result<bool> {
        let mut tables = self.tables();
        Ok(tables.value(kind, id) == Some(old) && tables.rows.remove(&(kind, id.into())).is_some())
    }

    async fn write(&self, batch: Batch) -> Result<()> {
        self.write_later(batch);
        Ok(())
    }

    fn write_later(&self, batch: Batch) {
        let mut tables = self.tables();
        for row in batch.rows {
            if tables.value(row.kind, &row.id).is_none() {
                tables.insert(row);
            }
        }
        for event in batch.events {
            let sequence = tables.events.back().map_or(1, |(last, _)| last + 1);
            if tables.events.len() == MAX_EVENTS {
                tables.events.pop_front();
            }
            tables.events.push_back((sequence, event));
        }
    }

    fn check_backlog(&self) -> Result<()> {
        Ok(())
    }

    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        let tables = self.tables();
        let matching = tables.events.iter().filter(|(sequence, event)| {
            let is = |wanted: &Option<String>, actual: &str| {
                wanted.as_ref().is_none_or(|wanted| wanted == actual)
            };
            query.after.is_none_or(|after| *sequence > after)
                && query.before.is_none_or(|before| *sequence < before)
                && query.since.is_none_or(|since| event.at >= since)
                && is(&query.agent, &event.agent)
                && is(&query.server, &event.server)
                && is(&query.tool, &event.tool)
                && query.decision.is_none_or(|decision| decision == event.decision)
                && query.verdict.is_none_or(|verdict| Some(verdict) == event.verdict)
        });
        let matching: Vec<_> = matching.collect();
        let skip =
            if query.after.is_some() { 0 } else { matching.len().saturating_sub(query.limit) };
        Ok(matching.into_iter().skip(skip).take(query.limit).cloned().collect())
    }
}
