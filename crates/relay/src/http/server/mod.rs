//! One server's Streamable HTTP endpoint, for hosts of both eras.
//!
//! A legacy host gets a session and a server of its own at `initialize`. All of an agent's modern
//! requests share one session, and two agents never share one. This module authenticates nobody:
//! its caller says which agent sent each request.

mod admit;
mod memory;
mod pool;
mod rejection;
mod reply;

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::ALLOW;
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use guardrails_gate::Gateway;
pub use memory::Memory;
use pool::{Key, Lease, Pool};
pub use rejection::Rejection;
use reply::{Purpose, Replies};
use tokio::sync::mpsc::Receiver;
use tokio_util::sync::CancellationToken;

use super::headers::SESSION;
use crate::to_host::Encoded;
use crate::{Allowance, Asking, Connection, Held, Message, Outbox, Request, Upstream};

/// How many messages may be queued for one HTTP response. After that, the server has to wait.
const QUEUE: usize = 16;

/// Starts a server for an agent, with the gateway that guards it.
pub type Starter =
    Box<dyn Fn(&str, Allowance) -> std::io::Result<(Gateway<Upstream>, Connection)> + Send + Sync>;

/// What one endpoint may use.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of a request's body.
    pub message_bytes: usize,
    /// How long a body may take to arrive.
    pub read_time: Duration,
    /// How many sessions, and so server processes, there may be.
    pub sessions: usize,
    /// How many of those one agent may have.
    pub sessions_per_agent: usize,
    /// How long a session lasts with no request and no open stream.
    pub idle_time: Duration,
}

/// Serves one server to any number of agents.
pub struct Endpoint {
    pool: Arc<Pool>,
    limits: Limits,
    memory: Arc<Memory>,
    draining: CancellationToken,
}

impl Endpoint {
    /// An endpoint that calls `start` whenever it needs a server. `name` is for the log.
    pub fn new(
        name: &str,
        start: Starter,
        asking: Asking,
        limits: Limits,
        memory: Arc<Memory>,
    ) -> Self {
        let shared = memory.clone();
        let start = move |agent: &str| {
            start(
                agent,
                Allowance { message_bytes: limits.message_bytes, budget: shared.of(agent).replies },
            )
        };
        let pool = Arc::new(Pool::new(name, Box::new(start), asking, limits));
        Self { pool, limits, memory, draining: CancellationToken::new() }
    }

    /// Answers one HTTP request from `agent`. Nothing of it but the body reaches the server.
    pub async fn handle(&self, agent: &str, request: axum::http::Request<Body>) -> Response {
        let (head, body) = request.into_parts();
        let has_session = head.headers.contains_key(SESSION);
        let handled = match head.method {
            Method::POST => self.post(agent, head.headers, body).await,
            Method::GET if has_session => self.listen(agent, &head.headers),
            Method::DELETE if has_session => self.delete(agent, &head.headers),
            _ => {
                let why = "send a POST; GET and DELETE are for a session, named in Mcp-Session-Id";
                let refusal = Rejection::new(StatusCode::METHOD_NOT_ALLOWED, why);
                Ok(([(ALLOW, "POST")], refusal).into_response())
            }
        };
        handled.unwrap_or_else(IntoResponse::into_response)
    }

    /// How many sessions hold a server.
    pub fn sessions(&self) -> usize {
        self.pool.len()
    }

    /// Refuses new requests, ends standing streams, and completes when nothing is in flight. Calls
    /// that wait for a person come back pending.
    pub async fn drain(&self) {
        self.draining.cancel();
        self.pool.drain().await;
    }

    /// Stops every server. Requests that are still in flight get errors.
    pub async fn close(&self) {
        self.pool.close().await;
    }

    async fn post(
        &self,
        agent: &str,
        headers: HeaderMap,
        body: Body,
    ) -> Result<Response, Rejection> {
        let budget = self.memory.of(agent).requests;
        let (message, held) = admit::message(&headers, body, &self.limits, &budget).await?;
        let is_modern = admit::is_modern(&headers, &message);
        let Message::Request(request) = message else {
            // A modern host cancels by hanging up, and has nothing else to tell or to answer.
            if !is_modern {
                let lease = self.legacy_session(agent, &headers)?;
                let _ = lease.session().receive(message, Some(held), &self.outbox(agent).0);
            }
            return Ok(StatusCode::ACCEPTED.into_response());
        };
        let id = request.id.clone();
        let answered = if self.draining.is_cancelled() {
            Err(Rejection::unavailable("the gateway is shutting down; send this again"))
        } else if is_modern {
            self.modern(agent, headers, request, held).await
        } else {
            self.legacy(agent, &headers, request, held).await
        };
        answered.map_err(|rejection| rejection.answering(id))
    }

    async fn modern(
        &self,
        agent: &str,
        headers: HeaderMap,
        request: Request,
        held: Held,
    ) -> Result<Response, Rejection> {
        admit::check_modern(&headers, &request)?;
        let lease = self.pool.open(agent, Key::Shared).await?;
        let (outbox, messages) = self.outbox(agent);
        let cancel = CancellationToken::new();
        let subscription = (request.method == "subscriptions/listen").then(|| request.id.clone());
        let is_probe = request.method == "server/discover";
        lease.session().receive_alone(request, held, outbox, cancel.clone(), headers)?;
        let purpose = Purpose::Modern { is_probe, _cancel: cancel.drop_guard() };
        let replies = Replies::new(messages, lease, purpose);
        Ok(match subscription {
            Some(id) => replies.until(self.draining.clone(), Some(id)).respond().await,
            None => replies.respond().await,
        })
    }

    async fn legacy(
        &self,
        agent: &str,
        headers: &HeaderMap,
        request: Request,
        held: Held,
    ) -> Result<Response, Rejection> {
        let new_id = (request.method == "initialize").then(rand::random::<u128>);
        let (lease, purpose) = match new_id {
            Some(id) => (self.pool.open(agent, Key::Legacy(id)).await?, Purpose::Handshake),
            None => (self.legacy_session(agent, headers)?, Purpose::Legacy),
        };
        let (outbox, messages) = self.outbox(agent);
        let session = lease.session().clone();
        let replies = Replies::new(messages, lease, purpose);
        session.receive(Message::Request(request), Some(held), &outbox)?;
        drop(outbox);
        let mut response = replies.respond().await;
        if let Some(id) = new_id {
            let id = HeaderValue::try_from(format!("{id:032x}")).expect("hex is a header value");
            response.headers_mut().insert(SESSION, id);
        }
        Ok(response)
    }

    /// Opens a legacy session's stream for what belongs to no request. It replaces an earlier one.
    fn listen(&self, agent: &str, headers: &HeaderMap) -> Result<Response, Rejection> {
        admit::check_accepts(headers, &[rejection::EVENTS])?;
        let lease = self.legacy_session(agent, headers)?;
        let (outbox, messages) = self.outbox(agent);
        lease.session().set_unprompted(Some(outbox));
        let replies = Replies::new(messages, lease, Purpose::Legacy);
        Ok(replies.until(self.draining.clone(), None).stream(None))
    }

    fn outbox(&self, agent: &str) -> (Outbox, Receiver<Encoded>) {
        Outbox::new(QUEUE, self.memory.of(agent).replies)
    }

    fn delete(&self, agent: &str, headers: &HeaderMap) -> Result<Response, Rejection> {
        self.legacy_session(agent, headers)?.end();
        Ok(StatusCode::NO_CONTENT.into_response())
    }

    /// The session that the headers name. Another agent's session gets the same error as an unknown
    /// one.
    fn legacy_session(&self, agent: &str, headers: &HeaderMap) -> Result<Lease, Rejection> {
        admit::check_legacy_version(headers)?;
        let id = headers.get(SESSION).ok_or_else(|| {
            let why = "there is no Mcp-Session-Id header; send `initialize` first";
            Rejection::new(StatusCode::BAD_REQUEST, why)
        })?;
        let id = id.to_str().ok().and_then(|id| u128::from_str_radix(id, 16).ok());
        id.and_then(|id| self.pool.find(agent, Key::Legacy(id))).ok_or_else(|| {
            let why = "that session is unknown or has ended; send `initialize` again";
            Rejection::new(StatusCode::NOT_FOUND, why)
        })
    }
}
