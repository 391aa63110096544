//! Everything that a server sends, one message at a time and in its order.

use std::sync::Arc;

use guardrails_gate::{NoReply, Route, RpcError, Untrusted, Verdict};
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};

use super::requests::{Awaited, ServerTurn};
use super::{MAX_IN_FLIGHT, Session};
use crate::connection::TOOLS_IN_DOUBT;
use crate::protocol::{self, CANCELLED, PROGRESS, TOOLS_CHANGED, code};
use crate::{Address, Arrival, Held, Outbox, ServerReply, ToHost, ToServer, dropped, lenient};

impl Session {
    pub(super) async fn relay_server(
        self: Arc<Self>,
        mut incoming: mpsc::Receiver<(Arrival, Held)>,
    ) {
        while let Some((arrival, held)) = incoming.recv().await {
            match arrival {
                Arrival::Reply { id, reply } => self.deliver(id, reply, held).await,
                Arrival::AllLost(why) => self.fail_all(&why),
                Arrival::Request { id, method, params, during } => {
                    match self.screen_request(&id, &method, params, during).await {
                        Ok((outbox, request)) => {
                            drop(outbox.send(request.holding(Some(held))).await)
                        }
                        Err(refusal) => {
                            let (method, code) = (protocol::loggable(&method), &refusal.0["code"]);
                            let detail = format_args!("{method} is answered with error {code}");
                            dropped::report("a request from the server", detail);
                            // A server that floods us and reads nothing gets no more refusals.
                            let _ = self.server.try_send(ToServer::response(id, Err(refusal)));
                        }
                    }
                }
                Arrival::Notification { method, params, route, address, during } => {
                    if let Err(why) = self
                        .relay_notification(&method, (params, route), address, during, held)
                        .await
                    {
                        dropped::report(why, protocol::loggable(&method));
                    }
                }
            }
        }
        self.requests().server_is_gone = true;
        self.requests().awaited_from_server.clear();
        self.server_gone.cancel();
    }

    /// Hands a reply to whoever waits for it. One that nobody asked for is dropped.
    async fn deliver(&self, id: Option<u64>, reply: Result<ServerReply, NoReply>, held: Held) {
        let Some(forwarded) = id.and_then(|id| self.requests().awaited_from_server.remove(&id))
        else {
            return dropped::reply(id);
        };
        let (turn, turn_over) = oneshot::channel();
        drop(forwarded.answered.send((reply, Some(ServerTurn { _ends_when_dropped: turn, held }))));
        let _ = turn_over.await;
    }

    fn fail_all(&self, why: &NoReply) {
        let mut requests = self.requests();
        let calls = requests.awaited_from_server.extract_if(.., |_, forwarded| {
            !forwarded.from.as_ref().is_some_and(|request| request.is_subscription)
        });
        calls.for_each(|(_, forwarded)| drop(forwarded.answered.send((Err(why.clone()), None))));
    }

    /// A server's request as the host gets it, and the way there.
    async fn screen_request(
        &self,
        id: &Value,
        method: &str,
        params: Untrusted,
        during: Option<u64>,
    ) -> Result<(Outbox, ToHost), RpcError> {
        let route = protocol::server_route(method);
        let route =
            route.ok_or_else(|| RpcError::new(code::METHOD_NOT_FOUND, "Method not found"))?;
        let screened = self.gateway.screen(method, route, params).await;
        if screened.verdict() == Verdict::Block {
            let why = format!("withheld as a likely prompt injection ({})", screened.categories());
            return Err(RpcError::new(code::REFUSED, why));
        }
        let mut requests = self.requests();
        let ours = requests.next_id();
        let request = ToHost::request(ours, method, screened, self.gateway.server())?;
        let outbox = requests.outbox(during, false);
        let outbox = outbox.filter(|_| requests.awaited_from_host.len() < MAX_IN_FLIGHT);
        let outbox = outbox
            .ok_or_else(|| RpcError::new(code::BUSY, "the host cannot take a request now"))?;
        requests.awaited_from_host.insert(ours, Awaited::ByServer(id.clone()));
        Ok((outbox, request))
    }

    /// An `Err` says what kind of notification was dropped.
    async fn relay_notification(
        &self,
        method: &str,
        (params, route): (Untrusted, Route),
        mut address: Address,
        during: Option<u64>,
        held: Held,
    ) -> Result<(), &'static str> {
        if matches!(method, TOOLS_CHANGED | TOOLS_IN_DOUBT) {
            self.gateway.forget_tools();
        }
        if method == TOOLS_IN_DOUBT {
            return Ok(());
        }
        protocol::check_notification(method)?;
        let outbox = self.readdress(method, &mut address, during);
        let outbox = outbox.ok_or("a notification that no open request or stream takes")?;
        let screened = self.gateway.screen(method, route, params).await;
        let notification = ToHost::notification(method, screened, address);
        let notification = notification.ok_or("a notification that the gate withheld")?;
        let sent = outbox.send(notification.holding(Some(held))).await;
        sent.map_err(|_| "a notification for a host that has left")
    }

    /// Puts the host's ids and tokens in place of the server's, and finds the way to the host.
    /// `None` for one that names nothing in flight, over which some hosts hang up.
    fn readdress(
        &self,
        method: &str,
        address: &mut Address,
        during: Option<u64>,
    ) -> Option<Outbox> {
        let mut requests = self.requests();
        let mut outbox = None;
        if let Some(subscription) = &mut address.subscription {
            let request = requests.host_request(lenient::number(subscription))?;
            (*subscription, outbox) = (request.id.clone(), Some(request.outbox.clone()));
        }
        match method {
            PROGRESS => {
                let token = address.progress_token.as_mut()?;
                let request = requests.with_progress_token(token)?;
                *token = request.progress.as_ref()?.1.clone();
                Some(request.outbox.clone())
            }
            CANCELLED => {
                let id = address.request_id.as_mut()?;
                let is_it = |_: &u64, awaited: &mut Awaited| match awaited {
                    Awaited::ByServer(own) => lenient::is_same_id(own, id),
                    Awaited::ByGateway(_) => false,
                };
                let withdrawn = requests.awaited_from_host.extract_if(is_it).next();
                if let Some((ours, _)) = withdrawn {
                    *id = ours.into();
                    return requests.outbox(during, false);
                }
                // A modern server ends a subscription this way.
                let request = requests
                    .host_request(lenient::number(id))
                    .filter(|it| it.is_subscription)?
                    .clone();
                requests.close(&request.id);
                request.cancel.cancel();
                *id = request.id;
                Some(request.outbox)
            }
            "notifications/message" => requests.log_outbox(during, address.severity),
            _ => outbox.or_else(|| requests.outbox(during, true)),
        }
    }
}
