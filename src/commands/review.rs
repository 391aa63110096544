//! `review`: what waits for a person, on a terminal.

use std::io::Write;
use std::process::ExitCode;

use anstream::stdout;
use anstyle::{AnsiColor, Style};
use anyhow::Context;
use guardrails_gate::ledger::{Approval, Choice, Grant, PinState, Pins, Suspicion, Withheld};
use guardrails_gate::{Ledger, visible, visible_lines};

use crate::runtime;
use crate::setup::{PolicyArg, Setup};

const HEADING: Style = Style::new().bold();
const OFFENDING: Style = AnsiColor::Red.on_default().bold();

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit review                          go through all that waits
  mcp-guardrails-kit review --revoke 3f2a9c01b7d4    end a grant that `tools` lists")]
pub struct Args {
    /// End a grant
    #[arg(long, value_name = "ID")]
    revoke: Option<String>,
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
        match &args.revoke {
            Some(id) => review.revoke(id).await?,
            None => review.everything().await?,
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
        let approvals = self.ledger.pending().await?;
        let withheld = self.ledger.withheld().await?;
        let pins = self.ledger.pins().await?;
        let offers =
            pins.iter().flat_map(|pins| pins.tools.values()).filter(|pin| pin.offer.is_some());
        let (calls, texts, tools) = (approvals.len(), withheld.len(), offers.count());
        let (suspects, grants) =
            (self.ledger.suspects().await?.len(), self.ledger.grants().await?.len());
        if calls + texts + tools + suspects + grants == 0 {
            return say("Nothing is waiting.");
        }
        say(&format!(
            "Pending calls: {calls}. Held tools: {tools}. Withheld texts: {texts}. \
             Suspect agents: {suspects}. Grants: {grants}."
        ))?;
        // Nor is withheld text shown without one: an agent could read it here.
        runtime::require_terminal("reviewing")?;

        for approval in &approvals {
            self.approval(approval).await?;
        }
        // Read again, since answering a call can settle any of these.
        for pins in self.ledger.pins().await? {
            self.tools(&pins).await?;
        }
        for withheld in &withheld {
            self.withheld(withheld).await?;
        }
        for suspicion in self.ledger.suspects().await? {
            self.suspect(&suspicion).await?;
        }
        self.grants(&self.ledger.grants().await?).await
    }

    async fn approval(&self, approval: &Approval) -> anyhow::Result<()> {
        heading("A call is pending")?;
        say(&approval.question())?;
        let options: Vec<_> =
            approval.choices.iter().map(|&c| (c.to_string(), approval.describe(c))).collect();
        let Some(chosen) = choose(&options).await? else { return Ok(()) };
        let choice = approval.choices[chosen];
        say(match (self.ledger.answer(approval, choice, &self.by).await?, choice) {
            (false, _) => "Too late: it was already answered, withdrawn or expired.",
            (true, Choice::Deny) => "Denied.",
            (true, _) => "Approved. If the agent has stopped waiting, have it repeat the call.",
        })
    }

    async fn tools(&self, pins: &Pins) -> anyhow::Result<()> {
        for (name, pin) in &pins.tools {
            let Some((offer, diff)) = pin.offer.as_ref().zip(pin.diff(name)) else { continue };
            heading(&format!(
                "Tool {}/{} is {}",
                visible(&pins.server),
                visible(name),
                pin.state()
            ))?;
            if pin.state() == PinState::Poisoned {
                say(&format!("The scanner says {} ({}).", offer.verdict, offer.categories))?;
            }
            say(&visible_lines(&diff))?;
            if choose(&[("accept", "Accept this definition")]).await?.is_some() {
                let offers = [(name.clone(), offer.digest.clone())];
                say(match self.ledger.accept(&pins.server_id, &offers, &self.by).await? {
                    0 => "Not accepted: it has changed again.",
                    _ => "Accepted. A host sees it when it next lists the tools.",
                })?;
            }
        }
        Ok(())
    }

    async fn withheld(&self, withheld: &Withheld) -> anyhow::Result<()> {
        let Withheld { server, tool, categories, .. } = withheld;
        heading(&format!("Text from {}/{tool} was withheld ({categories})", visible(server)))?;
        let parts = withheld.parts.iter().map(|(text, offending)| match offending {
            true => format!("{OFFENDING}>>>{}<<<{OFFENDING:#}", visible_lines(text)),
            false => visible_lines(text).into_owned(),
        });
        // The bar keeps a stranger's lines from passing for ours.
        say(&format!("| {}", parts.collect::<String>().replace('\n', "\n| ")))?;
        let options = [
            ("release", "It is harmless: let the marked text pass from this server, fenced"),
            ("dismiss", "Keep it blocked, and take it off this list"),
        ];
        match choose(&options).await? {
            Some(0) => {
                self.ledger.release(withheld, &self.by).await?;
                say("Released. Have the agent read it again.")
            }
            Some(_) => Ok(self.ledger.dismiss(withheld).await?),
            None => Ok(()),
        }
    }

    async fn suspect(&self, suspicion: &Suspicion) -> anyhow::Result<()> {
        heading(&format!(
            "Agent {} is suspect, so its grants are paused",
            visible(&suspicion.agent)
        ))?;
        suspicion.reads.iter().try_for_each(|read| say(&format!("- {read}")))?;
        if choose(&[("resume", "These reads were harmless: resume its grants")]).await?.is_some() {
            say(match self.ledger.resume(suspicion, &self.by).await? {
                true => "Resumed.",
                false => "Not resumed: it has read more since. Run `review` again.",
            })?;
        }
        Ok(())
    }

    async fn grants(&self, grants: &[Grant]) -> anyhow::Result<()> {
        if grants.is_empty() {
            return Ok(());
        }
        heading("Standing grants")?;
        let describe = |grant: &Grant| format!("Revoke {grant}, held by {}", visible(&grant.agent));
        let options: Vec<_> =
            grants.iter().map(|grant| (grant.id.clone(), describe(grant))).collect();
        match choose(&options).await? {
            Some(chosen) => self.revoke(&grants[chosen].id).await,
            None => Ok(()),
        }
    }

    /// Needs no terminal, since it only takes a permission away.
    async fn revoke(&self, id: &str) -> anyhow::Result<()> {
        let grants = self.ledger.grants().await?;
        let grant = grants.iter().find(|grant| grant.id == id);
        let grant = grant.context("there is no grant with that id; `tools` lists them")?;
        self.ledger.revoke(grant, &self.by).await?;
        say(&format!("Revoked {grant}."))
    }
}

fn say(text: &str) -> anyhow::Result<()> {
    Ok(writeln!(stdout(), "{text}")?)
}

fn heading(text: &str) -> anyhow::Result<()> {
    say(&format!("\n{HEADING}== {text}{HEADING:#}"))
}

/// Asks until the answer is an option's number or word. An empty line skips.
async fn choose(options: &[(impl AsRef<str>, impl AsRef<str>)]) -> anyhow::Result<Option<usize>> {
    say("")?;
    for ((word, meaning), number) in options.iter().zip(1..) {
        say(&format!("  {number}) {}: {}", word.as_ref(), meaning.as_ref()))?;
    }
    loop {
        write!(stdout(), "Number or word, or Enter to skip: ")?;
        stdout().flush()?;
        let line = tokio::task::spawn_blocking(|| std::io::stdin().lines().next().transpose());
        let line = line.await??.unwrap_or_default();
        let answer = line.trim();
        let mut numbered = options.iter().zip(1..);
        let chosen = numbered.position(|((word, _), number): (_, usize)| {
            answer.eq_ignore_ascii_case(word.as_ref()) || answer == number.to_string()
        });
        if chosen.is_some() || answer.is_empty() {
            return Ok(chosen);
        }
    }
}
