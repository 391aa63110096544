//! A host behind a pair of byte streams, usually our standard input and output.

use std::sync::Arc;
use std::time::Duration;

use guardrails_gate::{Gateway, RpcError};
use serde_json::Value;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::time::timeout;

use super::lines::Lines;
use crate::budget::{self, Budget};
use crate::connection::QUEUE;
use crate::message::Parsed;
use crate::protocol::code;
use crate::{
    Asking, Connection, Held, Message, Outbox, Request, Response, Session, ToHost, Upstream,
};

/// How long requests that are in flight when the input ends get to finish.
const DRAIN: Duration = Duration::from_secs(2);
const LAST_WRITES: Duration = Duration::from_secs(1);

type Input = Box<dyn AsyncRead + Send + Unpin>;
type Output = Box<dyn AsyncWrite + Send + Unpin>;

/// What a host writes, and what it reads.
pub type Streams = (Input, Output);

/// Which side ended a session.
#[derive(Debug, PartialEq, Eq)]
pub enum Ended {
    /// The host hung up, or `shutdown` came.
    Host,
    /// The server went away first.
    Server,
}

/// Relays between a host and a server until one of them ends or `shutdown` completes, and then
/// stops the server.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use guardrails_gate::Gateway;
/// use guardrails_relay::{Asking, MAX_MESSAGE_BYTES, Upstream, stdio};
/// use tokio::io::{AsyncReadExt, duplex, split};
///
/// let (ours, mut theirs) = duplex(1024);
/// tokio::spawn(async move { theirs.read_to_end(&mut Vec::new()).await });
/// let (from_server, to_server) = split(ours);
/// let server = stdio::connect(from_server, to_server, MAX_MESSAGE_BYTES);
/// let gateway = Gateway::in_front_of("notes", "notes-server", Upstream);
///
/// let request = br#"{"jsonrpc": "2.0", "id": 1, "method": "notes/erase"}"#;
/// let (to_host, mut host) = duplex(1024);
/// let streams = (Box::new(&request[..]) as _, Box::new(to_host) as _);
/// let never = std::future::pending();
/// stdio::serve(streams, (gateway, Asking::default()), server, MAX_MESSAGE_BYTES, never).await;
///
/// let mut reply = String::new();
/// host.read_to_string(&mut reply).await?;
/// assert!(reply.contains("relays only methods it can inspect"));
/// # Ok(()) }
/// ```
pub async fn serve(
    (input, mut output): Streams,
    (gateway, asking): (Gateway<Upstream>, Asking),
    server: Connection,
    limit: usize,
    shutdown: impl Future<Output = ()>,
) -> Ended {
    let session = Session::start(gateway, asking, server);
    let (outbox, mut to_write) = Outbox::new(QUEUE, Budget::alone(limit));
    session.set_unprompted(Some(outbox.clone()));
    let writing = tokio::spawn(async move {
        while let Some(message) = to_write.recv().await {
            output.write_all(message.line()).await?;
            output.flush().await?;
        }
        std::io::Result::Ok(())
    });
    // Reading is a task of its own, which is quicker: the runtime makes a system call each time
    // before it polls its main future.
    let mut reading = tokio::spawn(read(input, limit, session.clone(), outbox.clone()));
    let ended = tokio::select! {
        biased;
        _ = &mut reading => Ended::Host,
        () = shutdown => Ended::Host,
        () = outbox.closed() => Ended::Host,
        () = session.server_gone() => if session.is_draining() { Ended::Host } else { Ended::Server },
    };
    reading.abort();
    session.close().await;
    drop(outbox);
    let _ = timeout(LAST_WRITES, writing).await;
    ended
}

async fn read(input: Input, limit: usize, session: Arc<Session>, outbox: Outbox) {
    let (mut lines, budget) = (Lines::new(input, limit), Budget::alone(limit));
    while let Ok(Some(line)) = lines.next(None).await {
        let held = budget
            .try_grow(None, budget::cost(line.as_deref().unwrap_or_default()))
            .map(Held::from);
        let refusals = match line.map_or_else(Parsed::Malformed, Message::parse) {
            Parsed::One(message) => {
                session.receive(message, held, &outbox).err().into_iter().collect()
            }
            Parsed::Batch(batch) => refuse_batch(batch, &session),
            Parsed::Malformed(malformed) => {
                if malformed.is_rpc && !malformed.has_method {
                    // Whoever asked would otherwise wait forever.
                    let why = format!("the host's answer was dropped because {}", malformed.cause);
                    let reply = Err(RpcError::new(code::INTERNAL_ERROR, why));
                    session.receive_response(Response { id: malformed.id.clone(), reply });
                }
                vec![malformed.refusal()]
            }
        };
        for (id, error) in refusals {
            let _ = outbox.send(ToHost::error(id, error)).await;
        }
    }
    let _ = timeout(DRAIN, session.drain()).await;
}

/// Only one past revision had batches. Each request in one gets an error, so none is left waiting.
fn refuse_batch(batch: Vec<Message>, session: &Session) -> Vec<(Value, RpcError)> {
    let mut ids = Vec::new();
    for message in batch {
        if let Message::Request(Request { id, method, params }) = message {
            session.record_if_call(&method, &params, "sent in a batch");
            ids.push(id);
        }
    }
    if ids.is_empty() {
        ids.push(Value::Null);
    }
    let why = "batches are not supported; send each message on a line of its own";
    ids.into_iter().map(|id| (id, RpcError::new(code::INVALID_REQUEST, why))).collect()
}

/// Our standard input and output. Call it inside the runtime.
///
/// Hosts give us pipes or sockets, which the runtime can poll itself. Tokio's own handles, which
/// serve for files and terminals, cost two thread switches a message.
pub fn standard_streams() -> Streams {
    #[cfg(unix)]
    let (input, output) = {
        use std::os::fd::{AsFd, BorrowedFd};

        use tokio::net::UnixStream;
        use tokio::net::unix::pipe::{Receiver, Sender};

        let socket = |fd: BorrowedFd| {
            let socket = std::os::unix::net::UnixStream::from(fd.try_clone_to_owned()?);
            socket.local_addr()?;
            socket.set_nonblocking(true)?;
            UnixStream::from_std(socket)
        };
        let (input, output) = (std::io::stdin(), std::io::stdout());
        let (input, output) = (input.as_fd(), output.as_fd());
        let pipe = input.try_clone_to_owned().and_then(Receiver::from_owned_fd);
        let input =
            pipe.map(|p| Box::new(p) as Input).or_else(|_| socket(input).map(|s| Box::new(s) as _));
        let pipe = output.try_clone_to_owned().and_then(Sender::from_owned_fd);
        let output = pipe
            .map(|p| Box::new(p) as Output)
            .or_else(|_| socket(output).map(|s| Box::new(s) as _));
        (input.ok(), output.ok())
    };
    #[cfg(not(unix))]
    let (input, output): (Option<Input>, Option<Output>) = (None, None);
    (
        input.unwrap_or_else(|| Box::new(tokio::io::stdin())),
        output.unwrap_or_else(|| Box::new(tokio::io::stdout())),
    )
}
