//! `install`: puts the gateway in front of the servers that hosts are set up to use.

use std::process::ExitCode;

use anstream::{eprintln, println};
use anyhow::ensure;
use guardrails_console::local_approver;
use guardrails_hosts::hooks::HookHost;
use guardrails_hosts::{self as hosts, Consent, Direction, Extras, Kit, Plan, Selection};
use guardrails_setup::{PolicyArg, Setup};

use crate::runtime;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit install                        every host that is found
  mcp-guardrails-kit install cursor --dry-run       only show the diff
  mcp-guardrails-kit install claude-code --hooks    its own tools too
  mcp-guardrails-kit install --observe              try it for a week first")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    extras: Extras,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(Args { selection, extras, consent }: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        !extras.hooks || selection.host.is_none_or(|host| HookHost::of(host).is_some()),
        "--hooks is for claude-code, codex, gemini and copilot; run this without it"
    );
    let kit = Kit::current()?;
    if kit.is_temporary() {
        eprintln!(
            "warning: this program runs from a temporary uvx environment, and your servers will \
             not start once uv clears it. Run `uv tool install mcp-guardrails-kit`, then \
             `mcp-guardrails-kit install`."
        );
    }
    let plan = Plan::new(Direction::Install(extras), &selection, &kit)?;
    let applied = hosts::carry_out(&plan, &consent, &kit)?;
    match (applied.is_in_force, extras.observe) {
        (true, true) => runtime::block_on(start_observing(&plan))?,
        (true, false) => stop_observing(&plan, "install"),
        (false, _) => {}
    }
    Ok(applied.exit)
}

async fn start_observing(plan: &Plan) -> anyhow::Result<()> {
    let ledger = Setup::load(&PolicyArg::default())?.ledger().await?;
    for agent in plan.agents() {
        println!("{}", ledger.observe(agent, &local_approver("install")).await?);
    }
    Ok(())
}

/// The files are written by now, so a failure here is only a warning.
pub fn stop_observing(plan: &Plan, command: &str) {
    let stopped = runtime::block_on(async {
        let ledger = Setup::load(&PolicyArg::default())?.ledger_if_any().await?;
        for agent in plan.agents() {
            if ledger.stop_observing(agent, &local_approver(command)).await? {
                println!("The week of only observing {agent} is over.");
            }
        }
        Ok(())
    });
    if let Err(error) = stopped {
        eprintln!("warning: {error:#}");
    }
}
