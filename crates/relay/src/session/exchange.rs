//! One request from the host, from its arrival to its reply.

use std::sync::{Arc, Mutex};

use guardrails_gate::{NoReply, Permit, Untrusted};
use http::HeaderMap;
use serde_json::json;
use tokio::sync::{OwnedMutexGuard, oneshot};

use super::Session;
use super::requests::{Cancel, Forwarded, HostRequest, ServerTurn, Takes};
use crate::protocol::{self, CANCELLED, META_LOG_LEVEL};
use crate::{Notification, Outbox, Request, ToHost, ToServer, lock};

pub struct Exchange {
    pub session: Arc<Session>,
    /// Once the call is taken out, its parameters are only those that the host sets.
    pub request: Request,
    pub outbox: Outbox,
    pub cancel: Cancel,
    /// Those of a modern request over HTTP, which repeat some of a call's arguments.
    pub headers: Option<HeaderMap>,
    /// Whether the person has left the form for the console.
    pub is_in_console: bool,
    /// Whether the session knows the request by the host's id.
    is_registered: bool,
    host_turn: Mutex<Option<OwnedMutexGuard<()>>>,
    server_turn: Mutex<Option<ServerTurn>>,
}

impl Exchange {
    pub fn new(
        session: Arc<Session>,
        request: Request,
        outbox: Outbox,
        cancel: impl Into<Cancel>,
        host_turn: Option<OwnedMutexGuard<()>>,
    ) -> Self {
        let (cancel, is_registered) = (cancel.into(), host_turn.is_some());
        let (host_turn, server_turn) = (host_turn.into(), Mutex::default());
        Self {
            session,
            request,
            outbox,
            cancel,
            headers: None,
            is_in_console: false,
            is_registered,
            host_turn,
            server_turn,
        }
    }

    pub async fn run(mut self) {
        let reply = self.answer().await;
        self.end_host_turn();
        // A cancelled request gets no response, and its id may already be another's.
        if self.cancel.token.is_cancelled() {
            return;
        }
        if self.is_registered {
            self.session.requests().close(&self.request.id);
        }
        let reply = reply.unwrap_or_else(|error| ToHost::error(self.request.id.take(), error));
        let held = lock(&self.server_turn).as_ref().map(|turn| turn.held.clone());
        let _ = self.outbox.send(reply.holding(held)).await;
    }

    /// Sends the host's request on, and waits for the server's reply.
    pub async fn forward(&self, permit: Permit) -> Result<Untrusted, NoReply> {
        let Request { id, method, params } = &self.request;
        let mut envelope = params.clone();
        let token = envelope.get_mut("_meta").and_then(|meta| meta.get_mut("progressToken"));
        let progress = token.map(|token| {
            let original = token.clone();
            // Hosts that share a session choose their tokens apart from each other.
            if !self.is_registered {
                *token = self.session.requests().next_id().into();
            }
            (token.clone(), original)
        });
        let request = HostRequest {
            id: id.clone(),
            outbox: self.outbox.clone(),
            progress,
            is_subscription: method == "subscriptions/listen",
            follows_tools: params["notifications"]["toolsListChanged"] == true,
            takes: match protocol::is_modern(params) {
                true => Takes::Logs(protocol::severity(&params["_meta"][META_LOG_LEVEL])),
                false => Takes::Anything,
            },
            cancel: self.cancel.token.clone(),
        };
        self.send(method, |id| ToServer::request(id, permit, envelope), Some(request)).await
    }

    /// Sends a request, the host's if `from` is given and else the gateway's own. The reply comes
    /// with the server's turn, which is kept until the next request or the end of the exchange.
    pub async fn send(
        &self,
        method: &str,
        with_id: impl FnOnce(u64) -> ToServer,
        from: Option<HostRequest>,
    ) -> Result<Untrusted, NoReply> {
        self.keep_server_turn(None);
        let is_hosts = from.is_some();
        let room = self.cancel.token.run_until_cancelled(self.session.server.reserve()).await;
        let room = room.ok_or_else(|| NoReply::NotSent("it was cancelled".into()))?;
        let (answered, answer) = oneshot::channel();
        let id = {
            let mut requests = self.session.requests();
            let room = room.ok().filter(|_| !requests.server_is_gone);
            let room = room.ok_or_else(|| NoReply::NotSent("the server has stopped".into()))?;
            let id = requests.next_id();
            requests.awaited_from_server.insert(id, Forwarded { answered, from });
            room.send(with_id(id));
            id
        };
        let _unless_answered = Abandon { exchange: self, id };
        if is_hosts {
            self.end_host_turn();
        }
        let answer = self.cancel.token.run_until_cancelled(answer).await;
        let answer = answer.ok_or_else(|| NoReply::Unknown("it was cancelled".into()))?;
        let (reply, turn) =
            answer.map_err(|_| NoReply::Unknown("the server stopped before it answered".into()))?;
        self.keep_server_turn(turn);
        reply?.answering(method, protocol::is_modern(&self.request.params))
    }

    pub fn record_if_call(&self, reason: &'static str) {
        self.session.record_if_call(&self.request.method, &self.request.params, reason);
    }

    /// Lets the host's next message go ahead.
    pub fn end_host_turn(&self) {
        lock(&self.host_turn).take();
    }

    pub fn keep_server_turn(&self, turn: Option<ServerTurn>) {
        *lock(&self.server_turn) = turn;
    }
}

/// Tells the server when nobody waits for a request any more.
struct Abandon<'a> {
    exchange: &'a Exchange,
    id: u64,
}

impl Drop for Abandon<'_> {
    fn drop(&mut self) {
        let Exchange { session, cancel, .. } = self.exchange;
        if session.requests().awaited_from_server.remove(&self.id).is_some() {
            let mut params = cancel.notice.get().cloned().unwrap_or_else(|| json!({}));
            params["requestId"] = self.id.into();
            if let Ok(notice) =
                ToServer::notification(Notification { method: CANCELLED.into(), params })
            {
                session.send_later(notice);
            }
        }
    }
}
