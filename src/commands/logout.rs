//! `logout`: ends the login to a remote server.

use std::io::{self, Write};
use std::process::ExitCode;

use crate::runtime;
use guardrails_hosts::home::Home;
use guardrails_relay::remote::login::{SignedOut, sign_out};
use guardrails_relay::remote::parse_url;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  mcp-guardrails-kit logout https://mcp.example.com/mcp")]
pub struct Args {
    /// The server's URL, as `login` got it
    url: String,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (server, home) = (parse_url(&args.url)?, Home::locate()?);
    let outcome = match runtime::block_on(sign_out(&server, &home.state))? {
        SignedOut::NoLogin => "There is no login for exactly this URL.",
        SignedOut::Revoked => "Signed out. The tokens are deleted and revoked.",
        SignedOut::Forgotten => {
            "Signed out. Any tokens are deleted, but were not revoked; you can do that in your \
             account with the provider."
        }
    };
    writeln!(io::stdout(), "{outcome}")?;
    Ok(ExitCode::SUCCESS)
}
