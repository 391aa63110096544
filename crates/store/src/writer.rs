//! Writes batches in the order given, many to a transaction, behind the calls that queue them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use guardrails_gate::store::{Batch, Result, StoreError};
use sqlx::AnyPool;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::Instant;

use crate::{failure, in_time, queries, retention};

/// How long queued writes gather before they are made.
const LINGER: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_secs(1);
const PRUNE_CHECK: Duration = Duration::from_secs(60);
/// The most events that may wait, after which no more calls run.
const MAX_EVENTS: usize = 50_000;
/// The most records that may wait. More are dropped: a link that is not known only asks.
const MAX_ROWS: usize = 50_000;

/// The most batches in one transaction. An outage's whole backlog might never be written in time.
const MAX_TOGETHER: usize = 1024;

pub struct Writer {
    queue: mpsc::UnboundedSender<Job>,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    /// Someone is waiting, so there is no lingering.
    urgent: Notify,
    events: AtomicUsize,
    rows: AtomicUsize,
}

struct Job {
    batch: Batch,
    /// Without one, the batch is retried until it is written.
    done: Option<oneshot::Sender<Result<()>>>,
}

impl Job {
    fn finish(self, shared: &Shared) {
        if let Some(done) = self.done {
            return drop(done.send(Ok(())));
        }
        shared.rows.fetch_sub(self.batch.rows.len(), Ordering::Relaxed);
        shared.events.fetch_sub(self.batch.events.len(), Ordering::Relaxed);
    }
}

impl Writer {
    pub fn start(pool: AnyPool, begin: &'static str) -> Self {
        let (queue, jobs) = mpsc::unbounded_channel();
        let shared = Arc::<Shared>::default();
        tokio::spawn(run(pool, begin, jobs, shared.clone()));
        Self { queue, shared }
    }

    pub async fn write(&self, batch: Batch) -> Result<()> {
        let (done, written) = oneshot::channel();
        let _ = self.queue.send(Job { batch, done: Some(done) });
        self.shared.urgent.notify_one();
        written.await.map_err(|_| failure("the store's runtime has stopped"))?
    }

    pub fn write_later(&self, mut batch: Batch) {
        let Shared { events, rows, .. } = &*self.shared;
        batch.rows.truncate(MAX_ROWS.saturating_sub(rows.load(Ordering::Relaxed)));
        // Calls are being refused by now, and the refusals must not fill the memory instead.
        if events.load(Ordering::Relaxed) >= 2 * MAX_EVENTS {
            batch.events.retain(|event| !event.is_routine());
        }
        if !batch.rows.is_empty() || !batch.events.is_empty() {
            rows.fetch_add(batch.rows.len(), Ordering::Relaxed);
            events.fetch_add(batch.events.len(), Ordering::Relaxed);
            let _ = self.queue.send(Job { batch, done: None });
        }
    }

    pub fn check_backlog(&self) -> Result<()> {
        if self.shared.events.load(Ordering::Relaxed) >= MAX_EVENTS {
            return Err(StoreError(format!("{MAX_EVENTS} events are waiting to be written")));
        }
        Ok(())
    }
}

async fn run(
    pool: AnyPool,
    begin: &'static str,
    mut queue: mpsc::UnboundedReceiver<Job>,
    shared: Arc<Shared>,
) {
    let mut jobs: Vec<Job> = Vec::new();
    let mut next_prune = Instant::now();
    let mut failing = false;
    loop {
        if jobs.is_empty() {
            let Some(job) = queue.recv().await else { return };
            jobs.push(job);
        }
        let pause = if failing { RETRY } else { LINGER };
        let _ = tokio::time::timeout(pause, shared.urgent.notified()).await;
        jobs.extend(std::iter::from_fn(|| queue.try_recv().ok()));

        let mut written = Ok(());
        while !jobs.is_empty() && written.is_ok() {
            let count = jobs.len().min(MAX_TOGETHER);
            let batches: Vec<_> = jobs[..count].iter().map(|job| &job.batch).collect();
            written = in_time(queries::write(&pool, begin, &batches)).await;
            if written.is_ok() {
                jobs.drain(..count).for_each(|job| job.finish(&shared));
            }
        }
        if let Err(error) = &written
            && !failing
        {
            tracing::error!(%error, "cannot write to the database; will keep trying");
        }
        failing = written.is_err();
        jobs.retain_mut(|job| job.done.take().map(|done| done.send(written.clone())).is_none());
        if failing && queue.is_closed() {
            return;
        }
        if !failing && Instant::now() >= next_prune {
            next_prune = Instant::now() + PRUNE_CHECK;
            if let Err(error) = in_time(retention::prune_if_due(&pool)).await {
                tracing::warn!(%error, "cannot prune the database");
            }
        }
    }
}
