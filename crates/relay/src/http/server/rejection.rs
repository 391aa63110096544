//! HTTP errors whose body is a JSON-RPC error, which MCP clients show.

use std::fmt::Display;

use axum::body::Body;
use axum::http::header::{CONTENT_TYPE, RETRY_AFTER};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::Value;

use crate::ToHost;
use crate::protocol::code;
use crate::to_host::Encoded;
use guardrails_gate::RpcError;

pub const JSON: &str = "application/json";
pub const EVENTS: &str = "text/event-stream";

/// An HTTP error whose body is a JSON-RPC error, which MCP clients show.
pub struct Rejection {
    status: StatusCode,
    id: Box<Value>,
    error: Box<RpcError>,
}

impl Rejection {
    /// Refuses a request with `status`, and says why.
    pub fn new(status: StatusCode, why: impl Display) -> Self {
        Self::with_error(status, RpcError::new(code::INVALID_REQUEST, why))
    }

    /// Refuses a request that may succeed later.
    pub fn unavailable(why: impl Display) -> Self {
        Self::with_error(StatusCode::SERVICE_UNAVAILABLE, RpcError::new(code::BUSY, why))
    }

    pub(super) fn with_error(status: StatusCode, error: RpcError) -> Self {
        Self { status, id: Box::default(), error: Box::new(error) }
    }

    pub(super) fn answering(self, id: Value) -> Self {
        Self { id: Box::new(id), ..self }
    }
}

impl From<(Value, RpcError)> for Rejection {
    fn from((id, error): (Value, RpcError)) -> Self {
        let is_busy = error.code() == Some(code::BUSY);
        let status =
            if is_busy { StatusCode::SERVICE_UNAVAILABLE } else { StatusCode::BAD_REQUEST };
        Self::with_error(status, error).answering(id)
    }
}

impl IntoResponse for Rejection {
    fn into_response(self) -> Response {
        let mut response = plain(self.status, ToHost::error(*self.id, *self.error).encode());
        if self.status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub fn plain(status: StatusCode, message: Encoded) -> Response {
    let body = Body::from(message.into_json());
    (status, [(CONTENT_TYPE, HeaderValue::from_static(JSON))], body).into_response()
}
