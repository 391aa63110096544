//! An endpoint's sessions, each with a server: capped, ended when idle, and gone when it dies.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use axum::http::StatusCode;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{Limits, Rejection};
use crate::protocol::code;
use crate::{Asking, Connection, Session, Upstream, lock};
use guardrails_gate::{Gateway, RpcError};

/// Many hosts never end their sessions. So at a limit, a new session may replace one that has been
/// idle for the allowed idle time divided by this.
const GIVES_WAY_AFTER: u32 = 30;
/// Longer than an ended session's server can take to stop.
const STOPPING: Duration = Duration::from_secs(6);

/// Which of an agent's sessions.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key {
    /// The one for its modern requests.
    Shared,
    /// The one with this random id.
    Legacy(u128),
}

type Starter = Box<dyn Fn(&str) -> std::io::Result<(Gateway<Upstream>, Connection)> + Send + Sync>;
type Table = HashMap<String, HashMap<Key, Arc<Hosted>>>;

pub struct Pool {
    name: String,
    start: Starter,
    asking: Asking,
    limits: Limits,
    /// By agent. A session stays until its server has stopped.
    table: Mutex<Table>,
    /// Has a permit for each session that may still be started.
    places: Arc<Semaphore>,
    /// Counts the requests that wait for an ended session's permit. Each of them holds a clone.
    waiting: Arc<()>,
    closing: CancellationToken,
}

struct Hosted {
    session: Arc<Session>,
    usage: Mutex<Usage>,
    ended: CancellationToken,
}

struct Usage {
    leases: usize,
    last: Instant,
}

/// A session in use by one HTTP exchange, which keeps it from being idle.
pub struct Lease(Arc<Hosted>);

impl Pool {
    pub fn new(name: &str, start: Starter, asking: Asking, limits: Limits) -> Self {
        let places = Arc::new(Semaphore::new(limits.sessions));
        let (table, waiting, closing) = Default::default();
        Self { name: name.into(), start, asking, limits, table, places, waiting, closing }
    }

    pub fn len(&self) -> usize {
        self.limits.sessions - self.places.available_permits()
    }

    pub fn find(&self, agent: &str, key: Key) -> Option<Lease> {
        lease(&lock(&self.table), agent, key)
    }

    /// The session under `key`, which is started if there is none.
    pub async fn open(self: &Arc<Self>, agent: &str, key: Key) -> Result<Lease, Rejection> {
        let mut place = None;
        loop {
            let _waiting = {
                let mut table = lock(&self.table);
                if let Some(lease) = lease(&table, agent, key) {
                    return Ok(lease);
                }
                self.make_room_for(agent, &table)?;
                if let Some(place) = place.or_else(|| self.places.clone().try_acquire_owned().ok())
                {
                    return self.start(&mut table, agent, key, place);
                }
                self.make_room(&table)?;
                self.waiting.clone()
            };
            let freed = timeout(STOPPING, self.places.clone().acquire_owned()).await;
            place = Some(freed.ok().and_then(Result::ok).ok_or_else(|| self.full())?);
        }
    }

    pub async fn drain(&self) {
        let all: Vec<_> = lock(&self.table).values().flat_map(HashMap::values).cloned().collect();
        futures_util::future::join_all(all.iter().map(|hosted| hosted.session.drain())).await;
    }

    pub async fn close(&self) {
        self.closing.cancel();
        let _ = self.places.acquire_many(self.limits.sessions as u32).await;
    }

    fn make_room_for(&self, agent: &str, table: &Table) -> Result<(), Rejection> {
        let own = || table.get(agent).into_iter().flat_map(HashMap::values);
        let most = self.limits.sessions_per_agent;
        if own().filter(|hosted| hosted.is_live()).count() < most || self.end_idlest(own()) {
            return Ok(());
        }
        Err(Rejection::unavailable(format!(
            "this agent has {most} sessions on this server, which is the limit; end one, or raise \
             limits.sessions_per_agent"
        )))
    }

    /// Succeeds if a session has ended or can be ended, so that its permit will soon be free.
    fn make_room(&self, table: &Table) -> Result<(), Rejection> {
        let all = || table.values().flat_map(HashMap::values);
        let live = all().filter(|hosted| hosted.is_live()).count();
        let promised = Arc::strong_count(&self.waiting) - 1;
        if live + promised < self.limits.sessions || self.end_idlest(all()) {
            return Ok(());
        }
        Err(self.full())
    }

    fn full(&self) -> Rejection {
        Rejection::unavailable(format!(
            "this server has {} sessions, which is the limit; try again later, or raise \
             limits.sessions",
            self.limits.sessions
        ))
    }

    fn end_idlest<'a>(&self, among: impl Iterator<Item = &'a Arc<Hosted>>) -> bool {
        let idle = among.filter(|hosted| hosted.is_live()).map(|hosted| (hosted.idle(), hosted));
        let idle = idle.filter(|(idle, _)| *idle > self.limits.idle_time / GIVES_WAY_AFTER);
        idle.max_by_key(|(idle, _)| *idle).map(|(_, hosted)| hosted.ended.cancel()).is_some()
    }

    fn start(
        self: &Arc<Self>,
        table: &mut Table,
        agent: &str,
        key: Key,
        place: OwnedSemaphorePermit,
    ) -> Result<Lease, Rejection> {
        let (gateway, server) = (self.start)(agent).map_err(|cause| {
            // The cause can name paths that the agent should not learn.
            tracing::error!(server = self.name, agent, %cause, "cannot start the server");
            let why = "the server could not be started; the gateway's log has the cause";
            Rejection::with_error(StatusCode::BAD_GATEWAY, RpcError::new(code::INTERNAL_ERROR, why))
        })?;
        let hosted = Arc::new(Hosted {
            session: Session::start(gateway, self.asking.clone(), server),
            usage: Mutex::new(Usage { leases: 1, last: Instant::now() }),
            ended: self.closing.child_token(),
        });
        table.entry(agent.into()).or_default().insert(key, hosted.clone());
        tracing::info!(server = self.name, agent, "a session began");
        tokio::spawn(self.clone().watch(agent.into(), key, hosted.clone(), place));
        Ok(Lease(hosted))
    }

    async fn watch(
        self: Arc<Self>,
        agent: String,
        key: Key,
        hosted: Arc<Hosted>,
        _place: OwnedSemaphorePermit,
    ) {
        let why = tokio::select! {
            () = hosted.ended.cancelled() => "it was closed",
            () = hosted.session.server_gone() => "its server stopped",
            () = self.expire(&hosted) => "it was idle",
        };
        hosted.ended.cancel();
        hosted.session.close().await;
        tracing::info!(server = self.name, agent, why, "a session ended");
        let mut table = lock(&self.table);
        if let Some(own) = table.get_mut(&agent) {
            // A new shared session may have taken the key by now.
            if own.get(&key).is_some_and(|current| Arc::ptr_eq(current, &hosted)) {
                own.remove(&key);
            }
            if own.is_empty() {
                table.remove(&agent);
            }
        }
    }

    async fn expire(&self, hosted: &Hosted) {
        loop {
            sleep(self.limits.idle_time.saturating_sub(hosted.idle())).await;
            // Leases are given under this lock, so none is given of a session that is ending.
            let _table = lock(&self.table);
            if hosted.idle() >= self.limits.idle_time {
                return hosted.ended.cancel();
            }
        }
    }
}

impl Hosted {
    fn is_live(&self) -> bool {
        !self.ended.is_cancelled()
    }

    fn idle(&self) -> Duration {
        let usage = lock(&self.usage);
        if usage.leases == 0 { usage.last.elapsed() } else { Duration::ZERO }
    }
}

fn lease(table: &Table, agent: &str, key: Key) -> Option<Lease> {
    let hosted = table.get(agent)?.get(&key).filter(|hosted| hosted.is_live())?;
    lock(&hosted.usage).leases += 1;
    Some(Lease(hosted.clone()))
}

impl Lease {
    pub fn session(&self) -> &Arc<Session> {
        &self.0.session
    }

    /// Ends the session and stops its server.
    pub fn end(&self) {
        self.0.ended.cancel();
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let mut usage = lock(&self.0.usage);
        *usage = Usage { leases: usage.leases - 1, last: Instant::now() };
    }
}
