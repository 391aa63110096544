//! JSON-RPC messages, parsed once at the edge.

use std::borrow::Cow;
use std::io::Write;

use guardrails_gate::{RpcError, json, surrogates, without_stalling};
use serde_json::Value;

use crate::Malformed;
use crate::protocol::code;

/// A result or a JSON-RPC error object.
pub type RpcResult = Result<Value, RpcError>;

/// What a host's line or body holds.
pub enum Parsed {
    One(Message),
    /// The well-formed messages of a batch.
    Batch(Vec<Message>),
    Malformed(Malformed),
}

/// One JSON-RPC message. Of a repeated key the last value counts, here and for the next peer.
#[derive(Debug)]
pub enum Message {
    /// Expects a response.
    Request(Request),
    /// Expects none.
    Notification(Notification),
    /// Answers a request.
    Response(Response),
}

/// A JSON-RPC request.
#[derive(Debug)]
pub struct Request {
    /// A string or a number.
    pub id: Value,
    /// The method.
    pub method: String,
    /// An object, or null if there are none.
    pub params: Value,
}

/// A JSON-RPC notification.
#[derive(Debug)]
pub struct Notification {
    /// The method.
    pub method: String,
    /// An object, or null if there are none.
    pub params: Value,
}

/// A JSON-RPC response.
#[derive(Debug)]
pub struct Response {
    /// The request's id, or null if that could not be read.
    pub id: Value,
    /// The result, or the error object.
    pub reply: RpcResult,
}

impl Message {
    pub fn parse(bytes: &[u8]) -> Parsed {
        let parsed = without_stalling(bytes.len(), || {
            Malformed::check_items(bytes)?;
            match read_json(bytes).map_err(|error| Malformed::not_json(bytes, &error))? {
                Value::Array(batch) => {
                    Ok(Parsed::Batch(batch.into_iter().flat_map(Self::from_value).collect()))
                }
                value => Self::from_value(value).map(Parsed::One),
            }
        });
        parsed.unwrap_or_else(Parsed::Malformed)
    }

    pub fn from_value(mut value: Value) -> Result<Self, Malformed> {
        let is_rpc = value["jsonrpc"] == "2.0";
        let mut take = |key| value.get_mut(key).map(Value::take);
        let (id, method, params) = (take("id"), take("method"), take("params").unwrap_or_default());
        let (result, error) = (take("result"), take("error").filter(|error| !error.is_null()));
        let has_id = id.is_some();
        let id = id.filter(|id| id.is_string() || id.is_number()).unwrap_or_default();
        let has_method = method.is_some();
        let cause = match (method, error, result) {
            _ if !is_rpc => r#"the message lacks `"jsonrpc": "2.0"`"#,
            (Some(_), ..) if !params.is_null() && !params.is_object() => {
                "`params` is not an object"
            }
            (Some(Value::String(method)), ..) if !has_id => {
                return Ok(Self::Notification(Notification { method, params }));
            }
            (Some(Value::String(method)), ..) if !id.is_null() => {
                return Ok(Self::Request(Request { id, method, params }));
            }
            (Some(_), ..) => "`method` is not a string, or `id` is neither a string nor a number",
            (None, Some(error), _) if error.is_object() => {
                return Ok(Self::response(id, Err(RpcError(error))));
            }
            (None, None, Some(result)) if result.is_object() => {
                return Ok(Self::response(id, Ok(result)));
            }
            (None, ..) => "the message has no method, and no object as its result or error",
        };
        let (code, cause) = (code::INVALID_REQUEST, cause.into());
        Err(Malformed { id, has_method, is_rpc, is_oversize: false, code, cause })
    }

    pub fn response(id: Value, reply: RpcResult) -> Self {
        Self::Response(Response { id, reply })
    }

    pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Self {
        Self::Request(Request { id: id.into(), method: method.into(), params })
    }

    pub fn notification(method: &str, params: Value) -> Self {
        Self::Notification(Notification { method: method.into(), params })
    }

    /// Appends the message to `buffer` as one line of JSON, without the line feed.
    pub fn write_to(&self, buffer: &mut Vec<u8>) {
        const IN_MEMORY: &str = "writing to memory cannot fail";
        let (id, method, body) = match self {
            Self::Request(Request { id, method, params }) => {
                (Some(id), Some(method), ("params", params))
            }
            Self::Notification(Notification { method, params }) => {
                (None, Some(method), ("params", params))
            }
            Self::Response(Response { id, reply: Ok(result) }) => {
                (Some(id), None, ("result", result))
            }
            Self::Response(Response { id, reply: Err(error) }) => {
                (Some(id), None, ("error", &error.0))
            }
        };
        let method = method.map(|method| Value::from(method.as_str()));
        let size = json::size(body.1);
        let body = (body.0, Some(body.1).filter(|value| !value.is_null()));
        buffer.reserve(size + size / 8 + 128);
        buffer.extend(br#"{"jsonrpc":"2.0""#);
        for (key, value) in [("id", id), ("method", method.as_ref()), body] {
            if let Some(value) = value {
                write!(buffer, r#","{key}":"#).expect(IN_MEMORY);
                without_stalling(size, || serde_json::to_writer(&mut *buffer, value))
                    .expect(IN_MEMORY);
            }
        }
        buffer.push(b'}');
    }
}

/// Reads strict JSON, after any byte order mark. Half a surrogate pair becomes U+FFFD, except in a
/// call, whose arguments are never altered.
pub fn read_json(bytes: &[u8]) -> serde_json::Result<Value> {
    let bytes = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    // Checked here, a vector at a time, the text is not checked again string by string.
    let text = simdutf8::compat::from_utf8(bytes).map_err(serde::de::Error::custom)?;
    serde_json::from_str(text).or_else(|error| {
        let Cow::Owned(mended) = surrogates::mend(text) else { return Err(error) };
        let value: Value = serde_json::from_str(&mended)?;
        if value["method"] == "tools/call" { Err(error) } else { Ok(value) }
    })
}
