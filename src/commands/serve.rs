//! `serve`: guards several servers over HTTP, for a team.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, ensure};
use guardrails_serve::Team;
use guardrails_setup::{PolicyArg, Setup};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::served;

#[derive(clap::Args)]
#[command(after_help = "Example:
  printf '[servers.desk]\\ndesk = true\\n' > team.toml
  mcp-guardrails-kit token alice >> team.toml
  mcp-guardrails-kit serve --policy team.toml    the desk is at http://127.0.0.1:7340/mcp/desk")]
pub struct Args {
    /// The policy file, which names the servers and who may call them
    #[arg(long, value_name = "FILE")]
    policy: PathBuf,
    /// The address and port to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7340", value_parser = address)]
    listen: SocketAddr,
    /// Let every program on this machine call, as the agent `local`; on loopback only
    #[arg(long)]
    no_auth: bool,
    /// Log every request
    #[arg(long)]
    verbose: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(
        !args.no_auth || args.listen.ip().is_loopback(),
        "--no-auth is for loopback only, and others can reach {}; drop it, and make tokens with \
         `mcp-guardrails-kit token NAME`",
        args.listen
    );
    let setup = Arc::new(Setup::load(&PolicyArg { file: Some(args.policy) })?);
    let settings = &setup.config.serve;
    ensure!(
        !args.no_auth || settings.public_url.is_none(),
        "--no-auth is for loopback only, and serve.public_url says that a proxy brings others here"
    );
    start_log(if args.verbose { Level::DEBUG } else { Level::INFO });
    let _export = guardrails_relay::spans::Export::from_environment();
    let config = &setup.config;
    let team = Team {
        servers: served::starters(&setup)?,
        settings: settings.clone(),
        agents: config.agents.clone(),
        approvers: config.approvers.clone(),
        jwt: config.jwt.clone(),
        no_auth: args.no_auth,
        limits: config.limits.endpoint(),
        memory_bytes: config.limits.memory_bytes,
        drain_time: config.limits.drain_time(),
        has_replicas: config.has_database_url(),
    };
    // Only this kind of runtime lets other agents go on while one's large message is worked on.
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    runtime.worker_threads(settings.threads.map_or(1, |threads| threads.get().into()));
    let runtime = runtime.enable_all().build().context("cannot start the runtime")?;
    let served = runtime.block_on(async {
        let shutdown = crate::runtime::terminated()?;
        team.serve(setup.store().await?, args.listen, shutdown).await
    });
    runtime.shutdown_background();
    served.map(|()| ExitCode::SUCCESS)
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
    address.map_err(|_| "write an IP address and a port, as in 127.0.0.1:7340 or [::]:7340")
}

/// JSON lines on standard error. Libraries may only warn, since their detail can hold secrets.
fn start_log(level: Level) {
    let ours = ["mcp_guardrails_kit", "guardrails_"].map(|target| (target, level));
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_target(false);
    let lines = lines.with_writer(std::io::stderr).log_internal_errors(false);
    let filter = Targets::new().with_default(Level::WARN).with_targets(ours);
    tracing_subscriber::registry().with(lines).with(filter).init();
}
