//! A server's messages as its transport reads them, before they become an [`Arrival`](crate::Arrival).

use guardrails_gate::NoReply;
use serde_json::Value;

use crate::{Malformed, Message, dropped, lenient};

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
    pub fn parse(bytes: &[u8], during: Option<u64>) -> Vec<Self> {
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
    pub fn malformed(malformed: Malformed) -> Option<Self> {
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
