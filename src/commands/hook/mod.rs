//! `hook`: guards Claude Code's own tools, which no MCP proxy sees.
//!
//! One event comes in on standard input and at most one answer goes out. It is never "allow", so
//! Claude Code's own permission rules always apply.

mod after;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::{Gateway, HostCall, HostRuling, Registry, surrogates};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::runtime;
use crate::setup::{PolicyArg, Setup};
use guardrails_hosts::home::Home;
use guardrails_hosts::{ACTING_TOOLS, Host, READING_TOOLS};

/// The arguments of Claude Code's tools that are text to write or to look for, and name no target.
const CONTENT: [&str; 7] =
    ["content", "old_string", "new_string", "new_source", "prompt", "description", "pattern"];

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

/// Whether there may be something to store, for which a database is made if there is none.
#[derive(PartialEq)]
enum Keeps {
    Nothing,
    Findings,
}

impl ToolUse {
    async fn gateway(&self, home: &Home, keeps: Keeps) -> anyhow::Result<Gateway> {
        let setup = Setup::load_from(home.clone(), &PolicyArg::default())?;
        let ledger = match keeps {
            Keeps::Nothing => setup.ledger_if_any().await?,
            Keeps::Findings => setup.ledger().await?,
        };
        let gateway = Gateway::new(self.server(), Registry::default());
        let gateway = gateway.with_agent(Host::ClaudeCode.name()).with_ledger(ledger);
        let gateway = setup.configure(gateway, ServerPolicy::default())?;
        self.migrate_alarm(home, &gateway).await?;
        Ok(gateway)
    }

    /// Stored format 1 kept a conversation's alarm in a file of its own.
    async fn migrate_alarm(&self, home: &Home, gateway: &Gateway) -> anyhow::Result<()> {
        let name = blake3::hash(self.session_id.as_bytes()).to_hex();
        let file = home.state.join("conversations").join(&name[..32]);
        let Ok(stored) = std::fs::read(&file) else { return Ok(()) };
        if stored != b"null" {
            let alarm: Value = serde_json::from_slice(&stored).unwrap_or_default();
            let reason =
                alarm["reason"].as_str().unwrap_or("This conversation read suspicious text.");
            gateway.alarm_conversation(&self.session_id, reason.into()).await?;
        }
        let _ = std::fs::remove_file(file);
        Ok(())
    }

    fn with(&self, mut arguments: Value) -> HostCall<'_> {
        let content =
            CONTENT.iter().filter_map(|name| arguments.as_object_mut()?.shift_remove(*name));
        HostCall {
            conversation: &self.session_id,
            id: &self.tool_use_id,
            tool: &self.tool_name,
            acts: self.acts(),
            content: content.collect(),
            targets: arguments,
        }
    }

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
    let answer = runtime::block_on(async {
        Ok(match event.as_str() {
            "PreToolUse" => before(&call, input, &home).await,
            _ => after::answer(&call, input, event == "PostToolUseFailure", &home).await,
        })
    })?;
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

/// Has the call refused or the person asked, if there is a reason to.
async fn before(call: &ToolUse, input: &str, home: &Home) -> Option<Value> {
    let ruling = async {
        let mut event: Value = serde_json::from_str(input)?;
        let gateway = call.gateway(home, Keeps::Nothing).await?;
        let ruling = gateway.judge_host_call(&call.with(event["tool_input"].take())).await?;
        gateway.ledger().flush().await?;
        anyhow::Ok(ruling)
    };
    let advice = "Allow it only if it is what you asked for.";
    let (decision, reason) = match ruling.await {
        Ok(HostRuling::Pass) => return None,
        Ok(HostRuling::Refuse(refusal)) => ("deny", refusal.to_string()),
        Ok(HostRuling::Ask(reasons)) => ("ask", format!("{reasons} {advice}")),
        Err(error) => ("ask", format!("This call could not be checked: {error:#}. {advice}")),
    };
    let reason = format!("Guardrails Kit: {reason}");
    Some(
        json!({"hookSpecificOutput": {"permissionDecision": decision, "permissionDecisionReason": reason}}),
    )
}
