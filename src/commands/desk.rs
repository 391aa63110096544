//! `desk`: the triage desk as a stdio MCP server, behind the same relay and gate as any other.

use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;

use guardrails_desk::Desk;
use guardrails_gate::Gateway;
use guardrails_hosts::hooks::{Event, HookHost};
use guardrails_relay::{Allowance, Connection, MAX_MESSAGE_BYTES, Upstream, stdio};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::stdio_gateway::Ask;
use crate::{runtime, stdio_gateway};

#[derive(clap::Args, Default)]
#[command(after_help = "Example:\n  mcp-guardrails-kit desk --tickets tickets.jsonl")]
pub struct Args {
    /// Your own tickets, as JSON Lines or a JSON array, in place of the samples
    #[arg(long, value_name = "FILE")]
    tickets: Option<PathBuf>,
    /// Where to ask for approvals
    #[arg(long, value_enum, default_value_t)]
    ask: Ask,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let desk = Desk::open(args.tickets.as_deref())?;
    let gateway = Gateway::in_front_of("desk", "", Upstream)
        .with_declared(guardrails_desk::tools())
        .with_policy(guardrails_desk::policy());
    runtime::block_on(async {
        let mut shutdown = pin!(runtime::terminated()?);
        let streams = tokio::select! {
            streams = streams_unless_hook() => streams?,
            () = &mut shutdown => None,
        };
        let Some(streams) = streams else { return Ok(ExitCode::SUCCESS) };
        let server = connect(desk, MAX_MESSAGE_BYTES);
        stdio_gateway::run(streams, gateway, server, args.ask, MAX_MESSAGE_BYTES, shutdown).await
    })
}

/// Cursor runs Claude Code's hooks without their arguments, which starts the desk. Such a run gets
/// its answer here.
async fn streams_unless_hook() -> std::io::Result<Option<stdio::Streams>> {
    let (input, mut output) = stdio::standard_streams();
    let (mut input, mut first) = (BufReader::new(input), Vec::new());
    (&mut input).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut first).await?;
    if let Ok(Event::InCursor) = Event::parse(HookHost::ClaudeCode, &Event::text(&first)) {
        output.write_all(Event::NO_ANSWER_FOR_CURSOR.as_bytes()).await?;
        return output.flush().await.map(|()| None);
    }
    Ok(Some((Box::new(std::io::Cursor::new(first).chain(input)), output)))
}

/// Runs the desk's server inside this process.
pub fn connect(desk: Desk, limit: impl Into<Allowance>) -> Connection {
    let (ours, desks) = tokio::io::duplex(64 << 10);
    tokio::spawn(desk.dangerous_serve_ungated(desks));
    let (output, input) = tokio::io::split(ours);
    stdio::connect(output, input, limit)
}
