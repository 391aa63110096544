//! A call that was asked for, and the proof that it may run.

use std::sync::Arc;

use serde_json::Value;

use crate::Route;
use crate::gateway::Continuation;

/// A request to run a tool. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Call {
    tool: Arc<str>,
    arguments: Arc<Value>,
    route: Route,
    host_shows_apps: bool,
    continuation: Option<Arc<Continuation>>,
}

impl Call {
    /// A call of `tool`. `arguments` is a JSON object.
    pub fn new(tool: &str, arguments: Value) -> Self {
        Self::request(tool, Route::ToolResult, arguments)
    }

    /// A request that reads without calling a tool, such as `resources/read`. It is judged as a call
    /// of a read-only, open-world tool, and its result is screened for `route`.
    pub fn request(method: &str, route: Route, parameters: Value) -> Self {
        let (tool, arguments) = (method.into(), Arc::new(parameters));
        Self { tool, arguments, route, host_shows_apps: false, continuation: None }
    }

    /// Says whether the caller's host shows MCP Apps, and so keeps an app's own tools from the model.
    #[must_use]
    pub fn with_apps_shown(self, host_shows_apps: bool) -> Self {
        Self { host_shows_apps, ..self }
    }

    /// Whether it calls a tool, and is not some other [`request`](Self::request).
    pub fn is_of_tool(&self) -> bool {
        self.route == Route::ToolResult
    }

    /// The tool's name, or another request's method.
    pub fn tool(&self) -> &str {
        &self.tool
    }

    /// The arguments, as given.
    pub fn arguments(&self) -> &Value {
        &self.arguments
    }

    pub(crate) fn route(&self) -> Route {
        self.route
    }

    pub(crate) fn host_shows_apps(&self) -> bool {
        self.host_shows_apps
    }

    pub(crate) fn continuation(&self) -> Option<&Continuation> {
        self.continuation.as_deref()
    }

    pub(crate) fn continue_with(&mut self, continuation: Continuation) {
        self.continuation = Some(Arc::new(continuation));
    }
}

/// Permission to run one exact call, once. Only the gate makes one, and it cannot be copied.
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
