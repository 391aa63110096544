//! The async runtime, the log, and the signals that end a command.

use std::io::IsTerminal;

use anyhow::{Context, ensure};
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

/// Runs a command on this thread alone: a relayed message then crosses no thread.
pub fn block_on<T>(command: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    // Libraries' warnings would mean nothing to a user, and could quote what a peer sent.
    let ours = Targets::new()
        .with_targets(["guardrails", "mcp_guardrails_kit"].map(|name| (name, Level::WARN)))
        // Nothing else says that spans which the user asked for do not arrive.
        .with_target("opentelemetry_sdk", Level::ERROR);
    let _ = log.log_internal_errors(false).finish().with(ours).try_init();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start the runtime")?;
    let result = runtime.block_on(command);
    // A read of a terminal cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    result
}

/// Completes when the process is asked to end. It listens from the moment that it is called.
pub fn terminated() -> anyhow::Result<impl Future<Output = ()>> {
    #[cfg(unix)]
    {
        use tokio::signal::unix::{SignalKind, signal};
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut hangup = signal(SignalKind::hangup())?;
        Ok(async move {
            tokio::select! {
                _ = terminate.recv() => {}
                _ = interrupt.recv() => {}
                _ = hangup.recv() => {}
            }
        })
    }
    #[cfg(not(unix))]
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}

/// Fails unless a person is at a terminal. An agent's shell has pipes.
pub fn require_terminal(what: &str) -> anyhow::Result<()> {
    ensure!(
        std::io::stdin().is_terminal() && std::io::stdout().is_terminal(),
        "{what} needs a terminal; run it in one yourself"
    );
    Ok(())
}
