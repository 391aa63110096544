//! Facts about MCP: its versions, its methods, and where capabilities are declared.

use guardrails_gate::Route;
use guardrails_gate::json::remove;
use serde_json::{Value, json};

use guardrails_gate::RpcError;

/// The revisions that open with a handshake, oldest first. The first was never published, but the
/// TypeScript SDK accepts it.
pub const LEGACY: [&str; 5] =
    ["2024-10-07", "2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"];
/// The revision in which every request stands alone.
pub const MODERN: &str = "2026-07-28";

pub const META_VERSION: &str = "io.modelcontextprotocol/protocolVersion";
pub const META_CAPABILITIES: &str = "io.modelcontextprotocol/clientCapabilities";
pub const META_CLIENT: &str = "io.modelcontextprotocol/clientInfo";
pub const META_LOG_LEVEL: &str = "io.modelcontextprotocol/logLevel";
pub const META_SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";
const TASKS: &str = "io.modelcontextprotocol/tasks";

pub const CANCELLED: &str = "notifications/cancelled";
pub const PROGRESS: &str = "notifications/progress";
pub const TOOLS_CHANGED: &str = "notifications/tools/list_changed";

/// JSON-RPC error codes.
pub mod code {
    pub const PARSE_ERROR: i64 = -32700;
    pub const INVALID_REQUEST: i64 = -32600;
    pub const METHOD_NOT_FOUND: i64 = -32601;
    pub const INVALID_PARAMS: i64 = -32602;
    pub const INTERNAL_ERROR: i64 = -32603;
    pub const MISSING_CAPABILITY: i64 = -32021;
    pub const UNSUPPORTED_VERSION: i64 = -32022;
    /// The gate refused. Codes of our own belong outside the reserved range.
    pub const REFUSED: i64 = -31002;
    /// A limit on concurrent requests was reached.
    pub const BUSY: i64 = -31003;
}

/// How the result of a host's request, other than a tool call, reaches the model.
///
/// A method that is not here is refused: it could act, and nobody would have approved that.
pub fn route(method: &str, params: &Value) -> Option<Route> {
    let is_app = || params["uri"].as_str().is_some_and(|uri| uri.starts_with("ui://"));
    Some(match method {
        "tools/list" => Route::ToolList { is_first_page: params["cursor"].is_null() },
        "resources/read" if is_app() => Route::AppPage,
        "resources/read" => Route::Resource,
        "initialize" | "server/discover" | "prompts/list" | "prompts/get" | "skills/list"
        | "skills/get" => Route::Instructions,
        "ping"
        | "completion/complete"
        | "logging/setLevel"
        | "subscriptions/listen"
        | "resources/list"
        | "resources/templates/list"
        | "resources/directory/read"
        | "resources/subscribe"
        | "resources/unsubscribe" => Route::Data,
        _ => return None,
    })
}

/// Whether the agent may have chosen a request's parameters, so that they can carry data.
pub fn is_chosen_by_agent(method: &str) -> bool {
    matches!(
        method,
        "resources/read"
            | "resources/directory/read"
            | "resources/subscribe"
            | "resources/unsubscribe"
            | "subscriptions/listen"
            | "prompts/get"
            | "skills/get"
            | "completion/complete"
    )
}

/// How a server's notification is screened. With Claude Code's channels, a server puts a chat
/// message or an alert before the model, and anyone may have written that.
pub fn notification_route(method: &str, params: &Value) -> Route {
    let is_channel = method == "notifications/claude/channel" && params["content"].is_string();
    if is_channel { Route::Channel } else { Route::Data }
}

/// How a server's request is screened. What is not here is refused.
pub fn server_route(method: &str) -> Option<Route> {
    match method {
        "elicitation/create" | "sampling/createMessage" => Some(Route::Instructions),
        "ping" | "roots/list" => Some(Route::Data),
        _ => None,
    }
}

/// Whether a server's notification may reach the host, screened, as any vendor's own may. An `Err`
/// says what kind it is instead.
pub fn check_notification(method: &str) -> Result<(), &'static str> {
    if !is_plain(method) {
        Err("a notification whose name could carry text past the gate")
    } else if server_route(method).is_some() {
        Err("a request without an id")
    } else if method.starts_with("notifications/tasks") {
        Err("a notification about tasks, which were not negotiated")
    } else {
        Ok(())
    }
}

/// A server's method as the log may show it.
pub fn loggable(method: &str) -> &str {
    if is_plain(method) { method } else { "(an odd name)" }
}

/// Whether a name is short, and can hold no sentence, markup or terminal's escape.
fn is_plain(method: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "/_-.:$@".contains(c);
    (1..=128).contains(&method.len()) && method.chars().all(is_allowed)
}

pub fn is_known_version(version: &Value) -> bool {
    version.as_str().is_some_and(|version| version == MODERN || LEGACY.contains(&version))
}

pub fn is_modern(params: &Value) -> bool {
    params["_meta"][META_VERSION] == MODERN
}

/// Whether a client's capabilities include forms. An empty `elicitation` means forms only.
pub fn offers_forms(capabilities: &Value) -> bool {
    let modes = capabilities["elicitation"].as_object();
    modes.is_some_and(|modes| modes.contains_key("form") || !modes.contains_key("url"))
}

/// Limits a host's request to the versions and features that the gateway can inspect.
pub fn narrow_request(method: &str, params: &mut Value) -> Result<(), RpcError> {
    let requested = &params["_meta"][META_VERSION];
    if requested.is_string() && !is_known_version(requested) {
        return Err(unsupported(requested));
    }
    if method == "initialize" {
        if let Some(version) = params.get_mut("protocolVersion").filter(|v| !is_known_version(v)) {
            *version = LEGACY[LEGACY.len() - 1].into();
        }
        remove_tasks(params.get_mut("capabilities"));
    }
    remove_tasks(params.get_mut("_meta").and_then(|meta| meta.get_mut(META_CAPABILITIES)));
    remove(params, "task");
    Ok(())
}

/// The error for a request that stands alone in a version that the gateway does not know.
pub fn unsupported(requested: &Value) -> RpcError {
    let mut refusal = RpcError::new(code::UNSUPPORTED_VERSION, "Unsupported protocol version");
    refusal.0["data"] = json!({"supported": [MODERN], "requested": requested});
    refusal
}

/// How severe a log level is, if it is one.
pub fn severity(level: &Value) -> Option<usize> {
    let levels = ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];
    levels.iter().position(|known| level == known)
}

/// Limits a server's result as [`narrow_request`] does a request.
pub fn narrow_result(
    method: &str,
    is_modern: bool,
    result: &mut Value,
) -> Result<(), &'static str> {
    match result["resultType"].as_str() {
        None | Some("complete" | "input_required") => {}
        // The legacy era gives the field no meaning, so a server may have a use of its own for it.
        Some(kind) if !is_modern && kind != "task" => drop(remove(result, "resultType")),
        Some(_) => return Err("the server answered with a kind of result that was not negotiated"),
    }
    if method == "initialize" && !is_known_version(&result["protocolVersion"]) {
        return Err("the server speaks a protocol version that the gateway does not know");
    }
    if matches!(method, "initialize" | "server/discover") {
        remove_tasks(result.get_mut("capabilities"));
        // The gateway says so itself when a person accepts a tool, and hosts listen only if told to.
        let tools = result.pointer_mut("/capabilities/tools").filter(|_| method == "initialize");
        if let Some(Value::Object(tools)) = tools {
            tools.insert("listChanged".into(), true.into());
        }
        if let Some(Value::Array(versions)) = result.get_mut("supportedVersions") {
            versions.retain(is_known_version);
        }
    }
    Ok(())
}

/// Tasks deliver a call's result by other methods, which would go round the gate.
fn remove_tasks(capabilities: Option<&mut Value>) {
    if let Some(capabilities) = capabilities {
        remove(capabilities, "tasks");
        capabilities.get_mut("extensions").map(|extensions| remove(extensions, TASKS));
    }
}
