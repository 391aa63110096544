//! Turns a session's messages into an HTTP response: plain JSON if it can be, else an event stream.

use std::convert::Infallible;
use std::fmt::Display;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::admit::{EVENTS, JSON};
use super::pool::Lease;
use crate::Message;
use crate::http::headers::MISMATCH;
use crate::message::error;
use crate::protocol::{META_SUBSCRIPTION, code};

/// The longest silence on a response. Proxies and clients give up on a quiet one.
const SILENCE: Duration = Duration::from_secs(10);
const KEEP_ALIVE: Bytes = Bytes::from_static(b": keep-alive\n\n");

/// An HTTP error whose body is a JSON-RPC error, which MCP clients show.
pub struct Rejection {
    status: StatusCode,
    message: Box<Message>,
}

impl Rejection {
    /// Refuses a request with `status`, and says why.
    pub fn new(status: StatusCode, why: impl Display) -> Self {
        Self::with_error(status, error(code::INVALID_REQUEST, why))
    }

    /// Refuses a request that may succeed later.
    pub fn unavailable(why: impl Display) -> Self {
        Self::with_error(StatusCode::SERVICE_UNAVAILABLE, error(code::BUSY, why))
    }

    pub(super) fn with_error(status: StatusCode, error: Value) -> Self {
        Self { status, message: Box::new(Message::response(Value::Null, Err(error))) }
    }

    pub(super) fn answering(mut self, id: Value) -> Self {
        if let Message::Response(response) = &mut *self.message {
            response.id = id;
        }
        self
    }
}

impl From<Message> for Rejection {
    fn from(refusal: Message) -> Self {
        let is_busy = error_code(&refusal) == Some(code::BUSY);
        let status =
            if is_busy { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        Self { status, message: Box::new(refusal) }
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = plain(self.status, &self.message);
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

/// What it means when a response is dropped before its reply.
pub enum Purpose {
    /// Nothing: a legacy host cancels with a notification.
    Legacy,
    /// The session is of no use, as it is when the reply is an error.
    Handshake,
    /// The request is cancelled.
    Modern { is_probe: bool, _cancel: DropGuard },
}

/// The messages for one HTTP response, up to the reply.
pub struct Replies {
    messages: mpsc::Receiver<Message>,
    lease: Lease,
    purpose: Purpose,
    /// What ends a standing stream, and the subscription that is then complete.
    end: Option<(CancellationToken, Option<Value>)>,
    is_over: bool,
}

impl Replies {
    pub fn new(messages: mpsc::Receiver<Message>, lease: Lease, purpose: Purpose) -> Self {
        Self { messages, lease, purpose, end: None, is_over: false }
    }

    pub fn until(mut self, end: CancellationToken, subscription: Option<Value>) -> Self {
        self.end = Some((end, subscription));
        self
    }

    pub async fn respond(mut self) -> Response {
        match timeout(SILENCE, self.next()).await {
            Ok(Some(reply @ Message::Response(_))) => plain(self.status(&reply), &reply),
            first => self.stream(first.ok().flatten()),
        }
    }

    pub fn stream(self, first: Option<Message>) -> Response {
        let rest = stream::unfold(self, async |mut replies| {
            let chunk = match timeout(SILENCE, replies.next()).await {
                Ok(message) => event(&message?),
                Err(_) => KEEP_ALIVE,
            };
            Some((chunk, replies))
        });
        // Some clients and proxies hold the headers back until the body begins.
        let chunks = stream::iter([first.as_ref().map_or(KEEP_ALIVE, event)]).chain(rest);
        let headers = [(CONTENT_TYPE, EVENTS), (CACHE_CONTROL, "no-store")];
        let body = Body::from_stream(chunks.map(Ok::<_, Infallible>));
        (headers, [("x-accel-buffering", "no")], body).into_response()
    }

    async fn next(&mut self) -> Option<Message> {
        if self.is_over {
            return None;
        }
        let message = match &self.end {
            None => self.messages.recv().await?,
            Some((end, subscription)) => {
                match end.run_until_cancelled(self.messages.recv()).await {
                    Some(message) => message?,
                    None => {
                        let id = subscription.as_ref()?;
                        let result =
                            json!({"resultType": "complete", "_meta": {META_SUBSCRIPTION: id}});
                        Message::response(id.clone(), Ok(result))
                    }
                }
            }
        };
        if let Message::Response(response) = &message {
            self.is_over = true;
            if matches!(self.purpose, Purpose::Handshake) && response.reply.is_ok() {
                self.purpose = Purpose::Legacy;
            }
        }
        Some(message)
    }

    fn status(&self, reply: &Message) -> StatusCode {
        match (&self.purpose, error_code(reply)) {
            (Purpose::Modern { .. }, Some(code::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
            (
                Purpose::Modern { .. },
                Some(MISMATCH | code::MISSING_CAPABILITY | code::UNSUPPORTED_VERSION),
            ) => StatusCode::BAD_REQUEST,
            // A legacy server refuses the probe with any code, or exits. A host of both eras falls
            // back on a 4xx, which that server would have sent over HTTP.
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

fn error_code(message: &Message) -> Option<i64> {
    match message {
        Message::Response(response) => response.reply.as_ref().err()?["code"].as_i64(),
        Message::Request(_) | Message::Notification(_) => None,
    }
}

fn plain(status: StatusCode, message: &Message) -> Response {
    let mut body = Vec::with_capacity(2048);
    message.write_to(&mut body);
    (status, [(CONTENT_TYPE, HeaderValue::from_static(JSON))], Body::from(body)).into_response()
}

/// JSON has no line breaks outside its strings, and escapes those inside.
fn event(message: &Message) -> Bytes {
    let mut event = b"event: message\ndata: ".to_vec();
    message.write_to(&mut event);
    event.extend_from_slice(b"\n\n");
    event.into()
}
