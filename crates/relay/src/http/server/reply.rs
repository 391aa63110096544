//! Turns a session's messages into an HTTP response: plain JSON if it can be, else an event stream.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::pool::Lease;
use super::rejection::{EVENTS, plain};
use crate::ToHost;
use crate::http::headers::MISMATCH;
use crate::protocol::code;
use crate::to_host::{Encoded, Kind};

/// The longest silence on a response. Proxies and clients give up on a quiet one.
const SILENCE: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// Which kind of request a response is for. That decides what happens if the host hangs up early.
pub enum Purpose {
    /// Hanging up changes nothing, since a legacy host cancels with a notification.
    Legacy,
    /// Hanging up ends the new session, and so does an error in reply.
    Handshake,
    /// Hanging up cancels the request.
    Modern { is_probe: bool, _cancel: DropGuard },
}

/// The messages for one HTTP response, up to the reply.
pub struct Replies {
    messages: mpsc::Receiver<Encoded>,
    lease: Lease,
    purpose: Purpose,
    /// For a stream that stays open: the signal that ends it, and the id of its subscription if
    /// any.
    end: Option<(CancellationToken, Option<Value>)>,
    is_over: bool,
}

impl Replies {
    pub fn new(messages: mpsc::Receiver<Encoded>, lease: Lease, purpose: Purpose) -> Self {
        Self { messages, lease, purpose, end: None, is_over: false }
    }

    pub fn until(mut self, end: CancellationToken, subscription: Option<Value>) -> Self {
        self.end = Some((end, subscription));
        self
    }

    pub async fn respond(mut self) -> Response {
        match timeout(SILENCE, self.next()).await {
            Ok(Some(reply)) if self.is_over => plain(self.status(reply.kind), reply),
            first => self.stream(first.ok().flatten()),
        }
    }

    pub fn stream(self, first: Option<Encoded>) -> Response {
        let rest = stream::unfold(self, async |mut replies| {
            let chunk = match timeout(SILENCE, replies.next()).await {
                Ok(message) => message?.into_event(),
                Err(_) => KEEP_ALIVE,
            };
            Some((chunk, replies))
        });
        // Some clients and proxies hold the headers back until the body begins.
        let chunks = stream::iter([first.map_or(KEEP_ALIVE, Encoded::into_event)]).chain(rest);
        let headers = [(CONTENT_TYPE, EVENTS), (CACHE_CONTROL, "no-store")];
        let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
        (headers, [("x-accel-buffering", "no")], body).into_response()
    }

    async fn next(&mut self) -> Option<Encoded> {
        if self.is_over {
            return None;
        }
        let message = match &self.end {
            None => self.messages.recv().await?,
            Some((end, subscription)) => {
                match end.run_until_cancelled(self.messages.recv()).await {
                    Some(message) => message?,
                    None => ToHost::subscription_over(subscription.as_ref()?).encode(),
                }
            }
        };
        self.is_over = message.kind != Kind::Other;
        if matches!(self.purpose, Purpose::Handshake) && message.kind == Kind::Result {
            self.purpose = Purpose::Legacy;
        }
        Some(message)
    }

    fn status(&self, reply: Kind) -> StatusCode {
        let Kind::Error(code) = reply else { return StatusCode::OK };
        match (&self.purpose, code) {
            (Purpose::Modern { .. }, Some(code::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
            (
                Purpose::Modern { .. },
                Some(MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION),
            ) => StatusCode::BAD_REQUEST,
            // A legacy server refuses `server/discover` with any code, or exits. Over HTTP it would
            // have sent a 4xx, which is what makes a host fall back to the legacy era.
            (Purpose::Modern { is_probe: true, .. }, Some(_)) => StatusCode::BAD_REQUEST,
            _ => StatusCode::OK,
        }
    }
}

impl Drop for Replies {
    fn drop(&mut self) {
        if matches!(self.purpose, Purpose::Handshake) {
            self.lease.end();
        }
    }
}
