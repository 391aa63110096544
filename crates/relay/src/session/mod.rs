//! One host joined to one server.
//!
//! Every request is renumbered on its way through. So the gateway's own requests never clash with
//! a peer's, and a late or invented reply matches nothing.

mod asking;
mod call;
mod channel;
mod exchange;
mod from_server;
mod listing;
mod requests;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

pub use asking::{Asking, Elsewhere};
pub use call::Upstream;
use exchange::Exchange;
use guardrails_gate::Gateway;
use requests::{Awaited, Requests};
use serde_json::Value;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::protocol::{CANCELLED, code};
use crate::{Connection, Message, Notification, Request, Response, lock};

/// The most requests that each side may have in flight.
const MAX_IN_FLIGHT: usize = 1024;
/// A host's message takes one of those places for each 256 KiB, so all hold at most 256 MiB.
const PLACE_BYTES: usize = 256 << 10;
const LAST_REPLIES: Duration = Duration::from_secs(1);

/// Where messages for the host go: its standard output, or one HTTP response.
pub type Outbox = mpsc::Sender<Message>;

/// Relays between a host and a server, through the gate.
pub struct Session {
    gateway: Gateway<Upstream>,
    asking: Asking,
    server: mpsc::Sender<Message>,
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

#[allow(clippy::result_large_err, reason = "a refusal is a message, and is sent at once")]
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
        session
    }

    /// Sets where a server's messages go when they belong to no request.
    pub fn set_unprompted(&self, outbox: Option<Outbox>) {
        self.requests().unprompted = outbox;
    }

    /// Takes the next message, of `size` bytes, from a host that has the session to itself. Replies
    /// go to `outbox`. An `Err` is an immediate refusal, for the caller to send.
    pub fn receive(
        self: &Arc<Self>,
        message: Message,
        size: usize,
        outbox: &Outbox,
    ) -> Result<(), Message> {
        match message {
            Message::Request(request) => {
                let place = self.place(&request, size)?;
                let cancel = self.requests().open(&request.id).ok_or_else(|| {
                    self.record_if_call(&request.method, &request.params, "id already in use");
                    Message::error(Value::Null, code::INVALID_REQUEST, "that id is already in use")
                })?;
                let (session, outbox) = (self.clone(), outbox.clone());
                tokio::spawn(async move {
                    let turn = session.host_turn.clone().lock_owned().await;
                    Exchange::new(session, request, outbox, cancel, Some(turn)).run().await;
                    drop(place);
                });
            }
            Message::Notification(notification) => self.receive_notification(notification, size),
            Message::Response(response) => self.receive_response(response),
        }
        Ok(())
    }

    /// Takes a request that stands alone, from one of many hosts that share the session. Their ids
    /// may clash, so `cancel` is what cancels it. A call's `headers` must agree with its arguments.
    pub fn receive_alone(
        self: &Arc<Self>,
        request: Request,
        size: usize,
        outbox: Outbox,
        cancel: CancellationToken,
        headers: http::HeaderMap,
    ) -> Result<(), Message> {
        let place = self.place(&request, size)?;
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

    fn receive_notification(self: &Arc<Self>, notification: Notification, size: usize) {
        if notification.method == CANCELLED {
            return self.requests().cancel(&notification.params);
        }
        // Anything else without an id would be a request that nobody can approve or answer.
        if !notification.method.starts_with("notifications/") {
            self.record_if_call(&notification.method, &notification.params, "no id");
            return tracing::warn!("dropped a request without an id");
        }
        let Some(place) = self.places(size) else {
            return tracing::warn!("dropped a notification, since the server is not keeping up");
        };
        let session = self.clone();
        tokio::spawn(async move {
            let _held = (place, session.host_turn.lock().await);
            let _ = session.server.send(Message::Notification(notification)).await;
        });
    }

    /// Takes no turn: the server may need this answer before it can serve what is ahead in line.
    fn receive_response(&self, Response { id, reply }: Response) {
        match id.as_u64().and_then(|id| self.requests().awaited_from_host.remove(&id)) {
            Some(Awaited::ByGateway(answered)) => drop(answered.send(reply)),
            Some(Awaited::ByServer(id)) => self.send_later(Message::response(id, reply)),
            None => {}
        }
    }

    /// Sends to the server without waiting for it to read.
    fn send_later(&self, message: Message) {
        if let Err(mpsc::error::TrySendError::Full(message)) = self.server.try_send(message) {
            let server = self.server.clone();
            tokio::spawn(async move { server.send(message).await.is_ok() });
        }
    }

    fn place(&self, request: &Request, size: usize) -> Result<OwnedSemaphorePermit, Message> {
        self.places(size).ok_or_else(|| {
            self.record_if_call(&request.method, &request.params, "too much in flight");
            let why =
                format!("too much is in flight (at most {MAX_IN_FLIGHT} requests or 256 MiB)");
            Message::error(request.id.clone(), code::BUSY, why)
        })
    }

    fn places(&self, size: usize) -> Option<OwnedSemaphorePermit> {
        let places = size.div_ceil(PLACE_BYTES).clamp(1, MAX_IN_FLIGHT);
        self.places.clone().try_acquire_many_owned(places as u32).ok()
    }

    fn requests(&self) -> MutexGuard<'_, Requests> {
        lock(&self.requests)
    }
}
