//! Counts for Prometheus. Each label is a served server's [`Name`] or one of a closed set, so that
//! callers cannot multiply the series and nothing needs escaping.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use axum::http::StatusCode;
use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Decision, Event, Query};
use guardrails_gate::store::{Batch, Result, Row, Store, Stored};

use super::settings::Name;

const BUCKET_SECONDS: [f64; 9] = [0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10., f64::INFINITY];

/// By server. What concerns none of them is under the empty name.
pub struct Metrics(Mutex<BTreeMap<String, Counts>>);

#[derive(Default)]
struct Counts {
    responses: BTreeMap<u16, u64>,
    buckets: [u64; BUCKET_SECONDS.len()],
    seconds: f64,
    events: Vec<((Decision, Option<Verdict>), u64)>,
}

impl Metrics {
    pub fn new<'a>(servers: impl Iterator<Item = &'a Name>) -> Self {
        let names = servers.map(|name| name.0.clone()).chain([String::new()]);
        Self(Mutex::new(names.map(|name| (name, Counts::default())).collect()))
    }

    pub fn count_response(&self, server: &str, status: StatusCode, took: Duration) {
        self.change(server, |counts| {
            *counts.responses.entry(status.as_u16()).or_default() += 1;
            counts.seconds += took.as_secs_f64();
            counts.buckets[BUCKET_SECONDS.partition_point(|&end| end < took.as_secs_f64())] += 1;
        });
    }

    fn count_events(&self, events: &[Event]) {
        for event in events {
            let labels = (event.decision, event.verdict);
            self.change(&event.server, |counts| {
                match counts.events.iter_mut().find(|(known, _)| *known == labels) {
                    Some((_, count)) => *count += 1,
                    None => counts.events.push((labels, 1)),
                }
            });
        }
    }

    fn change(&self, server: &str, change: impl FnOnce(&mut Counts)) {
        let mut all = self.counts();
        let server = if all.contains_key(server) { server } else { "" };
        all.get_mut(server).map(change);
    }

    fn counts(&self) -> MutexGuard<'_, BTreeMap<String, Counts>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes Prometheus's text format, with each server's number of `sessions`.
    pub fn write<'a>(
        &self,
        out: &mut String,
        sessions: impl Iterator<Item = (&'a str, usize)>,
    ) -> fmt::Result {
        let all = self.counts();
        let name = "guardrails_sessions";
        heading(out, name, "gauge", "Sessions, each with a process or connection.")?;
        for (server, count) in sessions {
            writeln!(out, "{name}{{server=\"{server}\"}} {count}")?;
        }
        let name = "guardrails_responses_total";
        heading(out, name, "counter", "HTTP responses under /mcp.")?;
        for (server, counts) in all.iter() {
            for (status, count) in &counts.responses {
                writeln!(out, "{name}{{server=\"{server}\",status=\"{status}\"}} {count}")?;
            }
        }
        let name = "guardrails_response_seconds";
        heading(out, name, "histogram", "Time until a response begins.")?;
        for (server, counts) in all.iter() {
            let mut total = 0;
            for (end, count) in BUCKET_SECONDS.iter().zip(counts.buckets) {
                total += count;
                let end = if end.is_finite() { end.to_string() } else { "+Inf".into() };
                writeln!(out, "{name}_bucket{{server=\"{server}\",le=\"{end}\"}} {total}")?;
            }
            writeln!(out, "{name}_sum{{server=\"{server}\"}} {}", counts.seconds)?;
            writeln!(out, "{name}_count{{server=\"{server}\"}} {total}")?;
        }
        let name = "guardrails_events_total";
        heading(out, name, "counter", "Events that this process added to the audit trail.")?;
        for (server, counts) in all.iter() {
            for ((decision, verdict), count) in &counts.events {
                let verdict = verdict.map_or("", Verdict::label);
                let labels = format!("decision=\"{decision}\",verdict=\"{verdict}\"");
                writeln!(out, "{name}{{server=\"{server}\",{labels}}} {count}")?;
            }
        }
        Ok(())
    }
}

fn heading(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

/// A store whose events are counted, so that the metrics and the audit trail cannot disagree.
pub struct Counted<S>(pub S, pub Arc<Metrics>);

#[async_trait]
impl<S: Store> Store for Counted<S> {
    async fn get(&self, kind: &'static str, id: &str) -> Result<Option<Stored>> {
        self.0.get(kind, id).await
    }

    async fn list(&self, kind: &'static str, prefix: &str) -> Result<Vec<Stored>> {
        self.0.list(kind, prefix).await
    }

    async fn write(&self, batch: Batch) -> Result<bool> {
        let events = batch.events.clone();
        let is_written = self.0.write(batch).await?;
        if is_written {
            self.1.count_events(&events);
        }
        Ok(is_written)
    }

    fn append_later(&self, event: Event) {
        self.1.count_events(std::slice::from_ref(&event));
        self.0.append_later(event);
    }

    async fn publish(&self, rows: Vec<Row>) {
        self.0.publish(rows).await;
    }

    async fn catch_up(&self) -> Result<()> {
        self.0.catch_up().await
    }

    fn check_backlog(&self) -> Result<()> {
        self.0.check_backlog()
    }

    async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        self.0.events(query).await
    }
}
