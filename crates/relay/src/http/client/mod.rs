//! A remote server as a [`Connection`], in both eras.
//!
//! A `tools/call` is sent once and never again. Where a token or a session has run out, it is
//! renewed and the caller is told that the call did not run. Other requests are then sent again.

mod awaited;
mod body;
mod cookies;
mod endpoint;
mod events;
mod legacy;
mod reply;
mod request;
mod session;
mod status;

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

pub use endpoint::{Endpoint, Refused, Tokens, Unsafe, client_for, why_failed};
pub use reply::is_stream;
use serde_json::Value;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::headers::HeaderArguments;
use crate::connection::{QUEUE, TOOLS_IN_DOUBT};
use crate::protocol::{self, CANCELLED, TOOLS_CHANGED};
use crate::{Allowance, Arrival, Connection, Held, Incoming, Message, Request, ToServer};

/// How many messages may be under way before the next has to wait. It is more than the requests
/// that a session allows, so that notifications and responses always find room.
const MAX_UNDER_WAY: usize = 2048;
/// How many notifications and responses are posted at once. A server can provoke any number.
const MAX_ONE_WAY: usize = 16;
/// How many responses may stay open after their reply. Some servers never close one.
const MAX_LINGERING: usize = 16;
/// For each step of closing: the last notifications, then the end of the session.
const GRACE: Duration = Duration::from_millis(750);

/// Opens a connection. Nothing is sent before the first message.
pub fn connect(endpoint: Arc<Endpoint>, limit: impl Into<Allowance>) -> Connection {
    let (outgoing, to_send) = mpsc::channel(QUEUE);
    let (received, incoming) = mpsc::channel(QUEUE);
    let stop = CancellationToken::new();
    let client = Client {
        endpoint,
        allowance: limit.into(),
        received,
        stop: stop.clone(),
        marks: Mutex::default(),
        legacy: Mutex::default(),
        reopening: tokio::sync::Mutex::default(),
        one_way: Semaphore::new(MAX_ONE_WAY),
        lingering: Semaphore::new(MAX_LINGERING),
        awaited: Mutex::default(),
        cookies: Mutex::default(),
        own_ids: AtomicU64::new(legacy::OWN_IDS),
    };
    let opened = CancellationToken::new();
    opened.cancel();
    let (tasks, requests) = Default::default();
    let task =
        tokio::spawn(Dispatch { client: Arc::new(client), tasks, requests, opened }.run(to_send));
    Connection { outgoing, incoming, stop, task }
}

/// What the messages of one connection share.
struct Client {
    endpoint: Arc<Endpoint>,
    allowance: Allowance,
    received: mpsc::Sender<(Arrival, Held)>,
    stop: CancellationToken,
    marks: Mutex<HeaderArguments>,
    legacy: Mutex<legacy::State>,
    /// Held while an expired session is replaced.
    reopening: tokio::sync::Mutex<()>,
    one_way: Semaphore,
    lingering: Semaphore,
    awaited: Mutex<awaited::Awaited>,
    cookies: Mutex<cookies::Cookies>,
    /// The next id for a request of which the host sees nothing.
    own_ids: AtomicU64,
}

impl Client {
    async fn deliver(&self, message: Message, during: Option<u64>, held: Held) {
        let _ = self.received.send((Incoming::Message { message, during }.into(), held)).await;
    }

    /// Makes the gateway read the tool list again before the next call. The host is notified too if
    /// `is_expected`, which means that this server has said that it announces changes.
    async fn tools_may_have_changed(&self, is_expected: bool) {
        let method = if is_expected { TOOLS_CHANGED } else { TOOLS_IN_DOUBT };
        self.deliver(Message::notification(method, Value::Null), None, Held::default()).await;
    }
}

/// Gives each message a task of its own.
struct Dispatch {
    client: Arc<Client>,
    /// Each ends with the id of its request, if it has one.
    tasks: JoinSet<Option<u64>>,
    requests: HashMap<u64, InFlight>,
    /// Fires when the latest step of the handshake is over. What came after that step waits for it.
    opened: CancellationToken,
}

struct InFlight {
    task: AbortHandle,
    is_modern: bool,
}

impl Dispatch {
    async fn run(mut self, mut to_send: mpsc::Receiver<ToServer>) {
        let client = self.client.clone();
        let _ends_the_streams = client.stop.clone().drop_guard();
        loop {
            tokio::select! {
                biased;
                Some(ended) = self.tasks.join_next() => if let Ok(Some(id)) = ended {
                    self.requests.remove(&id);
                },
                message = to_send.recv(), if self.tasks.len() < MAX_UNDER_WAY => match message {
                    Some(message) => self.start(message.into_message()),
                    None => break,
                },
                () = client.stop.cancelled() => break,
            }
        }
        drop(to_send);
        self.requests.values().for_each(|request| request.task.abort());
        let _ = timeout(GRACE, async { while self.tasks.join_next().await.is_some() {} }).await;
        self.tasks.shutdown().await;
        let _ = timeout(GRACE, client.end_session()).await;
        let _ = timeout(2 * GRACE, client.endpoint.settle()).await;
    }

    fn start(&mut self, message: Message) {
        let client = self.client.clone();
        match message {
            Message::Request(request) => self.start_request(request),
            Message::Notification(notification) => {
                if notification.method == CANCELLED && !self.cancel(&notification.params) {
                    return;
                }
                let turn = self.turn(notification.method == legacy::INITIALIZED);
                self.tasks.spawn(async move {
                    let _step = turn.await;
                    client.notify(notification).await;
                    None
                });
            }
            // It takes no turn: the server may want it before it finishes the handshake.
            Message::Response(response) => {
                self.tasks.spawn(async move {
                    client.respond(response).await;
                    None
                });
            }
        }
    }

    fn start_request(&mut self, request: Request) {
        let Some(id) = request.id.as_u64() else { return };
        let is_modern = protocol::is_modern(&request.params);
        let (client, turn) = (self.client.clone(), self.turn(request.method == legacy::INITIALIZE));
        let task = self.tasks.spawn(async move {
            let _step = turn.await;
            match client.request(request).await {
                Ok((reply, held)) => {
                    client.deliver(Message::response(id.into(), reply), Some(id), held).await
                }
                Err(why) => {
                    let lost = Arrival::Reply { id: Some(id), reply: Err(why) };
                    let _ = client.received.send((lost, Held::default())).await;
                }
            }
            Some(id)
        });
        self.requests.insert(id, InFlight { task, is_modern });
    }

    /// Closes a request's stream, which is how a modern one is cancelled. Says whether the server
    /// needs the notice as well.
    fn cancel(&mut self, notice: &Value) -> bool {
        let request = notice["requestId"].as_u64().and_then(|id| self.requests.remove(&id));
        request.inspect(|request| request.task.abort()).is_some_and(|request| !request.is_modern)
    }

    /// Waits until the earlier steps of the handshake are over. If this message `is_step` itself,
    /// later messages wait until the returned guard is dropped.
    fn turn(&mut self, is_step: bool) -> impl Future<Output = impl Send + use<>> + use<> {
        let earlier = self.opened.clone();
        let step = is_step.then(|| {
            self.opened = CancellationToken::new();
            self.opened.clone().drop_guard()
        });
        async move {
            earlier.cancelled().await;
            step
        }
    }
}
