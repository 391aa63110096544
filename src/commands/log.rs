//! `log`: the audit trail.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use guardrails_gate::ledger::{Decision, Event, Query};
use guardrails_gate::{Verdict, visible};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ZonedDateTime};
use serde::Deserialize;
use serde::de::IntoDeserializer;

use crate::runtime;
use crate::setup::{PolicyArg, Setup};

/// How many events are held in memory at a time.
const PAGE: usize = 5000;
const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit log --verdict block --since 2h
  mcp-guardrails-kit log --follow --json")]
pub struct Args {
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
    #[arg(long, value_parser = |word: &str| named::<Decision>(word.to_lowercase()))]
    decision: Option<Decision>,
    /// Only this verdict: allow, flag or block
    #[arg(long, value_parser = |word: &str| named::<Verdict>(word.to_uppercase()))]
    verdict: Option<Verdict>,
    /// Only from then on: an age such as 30m or 2d, a date, or an RFC 3339 time
    #[arg(long, value_name = "WHEN", value_parser = moment)]
    since: Option<Timestamp>,
    /// Only the last N events [default: 50 on a terminal, else all]
    #[arg(long, short = 'n', value_name = "N")]
    last: Option<usize>,
    /// Keep printing new events
    #[arg(long, short)]
    follow: bool,
    /// Print a JSON object a line
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { agent, server, tool, decision, verdict, since, last, follow, json, policy } = args;
    let setup = Setup::load(&policy)?;
    let last = last.or(io::IsTerminal::is_terminal(&io::stdout()).then_some(50));
    let after = last.is_none().then_some(0);
    let limit = last.or(Some(PAGE));
    let mut query =
        Query { agent, server, tool, decision, verdict, since, after, before: None, limit };
    let mut out = io::BufWriter::new(io::stdout().lock());
    let zone = TimeZone::system();
    runtime::block_on(async {
        let ledger = setup.ledger().await?;
        loop {
            // Read first, so that following never skips what is written in between.
            let newest = ledger.events(&Query { limit: Some(1), ..Query::default() }).await?;
            let events = ledger.events(&query).await?;
            for (_, event) in &events {
                if json {
                    writeln!(out, "{}", super::json_line(event)?)?;
                } else {
                    writeln!(out, "{}", visible(&line(event, &zone)))?;
                }
            }
            out.flush()?;
            let has_more = query.after.is_some() && events.len() == PAGE;
            let passed = events.last().into_iter().chain(newest.last().filter(|_| !has_more));
            query.after = passed.map(|(sequence, _)| *sequence).max().max(query.after).or(Some(0));
            query.limit = Some(PAGE);
            match (has_more, follow) {
                (true, _) => {}
                (false, true) => tokio::time::sleep(POLL).await,
                (false, false) => return Ok(ExitCode::SUCCESS),
            }
        }
    })
}

fn line(event: &Event, zone: &TimeZone) -> String {
    let Event { agent, server, tool, reason, categories, .. } = event;
    let (at, decision) = (zone.to_datetime(event.at).strftime("%F %T"), event.decision.to_string());
    let details = [
        event.approver.as_ref().map(|approver| format!("by {approver}")),
        event.verdict.map(|verdict| verdict.to_string()),
        (!categories.is_empty()).then(|| format!("({categories})")),
        event.duration_us.map(|micros| format!("{:.1} ms", micros as f64 / 1000.0)),
        event.arguments.clone(),
    ];
    let details: String = details.iter().flatten().flat_map(|detail| ["  ", detail]).collect();
    format!("{at}  {decision:8}  {agent}  {server}/{tool}  {reason}{details}")
}

fn named<T: for<'de> Deserialize<'de>>(word: String) -> Result<T, serde::de::value::Error> {
    T::deserialize(word.into_deserializer())
}

fn moment(text: &str) -> Result<Timestamp, String> {
    let ago = |age: Span| Ok(ZonedDateTime::now().checked_sub(age.abs())?.timestamp());
    let local = |time: jiff::civil::DateTime| TimeZone::system().to_timestamp(time);
    let parsed = text
        .parse()
        .or_else(|_| text.parse().and_then(ago))
        .or_else(|_| text.parse().and_then(local));
    parsed.map_err(|_: jiff::Error| {
        "write an age such as 30m or 2d, or a date such as 2027-01-31".into()
    })
}
