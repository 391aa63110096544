//! `allow`: gives a grant before any question is asked.

use std::collections::BTreeSet;
use std::io::Write;
use std::process::ExitCode;

use clap::ArgGroup;
use guardrails_gate::ledger::{Allowance, Grant, is_grant_time};
use guardrails_gate::targets::Allowed;
use guardrails_gate::visible;
use guardrails_setup::{PolicyArg, Setup};
use jiff::{SignedDuration, Span, SpanRelativeTo};

use crate::runtime;

#[derive(clap::Args)]
#[command(group = ArgGroup::new("what").required(true).multiple(true))]
#[command(after_help = "Examples:
  mcp-guardrails-kit allow files --under ~/shop --for 8h
  mcp-guardrails-kit allow playwright --origin http://localhost:3000
  mcp-guardrails-kit allow mail --tool send --value to=ann@example.com")]
pub struct Args {
    /// The server's name, as `tools` shows it
    server: String,
    /// Allow paths under this folder, apart from files that run code or steer agents
    #[arg(long, value_name = "FOLDER", group = "what", value_parser = Allowed::folder)]
    under: Vec<Allowed>,
    /// Allow links and pages with this scheme, host and port
    #[arg(long, group = "what", value_parser = Allowed::origin)]
    origin: Vec<Allowed>,
    /// Allow this very value, for one argument or for any
    #[arg(long, value_name = "[ARGUMENT=]VALUE", group = "what", allow_hyphen_values = true)]
    value: Vec<String>,
    /// Only for this tool [default: any call of the server whose targets are all allowed]
    #[arg(long, group = "what")]
    tool: Vec<String>,
    /// How long it lasts
    #[arg(long = "for", value_name = "TIME", default_value = "30d", value_parser = time)]
    time: SignedDuration,
    /// Who gets the grant [default: each of your hosts that has this server, else local]
    #[arg(long)]
    agent: Option<String>,
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    runtime::require_terminal("allowing")?;
    let setup = Setup::load(&args.policy)?;
    let Args { server, under, origin, value, tool, time, agent, .. } = args;
    let targets = [under, origin, value.iter().map(|it| exact(it)).collect()].concat();
    let tools = if tool.is_empty() { vec![None] } else { tool.iter().map(Some).collect() };
    let in_hosts = agents_in_hosts(&server);
    let agents = match agent {
        None if !in_hosts.is_empty() => in_hosts.clone(),
        agent => [agent.unwrap_or("local".into())].into(),
    };
    let by = guardrails_console::local_approver("the allow command");
    runtime::block_on(async {
        let (ledger, mut out) = (setup.ledger().await?, anstream::stdout());
        let mut known = ledger.pins().await?;
        known.retain(|pins| pins.server == server);
        // A Python program's tools have no pins.
        let has_started = ledger.starts().await?.iter().any(|start| start.server == server);
        for (agent, &tool) in agents.iter().flat_map(|it| tools.iter().map(move |tool| (it, tool)))
        {
            let allowance = Allowance::new(tool.map(String::as_str), targets.clone());
            let grant = Grant::new(agent, &server, allowance, time, &by);
            ledger.allow(&grant).await?;
            let until = grant.expires.strftime("%F %R UTC");
            writeln!(out, "Allowed {grant}, until {until}, for {}.", visible(agent))?;
            // No error, since a new machine is set up before its servers have ever run.
            let is_listed =
                |tool: &&String| known.iter().any(|pins| pins.tools.contains_key(*tool));
            if known.is_empty() && !has_started && in_hosts.is_empty() {
                writeln!(
                    out,
                    "No server called {} has run yet; check the name.",
                    visible(&server)
                )?;
            } else if let Some(tool) = tool.filter(|tool| !known.is_empty() && !is_listed(tool)) {
                writeln!(out, "That server has no tool called {}; check the name.", visible(tool))?;
            }
            writeln!(out, "To undo: mcp-guardrails-kit review --revoke {}", grant.id)?;
        }
        Ok(ExitCode::SUCCESS)
    })
}

/// The agents under which the user's hosts run `server`.
fn agents_in_hosts(server: &str) -> BTreeSet<String> {
    let configured = guardrails_hosts::survey().unwrap_or_default().into_iter();
    configured.filter(|it| it.server.as_deref() == Some(server)).map(|it| it.agent).collect()
}

/// What comes before the first `=` is an argument's name, if it looks like one or is empty.
fn exact(written: &str) -> Allowed {
    let is_name = |name: &str| name.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
    match written.split_once('=').filter(|(name, _)| is_name(name)) {
        Some((name, value)) => Allowed::value(Some(name).filter(|it| !it.is_empty()), value),
        None => Allowed::value(None, written),
    }
}

fn time(text: &str) -> Result<SignedDuration, &'static str> {
    let time =
        text.parse().and_then(|it: Span| it.to_duration(SpanRelativeTo::days_are_24_hours()));
    let time = time.ok().filter(is_grant_time);
    time.ok_or("write a time such as 30m, 8h or 7d, of at most 365 days")
}
