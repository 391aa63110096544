//! `tools/call`: through the gate, in as many rounds as the person and the server need.

use std::sync::Mutex;

use guardrails_gate::ledger::Choice;
use guardrails_gate::{Call, NoReply, Outcome, Paused, Permit, Tools, Untrusted};
use serde_json::{Value, json};

use super::asking::{BY_FORM, Channel};
use super::exchange::{Exchange, untrusted};
use super::listing::unrecorded;
use crate::http::headers;
use crate::lock;
use crate::message::{Reply, error};
use crate::protocol::{self, code, remove};

/// The key of our form among a round's `inputRequests`.
const OUR_FORM: &str = "guardrails_kit_approval";

/// Runs permitted calls by forwarding them to a session's server.
pub struct Upstream;

/// One round of a call.
pub struct Round<'a> {
    pub exchange: &'a Exchange,
    pub channel: Channel,
    /// Set if the server's result asks for input, to the server's own `requestState`.
    server_state: Mutex<Option<Option<Value>>>,
}

impl Tools<Round<'_>> for Upstream {
    async fn run(&self, permit: Permit, round: &Round<'_>) -> Result<Untrusted, NoReply> {
        // The name and arguments that go out are the permit's, in the places that the host's had.
        let mut params = round.exchange.request.params.clone();
        params["name"] = permit.tool().into();
        if let Some(arguments) = params.get_mut("arguments") {
            *arguments = permit.arguments().clone();
        }
        let mut reply = round.exchange.forward(params).await?;
        if let Ok(result) = &mut reply
            && result["resultType"] == "input_required"
        {
            let state = remove(result, "requestState");
            *lock(&round.server_state) = Some(state);
        }
        Ok(untrusted(reply))
    }
}

impl Exchange {
    pub async fn call_tool(&mut self) -> Reply {
        let mut call = self.take_call().inspect_err(|_| self.record_if_call("malformed call"))?;
        let is_known = || self.session.gateway.knows(call.tool());
        let mut reply = match self.fetch_tools_unless(is_known).await {
            Ok(()) => {
                self.check_headers(&call)
                    .inspect_err(|_| self.record_if_call("header mismatch"))?;
                let resumed = self.resume(&mut call).await;
                let was_dismissed =
                    resumed.inspect_err(|_| self.record_if_call("unusable requestState"))?;
                self.invoke(call, was_dismissed).await
            }
            Err(error) => {
                self.record_if_call("unreadable tool list");
                let why = error["message"].as_str().unwrap_or_default().trim_end_matches('.');
                Outcome::Failed(NoReply::NotSent(why.into())).into_reply()
            }
        };
        if let Ok(Value::Object(result)) = &mut reply
            && protocol::is_modern(&self.request.params)
        {
            result.entry("resultType").or_insert("complete".into());
        }
        reply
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
                gateway.ledger().answer(&approval, choice, BY_FORM).await.map_err(unrecorded)?;
                Ok(false)
            }
        }
    }

    async fn invoke(&self, call: Call, was_dismissed: bool) -> Reply {
        let gateway = &self.session.gateway;
        let round =
            Round { exchange: self, channel: self.channel(), server_state: Mutex::default() };
        let outcome = gateway.invoke(call.clone(), &round).await;
        let server_state = lock(&round.server_state).take();
        let handle = match (&outcome, server_state) {
            // Showing a dismissed form again at once would nag.
            (Outcome::Pending { approval, .. }, _)
                if round.channel == Channel::NextRound && !was_dismissed =>
            {
                let handle =
                    gateway.pause_for_approval(&call, approval).await.map_err(unrecorded)?;
                let mut form = approval.form();
                form["mode"] = "form".into();
                let requests = json!({OUR_FORM: {"method": "elicitation/create", "params": form}});
                return Ok(
                    json!({"resultType": "input_required", "inputRequests": requests, "requestState": handle}),
                );
            }
            (Outcome::Ran(screened), Some(state)) => {
                Some(gateway.pause_for_server(&call, screened, state).await.map_err(unrecorded)?)
            }
            _ => None,
        };
        let mut reply = outcome.into_reply();
        protocol::label_forms(&mut reply, gateway.server());
        if let (Ok(result), Some(handle)) = (&mut reply, handle) {
            result["requestState"] = handle.into();
        }
        reply
    }
}
