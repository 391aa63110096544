//! What a session gets from a server. All of its text is [`Untrusted`].

use guardrails_gate::{NoReply, Route, Untrusted, json};
use serde_json::Value;

use crate::message::RpcResult;
use crate::protocol::{self, CANCELLED, META_SUBSCRIPTION, PROGRESS};
use crate::{Incoming, Message, Notification, Request, Response, lenient};

/// Something that a server sent, or failed to.
pub enum Arrival {
    /// The reply to a request, or why none will come.
    Reply {
        /// The request's id, if the server gave a number.
        id: Option<u64>,
        /// The reply.
        reply: Result<ServerReply, NoReply>,
    },
    /// No reply will come to any request that is in flight.
    AllLost(NoReply),
    /// A request for the host.
    Request {
        /// The server's own id for it.
        id: Value,
        /// Its method.
        method: String,
        /// Its parameters.
        params: Untrusted,
        /// The request on whose stream it came, if the transport can tell.
        during: Option<u64>,
    },
    /// A notification for the host.
    Notification {
        /// Its method.
        method: String,
        /// Its parameters.
        params: Untrusted,
        /// How it is screened.
        route: Route,
        /// What it is about.
        address: Address,
        /// The request on whose stream it came, if the transport can tell.
        during: Option<u64>,
    },
}

/// A reply, which becomes [`Untrusted`] once it is matched with its request.
pub struct ServerReply(RpcResult);

/// The fields of a notification that say where it belongs. The session puts the host's own ids
/// and tokens in their place.
#[derive(Default)]
pub struct Address {
    pub(crate) subscription: Option<Value>,
    pub(crate) progress_token: Option<Value>,
    pub(crate) request_id: Option<Value>,
    pub(crate) severity: Option<usize>,
}

impl ServerReply {
    /// `None` for a result. An error whose code is no number has 0.
    pub(crate) fn error_code(&self) -> Option<i64> {
        self.0.as_ref().err().map(|error| error.code().unwrap_or_default())
    }

    /// Refuses a result that needs a version or feature which the gateway cannot inspect.
    pub fn answering(self, method: &str, is_modern: bool) -> Result<Untrusted, NoReply> {
        match self.0 {
            Ok(mut result) => {
                protocol::narrow_result(method, is_modern, &mut result)
                    .map_err(|why| NoReply::Unknown(why.into()))?;
                Ok(Untrusted::result(result))
            }
            Err(error) => Ok(Untrusted::rpc_error(error.0)),
        }
    }
}

impl From<Incoming> for Arrival {
    fn from(incoming: Incoming) -> Self {
        let (message, during) = match incoming {
            Incoming::Message { message, during } => (message, during),
            Incoming::Lost { id: None, why } => return Self::AllLost(why),
            Incoming::Lost { id, why } => return Self::Reply { id, reply: Err(why) },
        };
        match message {
            Message::Response(Response { id, reply }) => {
                Self::Reply { id: lenient::number(&id), reply: Ok(ServerReply(reply)) }
            }
            Message::Request(Request { id, method, mut params }) => {
                json::remove(&mut params, "task");
                Self::Request { id, method, params: Untrusted::result(params), during }
            }
            Message::Notification(Notification { method, params }) => {
                let field_of = |kind, key| params.get(key).filter(|_| method == kind).cloned();
                let address = Address {
                    subscription: Some(params["_meta"][META_SUBSCRIPTION].clone())
                        .filter(|it| !it.is_null()),
                    progress_token: field_of(PROGRESS, "progressToken"),
                    request_id: field_of(CANCELLED, "requestId"),
                    severity: protocol::severity(&params["level"]),
                };
                let route = protocol::notification_route(&method, &params);
                Self::Notification {
                    method,
                    params: Untrusted::result(params),
                    route,
                    address,
                    during,
                }
            }
        }
    }
}
