//! `triage`: the Supervisor's pipeline, for a person or as JSON Lines.

mod ask;
mod show;

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::bail;
use guardrails_desk::{Desk, OfflineModelClient, Preview, Supervisor};
use guardrails_gate::{Confirmed, Confirmer, visible};

use crate::runtime;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit triage T-1002
  mcp-guardrails-kit triage --tickets tickets.jsonl --yes --json

Before storing a draft or escalating, it asks on the terminal. With no terminal and no --yes it
only previews. It exits 0 even if tickets were halted, and 2 on an error.")]
pub struct Args {
    /// The tickets to triage [default: all of them]
    #[arg(value_name = "ID")]
    ids: Vec<String>,
    /// Your own tickets, in place of the samples: {"id", "subject", "body"} as JSON Lines or an array
    #[arg(long, value_name = "FILE")]
    tickets: Option<PathBuf>,
    /// Store drafts and escalate without asking
    #[arg(short, long)]
    yes: bool,
    /// Write one JSON line for each ticket
    #[arg(long)]
    json: bool,
    /// Fetch the pages that tickets link to, which uses up one-time links
    #[arg(long)]
    fetch: bool,
    /// Use Anthropic's API in place of the offline model (needs a build with `--features live`)
    #[arg(long)]
    live: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let desk = Desk::open(args.tickets.as_deref())?;
    let ids = chosen(&args.ids, &desk)?;
    let supervisor = if args.live {
        live(desk.clone())?
    } else {
        Supervisor::new(desk.clone(), OfflineModelClient)
    };
    let batch = Batch { supervisor: supervisor.with_fetching(args.fetch), ids, json: args.json };
    if args.yes {
        runtime::block_on(batch.run(&Confirmed))
    } else if io::stdin().is_terminal() && io::stderr().is_terminal() {
        let steps_are_shown = !args.json && io::stdout().is_terminal();
        runtime::block_on(batch.run(&ask::Terminal { steps_are_shown }))
    } else {
        runtime::block_on(batch.run(&Preview))
    }
}

/// The ids to triage, each once. A wrong one is caught before anything is done.
fn chosen<'a>(named: &'a [String], desk: &'a Desk) -> anyhow::Result<Vec<&'a str>> {
    if named.is_empty() {
        return Ok(desk.ticket_ids().collect());
    }
    if let Some(unknown) = named.iter().find(|id| !desk.has_ticket(id)) {
        bail!(
            "no ticket has the id \"{}\". Check its spelling and --tickets, or name no ID to triage them all",
            visible(unknown)
        );
    }
    let mut seen = HashSet::new();
    Ok(named.iter().map(|id| id.trim()).filter(|&id| seen.insert(id)).collect())
}

#[cfg(feature = "live")]
fn live(desk: Desk) -> anyhow::Result<Supervisor> {
    use guardrails_desk::{AnthropicConfig, AnthropicModelClient};
    Ok(Supervisor::new(desk, AnthropicModelClient::new(AnthropicConfig::from_env()?)?))
}

#[cfg(not(feature = "live"))]
fn live(_: Desk) -> anyhow::Result<Supervisor> {
    bail!("this build has no live model client. Build with `--features live`, or leave out --live")
}

struct Batch<'a> {
    supervisor: Supervisor,
    ids: Vec<&'a str>,
    json: bool,
}

impl Batch<'_> {
    async fn run(&self, confirmer: &impl Confirmer) -> anyhow::Result<ExitCode> {
        let mut out = anstream::stdout().lock();
        let mut totals = show::Totals::default();
        for id in &self.ids {
            let mut written = Ok(());
            let progress = |step, triage: &_| {
                if !self.json && written.is_ok() {
                    written = out.write_all(show::step(step, triage).as_bytes());
                }
            };
            let triage = self.supervisor.triage(id, confirmer, progress).await?;
            written?;
            let last = if self.json { super::json_line(&triage)? } else { show::ending(&triage) };
            writeln!(out, "{last}")?;
            totals.add(&triage);
        }
        if !self.json {
            writeln!(out, "{totals}")?;
        }
        if totals.failed > 0 {
            bail!(
                "{} of {} tickets could not be finished; the output says why",
                totals.failed,
                self.ids.len()
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
