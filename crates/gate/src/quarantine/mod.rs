//! Turns what a stranger wrote into what a model may read: masked, scanned and fenced.

mod fence;
mod host_result;
mod inspect;
mod layout;
mod margin;
mod parts;
mod passage;
mod redact;
mod screening;
mod tally;

pub(crate) use fence::Markers;
pub use host_result::HostResult;
pub(crate) use inspect::Findings;
pub(crate) use layout::Layout;
pub use passage::Passage;
pub(crate) use screening::{Handling, Means, Screening};
use serde_json::{Value, json};
pub(crate) use tally::{Blocked, MAX_WITHHELD};

use crate::{Categories, Verdict, json};

/// A JSON-RPC error object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{}", self.message())]
pub struct RpcError(pub Value);

impl RpcError {
    /// An error with no `data`.
    pub fn new(code: i64, message: impl std::fmt::Display) -> Self {
        Self(json!({"code": code, "message": message.to_string()}))
    }

    /// Its code, if that is a number.
    pub fn code(&self) -> Option<i64> {
        self.0["code"].as_i64()
    }

    /// Its message, or nothing.
    pub fn message(&self) -> &str {
        self.0["message"].as_str().unwrap_or_default()
    }
}

/// What a tool or server returned. It has no `Display`, `Debug`, `Serialize` or accessor, so the
/// only way to its text is through the gate.
#[must_use]
pub struct Untrusted(pub(crate) Result<Value, RpcError>);

impl Untrusted {
    /// A successful result with one text block.
    pub fn text(text: impl Into<String>) -> Self {
        Self::result(text_result(text.into(), false))
    }

    /// A failure that the model can act on: an `isError` result with one text block.
    pub fn error(text: impl Into<String>) -> Self {
        Self::result(text_result(text.into(), true))
    }

    /// An MCP result, or the parameters of a server's request or notification.
    pub fn result(result: Value) -> Self {
        Self(Ok(result))
    }

    /// A JSON-RPC error object.
    pub fn rpc_error(error: Value) -> Self {
        Self(Err(RpcError(error)))
    }

    /// Takes out the server's own state, if the result asks for input.
    pub(crate) fn take_request_state(&mut self) -> Option<Value> {
        json::remove(asking_for_input(&mut self.0)?, "requestState")
    }

    pub(crate) fn size(&self) -> usize {
        json::size(self.0.as_ref().unwrap_or_else(|error| &error.0))
    }
}

/// How a message reaches the model, which decides how it is screened.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Route {
    /// A tool's result. Its text is fenced.
    ToolResult,
    /// A resource's contents. Their text is fenced.
    Resource,
    /// Text that is meant to instruct, such as a prompt. It is scanned and never fenced.
    Instructions,
    /// An MCP App's page, which is drawn for the person. It is scanned, and a fence would break it.
    AppPage,
    /// A message that a server pushes to the model, with its text in `content`. It is fenced.
    Channel,
    /// A page of a server's tools. They are compared with their pins.
    ToolList {
        /// Whether it was asked for without a cursor.
        is_first_page: bool,
    },
    /// Any other JSON. Raised strings are replaced or marked, and the shape is kept.
    Data,
}

impl Route {
    /// Whether a message that is no tool's result gets a line in the audit trail.
    pub(crate) fn is_recorded(self, verdict: Verdict) -> bool {
        matches!(self, Self::Resource | Self::Channel) || verdict != Verdict::Allow
    }

    fn takes_fence(self) -> bool {
        matches!(self, Self::ToolResult | Self::Resource | Self::Channel)
    }
}

/// A message that has passed through the gate and may be shown to a model.
#[derive(Debug)]
#[must_use]
pub struct Screened {
    pub(crate) reply: Result<Value, RpcError>,
    verdict: Verdict,
    categories: Categories,
    suspicious: bool,
}

impl Screened {
    /// The worst verdict on any part of it.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// What the scanner found.
    pub fn categories(&self) -> Categories {
        self.categories
    }

    /// Whether it made the agent suspect: it was raised, and not only for what a person released
    /// or dismissed.
    pub fn is_suspicious(&self) -> bool {
        self.suspicious
    }

    /// Whether it reports a failure, or was withheld from a read-only call.
    pub fn is_error(&self) -> bool {
        self.reply.as_ref().map_or(true, |result| result["isError"] == true)
    }

    /// The code of the JSON-RPC error that it is, if it is one.
    pub fn error_code(&self) -> Option<i64> {
        self.reply.as_ref().err()?.code()
    }

    /// A tool result's text for a model: fenced and less any gaps, or the refusal that replaced it.
    pub fn text(&self) -> String {
        self.texts().collect::<Vec<_>>().join("\n")
    }

    /// The same without fences, for a program to parse. Do not hand it to a model.
    pub fn dangerous_unfenced_text(&self) -> String {
        self.texts().map(fence::inside).collect::<Vec<_>>().join("\n")
    }

    /// The MCP result, or a JSON-RPC error object.
    pub fn into_reply(self) -> Result<Value, RpcError> {
        self.reply
    }

    pub(crate) fn asking_for_input(&mut self) -> Option<&mut Value> {
        asking_for_input(&mut self.reply)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        let blocks = self.reply.iter().filter_map(|result| result["content"].as_array()).flatten();
        let error = self.reply.as_ref().err().map(|error| &error.0["message"]);
        blocks.map(|block| &block["text"]).chain(error).filter_map(Value::as_str)
    }
}

fn asking_for_input(reply: &mut Result<Value, RpcError>) -> Option<&mut Value> {
    reply.as_mut().ok().filter(|result| result["resultType"] == "input_required")
}

fn text_block(text: String) -> Value {
    let mut block = json!({"type": "text"});
    // `json!` would copy it.
    block["text"] = text.into();
    block
}

fn text_result(text: String, is_error: bool) -> Value {
    let mut result = json!({"content": null, "isError": is_error});
    result["content"] = Value::Array(vec![text_block(text)]);
    result
}
