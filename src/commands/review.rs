//! `review`: what waits for a person, on a terminal.

mod show;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use anstream::stdout;
use anyhow::{Context, bail};
use guardrails_gate::ledger::{
    FalseAlarm, Grant, GrantState, Inbox, Item, Judged, Suspicion, Upgrade, Withheld,
};
use guardrails_gate::{Ledger, visible};
use guardrails_setup::{PolicyArg, Setup};
use show::{heading, quote, say};

use crate::runtime;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit review                          go through all that waits
  mcp-guardrails-kit review --revoke 3f2a9c01b7d4    end a grant that `tools` lists
  mcp-guardrails-kit review --false-alarms           list what was dismissed or released
  mcp-guardrails-kit review --undo 81c05e7a92fd      let one of those count again")]
#[command(group = clap::ArgGroup::new("action").args(["revoke", "false_alarms", "undo", "again"]))]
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
    /// Go through the tools that were declined and the texts that were kept blocked
    #[arg(long)]
    again: bool,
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
            _ if args.again => review.again().await?,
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
        if !inbox.declined.is_empty() || !inbox.kept.is_empty() {
            let (tools, texts) = (inbox.declined.len(), inbox.kept.len());
            say(&format!(
                "Declined tools: {tools}. Texts kept blocked: {texts}. `review --again` asks about them."
            ))?;
        }
        if inbox.items().all(Item::is_answered) {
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
            self.call(&approval.id).await?;
        }
        // Read again, since answering a call can settle any of these.
        let Inbox { upgrades, withheld, proposals, .. } = self.ledger.inbox().await?;
        self.tools_and_texts(&upgrades, &withheld).await?;
        for suspicion in self.ledger.suspects().await? {
            self.suspect(suspicion).await?;
        }
        for proposal in &proposals {
            show::proposal(proposal)?;
            self.ask(Item::Proposal(proposal)).await?;
        }
        self.grants(&self.ledger.inbox().await?.grants).await
    }

    /// Asks about a call as it stands now, and again if its evidence changes before the answer.
    async fn call(&self, id: &str) -> anyhow::Result<()> {
        while let Some(approval) = self.ledger.pending().await?.iter().find(|it| it.id == id) {
            show::approval(approval)?;
            let item = Item::Approval(approval);
            let options = item.options();
            let Some(chosen) = choose(&options).await? else { break };
            self.decide(item, &options[chosen].0).await?;
        }
        Ok(())
    }

    async fn again(&self) -> anyhow::Result<()> {
        let Inbox { declined, kept, .. } = self.ledger.inbox().await?;
        if declined.is_empty() && kept.is_empty() {
            return say("No tool is declined, and no text is kept blocked.");
        }
        runtime::require_terminal("reviewing")?;
        self.tools_and_texts(&declined, &kept).await
    }

    async fn tools_and_texts(
        &self,
        upgrades: &[Upgrade],
        texts: &[Withheld],
    ) -> anyhow::Result<()> {
        for upgrade in upgrades {
            show::upgrade(upgrade)?;
            self.ask(Item::Upgrade(upgrade)).await?;
        }
        for withheld in texts {
            show::withheld(withheld)?;
            self.ask(Item::Withheld(withheld)).await?;
        }
        Ok(())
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
            show::suspect(&suspicion)?;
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
