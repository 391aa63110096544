//! `tools/call`: through the gate, in as many rounds as the person and the server need.

use guardrails_gate::ledger::{Choice, HOST_FORM};
use guardrails_gate::{Call, NoReply, Outcome, Paused, Permit, Route, Tools, Untrusted};
use serde_json::{Value, json};

use super::asking::Channel;
use super::exchange::{Exchange, no_reply, untrusted};
use super::listing::unrecorded;
use crate::http::headers;
use crate::message::{Reply, error};
use crate::protocol::{self, META_CAPABILITIES, code, remove};

/// The key of our form among a round's `inputRequests`.
const OUR_FORM: &str = "guardrails_kit_approval";
/// The extension by which a host says that it shows MCP Apps.
const APPS: &str = "io.modelcontextprotocol/ui";

/// Runs permitted calls by forwarding them to a session's server.
pub struct Upstream;

/// One round of a call.
pub struct Round<'a> {
    pub exchange: &'a Exchange,
    pub channel: Channel,
}

impl Tools<Round<'_>> for Upstream {
    async fn run(&self, permit: Permit, round: &Round<'_>) -> Result<Untrusted, NoReply> {
        // What goes out is the permit's, in the places that the host's had.
        let mut params = round.exchange.request.params.clone();
        if round.exchange.request.method == "tools/call" {
            params["name"] = permit.tool().into();
            if let Some(arguments) = params.get_mut("arguments") {
                *arguments = permit.arguments().clone();
            }
        }
        round.exchange.forward(params).await.map(untrusted)
    }

    async fn refresh(&self, tool: &str, round: &Round<'_>) -> Result<(), NoReply> {
        round.exchange.learn_tool(tool).await
    }
}

impl Exchange {
    pub async fn call_tool(&mut self) -> Reply {
        let call = self.take_call().inspect_err(|_| self.record_if_call("malformed call"))?;
        let mut reply = match self.learn_tool(call.tool()).await {
            Ok(()) => {
                self.check_headers(&call)
                    .inspect_err(|_| self.record_if_call("header mismatch"))?;
                self.invoke(call.with_apps_shown(self.host_shows_apps())).await
            }
            Err(why) => {
                self.record_if_call("unreadable tool list");
                Outcome::Failed(why).into_reply()
            }
        };
        if let Ok(Value::Object(result)) = &mut reply
            && protocol::is_modern(&self.request.params)
        {
            result.entry("resultType").or_insert("complete".into());
        }
        reply
    }

    /// A request that calls no tool, but carries text that the agent may have chosen.
    pub async fn read(&mut self, route: Route) -> Reply {
        let mut chosen = self.request.params.clone();
        for from_host in ["_meta", "cursor", "requestState", "inputResponses"] {
            remove(&mut chosen, from_host);
        }
        let chosen = if chosen.is_null() { json!({}) } else { chosen };
        self.invoke(Call::request(&self.request.method, route, chosen)).await
    }

    async fn learn_tool(&self, tool: &str) -> Result<(), NoReply> {
        self.fetch_tools_unless(|| self.session.gateway.knows(tool)).await.map_err(|error| {
            NoReply::NotSent(
                error["message"].as_str().unwrap_or_default().trim_end_matches('.').into(),
            )
        })
    }

    fn host_shows_apps(&self) -> bool {
        let shows_apps = |capabilities: &Value| capabilities["extensions"][APPS].is_object();
        shows_apps(&self.request.params["_meta"][META_CAPABILITIES])
            || self.session.hello.get().is_some_and(|hello| shows_apps(&hello["capabilities"]))
    }

    /// Parses strictly what the gate's decision rests on.
    fn take_call(&mut self) -> Result<Call, Value> {
        let params = &mut self.request.params;
        // Some JSON decoders ignore the case of keys, and would read `Name` where we read `name`.
        let is_twin = |key: &String| {
            let mut ours =
                ["name", "arguments", "requestState", "inputResponses", "task"].into_iter();
            ours.any(|ours| key != ours && key.to_uppercase().to_lowercase() == ours.to_lowercase())
        };
        if params.as_object().is_some_and(|params| params.keys().any(is_twin)) {
            return Err(error(
                code::INVALID_PARAMS,
                "a key of `params` is in the wrong letter case",
            ));
        }
        let arguments = match params.get_mut("arguments").map(Value::take) {
            Some(arguments @ Value::Object(_)) => arguments,
            None | Some(Value::Null) => json!({}),
            Some(_) => return Err(error(code::INVALID_PARAMS, "`arguments` is not an object")),
        };
        let name = params["name"].as_str();
        Ok(Call::new(
            name.ok_or_else(|| error(code::INVALID_PARAMS, "`name` is not a string"))?,
            arguments,
        ))
    }

    /// Whatever routed the request by its headers must have seen what the gate judges.
    fn check_headers(&self, call: &Call) -> Result<(), Value> {
        let Some(given) = &self.headers else { return Ok(()) };
        let marks = &self.session.requests().marks;
        headers::check_arguments(given, call.tool(), call.arguments(), marks)
            .map_err(|why| error(headers::MISMATCH, why))
    }

    /// Acts on the state and answers that a repeated call brings, and leaves only the server's own
    /// in the request. Says whether the person dismissed our form.
    async fn resume(&mut self, call: &mut Call) -> Result<bool, Value> {
        let (gateway, params) = (&self.session.gateway, &mut self.request.params);
        let Some(handle) = remove(params, "requestState").filter(|state| !state.is_null()) else {
            // Without our state, an answer to our form is only the caller's word.
            params.get_mut("inputResponses").map(|responses| remove(responses, OUR_FORM));
            return Ok(false);
        };
        let paused = gateway.resume(call, handle.as_str().unwrap_or_default()).await;
        match paused.map_err(unrecorded)? {
            None => Err(error(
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
            Some(Paused::ForApproval(approval)) => {
                let responses = remove(params, "inputResponses").unwrap_or_default();
                let Some((approval, answer)) = approval.zip(responses.get(OUR_FORM)) else {
                    return Ok(false);
                };
                let Some(choice) = Choice::from_form(answer) else { return Ok(true) };
                gateway.ledger().answer(&approval, choice, HOST_FORM).await.map_err(unrecorded)?;
                Ok(false)
            }
        }
    }

    async fn invoke(&mut self, mut call: Call) -> Reply {
        let resumed = self.resume(&mut call).await;
        let was_dismissed =
            resumed.inspect_err(|_| self.record_if_call("unusable requestState"))?;
        let gateway = &self.session.gateway;
        let round = Round { exchange: self, channel: self.channel() };
        let mut reply = match gateway.invoke(call.clone(), &round).await {
            // Showing a dismissed form again at once would nag.
            Outcome::Pending { approval, .. }
                if round.channel == Channel::NextRound && !was_dismissed =>
            {
                let handle =
                    gateway.pause_for_approval(&call, &approval).await.map_err(unrecorded)?;
                let mut form = approval.form();
                form["mode"] = "form".into();
                let requests = json!({OUR_FORM: {"method": "elicitation/create", "params": form}});
                return Ok(
                    json!({"resultType": "input_required", "inputRequests": requests, "requestState": handle}),
                );
            }
            outcome if call.is_of_tool() || matches!(outcome, Outcome::Ran(_)) => {
                outcome.into_reply()
            }
            // Only a tool's result can say that it failed.
            Outcome::Failed(why) => Err(no_reply(why)),
            stopped => Err(error(code::REFUSED, stopped.text())),
        };
        protocol::label_forms(&mut reply, gateway.server());
        reply
    }
}
