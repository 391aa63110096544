//! A server behind a pair of byte streams, usually those of a child process.

use std::ffi::OsString;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use process_wrap::tokio::{ChildWrapper, CommandWrap, KillOnDrop};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::process::ChildStderr;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::lines::{self, Lines};
#[cfg(unix)]
use super::watchdog::Watchdog;
use crate::budget::Intake;
use crate::connection::QUEUE;
use crate::{Allowance, Connection, Incoming, ToServer};

/// How long a server gets to exit by itself, first after its input ends and then after SIGTERM.
const GRACE: Duration = Duration::from_millis(750);
const LOG_LINE_BYTES: usize = 16 << 10;

/// How to start a server.
#[derive(Clone, Debug)]
pub struct Launch {
    /// The program and its arguments. No shell is involved.
    pub command: Vec<OsString>,
    /// Its whole environment, or `None` to inherit ours.
    pub environment: Option<Vec<(OsString, OsString)>>,
}

/// Starts a server in a process group of its own, which ends with the connection, or with this
/// process however that ends. It inherits standard error.
pub fn spawn(launch: &Launch, limit: impl Into<Allowance>) -> io::Result<Connection> {
    start(launch, limit, Stdio::inherit).map(|(connection, _)| connection)
}

/// Like [`spawn`], but gives each line of the server's standard error to `log`.
pub fn spawn_logged(
    launch: &Launch,
    limit: impl Into<Allowance>,
    mut log: impl FnMut(&str) + Send + 'static,
) -> io::Result<Connection> {
    let (connection, errors) = start(launch, limit, Stdio::piped)?;
    let mut lines = Lines::new(errors.ok_or(io::ErrorKind::BrokenPipe)?, LOG_LINE_BYTES);
    tokio::spawn(async move {
        while let Ok(Some(line)) = lines.next(None).await {
            // Cutting a long line could leave half of a secret, which no mask would know.
            log(line.map_or("[a line too long to log]".into(), String::from_utf8_lossy).trim_end());
        }
    });
    Ok(connection)
}

fn start(
    launch: &Launch,
    limit: impl Into<Allowance>,
    errors: fn() -> Stdio,
) -> io::Result<(Connection, Option<ChildStderr>)> {
    let (program, arguments) = launch.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    // On Windows this is what finds `npx.cmd` for `npx`. Hosts there look in the current folder too.
    let here = std::path::Path::new(".").join(program);
    let found = which::which(program)
        .or_else(|error| if cfg!(windows) { which::which(here) } else { Err(error) });
    let program = found.map_err(|_| {
        io::Error::new(io::ErrorKind::NotFound, "no such program, or it is not executable")
    })?;
    let mut command = CommandWrap::with_new(program, |command| {
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(errors());
        if let Some(environment) = &launch.environment {
            command.env_clear().envs(environment.iter().cloned());
        }
    });
    command.wrap(KillOnDrop);
    // In the host's session, a group of its own would be a background job of the host's terminal,
    // and be stopped as soon as it used that terminal, as an interactive shell does.
    #[cfg(unix)]
    command.wrap(process_wrap::tokio::ProcessSession);
    #[cfg(windows)]
    command.wrap(process_wrap::tokio::JobObject);

    #[cfg(unix)]
    let watchdog = Watchdog::start();
    let mut child = command.spawn()?;
    #[cfg(unix)]
    let watchdog = watchdog
        .and_then(|watchdog| watchdog.watch(child.id().ok_or(io::ErrorKind::NotFound)?))
        .inspect_err(|error| {
            tracing::warn!(%error, "without /bin/sh, the server may outlive a killed gateway");
        });
    let errors = child.stderr().take();
    let pipes = child.stdout().take().zip(child.stdin().take());
    let (output, input) = pipes.ok_or(io::ErrorKind::BrokenPipe)?;
    let Connection { outgoing, incoming, stop, task: streams } = connect(output, input, limit);
    let stopping = stop.clone();
    let task = tokio::spawn(async move {
        tokio::select! {
            status = child.wait() => if let Ok(status) = status && !status.success() {
                tracing::warn!(%status, "the server exited");
            },
            () = stopping.cancelled() => wind_down(&mut *child).await,
        }
        // Processes that the server started may outlive it and keep its output open, so the whole
        // group is killed.
        let _ = child.start_kill();
        #[cfg(unix)]
        if let Ok(watchdog) = watchdog {
            watchdog.dismiss().await;
        }
        let _ = timeout(GRACE, child.wait()).await;
        let reading = streams.abort_handle();
        if timeout(GRACE, streams).await.is_err() && stopping.is_cancelled() {
            reading.abort();
        }
    });
    Ok((Connection { outgoing, incoming, stop, task }, errors))
}

/// Stops a server in the order that the specification gives: its input has ended, and SIGTERM comes
/// next. If that fails too, the caller kills it.
async fn wind_down(child: &mut dyn ChildWrapper) {
    if timeout(GRACE, child.wait()).await.is_err() {
        #[cfg(unix)]
        let _ = child.signal(15);
        let _ = timeout(GRACE, child.wait()).await;
    }
}

/// Talks to a server over its `output` and `input`. Stopping it closes the input.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use guardrails_relay::{Arrival, stdio};
///
/// let output = b"Listening...\n{\"jsonrpc\": \"2.0\", \"id\": 1, \"result\": {}}\n";
/// let mut server = stdio::connect(&output[..], tokio::io::sink(), 1024);
/// let first = server.incoming.recv().await;
/// assert!(matches!(first, Some((Arrival::Reply { id: Some(1), .. }, _))));
/// # Ok(()) }
/// ```
pub fn connect(
    output: impl AsyncRead + Send + Unpin + 'static,
    mut input: impl AsyncWrite + Send + Unpin + 'static,
    limit: impl Into<Allowance>,
) -> Connection {
    let (outgoing, mut to_write) = mpsc::channel::<ToServer>(QUEUE);
    let (received, incoming) = mpsc::channel(QUEUE);
    let stop = CancellationToken::new();
    let stopping = stop.clone();
    tokio::spawn(async move {
        let writing = async {
            let mut buffer = Vec::new();
            while let Some(message) = to_write.recv().await
                && lines::write(message.into_message(), &mut buffer, &mut input).await.is_ok()
            {
            }
        };
        stopping.run_until_cancelled(writing).await;
        let _ = tokio::io::AsyncWriteExt::shutdown(&mut input).await;
    });
    let mut intake = Intake::new(limit.into());
    let task = tokio::spawn(async move {
        let mut lines = Lines::new(output, intake.allowance.message_bytes);
        while let Ok(Some(line)) = lines.next(Some(&mut intake)).await {
            let held = intake.finish(line.as_deref().unwrap_or_default()).await;
            let arrivals = match line {
                Ok(line) => Incoming::parse(line, None),
                Err(oversize) => Incoming::malformed(oversize).into_iter().collect(),
            };
            for arrival in arrivals {
                if received.send((arrival.into(), held.clone())).await.is_err() {
                    return;
                }
            }
        }
    });
    Connection { outgoing, incoming, stop, task }
}
