//! A call that was asked for, and the proof that it may run.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use crate::{Route, json};

/// A request to run a tool. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Call {
    tool: Arc<str>,
    arguments: Arc<Value>,
    route: Route,
    host_shows_apps: bool,
    host_pages_results: bool,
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
        Self {
            tool,
            arguments,
            route,
            host_shows_apps: false,
            host_pages_results: false,
            continuation: None,
        }
    }

    /// Says whether the caller's host shows MCP Apps, and so keeps an app's own tools from the model.
    #[must_use]
    pub fn with_apps_shown(self, host_shows_apps: bool) -> Self {
        Self { host_shows_apps, ..self }
    }

    /// Says whether the caller's host saves a long result to a file, which the model then reads in
    /// pages. Such a result is fenced piece by piece.
    #[must_use]
    pub fn with_results_paged(self, host_pages_results: bool) -> Self {
        Self { host_pages_results, ..self }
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

    /// About how many bytes it has.
    pub(crate) fn size(&self) -> usize {
        json::size(&self.arguments)
    }

    /// How its result is screened.
    pub fn route(&self) -> Route {
        self.route
    }

    pub(crate) fn host_shows_apps(&self) -> bool {
        self.host_shows_apps
    }

    pub(crate) fn host_pages_results(&self) -> bool {
        self.host_pages_results
    }

    pub(crate) fn continuation(&self) -> Option<&Continuation> {
        self.continuation.as_deref()
    }

    pub(crate) fn continue_with(&mut self, continuation: Continuation) {
        self.continuation = Some(Arc::new(continuation));
    }
}

/// Carries the admission of a call into its next round. Clones of the call share the one use.
#[derive(Debug)]
pub struct Continuation {
    pub call: String,
    pub pin: String,
    pub unused: AtomicBool,
}

impl Continuation {
    pub fn take(&self, call: &str, pin: &str) -> bool {
        self.call == call && self.pin == pin && self.unused.swap(false, Ordering::Relaxed)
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

    /// The call that may run.
    pub fn call(&self) -> &Call {
        &self.0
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
