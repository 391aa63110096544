//! `status`: whether the kit is at work, and what it did today.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use guardrails_gate::ledger::{Decision, Event, Observation, Query};
use guardrails_gate::{Ledger, Verdict, WOULD_ASK, WOULD_WITHHOLD};
use guardrails_hosts::{self as hosts, Configured};
use guardrails_setup::{PolicyArg, Setup};
use jiff::{Timestamp, ZonedDateTime};
use serde::Serialize;

use crate::runtime;
use crate::table::table;

/// How many of the trail's events are in memory at a time.
const PAGE: usize = 10_000;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-guardrails-kit status --json")]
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
    servers: Vec<Row>,
    /// How many things wait in `review`, apart from proposed grants.
    waiting: usize,
    proposed_grants: usize,
}

#[derive(Clone, Default, Serialize)]
struct Row {
    /// The agent, which after `install` is the host's name.
    host: String,
    server: String,
    state: String,
    last_seen: Option<Timestamp>,
    today: Counts,
    /// While the agent was only observed.
    would_have_asked: u64,
    would_have_withheld: u64,
}

#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    calls: u64,
    questions: u64,
    /// Results and tools that were withheld, and calls that were refused or denied.
    blocks: u64,
}

/// An agent and a server.
type Key = (String, String);

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&args.policy)?;
    let report = runtime::block_on(async { Report::gather(&setup.ledger_if_any().await?).await })?;
    let mut out = io::BufWriter::new(anstream::stdout());
    match args.json {
        true => writeln!(out, "{}", super::json_line(&report)?)?,
        false => report.print(&mut out)?,
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

impl Report {
    async fn gather(ledger: &Ledger) -> anyhow::Result<Self> {
        let (inbox, mut records) = (ledger.inbox().await?, records(ledger).await?);
        let state = |agent: &str| match inbox.observations.iter().any(|it| it.agent == agent) {
            true => "only observing",
            false => "guarded",
        };
        let configured = hosts::survey()?;
        let key = |it: &Configured| Some((it.agent.clone(), it.server.clone()?));
        let mut servers = Vec::new();
        for it in &configured {
            let state =
                if it.is_guarded() { state(&it.agent).into() } else { it.status.to_string() };
            let recorded = key(it).and_then(|key| records.get(&key).cloned()).unwrap_or_default();
            servers.push(Row { host: it.host.into(), server: it.name.clone(), state, ..recorded });
        }
        // What is left was set up by hand, in another project, or under `serve`.
        records
            .retain(|recorded, _| !configured.iter().any(|it| key(it).as_ref() == Some(recorded)));
        for ((host, server), recorded) in records {
            let state = format!("{} when last seen", state(&host));
            servers.push(Row { host, server, state, ..recorded });
        }
        let waiting = inbox.approvals.len()
            + inbox.upgrades.len()
            + inbox.withheld.len()
            + inbox.suspects.len();
        let proposed_grants = ledger.proposals().await?.len();
        Ok(Self { observing: inbox.observations, servers, waiting, proposed_grants })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        self.observing.iter().try_for_each(|it| writeln!(out, "{it}"))?;
        if !self.observing.is_empty() {
            writeln!(out, "To start protection now, run `mcp-guardrails-kit install`.\n")?;
        }
        if self.servers.is_empty() {
            writeln!(
                out,
                "No host has an MCP server. Add one, then run `mcp-guardrails-kit install`."
            )?;
        }
        let rows = self.servers.iter().map(|row| {
            let Counts { calls, questions, blocks } = row.today;
            let [calls, questions, blocks] = [calls, questions, blocks].map(|it| it.to_string());
            let seen = row.last_seen.map_or("never".into(), ago);
            [
                row.host.clone(),
                row.server.clone(),
                seen,
                calls,
                questions,
                blocks,
                row.state.clone(),
            ]
        });
        table(
            out,
            "Today",
            ["HOST", "SERVER", "LAST SEEN", "CALLS", "QUESTIONS", "BLOCKS", "STATE"],
            rows,
        )?;
        if !self.observing.is_empty() || self.proposed_grants > 0 {
            let observed = self
                .servers
                .iter()
                .filter(|row| row.would_have_asked + row.would_have_withheld > 0);
            let rows = observed.map(|row| {
                let counts =
                    [row.would_have_asked, row.would_have_withheld].map(|it| it.to_string());
                let [asked, withheld] = counts;
                [row.host.clone(), row.server.clone(), asked, withheld]
            });
            let header = [
                "HOST",
                "SERVER",
                "CALLS THAT WOULD HAVE ASKED",
                "RESULTS THAT WOULD HAVE BEEN WITHHELD",
            ];
            table(out, "While observing (`log --decision observed` lists each)", header, rows)?;
        }
        for (what, count) in
            [("Waiting for you", self.waiting), ("Proposed grants", self.proposed_grants)]
        {
            if count > 0 {
                writeln!(out, "{what}: {count}. Run `mcp-guardrails-kit review`.")?;
            }
        }
        Ok(())
    }
}

/// What the ledger says of each agent's use of each server.
async fn records(ledger: &Ledger) -> anyhow::Result<BTreeMap<Key, Row>> {
    let mut rows = BTreeMap::<Key, Row>::new();
    for start in ledger.starts().await? {
        rows.entry((start.agent, start.server)).or_default().last_seen = Some(start.at);
    }
    let midnight = ZonedDateTime::now().start_of_day()?.timestamp();
    let today = Query { since: Some(midnight), ..Query::default() };
    each_event(ledger, today, &mut rows, |Row { today, .. }, event| {
        let (decision, is_blocked) = (event.decision, event.verdict == Some(Verdict::Block));
        today.calls +=
            u64::from(matches!(decision, Decision::Ran | Decision::Failed | Decision::Refused));
        today.questions += u64::from(decision == Decision::Asked);
        today.blocks += u64::from(is_blocked || decision == Decision::Refused);
    })
    .await?;
    let observed = Query { decision: Some(Decision::Observed), ..Query::default() };
    each_event(ledger, observed, &mut rows, |row, event| {
        row.would_have_asked += u64::from(event.reason.starts_with(WOULD_ASK));
        if event.reason == WOULD_WITHHOLD {
            row.would_have_withheld += 1;
            // Its verdict was counted above, but the text passed.
            row.today.blocks = row.today.blocks.saturating_sub(u64::from(event.at >= midnight));
        }
    })
    .await?;
    // A gateway that started days ago may have been used since.
    for ((agent, server), row) in rows.iter_mut().filter(|(_, row)| row.today.calls == 0) {
        let (agent, server) = (Some(agent.clone()), Some(server.clone()));
        let last = Query {
            agent,
            server,
            since: row.last_seen,
            decision: Some(Decision::Ran),
            limit: Some(1),
            ..Query::default()
        };
        row.last_seen = row.last_seen.max(ledger.events(&last).await?.pop().map(|(_, it)| it.at));
    }
    Ok(rows)
}

/// Has `count` add each event that matches to its row. What a person did is no agent's use.
async fn each_event(
    ledger: &Ledger,
    query: Query,
    rows: &mut BTreeMap<Key, Row>,
    count: impl Fn(&mut Row, &Event),
) -> anyhow::Result<()> {
    let mut page = Query { after: Some(0), limit: Some(PAGE), ..query };
    loop {
        let events = ledger.events(&page).await?;
        let Some((last, _)) = events.last() else { return Ok(()) };
        page.after = Some(*last);
        for (_, event) in &events {
            let is_use = event.approver.is_none()
                || matches!(event.decision, Decision::Ran | Decision::Failed);
            if is_use && !event.agent.is_empty() && !event.server.is_empty() {
                let row = rows.entry((event.agent.clone(), event.server.clone())).or_default();
                row.last_seen = row.last_seen.max(Some(event.at));
                count(row, event);
            }
        }
    }
}

fn ago(at: Timestamp) -> String {
    match Timestamp::now().duration_since(at).as_mins() {
        ..1 => "just now".into(),
        minutes @ ..120 => format!("{minutes} min ago"),
        minutes @ ..2880 => format!("{} hours ago", minutes / 60),
        minutes => format!("{} days ago", minutes / 1440),
    }
}
