//! Everything that a server sends, one message at a time and in its order.

use std::sync::Arc;

use guardrails_gate::{NoReply, Route, Untrusted, Verdict};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::channel::CHANNEL_MESSAGE;
use super::requests::Awaited;
use super::{MAX_IN_FLIGHT, Outbox, Session};
use crate::connection::TOOLS_IN_DOUBT;
use crate::message::{Reply, error};
use crate::protocol::{self, CANCELLED, META_SUBSCRIPTION, TOOLS_CHANGED, code};
use crate::{Incoming, Message, Notification, Request, Response, dropped, lenient};

impl Session {
    pub(super) async fn relay_server(self: Arc<Self>, mut incoming: mpsc::Receiver<Incoming>) {
        while let Some(arrival) = incoming.recv().await {
            match arrival {
                Incoming::Message {
                    message: Message::Response(Response { id, reply }), ..
                } => {
                    self.deliver(lenient::number(&id), Ok(reply)).await;
                }
                Incoming::Message { message: Message::Request(request), during } => {
                    let (id, method) = (request.id.clone(), request.method.clone());
                    if let Err(refusal) = self.relay_request(request, during).await {
                        let (method, code) = (protocol::loggable(&method), &refusal["code"]);
                        let detail = format_args!("{method} is answered with error {code}");
                        dropped::report("a request from the server", detail);
                        // A server that floods us and reads nothing gets no more refusals.
                        let _ = self.server.try_send(Message::response(id, Err(refusal)));
                    }
                }
                Incoming::Message { message: Message::Notification(notification), during } => {
                    let Notification { method, params } = notification;
                    if let Err(why) = self.relay_notification(&method, params, during).await {
                        dropped::report(why, protocol::loggable(&method));
                    }
                }
                Incoming::Lost { id: None, why } => self.fail_all(&why),
                Incoming::Lost { id, why } => self.deliver(id, Err(why)).await,
            }
        }
        self.requests().server_is_gone = true;
        self.requests().awaited_from_server.clear();
        self.server_gone.cancel();
    }

    /// Hands a reply to whoever waits for it. One that nobody asked for is dropped.
    async fn deliver(&self, id: Option<u64>, reply: Result<Reply, NoReply>) {
        let Some(forwarded) = id.and_then(|id| self.requests().awaited_from_server.remove(&id))
        else {
            return dropped::reply(id);
        };
        let (turn, turn_over) = oneshot::channel();
        drop(forwarded.answered.send((reply, Some(turn))));
        let _ = turn_over.await;
    }

    fn fail_all(&self, why: &NoReply) {
        let mut requests = self.requests();
        let calls = requests.awaited_from_server.extract_if(.., |_, forwarded| {
            !forwarded.from.as_ref().is_some_and(|asker| asker.is_subscription)
        });
        calls.for_each(|(_, forwarded)| drop(forwarded.answered.send((Err(why.clone()), None))));
    }

    async fn relay_request(&self, request: Request, during: Option<u64>) -> Result<(), Value> {
        let Request { id, method, mut params } = request;
        let route = protocol::server_route(&method);
        let route = route.ok_or_else(|| error(code::METHOD_NOT_FOUND, "Method not found"))?;
        protocol::remove(&mut params, "task");
        let screened = self.gateway.screen(&method, route, Untrusted::result(params)).await;
        if screened.verdict() == Verdict::Block {
            let why = format!("withheld as a likely prompt injection ({})", screened.categories());
            return Err(error(code::REFUSED, why));
        }
        let mut params = screened.into_reply()?;
        if method == "elicitation/create" {
            protocol::label_form(&mut params, self.gateway.server());
        }
        let (outbox, id) = {
            let mut requests = self.requests();
            let outbox = requests.outbox(during, false);
            let outbox = outbox.filter(|_| requests.awaited_from_host.len() < MAX_IN_FLIGHT);
            let outbox =
                outbox.ok_or_else(|| error(code::BUSY, "the host cannot take a request now"))?;
            let ours = requests.next_id();
            requests.awaited_from_host.insert(ours, Awaited::ByServer(id));
            (outbox, ours)
        };
        let _ = outbox.send(Message::request(id, &method, params)).await;
        Ok(())
    }

    /// An `Err` says what kind of notification was dropped.
    async fn relay_notification(
        &self,
        method: &str,
        mut params: Value,
        during: Option<u64>,
    ) -> Result<(), &'static str> {
        if matches!(method, TOOLS_CHANGED | TOOLS_IN_DOUBT) {
            self.gateway.forget_tools();
        }
        if method == TOOLS_IN_DOUBT {
            return Ok(());
        }
        protocol::check_notification(method)?;
        let outbox = self.readdress(method, &mut params, during);
        let outbox = outbox.ok_or("a notification that no open request or stream takes")?;
        let params = if method == CHANNEL_MESSAGE && params["content"].is_string() {
            self.screen_channel_message(params).await
        } else {
            let screened = self.gateway.screen(method, Route::Aside, Untrusted::result(params));
            screened.await.into_reply().map_err(|_| "a notification that the gate withheld")?
        };
        let sent = outbox.send(Message::notification(method, params)).await;
        sent.map_err(|_| "a notification for a host that has left")
    }

    /// Puts the host's ids and tokens in place of the server's, and finds the way to the host.
    /// `None` for one that names nothing in flight, over which some hosts hang up.
    fn readdress(&self, method: &str, params: &mut Value, during: Option<u64>) -> Option<Outbox> {
        let mut requests = self.requests();
        let mut outbox = None;
        if let Some(subscription) =
            params.get_mut("_meta").and_then(|meta| meta.get_mut(META_SUBSCRIPTION))
            && !subscription.is_null()
        {
            let asker = requests.asker(lenient::number(subscription))?;
            (*subscription, outbox) = (asker.id.clone(), Some(asker.outbox.clone()));
        }
        match method {
            "notifications/progress" => {
                let token = params.get_mut("progressToken")?;
                let asker = requests.with_progress_token(token)?;
                *token = asker.progress.as_ref()?.1.clone();
                Some(asker.outbox.clone())
            }
            CANCELLED => {
                let id = params.get_mut("requestId")?;
                let is_it = |_: &u64, awaited: &mut Awaited| matches!(awaited, Awaited::ByServer(own) if lenient::is_same_id(own, id));
                let withdrawn = requests.awaited_from_host.extract_if(is_it).next();
                if let Some((ours, _)) = withdrawn {
                    *id = json!(ours);
                    return requests.outbox(during, false);
                }
                // A modern server ends a subscription this way.
                let asker = requests
                    .asker(lenient::number(id))
                    .filter(|asker| asker.is_subscription)?
                    .clone();
                requests.close(&asker.id);
                asker.cancel.cancel();
                *id = asker.id;
                Some(asker.outbox)
            }
            "notifications/message" => {
                requests.log_outbox(during, protocol::severity(&params["level"]))
            }
            _ => outbox.or_else(|| requests.outbox(during, true)),
        }
    }
}
