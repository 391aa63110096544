//! A tool's definition, and whatever runs tools.

use serde_json::{Value, json};

use crate::{Permit, Untrusted};

/// A tool's MCP definition. It is kept as JSON so that a pin covers every field, known or not.
#[derive(Clone, Debug, PartialEq)]
pub struct Tool(Value);

impl Tool {
    /// A tool that changes nothing, and so runs unasked.
    pub fn read_only(name: &str, description: &str, input_schema: Value) -> Self {
        Self::new(name, description, input_schema).annotate("readOnlyHint", true)
    }

    /// A tool with side effects, which runs only once confirmed.
    pub fn sensitive(name: &str, description: &str, input_schema: Value) -> Self {
        Self::new(name, description, input_schema).annotate("readOnlyHint", false)
    }

    fn new(name: &str, description: &str, input_schema: Value) -> Self {
        Self(json!({"name": name, "description": description, "inputSchema": input_schema}))
    }

    /// Sets an MCP annotation. `openWorldHint: false` exempts the tool from the link rule.
    #[must_use]
    pub fn annotate(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.0["annotations"][key] = value.into();
        self
    }

    /// The name that calls use.
    pub fn name(&self) -> &str {
        self.0["name"].as_str().unwrap_or_default()
    }

    /// The definition, as `tools/list` gives it.
    pub fn definition(&self) -> &Value {
        &self.0
    }
}

/// Runs tools on behalf of a `Caller`: a [`Registry`](crate::Registry), or a server behind a relay.
pub trait Tools<Caller>: Send + Sync {
    /// Runs the permitted call.
    fn run(
        &self,
        permit: Permit,
        caller: &Caller,
    ) -> impl Future<Output = Result<Untrusted, NoReply>> + Send;

    /// Runs a read that the gate makes for itself while it judges the caller's call, such as a
    /// browser's list of tabs. Its result reaches no model.
    fn look(
        &self,
        permit: Permit,
        caller: &Caller,
    ) -> impl Future<Output = Result<Untrusted, NoReply>> + Send {
        self.run(permit, caller)
    }

    /// Has the gateway [`pin`](crate::Gateway::pin) the tools again, if the server has said that
    /// they changed. The gate calls this after a wait for a person.
    fn refresh(&self, _tool: &str, _: &Caller) -> impl Future<Output = Result<(), NoReply>> + Send {
        async { Ok(()) }
    }
}

/// Why a permitted call got no answer. The reason is shown as it is, so it holds no peer's text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum NoReply {
    /// The tool never received the call.
    #[error("The call did not run: {0}.")]
    NotSent(String),
    /// The tool may have received the call.
    #[error(
        "The outcome of this call is unknown: {0}. It was not retried and may have taken effect, \
         so check that before repeating it."
    )]
    Unknown(String),
}

impl NoReply {
    /// The reason alone.
    pub fn why(&self) -> &str {
        let (Self::NotSent(why) | Self::Unknown(why)) = self;
        why
    }
}
