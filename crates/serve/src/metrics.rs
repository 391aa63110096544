//! Counts for Prometheus. Each label is a served server's name or one of a closed set, so that
//! callers cannot multiply the series.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use axum::http::StatusCode;
use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Caller, Event, Query, Tally};
use guardrails_gate::store::{Batch, Result, Row, Store, Stored};
use jiff::Timestamp;
use prometheus::{
    HistogramVec, IntCounterVec, IntGaugeVec, Registry, TextEncoder, histogram_opts, opts,
};

const BUCKET_SECONDS: [f64; 8] = [0.00025, 0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10.];

pub struct Metrics {
    servers: BTreeSet<String>,
    registry: Registry,
    sessions: IntGaugeVec,
    responses: IntCounterVec,
    seconds: HistogramVec,
    events: IntCounterVec,
}

impl Metrics {
    pub fn new(servers: BTreeSet<String>) -> prometheus::Result<Self> {
        let sessions = opts!("guardrails_sessions", "Sessions, each with a process or connection.");
        let responses = opts!("guardrails_responses_total", "HTTP responses under /mcp.");
        let seconds =
            histogram_opts!("guardrails_response_seconds", "Time until a response begins.");
        let events =
            opts!("guardrails_events_total", "Events that this process added to the audit trail.");
        let metrics = Self {
            servers,
            registry: Registry::new(),
            sessions: IntGaugeVec::new(sessions, &["server"])?,
            responses: IntCounterVec::new(responses, &["server", "status"])?,
            seconds: HistogramVec::new(seconds.buckets(BUCKET_SECONDS.into()), &["server"])?,
            events: IntCounterVec::new(events, &["server", "decision", "verdict"])?,
        };
        metrics.registry.register(Box::new(metrics.sessions.clone()))?;
        metrics.registry.register(Box::new(metrics.responses.clone()))?;
        metrics.registry.register(Box::new(metrics.seconds.clone()))?;
        metrics.registry.register(Box::new(metrics.events.clone()))?;
        Ok(metrics)
    }

    pub fn count_response(&self, server: &str, status: StatusCode, took: Duration) {
        let server = self.label(server);
        self.responses.with_label_values(&[server, status.as_str()]).inc();
        self.seconds.with_label_values(&[server]).observe(took.as_secs_f64());
    }

    fn count_events(&self, events: &[Event]) {
        for Event { server, decision, verdict, .. } in events {
            let verdict = verdict.map_or("", Verdict::label);
            self.events
                .with_label_values(&[self.label(server), &decision.to_string(), verdict])
                .inc();
        }
    }

    /// The label for `server`, which is empty unless the policy has a server of that name.
    fn label<'a>(&self, server: &'a str) -> &'a str {
        if self.servers.contains(server) { server } else { "" }
    }

    /// Prometheus's text format, with each server's number of `sessions`.
    pub fn text<'a>(&self, sessions: impl Iterator<Item = (&'a str, usize)>) -> String {
        for (server, count) in sessions {
            self.sessions.with_label_values(&[server]).set(count as i64);
        }
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }
}

/// A store that counts each event on its way to the audit trail, so that the metrics agree with it.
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

    async fn callers(&self) -> Result<Vec<Caller>> {
        self.0.callers().await
    }

    async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        self.0.tallies(since).await
    }
}
