//! `hook`: guards a host's own tools, which no MCP proxy sees. With `--hand-over` it instead spares
//! the host's prompt for a server whose gateway asks.
//!
//! One event comes in on standard input and at most one answer goes out.

mod after;
mod before;

use std::io::{self, Read, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::{Gateway, HostCall, Registry};
use guardrails_hosts::home::Home;
use guardrails_hosts::hooks::{Answer, Event, HookHost, Stage, ToolEvent};
use guardrails_setup::{PolicyArg, Setup};
use serde_json::Value;

use crate::runtime;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit install claude-code --hooks    has Claude Code run this
  mcp-guardrails-kit hook < event.json              shows the answer to one hook event")]
pub struct Args {
    /// Whose event it is
    #[arg(long, value_enum, default_value_t)]
    host: HookHost,
    /// The kit's folder, in place of GUARDRAILS_HOME
    #[arg(long, value_name = "FOLDER")]
    home: Option<PathBuf>,
    /// Only let through a call that goes to a gateway with this state folder and policy
    #[arg(long, num_args = 2, value_names = ["STATE", "POLICY"], conflicts_with = "home")]
    hand_over: Vec<PathBuf>,
}

/// An event about a tool, and the folders to judge it by.
struct Hook {
    event: Box<ToolEvent>,
    /// All that the host wrote.
    input: String,
    home: Home,
}

/// Whether there may be something to store, for which a database is made if there is none.
#[derive(PartialEq)]
enum Keeps {
    Nothing,
    Findings,
}

/// An error exits with 2, which hosts take as a refusal of the call.
pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes)?;
    let input = Event::text(&bytes);
    let event = match Event::parse(args.host, &input) {
        Ok(Event::Tool(event)) => event,
        Ok(Event::InCursor) => {
            io::stdout().write_all(Event::NO_ANSWER_FOR_CURSOR.as_bytes())?;
            return Ok(ExitCode::SUCCESS);
        }
        Ok(Event::Other) => return Ok(ExitCode::SUCCESS),
        // The host then asks, as it would without this hook.
        Err(_) if !args.hand_over.is_empty() => return Ok(ExitCode::SUCCESS),
        Err(error) => {
            let host = args.host.name();
            return Err(error).context(format!(
                "standard input is not a hook event of {host}; \
                 set the hook up with `mcp-guardrails-kit install {host} --hooks`"
            ));
        }
    };
    let home = match &args.hand_over[..] {
        [state, policy] => Home { state: state.clone(), policy: policy.clone() },
        _ => args.home.map_or_else(Home::locate, Home::under)?,
    };
    let hook = Hook { event, input, home };
    let answer = runtime::block_on(async {
        Ok(match hook.event.stage {
            _ if !args.hand_over.is_empty() => hook.hand_over().await,
            _ if hook.event.is_inert() => None,
            Stage::Before => hook.before().await,
            Stage::After | Stage::Failed => hook.after().await,
        })
    })?;
    if let Some(answer) = answer {
        writeln!(io::stdout(), "{}", hook.event.reply(answer))?;
    }
    Ok(ExitCode::SUCCESS)
}

impl Hook {
    /// While the gateway only observes, the host's prompt is the only one, so it stays.
    async fn hand_over(&self) -> Option<Answer> {
        self.event.reaches_gateway_of(&self.home).then_some(())?;
        let is_observing = self.gateway(Keeps::Nothing).await.ok()?.is_observing().await.ok()?;
        (!is_observing).then_some(Answer::HandOver)
    }

    async fn gateway(&self, keeps: Keeps) -> anyhow::Result<Gateway> {
        let setup = Setup::load_from(self.home.clone(), &PolicyArg::default())?;
        let ledger = match keeps {
            Keeps::Nothing => setup.ledger_if_any().await?,
            Keeps::Findings => setup.ledger().await?,
        };
        let gateway = Gateway::new(self.event.server(), Registry::default());
        let gateway = gateway.with_agent(self.event.host.name()).with_ledger(ledger);
        let gateway = setup.configure(gateway, ServerPolicy::default())?;
        self.migrate_alarm(&gateway).await?;
        Ok(gateway)
    }

    /// Stored format 1 kept a conversation's alarm in a file of its own.
    async fn migrate_alarm(&self, gateway: &Gateway) -> anyhow::Result<()> {
        let name = blake3::hash(self.event.conversation.as_bytes()).to_hex();
        let file = self.home.state.join("conversations").join(&name[..32]);
        let Ok(stored) = std::fs::read(&file) else { return Ok(()) };
        if stored != b"null" {
            let alarm: Value = serde_json::from_slice(&stored).unwrap_or_default();
            let reason =
                alarm["reason"].as_str().unwrap_or("This conversation read suspicious text.");
            gateway.alarm_conversation(&self.event.conversation, reason.into()).await?;
        }
        let _ = std::fs::remove_file(file);
        Ok(())
    }

    fn call<'a>(&'a self, id: Option<&'a str>, arguments: Value) -> HostCall<'a> {
        let (event, (targets, content)) = (&self.event, self.event.targets_and_content(arguments));
        let (conversation, tool) = (&event.conversation, &event.tool);
        HostCall {
            conversation,
            id,
            tool,
            acts: event.acts(),
            sends: event.sends(),
            targets,
            content,
        }
    }
}
