//! A store that lasts as long as the process.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use jiff::Timestamp;

use super::{Batch, Change, RECORD_LIMITS, Result, Row, Store, Stored};
use crate::ledger::{Caller, Event, Query, Tally};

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
    fn get(&self, kind: &'static str, id: &str) -> Option<&Stored> {
        let stored = &self.rows.get(&(kind, id.to_owned()))?.stored;
        (stored.expires > Timestamp::now()).then_some(stored)
    }

    fn allows(&self, change: &Change) -> bool {
        let value = |kind, id: &str| self.get(kind, id).map(|stored| &stored.value);
        match change {
            Change::Set { old, new } => value(new.kind, &new.id) == old.as_ref(),
            Change::Remove { kind, id, old } => value(kind, id) == Some(old),
        }
    }

    fn add(&mut self, rows: Vec<Row>) {
        for row in rows {
            if self.get(row.kind, &row.id).is_none() {
                self.insert(row);
            }
        }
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
        self.rows.retain(|_, row| row.stored.expires > now);
        for (kind, limit) in RECORD_LIMITS {
            let mut by_owner = BTreeMap::<_, Vec<_>>::new();
            for row in self.rows.values().filter(|row| row.kind == kind) {
                by_owner.entry(row.owner.clone()).or_default().push(row.stored.expires);
            }
            for (owner, mut expiries) in by_owner {
                let Some(last_to_go) = expiries.len().checked_sub(limit + 1) else { continue };
                let cutoff = *expiries.select_nth_unstable(last_to_go).1;
                let is_surplus = |row: &Row| row.owner == owner && row.stored.expires <= cutoff;
                self.rows.retain(|_, row| row.kind != kind || !is_surplus(row));
            }
        }
        self.rows_after_pruning = self.rows.len();
    }

    fn append(&mut self, event: Event) {
        let sequence = self.events.back().map_or(1, |(last, _)| last + 1);
        if self.events.len() == MAX_EVENTS {
            self.events.pop_front();
        }
        self.events.push_back((sequence, event));
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<Stored>> {
        Ok(self.tables().get(kind, id).cloned())
    }

    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<Stored>> {
        let (tables, now) = (self.tables(), Timestamp::now());
        let rows = tables.rows.range((kind, prefix.to_owned())..).map(|(_, row)| row);
        let rows = rows.take_while(|row| row.kind == kind && row.id.starts_with(prefix));
        Ok(rows.map(|row| &row.stored).filter(|stored| stored.expires > now).cloned().collect())
    }

    async fn write(&self, batch: Batch) -> Result<bool> {
        let mut tables = self.tables();
        if !batch.changes.iter().all(|change| tables.allows(change)) {
            return Ok(false);
        }
        for change in batch.changes {
            match change {
                Change::Set { new, .. } => tables.insert(new),
                Change::Remove { kind, id, .. } => drop(tables.rows.remove(&(kind, id))),
            }
        }
        tables.add(batch.rows);
        batch.events.into_iter().for_each(|event| tables.append(event));
        Ok(true)
    }

    fn append_later(&self, event: Event) {
        self.tables().append(event);
    }

    async fn publish(&self, rows: Vec<Row>) {
        self.tables().add(rows);
    }

    async fn catch_up(&self) -> Result<()> {
        Ok(())
    }

    fn check_backlog(&self) -> Result<()> {
        Ok(())
    }

    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        let tables = self.tables();
        let matching = tables.events.iter().filter(|(sequence, event)| {
            query.after.is_none_or(|after| *sequence > after)
                && query.before.is_none_or(|before| *sequence < before)
                && query.matches(event)
        });
        let matching: Vec<_> = matching.collect();
        let limit = query.limit.unwrap_or(usize::MAX);
        let skip = if query.after.is_some() { 0 } else { matching.len().saturating_sub(limit) };
        Ok(matching.into_iter().skip(skip).take(limit).cloned().collect())
    }

    async fn callers(&self) -> Result<Vec<Caller>> {
        let caller = |(_, event): &(i64, Event)| {
            let Event { agent, server, tool, .. } = event.clone();
            Caller { agent, server, tool }
        };
        Ok(self.tables().events.iter().map(caller).collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        let hour_of =
            |at: Timestamp| Timestamp::from_second(at.as_second() / 3600 * 3600).unwrap_or(at);
        let tally = |(_, event): &(i64, Event)| {
            let Event { at, server, tool, decision, verdict, .. } = event.clone();
            Tally { hour: hour_of(at), server, tool, decision, verdict, count: 1 }
        };
        Ok(self.tables().events.iter().map(tally).filter(|it| it.hour >= hour_of(since)).collect())
    }
}
