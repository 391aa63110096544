//! `review`: what waits for a person, on a terminal.

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anstream::stdout;
use anstyle::{AnsiColor, Style};
use anyhow::{Context, bail};
use guardrails_gate::ledger::{
    Approval, FalseAlarm, Grant, GrantState, Inbox, Item, Judged, Proposal, Suspicion, Upgrade,
    Withheld,
};
use guardrails_gate::{Ledger, visible, visible_lines};

use crate::runtime;
use crate::setup::{PolicyArg, Setup};

const HEADING: Style = Style::new().bold();
const OFFENDING: Style = AnsiColor::Red.on_default().bold();

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit review                          go through all that waits
  mcp-guardrails-kit review --revoke 3f2a9c01b7d4    end a grant that `tools` lists
  mcp-guardrails-kit review --false-alarms           list what was dismissed or released
  mcp-guardrails-kit review --undo 81c05e7a92fd      let one of those count again")]
#[command(group = clap::ArgGroup::new("action").args(["revoke", "false_alarms", "undo"]))]
pub struct Args {
    /// End a grant, or with GRANT/TARGET just one of its targets
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
    /// List the passages that were dismissed or released
    #[arg(long)]
    false_alarms: bool,
    /// Undo a dismissal or a release
    #[arg(long, value_name = "ID")]
    undo: Option<String>,
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&args.policy)?;
    runtime::block_on(async {
        let review = Review {
            ledger: setup.ledger().await?,
            by: guardrails_console::local_approver("review"),
        };
        match (&args.revoke, &args.undo) {
            (Some(id), _) => review.revoke(id).await?,
            (_, Some(id)) => review.undo(id).await?,
            _ if args.false_alarms => review.false_alarms().await?,
            _ => review.everything().await?,
        }
        Ok(ExitCode::SUCCESS)
    })
}

struct Review {
    ledger: Ledger,
    by: String,
}

impl Review {
    async fn everything(&self) -> anyhow::Result<()> {
        let inbox = self.ledger.inbox().await?;
        inbox.observations.iter().try_for_each(|it| say(&it.to_string()))?;
        if !inbox.false_alarms.is_empty() {
            let count = inbox.false_alarms.len();
            say(&format!("False alarms: {count}. `review --false-alarms` lists them."))?;
        }
        if inbox.items().all(|item| matches!(item, Item::FalseAlarm(_))) {
            return say("Nothing is waiting.");
        }
        say(&format!(
            "Pending calls: {}. Held tools: {}. Withheld texts: {}. Suspect agents: {}. Grants: {}.",
            inbox.approvals.len(),
            inbox.upgrades.iter().map(|upgrade| upgrade.tools.len()).sum::<usize>(),
            inbox.withheld.len(),
            inbox.suspects.len(),
            inbox.grants.len(),
        ))?;
        if !inbox.proposals.is_empty() {
            say(&format!("Proposed grants: {}.", inbox.proposals.len()))?;
        }
        // Nor is withheld text shown without one: an agent could read it here.
        runtime::require_terminal("reviewing")?;

        for approval in &inbox.approvals {
            show_approval(approval)?;
            self.ask(Item::Approval(approval)).await?;
        }
        // Read again, since answering a call can settle any of these.
        let Inbox { upgrades, withheld, proposals, .. } = self.ledger.inbox().await?;
        for upgrade in &upgrades {
            show_upgrade(upgrade)?;
            self.ask(Item::Upgrade(upgrade)).await?;
        }
        for withheld in &withheld {
            show_withheld(withheld)?;
            self.ask(Item::Withheld(withheld)).await?;
        }
        for suspicion in self.ledger.suspects().await? {
            self.suspect(suspicion).await?;
        }
        for proposal in &proposals {
            show_proposal(proposal)?;
            self.ask(Item::Proposal(proposal)).await?;
        }
        self.grants(&self.ledger.inbox().await?.grants).await
    }

    async fn ask(&self, item: Item<'_>) -> anyhow::Result<()> {
        let options = item.options();
        match choose(&options).await? {
            Some(chosen) => self.decide(item, &options[chosen].0).await,
            None => Ok(()),
        }
    }

    async fn decide(&self, item: Item<'_>, word: &str) -> anyhow::Result<()> {
        say(&self.ledger.decide(&item.key(), word, &self.by).await?.to_string())
    }

    /// Asks again for as long as the person dismisses passages one by one.
    async fn suspect(&self, mut suspicion: Suspicion) -> anyhow::Result<()> {
        loop {
            show_suspect(&suspicion)?;
            let item = Item::Suspect(&suspicion);
            let options = item.options();
            let Some(chosen) = choose(&options).await? else { return Ok(()) };
            self.decide(item, &options[chosen].0).await?;
            let Some(rest) = self.ledger.suspicion(&suspicion.agent).await? else { return Ok(()) };
            suspicion = rest;
        }
    }

    /// One list for all grants, so that those which are to stay cost no question each.
    async fn grants(&self, grants: &[(Grant, GrantState)]) -> anyhow::Result<()> {
        if grants.is_empty() {
            return Ok(());
        }
        heading("Grants")?;
        let option = |(grant, state): &(Grant, GrantState)| {
            (
                grant.id.clone(),
                format!("Revoke {grant} ({state}, held by {})", visible(&grant.agent)),
            )
        };
        let options: Vec<_> = grants.iter().map(option).collect();
        let Some(chosen) = choose(&options).await? else { return Ok(()) };
        let item = Item::Grant(&grants[chosen].0);
        match &item.options()[..] {
            [(only, _)] => self.decide(item, only).await,
            _ => self.ask(item).await,
        }
    }

    /// Needs no terminal, since it only takes a permission away.
    async fn revoke(&self, id: &str) -> anyhow::Result<()> {
        let (id, target) = id.split_once('/').map_or((id, None), |(id, it)| (id, Some(it)));
        let grants = self.ledger.grants().await?;
        let grant = grants.iter().find(|grant| grant.id == id);
        let grant = grant.context("there is no grant with that id; `tools` lists them")?;
        match self.ledger.revoke(grant, target, &self.by).await? {
            Some(ended) => say(&format!("Revoked {ended}.")),
            None => bail!("that grant has no target with that id; `tools` lists them"),
        }
    }

    async fn false_alarms(&self) -> anyhow::Result<()> {
        let alarms = self.ledger.false_alarms().await?;
        if alarms.is_empty() {
            return say("Nothing has been dismissed or released.");
        }
        // An agent could read a blocked passage here.
        let may_quote = std::io::stdin().is_terminal() && std::io::stdout().is_terminal();
        for FalseAlarm { id, clearance, decision, .. } in &alarms {
            heading(&format!("{id}: {clearance}"))?;
            let Some(Judged { passage, source, by, at, .. }) = decision else { continue };
            let (verdict, place, at) = (passage.verdict, passage.place(), at.strftime("%F %R UTC"));
            say(&format!("{verdict} from {source}, at {place}. By {}, {at}.", visible(by)))?;
            if may_quote {
                quote(&passage.parts())?;
            }
        }
        let passages = if may_quote { "" } else { " The passages are shown only on a terminal." };
        say(&format!("\nUndo one with `review --undo ID`.{passages}"))
    }

    /// Needs no terminal either.
    async fn undo(&self, id: &str) -> anyhow::Result<()> {
        let alarms = self.ledger.false_alarms().await?;
        let alarm = alarms
            .iter()
            .find(|alarm| alarm.id == id)
            .context("no dismissal or release has that id; `review --false-alarms` lists them")?;
        self.decide(Item::FalseAlarm(alarm), "undo").await
    }
}

fn show_approval(approval: &Approval) -> anyhow::Result<()> {
    heading("A call is pending")?;
    say(&approval.question())?;
    approval.diff().map_or(Ok(()), |diff| say(&format!("\nChanges:\n{}", visible_lines(diff))))
}

fn show_upgrade(upgrade: &Upgrade) -> anyhow::Result<()> {
    let server = visible(&upgrade.server);
    heading(&match &upgrade.tools[..] {
        [(name, pin)] => format!("Tool {server}/{} is {}", visible(name), pin.state()),
        tools => format!("{} tools of {server} are new or changed", tools.len()),
    })?;
    say(&visible_lines(&upgrade.diff()))?;
    // After the diff, which can be longer than the screen.
    say(&match upgrade.poison() {
        Some((verdict, categories)) => format!("The scanner says {verdict} ({categories})."),
        None => upgrade.summary().join("\n"),
    })
}

fn show_withheld(withheld: &Withheld) -> anyhow::Result<()> {
    let Withheld { server, tool, categories, .. } = withheld;
    heading(&format!(
        "Text from {}/{} was withheld ({categories})",
        visible(server),
        visible(tool)
    ))?;
    let places = withheld.places();
    if !places.is_empty() {
        say(&format!("At {}:", places.join("; ")))?;
    }
    quote(&withheld.excerpt())?;
    say(
        "Releasing lets this passage pass from this server, fenced, and ends the suspicion that it caused.",
    )
}

fn show_suspect(suspicion: &Suspicion) -> anyhow::Result<()> {
    heading(&format!("Agent {} is suspect, so its grants are paused", visible(&suspicion.agent)))?;
    suspicion.reads.iter().try_for_each(|read| say(&format!("- {}", read.with_subject())))?;
    for ((read, passage), number) in suspicion.passages().into_iter().zip(1..) {
        let (verdict, source, place) = (passage.verdict, &read.source, passage.place());
        say(&format!(
            "\nPassage {number}: {verdict} from {source}, at {place}. Do not act on it."
        ))?;
        quote(&passage.parts())?;
    }
    suspicion.not_shown().map_or(Ok(()), |sentence| say(&sentence))
}

/// Shows a stranger's text, of which each part says whether it is marked.
fn quote(parts: &[(impl AsRef<str>, bool)]) -> anyhow::Result<()> {
    let parts = parts.iter().map(|(text, is_marked)| match is_marked {
        true => format!("{OFFENDING}>>>{}<<<{OFFENDING:#}", visible_lines(text.as_ref())),
        false => visible_lines(text.as_ref()).into_owned(),
    });
    // The bar keeps a stranger's lines from passing for ours.
    say(&format!("| {}", parts.collect::<String>().replace('\n', "\n| ")))
}

fn show_proposal(
    Proposal { agent, server, allowance, calls, evidence, .. }: &Proposal,
) -> anyhow::Result<()> {
    heading(&format!("Proposed for {}: {}: {allowance}", visible(agent), visible(server)))?;
    say(&format!("Calls that would have asked for it: {calls}."))?;
    evidence.iter().try_for_each(|line| say(&format!("- {}", visible(line))))
}

fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

fn heading(text: &str) -> anyhow::Result<()> {
    say(&format!("\n{HEADING}== {text}{HEADING:#}"))
}

/// Asks until the answer is an option's number or word. An empty line skips.
async fn choose(options: &[(String, String)]) -> anyhow::Result<Option<usize>> {
    say("")?;
    for ((word, meaning), number) in options.iter().zip(1..) {
        say(&format!("  {number}) {word}: {meaning}"))?;
    }
    loop {
        write!(stdout(), "Number or word, or Enter to skip: ")?;
        stdout().flush()?;
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose());
        let line = line.await??.unwrap_or_default();
        let answer = line.trim();
        let mut numbered = options.iter().zip(1..);
        let chosen = numbered.position(|((word, _), number): (_, usize)| {
            answer.eq_ignore_ascii_case(word) || answer == number.to_string()
        });
        if chosen.is_some() || answer.is_empty() {
            return Ok(chosen);
        }
    }
}
