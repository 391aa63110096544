//! `hook`: guards Claude Code's own tools, which no MCP proxy sees.
//!
//! One event comes in on standard input and at most one answer goes out. It is never "allow", so
//! Claude Code's own permission rules always apply.

mod conversation;
mod screen;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use conversation::Conversation;
use guardrails_gate::surrogates;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::home::Home;
use crate::hosts::{ACTING_TOOLS, Host, READING_TOOLS};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit install claude-code --hooks    has Claude Code run this
  mcp-guardrails-kit hook < event.json              shows the answer to one hook event")]
pub struct Args {
    /// The kit's folder, in place of GUARDRAILS_HOME
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
}

/// What every event says. The full types are `HookInput` in `@anthropic-ai/claude-agent-sdk`.
#[derive(Deserialize)]
struct Envelope {
    hook_event_name: String,
}

/// What every event about a tool says.
#[derive(Deserialize)]
struct ToolUse {
    session_id: String,
    tool_name: String,
    #[serde(default)]
    tool_use_id: String,
    #[serde(default)]
    cwd: PathBuf,
    #[serde(default)]
    is_interrupt: bool,
    mcp_server: Option<McpServer>,
}

#[derive(Deserialize)]
struct McpServer {
    name: String,
    /// Where it was configured.
    source: String,
}

impl ToolUse {
    fn is_mcp(&self) -> bool {
        self.tool_name.starts_with("mcp__")
    }

    /// The name that the policy and releases go by.
    fn server(&self) -> &str {
        let in_tool_name =
            self.tool_name.strip_prefix("mcp__").and_then(|it| it.split("__").next());
        let configured = self.mcp_server.as_ref().map(|server| server.name.as_str());
        configured.or(in_tool_name).unwrap_or(Host::ClaudeCode.name())
    }

    fn acts(&self) -> bool {
        ACTING_TOOLS.contains(&self.tool_name.as_str())
    }

    fn reads(&self) -> bool {
        self.is_mcp() || READING_TOOLS.contains(&self.tool_name.as_str())
    }
}

/// An error exits with 2, which Claude Code takes as a refusal of the call.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let input = String::from_utf8_lossy(&bytes);
    let input = surrogates::mend(&input);
    let input = input.trim_start_matches('\u{feff}');
    let Envelope { hook_event_name: event } = parse(input)?;
    if !matches!(event.as_str(), "PreToolUse" | "PostToolUse" | "PostToolUseFailure") {
        return Ok(ExitCode::SUCCESS);
    }

    let call: ToolUse = parse(input)?;
    let home = args.home.map_or_else(Home::locate, Home::under)?;
    let conversation = Conversation::new(&home, &call.session_id);
    let answer = if event == "PreToolUse" {
        before(&call, input, &conversation)
    } else {
        if call.acts() && !call.is_interrupt {
            // If this fails the conversation keeps asking, and the result must still be screened.
            let _ = conversation.ran(&call.tool_use_id);
        }
        let has_failed = event == "PostToolUseFailure";
        call.reads()
            .then(|| screen::result(&call, input, has_failed, &conversation, &home))
            .flatten()
    };
    if let Some(mut answer) = answer {
        answer["hookSpecificOutput"]["hookEventName"] = event.into();
        writeln!(io::stdout(), "{answer}")?;
    }
    Ok(ExitCode::SUCCESS)
}

fn parse<'a, T: Deserialize<'a>>(input: &'a str) -> anyhow::Result<T> {
    serde_json::from_str(input).context(
        "standard input is not a Claude Code hook event; \
         set the hook up with `mcp-guardrails-kit install claude-code --hooks`",
    )
}

/// Has the person asked, if there is a reason to.
fn before(call: &ToolUse, input: &str, conversation: &Conversation) -> Option<Value> {
    if !call.acts() {
        return None;
    }
    let suspicion = conversation.ask_about(&call.tool_use_id).unwrap_or_else(|error| {
        Some(format!("Whether this conversation read suspicious text is unknown: {error:#}."))
    });
    let placeholder = input.contains("[withheld gk-").then(|| {
        "This call holds a placeholder for withheld text, and may write it over the real text."
            .into()
    });
    let reasons: Vec<String> = suspicion.into_iter().chain(placeholder).collect();
    (!reasons.is_empty()).then(|| {
        let reason =
            format!("Guardrails Kit: {} Allow it only if it is what you asked for.", reasons.join(" "));
        json!({"hookSpecificOutput": {"permissionDecision": "ask", "permissionDecisionReason": reason}})
    })
}
