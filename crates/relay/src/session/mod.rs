//! One host joined to one server.
//!
//! Every request is renumbered on its way through. So the gateway's own requests never clash with
//! a peer's, and a late or invented reply matches nothing.

mod asking;
mod call;
mod exchange;
mod from_server;
mod host;
mod listing;
mod requests;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

pub use asking::{Asking, Notifier};
pub use call::Upstream;
use exchange::Exchange;
use guardrails_gate::{Gateway, RpcError};
use requests::{Awaited, Requests};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::protocol::{CANCELLED, code};
use crate::{Connection, Held, Message, Notification, Outbox, Request, Response, ToServer, lock};

/// The most requests that each side may have in flight.
const MAX_IN_FLIGHT: usize = 1024;
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// A request that is refused at once: the id to answer with, and why.
pub type Refused = (Value, RpcError);

/// Relays between a host and a server, through the gate.
pub struct Session {
    gateway: Gateway<Upstream>,
    asking: Asking,
    server: mpsc::Sender<ToServer>,
    requests: Mutex<Requests>,
    /// What a legacy host said of itself in its handshake.
    hello: OnceLock<Value>,
    /// Held by a host's message until it is forwarded or waits for a person. The lock is fair,
    /// which keeps the host's order.
    host_turn: Arc<tokio::sync::Mutex<()>>,
    /// Held while the gateway fetches the tool list for itself.
    fetching_tools: tokio::sync::Mutex<()>,
    places: Arc<Semaphore>,
    /// No more answers will come from the host.
    draining: CancellationToken,
    server_gone: CancellationToken,
    stop_server: CancellationToken,
    server_task: Mutex<Option<JoinHandle<()>>>,
}

#[allow(clippy::result_large_err, reason = "a refusal is sent at once")]
impl Session {
    /// Starts relaying what `server` sends.
    pub fn start(gateway: Gateway<Upstream>, asking: Asking, server: Connection) -> Arc<Self> {
        let session = Arc::new(Self {
            gateway,
            asking,
            server: server.outgoing,
            requests: Mutex::default(),
            hello: OnceLock::new(),
            host_turn: Arc::default(),
            fetching_tools: tokio::sync::Mutex::default(),
            places: Arc::new(Semaphore::new(MAX_IN_FLIGHT)),
            draining: CancellationToken::new(),
            server_gone: CancellationToken::new(),
            stop_server: server.stop,
            server_task: Mutex::new(Some(server.task)),
        });
        tokio::spawn(session.clone().relay_server(server.incoming));
        tokio::spawn(session.clone().announce_accepted_tools());
        session
    }

    /// Sets where a server's messages go when they belong to no request.
    pub fn set_unprompted(&self, outbox: Option<Outbox>) {
        self.requests().unprompted = outbox;
    }

    /// Takes the next message from a host that has the session to itself. Replies go to `outbox`.
    /// `held` is the memory for the message, if there was any to be had.
    pub fn receive(
        self: &Arc<Self>,
        message: Message,
        held: Option<Held>,
        outbox: &Outbox,
    ) -> Result<(), Refused> {
        match message {
            Message::Request(request) => {
                let place = self.place_for(&request, held)?;
                let cancel = self.requests().open(&request.id).ok_or_else(|| {
                    self.record_if_call(&request.method, &request.params, "id already in use");
                    (Value::Null, RpcError::new(code::INVALID_REQUEST, "that id is already in use"))
                })?;
                let (session, outbox) = (self.clone(), outbox.clone());
                tokio::spawn(async move {
                    let turn = session.host_turn.clone().lock_owned().await;
                    Exchange::new(session, request, outbox, cancel, Some(turn)).run().await;
                    drop(place);
                });
            }
            Message::Notification(notification) => self.receive_notification(notification, held),
            Message::Response(response) => self.receive_response(response),
        }
        Ok(())
    }

    /// Takes a request that stands alone, from one of many hosts that share the session. Their ids
    /// may clash, so `cancel` is what cancels it. A call's `headers` must agree with its arguments.
    pub fn receive_alone(
        self: &Arc<Self>,
        request: Request,
        held: Held,
        outbox: Outbox,
        cancel: CancellationToken,
        headers: http::HeaderMap,
    ) -> Result<(), Refused> {
        let place = self.place_for(&request, Some(held))?;
        let mut exchange = Exchange::new(self.clone(), request, outbox, cancel, None);
        exchange.headers = Some(headers);
        tokio::spawn(async move {
            exchange.run().await;
            drop(place);
        });
        Ok(())
    }

    /// Completes when the server has gone away.
    pub async fn server_gone(&self) {
        self.server_gone.cancelled().await;
    }

    /// Ends the waits for approval, which stay pending, and completes when nothing is in flight.
    pub async fn drain(&self) {
        self.draining.cancel();
        let _ = self.places.acquire_many(MAX_IN_FLIGHT as u32).await;
    }

    /// Whether [`drain`](Self::drain) has been called.
    pub fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// Stops the server. Requests that are still in flight get errors.
    pub async fn close(&self) {
        self.stop_server.cancel();
        let task = lock(&self.server_task).take();
        if let Some(mut task) = task
            && tokio::time::timeout(4 * LAST_REPLIES, &mut task).await.is_err()
        {
            task.abort();
        }
        let _ = tokio::time::timeout(LAST_REPLIES, self.drain()).await;
        self.set_unprompted(None);
    }

    /// Gives a call that stops short of the gate its line in the audit trail.
    pub fn record_if_call(&self, method: &str, params: &Value, reason: &'static str) {
        if method == "tools/call" {
            self.gateway.record_refusal(params["name"].as_str().unwrap_or(method), reason);
        }
    }

    fn receive_notification(self: &Arc<Self>, notification: Notification, held: Option<Held>) {
        if notification.method == CANCELLED {
            return self.requests().cancel(&notification.params);
        }
        let notification = match ToServer::notification(notification) {
            Ok(notification) => notification,
            Err(Notification { method, params }) => {
                self.record_if_call(&method, &params, "no id");
                return tracing::warn!("dropped a request without an id");
            }
        };
        let Some(place) = self.place(held) else {
            return tracing::warn!("dropped a notification, since the server is not keeping up");
        };
        let session = self.clone();
        tokio::spawn(async move {
            let _held = (place, session.host_turn.lock().await);
            let _ = session.server.send(notification).await;
        });
    }

    /// Takes no turn: the server may need this answer before it can serve what is ahead in line.
    pub fn receive_response(&self, Response { id, reply }: Response) {
        match id.as_u64().and_then(|id| self.requests().awaited_from_host.remove(&id)) {
            Some(Awaited::ByGateway(answered)) => drop(answered.send(reply)),
            Some(Awaited::ByServer(id)) => self.send_later(ToServer::response(id, reply)),
            None => {}
        }
    }

    /// Sends to the server without waiting for it to read.
    fn send_later(&self, message: ToServer) {
        if let Err(mpsc::error::TrySendError::Full(message)) = self.server.try_send(message) {
            let server = self.server.clone();
            tokio::spawn(async move { server.send(message).await.is_ok() });
        }
    }

    fn place_for(
        &self,
        request: &Request,
        held: Option<Held>,
    ) -> Result<(OwnedSemaphorePermit, Held), Refused> {
        self.place(held).ok_or_else(|| {
            self.record_if_call(&request.method, &request.params, "too much in flight");
            let why =
                format!("too much is in flight (at most {MAX_IN_FLIGHT} requests or 256 MiB)");
            (request.id.clone(), RpcError::new(code::BUSY, why))
        })
    }

    fn place(&self, held: Option<Held>) -> Option<(OwnedSemaphorePermit, Held)> {
        self.places.clone().try_acquire_owned().ok().zip(held)
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        lock(&self.requests)
    }
}
