//! Writes batches in the background, in the order given, and many to a transaction.

use std::fs::File;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use guardrails_gate::ledger::Event;
use guardrails_gate::store::{Batch, Result, Row, StoreError};
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use crate::database::Database;
use crate::lines::Line;
use crate::{failure, retention, statement};

/// How long queued writes gather before they are made.
const LINGER: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);
const PRUNE_CHECK: Duration = Duration::from_secs(60);
/// The most events that may wait, after which no more calls run.
const MAX_EVENTS: usize = 50_000;
/// The most records that may wait. Whoever has more must wait for them to be written.
const MAX_ROWS: usize = 10_000;
/// The most batches in one transaction. An outage's whole backlog might never be written in time.
const MAX_TOGETHER: usize = 1024;

pub struct Writer {
    queue: mpsc::UnboundedSender<Job>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Signals that a caller waits for its write, which is then made at once.
    urgent: Notify,
    events: AtomicUsize,
    rows: AtomicUsize,
    is_failing: AtomicBool,
}

struct Job {
    batch: Batch,
    /// Tells the caller how the write went. If no caller waits, a failed write is retried.
    done: Option<oneshot::Sender<Result<bool>>>,
    /// Tells other processes that records are on their way.
    _lock: Option<Arc<File>>,
}

impl Writer {
    pub fn start(database: Database) -> Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        let shared = Arc::<Shared>::default();
        tokio::spawn(run(database, jobs, shared.clone()));
        Self { queue, shared }
    }

    pub async fn write(&self, batch: Batch) -> Result<bool> {
        let (done, written) = oneshot::channel();
        let _ = self.queue.send(Job { batch, done: Some(done), _lock: None });
        self.shared.urgent.notify_one();
        written.await.map_err(|_| failure("the store's runtime has stopped"))?
    }

    pub fn append_later(&self, event: Event) {
        // With this backlog every call is refused. Events about those refusals are dropped, so that
        // they cannot fill the memory.
        if self.shared.events.load(Relaxed) < 2 * MAX_EVENTS || !event.is_routine() {
            self.shared.events.fetch_add(1, Relaxed);
            let batch = Batch { events: vec![event], ..Batch::default() };
            let _ = self.queue.send(Job { batch, done: None, _lock: None });
        }
    }

    /// Queues `rows` if there is room and `lock` lets other processes wait for them. Otherwise it
    /// writes them now. While the database is failing it never waits, and drops rows that do not
    /// fit.
    pub async fn publish(&self, rows: Vec<Row>, lock: Option<Arc<File>>) {
        let has_room = self.shared.rows.load(Relaxed) + rows.len() <= MAX_ROWS;
        let is_failing = self.shared.is_failing.load(Relaxed);
        let batch = Batch { rows, ..Batch::default() };
        if has_room && (lock.is_some() || is_failing) {
            self.shared.rows.fetch_add(batch.rows.len(), Relaxed);
            let _ = self.queue.send(Job { batch, done: None, _lock: lock });
        } else if !is_failing {
            let _ = self.write(batch).await;
        }
    }

    pub fn check_backlog(&self) -> Result<()> {
        match self.shared.events.load(Relaxed) {
            MAX_EVENTS.. => Err(StoreError::Backlog(MAX_EVENTS)),
            _ => Ok(()),
        }
    }
}

async fn run(database: Database, mut queue: mpsc::UnboundedReceiver<Job>, shared: Arc<Shared>) {
    let mut jobs: Vec<Job> = Vec::new();
    let mut next_prune = Instant::now();
    loop {
        if jobs.is_empty() {
            let Some(job) = queue.recv().await else { return };
            jobs.push(job);
        }
        let was_failing = shared.is_failing.load(Relaxed);
        let pause = if was_failing { RETRY } else { LINGER };
        let _ = tokio::time::timeout(pause, shared.urgent.notified()).await;
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()));

        let written = write_all(&database, &mut jobs, &shared).await;
        shared.is_failing.store(written.is_err(), Relaxed);
        if let Err(error) = written {
            if !was_failing {
                tracing::error!(%error, "cannot write to the database; will keep trying");
            }
            jobs.retain_mut(|job| job.done.take().map(|it| it.send(Err(error.clone()))).is_none());
            if queue.is_closed() {
                return;
            }
        } else if Instant::now() >= next_prune {
            next_prune = Instant::now() + PRUNE_CHECK;
            let database = database.clone();
            tokio::spawn(async move {
                if let Err(error) = retention::prune_if_due(&database).await {
                    tracing::warn!(%error, "cannot prune the database");
                }
            });
        }
    }
}

/// Takes each job out of `jobs` once it is written.
async fn write_all(database: &Database, jobs: &mut Vec<Job>, shared: &Shared) -> Result<()> {
    while !jobs.is_empty() {
        // A batch that changes records may be rolled back, so it gets a transaction of its own.
        let plain = jobs.iter().take(MAX_TOGETHER).take_while(|job| job.batch.changes.is_empty());
        let count = plain.count().max(1);
        let batches: Vec<_> = jobs[..count].iter().map(|job| &job.batch).collect();
        let needs_sync = batches.iter().any(|batch| batch.needs_sync);
        let lines = batches.iter().flat_map(|batch| &batch.events).map(Line::new).collect();
        let is_written =
            database.write(statement::write(&batches), lines, needs_sync).await?.is_some();
        for Job { batch, done, _lock } in jobs.drain(..count) {
            if let Some(done) = done {
                let _ = done.send(Ok(is_written));
            } else {
                shared.rows.fetch_sub(batch.rows.len(), Relaxed);
                shared.events.fetch_sub(batch.events.len(), Relaxed);
            }
        }
    }
    Ok(())
}
