//! `console`: what `review`, `tools` and `log` show, as a page in the browser.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use guardrails_setup::{PolicyArg, Setup};
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::runtime;
use guardrails_console::{Browser, Loopback};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit console
  mcp-guardrails-kit console --no-open --port 7420    through `ssh -L 7420:127.0.0.1:7420`")]
pub struct Args {
    /// The loopback port to listen on [default: any free one]
    #[arg(long)]
    port: Option<u16>,
    /// Only print the link; needs a terminal
    #[arg(long)]
    no_open: bool,
    #[command(flatten)]
    policy: PolicyArg,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&args.policy)?;
    runtime::block_on(async {
        let shutdown = runtime::terminated()?;
        let console = Loopback::start(setup.ledger().await?, args.port.unwrap_or(0)).await?;
        let outcome = tokio::select! {
            failure = attend(&console, !args.no_open) => failure,
            () = shutdown => Ok(()),
        };
        console.close().await;
        outcome.map(|()| ExitCode::SUCCESS)
    })
}

/// Lets the person in. Returns only if it cannot.
async fn attend(console: &Loopback, opens: bool) -> anyhow::Result<()> {
    let open = async || Browser::find().open(&console.link(None)).await;
    // Whoever reads a link can approve calls, so an agent's shell gets none.
    match runtime::require_terminal("printing the console's link") {
        Err(no_terminal) if !opens => return Err(no_terminal),
        Err(_) => {
            open()
                .await
                .context("the console needs a browser, or a terminal to print its link on")?;
            writeln!(io::stdout(), "The console is open in the browser until this command ends.")?;
        }
        Ok(()) => {
            writeln!(io::stdout(), "Each link works once. Enter prints another; Ctrl-C stops.\n")?;
            writeln!(io::stdout(), "  {}", console.link(None))?;
            if opens && let Err(error) = open().await {
                writeln!(io::stdout(), "\nOpen it yourself: {error:#}.")?;
            }
            let mut lines = BufReader::new(tokio::io::stdin()).lines();
            while lines.next_line().await?.is_some() {
                writeln!(io::stdout(), "  {}", console.link(None))?;
            }
        }
    }
    std::future::pending().await
}
