//! `completions`: a shell's completion script.

use std::io::Write;
use std::process::ExitCode;

use clap::CommandFactory;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(mcp-guardrails-kit completions bash)")]
pub struct Args {
    /// The shell to write the script for
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // Written to a buffer first, since `generate` panics on a closed pipe.
    let mut script = Vec::new();
    let mut command = crate::Cli::command();
    let name = env!("CARGO_BIN_NAME");
    clap_complete::generate(args.shell, &mut command, name, &mut script);
    // For bash it spells a hyphenated name in two ways, and then no command's options complete.
    let script = String::from_utf8(script)?
        .replace(&name.replace('-', "__subcmd__"), &name.replace('-', "__"));
    std::io::stdout().write_all(script.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
