//! A server, as every transport presents it to a session.

use guardrails_gate::NoReply;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Malformed, Message, dropped, lenient};

/// How many messages may wait in each direction before the sender has to.
pub(crate) const QUEUE: usize = 4;
/// A transport's own notification that it may have missed a change of tools. No host sees it.
pub(crate) const TOOLS_IN_DOUBT: &str = "the tools may have changed";

/// The channels to and from one server, and the task that serves them.
pub struct Connection {
    /// Messages for the server. The ids of requests are numbers that are never reused.
    pub outgoing: mpsc::Sender<Message>,
    /// What came of them, in the server's order. It closes when the server is gone.
    pub incoming: mpsc::Receiver<Incoming>,
    /// Tells the task to stop the server.
    pub stop: CancellationToken,
    /// Ends once the server has stopped.
    pub task: JoinHandle<()>,
}

/// Something that a server sent, or failed to.
#[derive(Debug)]
pub enum Incoming {
    /// A message.
    Message {
        /// The message.
        message: Message,
        /// The request on whose stream it came, if the transport can tell.
        during: Option<u64>,
    },
    /// A reply that will never come.
    Lost {
        /// The request, or `None` for all that are in flight.
        id: Option<u64>,
        /// Why.
        why: NoReply,
    },
}

impl Incoming {
    /// What a server's line or body amounts to. Junk that fails no request is logged and dropped.
    pub(crate) fn parse(bytes: &[u8], during: Option<u64>) -> Vec<Self> {
        let incoming = lenient::parse(bytes).into_iter().filter_map(|parsed| match parsed {
            Ok(message) => Some(Self::Message { message, during }),
            // It is no message, and does not even seem to hold one behind a prefix.
            Err(junk) if !junk.is_rpc && junk.id.is_null() && !mentions_json_rpc(bytes) => {
                dropped::report("stray output from the server", junk.cause);
                None
            }
            Err(malformed) => Self::malformed(malformed),
        });
        incoming.collect()
    }

    /// What a server's malformed message amounts to.
    pub(crate) fn malformed(malformed: Malformed) -> Option<Self> {
        let Malformed { id, has_method, is_rpc, is_oversize, cause, .. } = malformed;
        dropped::report("a malformed message from the server", &cause);
        if (is_rpc || is_oversize) && has_method && (id.is_string() || id.is_number()) {
            // A request without a method is refused like any other, so the server does not wait.
            let message = Message::request(id, "", Value::Null);
            return Some(Self::Message { message, during: None });
        }
        let id = lenient::number(&id);
        let was_reply = is_rpc && !has_method && (id.is_some() || is_oversize);
        let why = NoReply::Unknown(format!("the server's reply was dropped because {cause}"));
        was_reply.then_some(Self::Lost { id, why })
    }
}

fn mentions_json_rpc(bytes: &[u8]) -> bool {
    memchr::memmem::find(bytes, b"jsonrpc").is_some()
}
