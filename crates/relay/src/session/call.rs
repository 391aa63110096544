//! Takes a host's request through the gate, in as many rounds as the person and the server need.

use guardrails_gate::json::remove;
use guardrails_gate::ledger::FormAnswer;
use guardrails_gate::store::StoreError;
use guardrails_gate::{
    Call, NoReply, Outcome, Paused, Permit, Refusal, Route, RpcError, Tools, Untrusted,
};
use serde_json::{Map, Value, json};

use super::asking::AskVia;
use super::exchange::Exchange;
use crate::http::headers;
use crate::protocol::{self, META_CAPABILITIES, code};
use crate::spans::Span;
use crate::to_host::OUR_FORM;
use crate::{Request, ToHost, ToServer};

/// The extension by which a host says that it shows MCP Apps.
const APPS: &str = "io.modelcontextprotocol/ui";
/// The parameters that a host sets by itself, whatever the agent asked for.
const SET_BY_HOST: [&str; 4] = ["_meta", "cursor", "requestState", "inputResponses"];

/// Runs permitted calls by forwarding them to a session's server.
pub struct Upstream;

impl Tools<Exchange> for Upstream {
    async fn run(&self, permit: Permit, exchange: &Exchange) -> Result<Untrusted, NoReply> {
        let route = permit.call().route();
        let mut reply = exchange.forward(permit).await?;
        if let Route::ToolList { is_first_page } = route
            && exchange.session.gateway.needs_whole_list(&mut reply, is_first_page)
        {
            exchange.fetch_tools_unless(|| false).await?;
        }
        Ok(reply)
    }

    async fn look(&self, permit: Permit, exchange: &Exchange) -> Result<Untrusted, NoReply> {
        let mut envelope = ToServer::envelope(&exchange.request.params["_meta"]);
        envelope["arguments"] = json!({});
        let reply =
            exchange.send("tools/call", |id| ToServer::request(id, permit, envelope), None).await;
        exchange.keep_server_turn(None);
        reply
    }

    async fn refresh(&self, tool: &str, exchange: &Exchange) -> Result<(), NoReply> {
        exchange.fetch_tools_unless(|| exchange.session.gateway.knows(tool)).await
    }
}

impl Exchange {
    /// The reply to the host's request. An `Err` is the gateway's own refusal.
    pub async fn answer(&mut self) -> Result<ToHost, RpcError> {
        protocol::narrow_request(&self.request.method, &mut self.request.params)
            .inspect_err(|_| self.record_if_call("unknown protocol version"))?;
        if self.request.method != "tools/call" {
            let call = self.take_other_request()?;
            return self.invoke(call).await;
        }
        let call = self.take_call().inspect_err(|_| self.record_if_call("malformed call"))?;
        if let Err(why) = Upstream.refresh(call.tool(), self).await {
            self.record_if_call("unreadable tool list");
            return Ok(self.reply(&call, Outcome::Failed(why)));
        }
        self.check_headers(&call).inspect_err(|_| self.record_if_call("header mismatch"))?;
        let call = call.with_apps_shown(self.host_shows_apps());
        self.invoke(call.with_results_paged(self.host_pages_results())).await
    }

    /// A request that calls no tool, with the parameters that the agent may have chosen.
    fn take_other_request(&mut self) -> Result<Call, RpcError> {
        let Request { method, params, .. } = &mut self.request;
        let route = protocol::route(method, params).ok_or_else(|| {
            let why = "Method not found: the gateway relays only methods it can inspect";
            RpcError::new(code::METHOD_NOT_FOUND, why)
        })?;
        if method == "initialize" {
            self.session.requests().offers_forms = protocol::offers_forms(&params["capabilities"]);
            let _ = self.session.hello.set(params.clone());
        }
        let fields = params.as_object_mut().filter(|_| protocol::is_chosen_by_agent(method));
        let chosen =
            fields.into_iter().flatten().filter(|(key, _)| !SET_BY_HOST.contains(&key.as_str()));
        let chosen: Map<_, _> = chosen.map(|(key, value)| (key.clone(), value.take())).collect();
        Ok(Call::request(method, route, chosen.into()))
    }

    fn host_shows_apps(&self) -> bool {
        let shows_apps = |capabilities: &Value| capabilities["extensions"][APPS].is_object();
        shows_apps(&self.request.params["_meta"][META_CAPABILITIES])
            || self.session.hello.get().is_some_and(|hello| shows_apps(&hello["capabilities"]))
    }

    /// Parses strictly what the gate's decision rests on.
    fn take_call(&mut self) -> Result<Call, RpcError> {
        let params = &mut self.request.params;
        // Some JSON decoders ignore the case of keys, and would read `Name` where we read `name`.
        let is_twin = |key: &String| {
            let mut ours =
                ["name", "arguments", "requestState", "inputResponses", "task"].into_iter();
            ours.any(|ours| key != ours && key.to_uppercase().to_lowercase() == ours.to_lowercase())
        };
        if params.as_object().is_some_and(|params| params.keys().any(is_twin)) {
            return Err(RpcError::new(
                code::INVALID_PARAMS,
                "a key of `params` is in the wrong letter case",
            ));
        }
        let arguments = match params.get_mut("arguments").map(Value::take) {
            Some(arguments @ Value::Object(_)) => arguments,
            None | Some(Value::Null) => json!({}),
            Some(_) => {
                return Err(RpcError::new(code::INVALID_PARAMS, "`arguments` is not an object"));
            }
        };
        let name = params["name"].as_str();
        Ok(Call::new(
            name.ok_or_else(|| RpcError::new(code::INVALID_PARAMS, "`name` is not a string"))?,
            arguments,
        ))
    }

    /// Whatever routed the request by its headers must have seen what the gate judges.
    fn check_headers(&self, call: &Call) -> Result<(), RpcError> {
        let Some(given) = &self.headers else { return Ok(()) };
        let schema = self.session.gateway.input_schema(call.tool()).unwrap_or_default();
        headers::check_arguments(given, &schema, call.arguments())
            .map_err(|why| RpcError::new(headers::MISMATCH, why))
    }

    /// Acts on the state and answers that a repeated call brings, and leaves only the server's own
    /// in the request. Says whether our form came back undecided.
    async fn resume(&mut self, call: &mut Call) -> Result<bool, RpcError> {
        let (gateway, params) = (&self.session.gateway, &mut self.request.params);
        let Some(handle) = remove(params, "requestState").filter(|state| !state.is_null()) else {
            // Without our state, an answer to our form is only the caller's word.
            params.get_mut("inputResponses").map(|responses| remove(responses, OUR_FORM));
            return Ok(false);
        };
        let paused = gateway.resume(call, handle.as_str().unwrap_or_default()).await;
        match paused.map_err(unrecorded)? {
            None => Err(RpcError::new(
                code::INVALID_PARAMS,
                "this call did not run: its requestState is invalid, expired, already used or \
                 another call's. It can be repeated without one.",
            )),
            Some(Paused::ForServer(state)) => {
                if let Some(state) = state {
                    params["requestState"] = state;
                }
                Ok(false)
            }
            Some(Paused::ForApproval(approval, shown_for)) => {
                let responses = remove(params, "inputResponses").unwrap_or_default();
                let Some((approval, answer)) = approval.zip(responses.get(OUR_FORM)) else {
                    return Ok(false);
                };
                let answer = gateway.ledger().answer_form(&approval, answer, shown_for).await;
                let answer = answer.map_err(unrecorded)?;
                self.is_in_console =
                    answer == FormAnswer::Show && self.session.asking.show(&approval);
                Ok(answer != FormAnswer::Decided)
            }
        }
    }

    async fn invoke(&mut self, mut call: Call) -> Result<ToHost, RpcError> {
        let resumed = self.resume(&mut call).await;
        let was_dismissed =
            resumed.inspect_err(|_| self.record_if_call("unusable requestState"))?;
        let gateway = &self.session.gateway;
        let span = Span::start(&mut self.request, &call, (gateway.agent(), gateway.server()));
        let outcome = gateway.invoke(call.clone(), self).await;
        if let Some(span) = span {
            span.end(&call, &outcome);
        }
        match outcome {
            // Showing a dismissed form again at once would nag.
            Outcome::Pending { approval, .. }
                if self.ask_via() == AskVia::NextRound && !was_dismissed =>
            {
                let handle =
                    gateway.pause_for_approval(&call, &approval).await.map_err(unrecorded)?;
                Ok(ToHost::form_for_next_round(
                    self.request.id.clone(),
                    &approval,
                    self.form_room(),
                    &handle,
                ))
            }
            outcome => Ok(self.reply(&call, outcome)),
        }
    }

    fn reply(&self, call: &Call, outcome: Outcome) -> ToHost {
        ToHost::reply(&self.request, call, outcome, self.session.gateway.server())
    }
}

fn unrecorded(cause: StoreError) -> RpcError {
    RpcError::new(code::INTERNAL_ERROR, Refusal::from(cause))
}
