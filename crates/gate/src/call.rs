//! A call that was asked for, and the proof that it may run.

use std::sync::Arc;

use serde_json::Value;

use crate::gateway::Continuation;

/// A request to run a tool. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Call {
    tool: Arc<str>,
    arguments: Arc<Value>,
    continuation: Option<Arc<Continuation>>,
}

impl Call {
    /// A call of `tool`. `arguments` is a JSON object.
    pub fn new(tool: &str, arguments: Value) -> Self {
        Self { tool: tool.into(), arguments: Arc::new(arguments), continuation: None }
    }

    /// The tool's name.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments, as given.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    pub(crate) fn continuation(&self) -> Option<&Continuation> {
        self.continuation.as_deref()
    }

    pub(crate) fn continue_with(&mut self, continuation: Continuation) {
        self.continuation = Some(Arc::new(continuation));
    }
}

/// Leave to run one exact call, once. Only the gate makes one, and it cannot be copied.
#[derive(Debug)]
#[must_use]
pub struct Permit(Call);

impl Permit {
    pub(crate) fn new(call: Call) -> Self {
        Self(call)
    }

    /// The tool that may run.
    pub fn tool(&self) -> &str {
        self.0.tool()
    }

    /// The arguments that it may run with.
    pub fn arguments(&self) -> &Value {
        self.0.arguments()
    }
}
