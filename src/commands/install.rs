//! `install`: puts the gateway in front of the servers that hosts are set up to use.

use std::process::ExitCode;

use anyhow::ensure;

use guardrails_hosts::{self as hosts, Consent, Direction, Host, Kit, Plan, Selection};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit install                        every host that is found
  mcp-guardrails-kit install cursor --dry-run       only show the diff
  mcp-guardrails-kit install claude-code --hooks    its own tools too")]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// Also guard Claude Code's own tools, such as WebFetch and Bash
    #[arg(long, conflicts_with = "config")]
    hooks: bool,
    #[command(flatten)]
    consent: Consent,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        !args.hooks || matches!(args.selection.host, None | Some(Host::ClaudeCode)),
        "--hooks is for Claude Code; run `mcp-guardrails-kit install claude-code --hooks`"
    );
    let kit = Kit::current()?;
    if kit.is_temporary() {
        anstream::eprintln!(
            "warning: this program runs from a temporary uvx environment, and your servers will \
             not start once uv clears it. Run `uv tool install mcp-guardrails-kit`, then \
             `mcp-guardrails-kit install`."
        );
    }
    let plan = Plan::new(Direction::Install { hooks: args.hooks }, &args.selection, &kit)?;
    hosts::carry_out(&plan, &args.consent, &kit)
}
