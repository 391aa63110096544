//! The `mcp-guardrails-kit` command: parses the command line and reports the final error.

mod commands;
mod runtime;
mod served;
mod stdio_gateway;
mod table;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// A prompt-injection-aware tool gateway and MCP server.
///
/// With no command, runs the triage desk as a stdio MCP server.
#[derive(Parser)]
#[command(
    name = "mcp-guardrails-kit",
    version,
    after_help = "Example:\n  mcp-guardrails-kit install    guard the MCP servers of your hosts"
)]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Triage support tickets: scan, draft a reply, review, escalate
    Triage(commands::triage::Args),
    /// Run the triage desk as a stdio MCP server (the default)
    Desk(commands::desk::Args),
    /// Look for prompt injection in files, folders or standard input
    Scan(commands::scan::Args),
    /// Guard any MCP server, over stdio
    Wrap(commands::wrap::Args),
    /// Guard several MCP servers over HTTP, for a team
    Serve(commands::serve::Args),
    /// Make a token for an agent or an approver of `serve`
    Token(commands::token::Args),
    /// Sign in to a remote server
    Login(commands::login::Args),
    /// Sign out of a remote server
    Logout(commands::logout::Args),
    /// Put the gateway in front of your hosts' MCP servers
    Install(commands::install::Args),
    /// Undo `install`
    Uninstall(commands::uninstall::Args),
    /// Answer a host's hook; `install` has the host run this
    Hook(commands::hook::Args),
    /// Show each host's servers, when they last ran, and today's calls
    Status(commands::status::Args),
    /// Start each guarded server as its host would, and say how to mend what is wrong
    Doctor(commands::doctor::Args),
    /// Answer pending calls, accept tool changes and settle false alarms
    Review(commands::review::Args),
    /// Let calls to a folder, site or value run unasked, as for an unattended run
    Allow(commands::allow::Args),
    /// Show each tool's tier and pin, the grants, and what is guarded
    Tools(commands::tools::Args),
    /// Show the audit trail
    Log(commands::log::Args),
    /// Open approvals, withheld text, tools and the trail in the browser
    Console(commands::console::Args),
    /// Print a shell's completion script
    Completions(commands::completions::Args),
}

fn run(cli: Cli) -> anyhow::Result<ExitCode> {
    match cli.command {
        Some(Command::Triage(args)) => commands::triage::run(args),
        None => commands::desk::run(Default::default()),
        Some(Command::Desk(args)) => commands::desk::run(args),
        Some(Command::Scan(args)) => commands::scan::run(args),
        Some(Command::Wrap(args)) => commands::wrap::run(args),
        Some(Command::Serve(args)) => commands::serve::run(args),
        Some(Command::Token(args)) => commands::token::run(args),
        Some(Command::Login(args)) => commands::login::run(args),
        Some(Command::Logout(args)) => commands::logout::run(args),
        Some(Command::Status(args)) => commands::status::run(args),
        Some(Command::Doctor(args)) => commands::doctor::run(args),
        Some(Command::Review(args)) => commands::review::run(args),
        Some(Command::Allow(args)) => commands::allow::run(args),
        Some(Command::Tools(args)) => commands::tools::run(args),
        Some(Command::Log(args)) => commands::log::run(args),
        Some(Command::Console(args)) => commands::console::run(args),
        Some(Command::Install(args)) => commands::install::run(args),
        Some(Command::Uninstall(args)) => commands::uninstall::run(args),
        Some(Command::Hook(args)) => commands::hook::run(args),
        Some(Command::Completions(args)) => commands::completions::run(args),
    }
}

fn main() -> ExitCode {
    run(Cli::parse()).unwrap_or_else(|error| {
        let cause = error.downcast_ref::<io::Error>().map(io::Error::kind);
        if cause == Some(io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        let _ = writeln!(io::stderr(), "error: {error:#}");
        ExitCode::from(2)
    })
}
