//! `token`: makes a credential for `serve`. The policy gets only its digest.

use std::io::{self, Write};
use std::process::ExitCode;

use guardrails_serve::settings::{Name, TokenDigest};

#[derive(clap::Args)]
#[command(after_help = "The policy's lines go to standard output, and the token to standard error.

Examples:
  mcp-guardrails-kit token build-bot >> team.toml
  mcp-guardrails-kit token --approver alice >> team.toml")]
pub struct Args {
    /// Who will hold it
    #[arg(value_parser = |name: &str| Name::try_from(name.to_owned()))]
    name: Name,
    /// For a person who signs in to the console, not for an agent
    #[arg(long)]
    approver: bool,
}

pub fn run(Args { name: Name(name), approver }: Args) -> anyhow::Result<ExitCode> {
    // The prefix lets secret scanners know one.
    let token = format!("grk_{:032x}{:032x}", rand::random::<u128>(), rand::random::<u128>());
    let (table, usage) = match approver {
        true => ("approvers", "to sign in to the console with"),
        false => ("agents", "to send as `Authorization: Bearer TOKEN`"),
    };
    let (key, digest) = (toml_edit::Key::new(&name), TokenDigest::of(&token).to_hex());
    // An entry in a list, since a policy can have any number of those under one name.
    writeln!(io::stdout(), "\n[[{table}.{key}.credentials]]\nsha256 = \"{digest}\"")?;
    writeln!(io::stderr(), "\nThe token for {name}, {usage}. It is shown only now:\n{token}")?;
    Ok(ExitCode::SUCCESS)
}
