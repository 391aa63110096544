//! `uninstall`: takes the gateway out of hosts' configuration.

use std::process::ExitCode;

use guardrails_hosts::{self as hosts, Consent, Direction, Kit, Plan, Selection};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit uninstall                 every host that is found
  mcp-guardrails-kit uninstall cursor --yes    one host, without asking")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let kit = Kit::current()?;
    let plan = Plan::new(Direction::Uninstall, &args.selection, &kit)?;
    let applied = hosts::carry_out(&plan, &args.consent, &kit)?;
    if applied.is_in_force {
        super::install::stop_observing(&plan, "uninstall");
    }
    Ok(applied.exit)
}
