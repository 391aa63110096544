//! `log`: the audit trail.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use guardrails_gate::ledger::{self, Decision, Event, NamedTarget, Query};
use guardrails_gate::{Verdict, visible};
use guardrails_setup::{PolicyArg, Setup};
use guardrails_store::{CheckedLine, Fault, Head, SqlStore, Verification};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::runtime;

/// How many events are held in memory at a time.
const PAGE: usize = 5000;
const POLL: Duration = Duration::from_millis(200);
/// How many faults `--verify` names.
const MAX_FAULTS: usize = 100;
const LATE: &str = "An earlier release that was still running wrote them, or someone added them";

#[derive(clap::Args)]
#[command(after_help = "Exits with 1 if the trail was altered.

Examples:
  mcp-guardrails-kit log --verdict block --since 2h
  mcp-guardrails-kit log --target prices.py
  mcp-guardrails-kit log --follow --json
  mcp-guardrails-kit log --verify")]
pub struct Args {
    #[command(flatten)]
    shown: Shown,
    /// Check the whole trail, and print its head. Given an earlier head, check against that too
    #[arg(long, value_name = "HEAD", conflicts_with = "Shown")]
    verify: Option<Option<Head>>,
    #[command(flatten)]
    policy: PolicyArg,
}

#[derive(clap::Args)]
struct Shown {
    /// Only events with a path, link, address or other target that holds this text
    #[arg(long, value_name = "TEXT")]
    target: Option<String>,
    /// Only this agent's events
    #[arg(long)]
    agent: Option<String>,
    /// Only this server's events
    #[arg(long)]
    server: Option<String>,
    /// Only this tool's events
    #[arg(long)]
    tool: Option<String>,
    /// Only this decision: asked, approved, denied, refused, started, ran, failed, ...
    #[arg(long)]
    decision: Option<Decision>,
    /// Only this verdict: allow, flag or block
    #[arg(long)]
    verdict: Option<Verdict>,
    /// Only from then on: an age such as 30m or 2d, a date, or an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only before then
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    until: Option<Timestamp>,
    /// Only the last N events [default: 50 on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Keep printing new events
    #[arg(long, short)]
    follow: bool,
    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
}

pub fn run(Args { shown, verify: kept, policy }: Args) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&policy)?;
    runtime::block_on(async {
        let store = setup.store().await?;
        let is_intact = match kept {
            Some(kept) => verify(&store, kept.as_ref()).await?,
            None => show(&store, shown).await?,
        };
        Ok(if is_intact { ExitCode::SUCCESS } else { ExitCode::FAILURE })
    })
}

async fn show(store: &SqlStore, shown: Shown) -> anyhow::Result<bool> {
    let Shown { target, agent, server, tool, decision, verdict, since, until, last, follow, json } =
        shown;
    let last = last.or(io::IsTerminal::is_terminal(&io::stdout()).then_some(50));
    let (after, limit) = (last.is_none().then_some(0), last.or(Some(PAGE)));
    let mut query = Query {
        target,
        agent,
        server,
        tool,
        decision,
        verdict,
        since,
        until,
        after,
        limit,
        ..Query::default()
    };
    let (mut out, zone) = (io::BufWriter::new(io::stdout().lock()), TimeZone::system());
    let (mut faults, mut is_intact) = (Vec::from_iter(store.check_end().await?), true);
    loop {
        // Read first, so that following never skips what is written in between.
        let newest = store.checked_lines(&Query { limit: Some(1), ..Query::default() }).await?;
        let lines = store.checked_lines(&query).await?;
        for event in lines.iter().filter_map(|line| line.event.as_ref()) {
            if json {
                writeln!(out, "{}", super::json_line(event)?)?;
            } else {
                writeln!(out, "{}", visible(&line(event, &zone)))?;
            }
        }
        out.flush()?;
        let late = lines.iter().filter(|line| line.is_late).count();
        if late > 0 {
            writeln!(io::stderr(), "warning: {late} of these lines are in no chain. {LATE}.")?;
        }
        faults.extend(lines.iter().filter_map(|line| line.fault.clone()));
        is_intact &= faults.is_empty();
        warn(faults.drain(..))?;

        let has_more = query.after.is_some() && lines.len() == PAGE;
        let passed = lines.last().into_iter().chain(newest.last().filter(|_| !has_more));
        query.after =
            passed.map(|line: &CheckedLine| line.sequence).max().max(query.after).or(Some(0));
        query.limit = Some(PAGE);
        match (has_more, follow) {
            (true, _) => {}
            (false, true) => tokio::time::sleep(POLL).await,
            (false, false) => return Ok(is_intact),
        }
    }
}

async fn verify(store: &SqlStore, kept: Option<&Head>) -> anyhow::Result<bool> {
    let Verification { chained, unchained, late, faults, head, .. } = store.verify(kept).await?;
    let mut out = io::stdout();
    writeln!(
        out,
        "Chained lines: {chained}. Unchained lines, which cannot be checked: {unchained}."
    )?;
    if late > 0 {
        writeln!(io::stderr(), "warning: {late} unchained lines come after chained ones. {LATE}.")?;
    }
    let count = faults.len();
    warn(faults.into_iter().take(MAX_FAULTS))?;
    match count {
        0 => writeln!(
            out,
            "The chain is intact. Keep its head elsewhere, and give it to a later `log --verify`:\n{head}"
        )?,
        _ => writeln!(out, "The trail was changed. Faults: {count}.")?,
    }
    Ok(count == 0)
}

fn warn(mut faults: impl Iterator<Item = Fault>) -> io::Result<()> {
    faults.try_for_each(|fault| {
        writeln!(io::stderr(), "warning: the audit trail was changed: {fault}")
    })
}

fn line(event: &Event, zone: &TimeZone) -> String {
    let Event { agent, server, tool, reason, categories, .. } = event;
    let (at, decision) = (zone.to_datetime(event.at).strftime("%F %T"), event.decision.to_string());
    let target =
        |NamedTarget { argument, value, .. }: &NamedTarget| Some(format!("{argument}={value}"));
    let details = [
        event.approver.as_ref().map(|approver| format!("by {approver}")),
        event.verdict.map(|verdict| verdict.to_string()),
        (!categories.is_empty()).then(|| format!("({categories})")),
        event.duration_us.map(|micros| format!("{:.1} ms", micros as f64 / 1000.0)),
    ];
    // An agent's text comes last, where it cannot pass for one of ours.
    let details = details
        .into_iter()
        .chain(event.targets.iter().map(target))
        .chain([event.arguments.clone()]);
    let details: String = details.flatten().map(|detail| format!("  {detail}")).collect();
    format!("{at}  {decision:8}  {agent}  {server}/{tool}  {reason}{details}")
}

fn moment(text: &str) -> Result<Timestamp, &'static str> {
    ledger::moment(text, &TimeZone::system())
}
