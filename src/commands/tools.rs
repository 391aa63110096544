//! `tools`: each tool's tier and pin, the standing grants, and what is guarded.

use std::io::{self, Write};
use std::process::ExitCode;

use anstyle::Style;
use guardrails_gate::ledger::{Grant, PinState, Pins};
use guardrails_gate::policy::{Reason, Tier};
use guardrails_gate::{Ledger, visible};
use serde::Serialize;

use crate::runtime;
use crate::setup::{PolicyArg, Setup};
use guardrails_hosts::{self as hosts, Configured};

const HEADING: Style = Style::new().bold();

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
    tools: Vec<ToolRow>,
    grants: Vec<GrantRow>,
    hosts: Vec<Configured>,
}

#[derive(Serialize)]
struct ToolRow {
    server: String,
    /// Tells apart servers that share a name but not a command or URL.
    server_id: String,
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
    paused: bool,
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
        for Pins { server, server_id, tools: pins } in ledger.pins().await? {
            tools.extend(pins.into_iter().map(|(name, pin)| ToolRow {
                server: server.clone(),
                server_id: server_id[..8].into(),
                tool: pin.shown_name(&name).into(),
                tier: pin.ruling.tier,
                reason: pin.ruling.reason,
                pin: pin.state(),
            }));
        }
        let suspects = ledger.suspects().await?;
        let row = |grant: Grant| GrantRow {
            paused: suspects.iter().any(|suspect| suspect.agent == grant.agent),
            allows: grant.to_string(),
            id: grant.id,
            agent: grant.agent,
            expires: grant.expires,
        };
        let grants = ledger.grants().await?.into_iter().map(row).collect();
        Ok(Self { tools, grants, hosts: hosts::survey()? })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        if self.tools.is_empty() {
            writeln!(
                out,
                "No tools are pinned yet. They appear once a host starts a wrapped server.\n"
            )?;
        }
        for tools in self.tools.chunk_by(|a, b| a.server_id == b.server_id) {
            let title = format!("Server {} ({})", tools[0].server, tools[0].server_id);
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
        let grants = self.grants.iter().map(|row| {
            let paused = if row.paused { " (paused)" } else { "" };
            let until = format!("{}{paused}", row.expires.strftime("%F %R UTC"));
            [row.id.clone(), row.agent.clone(), row.allows.clone(), until]
        });
        table(
            out,
            "Grants (end one with `review --revoke ID`)",
            ["ID", "AGENT", "ALLOWS", "UNTIL"],
            grants,
        )?;
        let hosts = self
            .hosts
            .iter()
            .map(|row| [row.host.into(), row.name.clone(), row.status.to_string()]);
        table(out, "Your hosts", ["HOST", "SERVER", "STATUS"], hosts)
    }
}

/// Prints nothing if there are no rows.
fn table<const N: usize>(
    out: &mut impl Write,
    title: &str,
    header: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> io::Result<()> {
    let rows = rows.map(|row| row.map(|cell| visible(&cell).into_owned()));
    let rows: Vec<_> = std::iter::once(header.map(String::from)).chain(rows).collect();
    if rows.len() == 1 {
        return Ok(());
    }
    let widths: [usize; N] = std::array::from_fn(|column| {
        rows.iter().map(|row| row[column].chars().count().min(64)).max().unwrap_or_default()
    });
    writeln!(out, "{HEADING}{}{HEADING:#}", visible(title))?;
    for row in rows {
        let line: String =
            row.iter().zip(widths).map(|(cell, width)| format!("  {cell:width$}")).collect();
        writeln!(out, "{}", line.trim_end())?;
    }
    writeln!(out)
}
