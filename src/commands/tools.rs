//! `tools`: each tool's tier and pin, the standing grants, and what is guarded.

use std::io::{self, Write};
use std::process::ExitCode;

use guardrails_gate::Ledger;
use guardrails_gate::ledger::{Grant, GrantState, Inbox, Observation, PinState, Pins};
use guardrails_gate::policy::{Reason, Tier};
use guardrails_setup::{PolicyArg, Setup};
use serde::Serialize;

use crate::runtime;
use crate::table::table;
use guardrails_hosts::{self as hosts, Configured};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-guardrails-kit tools --json")]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

#[derive(Serialize)]
struct Report {
    observing: Vec<Observation>,
    tools: Vec<ToolRow>,
    grants: Vec<GrantRow>,
    hosts: Vec<Configured>,
}

#[derive(Serialize)]
struct ToolRow {
    server: String,
    /// Tells apart servers that share a name but not a command or URL.
    server_id: String,
    origin: String,
    tool: String,
    tier: Tier,
    reason: Reason,
    pin: PinState,
}

#[derive(Serialize)]
struct GrantRow {
    id: String,
    agent: String,
    allows: String,
    expires: jiff::Timestamp,
    state: GrantState,
    paused: bool,
    targets: Vec<TargetRow>,
}

#[derive(Serialize)]
struct TargetRow {
    /// What `review --revoke` takes to end this target alone.
    id: String,
    allows: String,
}

impl GrantRow {
    fn new((grant, state): (Grant, GrantState)) -> Self {
        let targets = grant.allowance().into_iter().flat_map(|allowance| &allowance.targets);
        let targets = targets.map(|it| TargetRow {
            id: format!("{}/{}", grant.id, it.id()),
            allows: it.to_string(),
        });
        Self {
            allows: grant.to_string(),
            targets: targets.collect(),
            id: grant.id,
            agent: grant.agent,
            expires: grant.expires,
            state,
            paused: state == GrantState::Paused,
        }
    }

    /// The grant's line, and one for each target if it has several.
    fn lines(&self) -> impl Iterator<Item = [String; 5]> {
        let Self { id, agent, allows, expires, state, targets, .. } = self;
        let until = expires.strftime("%F %R UTC").to_string();
        let each = targets.iter().filter(|_| targets.len() > 1).map(|TargetRow { id, allows }| {
            [id.clone(), String::new(), String::new(), String::new(), format!("  {allows}")]
        });
        [[id.clone(), agent.clone(), state.to_string(), until, allows.clone()]]
            .into_iter()
            .chain(each)
    }
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&args.policy)?;
    let report = runtime::block_on(async { Report::gather(&setup.ledger().await?).await })?;
    let mut out = io::BufWriter::new(anstream::stdout());
    if args.json {
        writeln!(out, "{}", super::json_line(&report)?)?;
    } else {
        report.print(&mut out)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Report {
    async fn gather(ledger: &Ledger) -> anyhow::Result<Self> {
        let mut tools = Vec::new();
        let Inbox { pins, grants, observations: observing, .. } = ledger.inbox().await?;
        for Pins { server, server_id, origin, tools: pins, .. } in pins {
            tools.extend(pins.into_iter().map(|(name, pin)| ToolRow {
                server: server.clone(),
                server_id: server_id[..8].into(),
                origin: origin.clone(),
                tool: pin.shown_name(&name).into(),
                tier: pin.ruling.tier,
                reason: pin.ruling.reason,
                pin: pin.state(),
            }));
        }
        let grants = grants.into_iter().map(GrantRow::new).collect();
        Ok(Self { observing, tools, grants, hosts: hosts::survey()? })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        self.observing.iter().try_for_each(|it| writeln!(out, "{it}\n"))?;
        if self.tools.is_empty() {
            writeln!(
                out,
                "No tools are pinned yet. They appear once a host starts a wrapped server.\n"
            )?;
        }
        for tools in self.tools.chunk_by(|a, b| a.server_id == b.server_id) {
            let title =
                format!("Server {} ({}) {}", tools[0].server, tools[0].server_id, tools[0].origin);
            let rows = tools.iter().map(|row| {
                [
                    row.tool.clone(),
                    row.tier.to_string(),
                    row.reason.to_string(),
                    row.pin.to_string(),
                ]
            });
            table(out, &title, ["TOOL", "TIER", "REASON", "PIN"], rows)?;
        }
        table(
            out,
            "Grants (end one with `review --revoke ID`)",
            ["ID", "AGENT", "STATE", "UNTIL", "ALLOWS"],
            self.grants.iter().flat_map(GrantRow::lines),
        )?;
        let hosts = self
            .hosts
            .iter()
            .map(|row| [row.host.into(), row.name.clone(), row.status.to_string()]);
        table(out, "Your hosts", ["HOST", "SERVER", "STATUS"], hosts)
    }
}
