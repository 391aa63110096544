//! One request from the host, from its arrival to its reply.

use std::sync::{Arc, Mutex};

use guardrails_gate::{NoReply, Route, Untrusted};
use http::HeaderMap;
use serde_json::Value;
use tokio::sync::{OwnedMutexGuard, oneshot};

use super::requests::{Asker, Cancel, Forwarded, ServerTurn, Takes};
use super::{Outbox, Session};
use crate::message::{Reply, error};
use crate::protocol::{self, CANCELLED, META_LOG_LEVEL, META_SUBSCRIPTION, code};
use crate::{Message, Request, lock};

pub struct Exchange {
    pub session: Arc<Session>,
    pub request: Request,
    pub outbox: Outbox,
    pub cancel: Cancel,
    /// Those of a modern request over HTTP, which repeat some of a call's arguments.
    pub headers: Option<HeaderMap>,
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
            is_registered,
            host_turn,
            server_turn,
        }
    }

    pub async fn run(mut self) {
        let mut reply =
            match protocol::narrow_request(&self.request.method, &mut self.request.params) {
                Err(refusal) => {
                    self.record_if_call("unknown protocol version");
                    Err(refusal)
                }
                Ok(()) if self.request.method == "tools/call" => self.call_tool().await,
                Ok(()) if self.request.method == "tools/list" => self.list_tools().await,
                Ok(()) => self.relay().await,
            };
        self.end_host_turn();
        // A cancelled request gets no response, and its id may already be another's.
        if self.cancel.token.is_cancelled() {
            return;
        }
        if self.is_registered {
            self.session.requests().close(&self.request.id);
        }
        let subscription =
            reply.as_mut().ok().and_then(|r| r.get_mut("_meta")?.get_mut(META_SUBSCRIPTION));
        if let Some(subscription) = subscription {
            *subscription = self.request.id.clone();
        }
        let _ = self.outbox.send(Message::response(self.request.id.take(), reply)).await;
    }

    /// Any request but those about tools.
    async fn relay(&mut self) -> Reply {
        let Request { method, params, .. } = &self.request;
        let route = protocol::route(method, params).ok_or_else(|| {
            error(
                code::METHOD_NOT_FOUND,
                "Method not found: the gateway relays only methods it can inspect",
            )
        })?;
        match method.as_str() {
            "initialize" => {
                self.session.requests().offers_forms =
                    protocol::offers_forms(&params["capabilities"]);
                let _ = self.session.hello.set(params.clone());
            }
            "resources/read"
            | "resources/directory/read"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "subscriptions/listen"
            | "prompts/get"
            | "skills/get"
            | "completion/complete" => return self.read(route).await,
            _ => {}
        }
        let reply = self.forward(params.clone()).await.map_err(no_reply)?;
        self.screen(route, reply).await
    }

    pub async fn screen(&self, route: Route, reply: Reply) -> Reply {
        let gateway = &self.session.gateway;
        let mut reply =
            gateway.screen(&self.request.method, route, untrusted(reply)).await.into_reply();
        protocol::label_forms(&mut reply, gateway.server());
        reply
    }

    /// Sends the host's request on with `params`, and waits for the server's reply.
    pub async fn forward(&self, mut params: Value) -> Result<Reply, NoReply> {
        let Request { id, method, .. } = &self.request;
        let token = params.get_mut("_meta").and_then(|meta| meta.get_mut("progressToken"));
        let progress = token.map(|token| {
            let original = token.clone();
            // Hosts that share a session choose their tokens apart from each other.
            let mut requests = self.session.requests();
            if !self.is_registered {
                *token = requests.next_id().into();
            }
            (token.clone(), original)
        });
        let asker = Asker {
            id: id.clone(),
            outbox: self.outbox.clone(),
            progress,
            is_subscription: method == "subscriptions/listen",
            takes: match protocol::is_modern(&params) {
                true => Takes::Logs(protocol::severity(&params["_meta"][META_LOG_LEVEL])),
                false => Takes::Anything,
            },
            cancel: self.cancel.token.clone(),
        };
        self.send(method, params, Some(asker)).await
    }

    /// Sends a request, the host's if `from` is given and else the gateway's own. The reply comes
    /// with the server's turn, which is kept until the next request or the end of the exchange.
    pub async fn send(
        &self,
        method: &str,
        params: Value,
        from: Option<Asker>,
    ) -> Result<Reply, NoReply> {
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
            room.send(Message::request(id, method, params));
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
        let mut reply = reply?;
        if let Ok(result) = &mut reply {
            let is_modern = protocol::is_modern(&self.request.params);
            protocol::narrow_result(method, is_modern, result)
                .map_err(|why| NoReply::Unknown(why.into()))?;
        }
        Ok(reply)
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
            let mut notice = cancel.notice.get().cloned().unwrap_or_default();
            notice["requestId"] = self.id.into();
            session.send_later(Message::notification(CANCELLED, notice));
        }
    }
}

pub fn untrusted(reply: Reply) -> Untrusted {
    reply.map_or_else(Untrusted::rpc_error, Untrusted::result)
}

pub fn no_reply(why: NoReply) -> Value {
    let (NoReply::NotSent(why) | NoReply::Unknown(why)) = why;
    error(code::INTERNAL_ERROR, why)
}
