//! Reads the event that a host gives its hook.

use std::path::PathBuf;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::HookHost::{self, ClaudeCode, Codex, Copilot, Gemini};

/// What a hook was run for.
pub enum Event {
    /// A call of a tool.
    Tool(Box<ToolEvent>),
    /// Anything, in Cursor. It can run Claude Code's hooks, but with other events and answers.
    InCursor,
    /// Something that is not about a tool.
    Other,
}

/// How far a call has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stage {
    /// It has not run.
    Before,
    /// It has run.
    After,
    /// It has failed, and the host lets no hook replace the error's text.
    Failed,
}

/// A call, without its arguments and result. It can be read even if those cannot.
pub struct ToolEvent {
    /// The host that sent it.
    pub host: HookHost,
    /// How far the call has got.
    pub stage: Stage,
    /// The host's id for the conversation.
    pub conversation: String,
    /// The host's name for the tool.
    pub tool: String,
    /// Whether the person stopped the call.
    pub is_interrupt: bool,
    pub(crate) name: String,
    pub(crate) cwd: PathBuf,
    pub(crate) permission_mode: Option<String>,
    pub(crate) mcp_server: Option<McpServer>,
    id: String,
}

/// What Claude Code or Gemini CLI says of an MCP tool's server.
#[derive(Deserialize)]
pub(crate) struct McpServer {
    #[serde(alias = "server_name")]
    pub name: String,
    /// Claude Code's word for where it is configured.
    pub source: Option<String>,
    /// The program that Gemini CLI started for it.
    pub command: Option<String>,
}

/// A call's arguments and result.
pub struct Payload {
    /// The arguments.
    pub arguments: Value,
    /// What the model would be given of the result.
    pub result: Value,
}

#[derive(Deserialize)]
struct Envelope {
    hook_event_name: Option<String>,
    cursor_version: Option<IgnoredAny>,
    #[serde(rename = "toolResult")]
    tool_result: Option<IgnoredAny>,
    error: Option<IgnoredAny>,
}

#[derive(Deserialize)]
struct Fields {
    #[serde(alias = "sessionId")]
    session_id: String,
    #[serde(alias = "toolName")]
    tool_name: String,
    #[serde(default)]
    tool_use_id: String,
    #[serde(default)]
    cwd: PathBuf,
    #[serde(default)]
    is_interrupt: bool,
    permission_mode: Option<String>,
    #[serde(alias = "mcp_context")]
    mcp_server: Option<McpServer>,
}

impl Event {
    /// What Cursor takes as no opinion. It blocks a call whose hook prints nothing.
    pub const NO_ANSWER_FOR_CURSOR: &str = "{}\n";

    /// The text of a hook's standard input. A result may end in half a character.
    pub fn text(input: &[u8]) -> String {
        let text = String::from_utf8_lossy(input);
        guardrails_gate::surrogates::mend(text.trim_start_matches('\u{feff}')).into()
    }

    /// Reads what `host` wrote to a hook's standard input.
    pub fn parse(host: HookHost, input: &str) -> anyhow::Result<Self> {
        let envelope: Envelope = serde_json::from_str(input)?;
        if envelope.cursor_version.is_some() {
            return Ok(Self::InCursor);
        }
        let stage = match (host, envelope.hook_event_name.as_deref()) {
            // Copilot CLI does not name its events.
            (Copilot, _) if envelope.tool_result.is_some() => Stage::After,
            (Copilot, _) if envelope.error.is_some() => Stage::Failed,
            (Copilot, _)
            | (_, Some("PreToolUse" | "BeforeTool"))
            | (Codex, Some("PermissionRequest")) => Stage::Before,
            (_, Some("PostToolUse" | "AfterTool")) => Stage::After,
            (_, Some("PostToolUseFailure")) => Stage::Failed,
            (_, Some(_)) => return Ok(Self::Other),
            (_, None) => anyhow::bail!("it has no `hook_event_name`"),
        };
        let fields: Fields = serde_json::from_str(input)?;
        Ok(Self::Tool(Box::new(ToolEvent {
            host,
            stage,
            conversation: fields.session_id,
            tool: fields.tool_name,
            is_interrupt: fields.is_interrupt,
            name: envelope.hook_event_name.unwrap_or_default(),
            cwd: fields.cwd,
            permission_mode: fields.permission_mode,
            mcp_server: fields.mcp_server,
            id: fields.tool_use_id,
        })))
    }
}

impl ToolEvent {
    /// Reads the rest of the same `input`.
    pub fn payload(&self, input: &str) -> anyhow::Result<Payload> {
        let mut event: Value = serde_json::from_str(input)?;
        let mut take = |pointer| event.pointer_mut(pointer).map(Value::take).unwrap_or_default();
        let arguments = match self.host {
            // Some versions send the arguments as a string of JSON.
            Copilot => match take("/toolArgs") {
                Value::String(text) => serde_json::from_str(&text).unwrap_or(text.into()),
                arguments => arguments,
            },
            _ => take("/tool_input"),
        };
        let result = match (self.host, self.stage) {
            (_, Stage::Failed) => take("/error"),
            (ClaudeCode | Codex, _) => take("/tool_response"),
            (Copilot, _) => take("/toolResult/textResultForLlm"),
            (Gemini, _) => {
                match (take("/tool_response/llmContent"), take("/tool_response/error/message")) {
                    (content, Value::Null) => content,
                    (content, error) => json!([content, error]),
                }
            }
        };
        Ok(Payload { arguments, result })
    }

    /// What tells this call from others, in a host that can ask the person about it.
    pub fn id_if_askable(&self, arguments: &Value) -> Option<String> {
        self.host.can_ask().then(|| match self.host {
            Copilot => {
                blake3::hash(json!([self.tool, arguments]).to_string().as_bytes()).to_string()
            }
            _ => self.id.clone(),
        })
    }
}
