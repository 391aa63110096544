//! JSON-RPC messages, parsed once at the edge.

use std::borrow::Cow;
use std::fmt;

use guardrails_gate::surrogates;
use json_escape_simd::escape_into;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::{Value, json};

use crate::protocol::code;

/// A result or a JSON-RPC error object.
pub type Reply = Result<Value, Value>;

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
    pub reply: Result<Value, Value>,
}

/// Bytes that are no message, with what could be told about them.
#[derive(Debug, Default)]
pub struct Malformed {
    /// The id, or null.
    pub id: Value,
    /// Whether it names a method, and so is not a response.
    pub has_method: bool,
    /// Whether it was meant as JSON-RPC at all, unlike a line of a log.
    pub is_rpc: bool,
    /// Whether it was over the size limit.
    pub is_oversize: bool,
    /// The JSON-RPC error code.
    pub code: i64,
    /// What is wrong. It holds none of the peer's text.
    pub cause: String,
}

impl Message {
    /// Parses a line or body. A batch gives `Err(elements)`, for the caller to take or refuse.
    pub(crate) fn parse(
        bytes: &[u8],
    ) -> Result<Result<Self, Malformed>, Vec<Result<Self, Malformed>>> {
        match read_json(bytes) {
            Ok(Value::Array(batch)) => Err(batch.into_iter().map(Self::from_value).collect()),
            Ok(value) => Ok(Self::from_value(value)),
            Err(error) => Ok(Err(Malformed::not_json(bytes, &error))),
        }
    }

    pub(crate) fn from_value(mut value: Value) -> Result<Self, Malformed> {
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
                return Ok(Self::response(id, Err(error)));
            }
            (None, None, Some(result)) if result.is_object() => {
                return Ok(Self::response(id, Ok(result)));
            }
            (None, ..) => "the message has no method, and no object as its result or error",
        };
        let (code, cause) = (code::INVALID_REQUEST, cause.into());
        Err(Malformed { id, has_method, is_rpc, is_oversize: false, code, cause })
    }

    /// A response.
    pub(crate) fn response(id: Value, reply: Result<Value, Value>) -> Self {
        Self::Response(Response { id, reply })
    }

    /// An error response.
    pub(crate) fn error(id: Value, code: i64, message: impl fmt::Display) -> Self {
        Self::response(id, Err(error(code, message)))
    }

    pub(crate) fn request(id: impl Into<Value>, method: &str, params: Value) -> Self {
        Self::Request(Request { id: id.into(), method: method.into(), params })
    }

    pub(crate) fn notification(method: &str, params: Value) -> Self {
        Self::Notification(Notification { method: method.into(), params })
    }

    /// Appends the message to `buffer` as one line of JSON, without the line feed.
    pub(crate) fn write_to(&self, buffer: &mut Vec<u8>) {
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
                (Some(id), None, ("error", error))
            }
        };
        let method = method.map(|method| Value::from(method.as_str()));
        let body = (body.0, Some(body.1).filter(|value| !value.is_null()));
        buffer.extend(br#"{"jsonrpc":"2.0""#);
        for (key, value) in [("id", id), ("method", method.as_ref()), body] {
            if let Some(value) = value {
                buffer.push(b',');
                write_field(key, value, buffer);
            }
        }
        buffer.push(b'}');
    }
}

/// A JSON-RPC error object.
pub fn error(code: i64, message: impl fmt::Display) -> Value {
    json!({"code": code, "message": message.to_string()})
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

/// What `serde_json` would write, but with strings escaped a vector at a time.
fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::String(text) => escape_into(text, out),
        Value::Array(items) => {
            out.push(b'[');
            for (index, item) in items.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_value(item, out);
            }
            out.push(b']');
        }
        Value::Object(fields) => {
            out.push(b'{');
            for (index, (key, field)) in fields.iter().enumerate() {
                out.extend((index > 0).then_some(b','));
                write_field(key, field, out);
            }
            out.push(b'}');
        }
        Value::Number(number) => out.extend(number.as_str().as_bytes()),
        Value::Null | Value::Bool(_) => out.extend(value.to_string().as_bytes()),
    }
}

fn write_field(key: &str, value: &Value, out: &mut Vec<u8>) {
    escape_into(key, out);
    out.push(b':');
    write_value(value, out);
}

impl Malformed {
    /// Bytes that the JSON parser refused.
    pub fn not_json(bytes: &[u8], error: &serde_json::Error) -> Self {
        let cause = format!("the message is not valid JSON: {error}");
        Self { code: code::PARSE_ERROR, cause, ..Self::salvage(bytes) }
    }

    /// A message over `limit`, of which only the first and last bytes were kept.
    pub fn oversize(head: &[u8], tail: &[u8], limit: usize) -> Self {
        let mut known = Self::salvage(head);
        if known.id.is_null()
            && let Some(at) = memchr::memmem::rfind(tail, b"\"id\"")
        {
            // The TypeScript SDK writes the id last. It is the message's own if one brace ends it.
            let last = serde_json::from_slice::<Value>(&[b"{", &tail[at..]].concat());
            known.id = last.map(|mut fields| fields["id"].take()).unwrap_or_default();
        }
        let cause = format!("the message is over the limit of {limit} bytes");
        Self { is_oversize: true, code: code::INVALID_REQUEST, cause, ..known }
    }

    /// Reads top-level fields for as long as the bytes allow. Skipping a value checks neither its
    /// depth nor its text, so the id of such a message is still found.
    fn salvage(bytes: &[u8]) -> Self {
        struct Fields<'a>(&'a mut Malformed);
        impl<'de> Visitor<'de> for Fields<'_> {
            type Value = ();

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<(), A::Error> {
                while let Some(key) = fields.next_key::<&str>()? {
                    self.0.has_method |= key == "method";
                    self.0.is_rpc |= matches!(key, "jsonrpc" | "result");
                    match key {
                        "id" => self.0.id = fields.next_value()?,
                        _ => drop(fields.next_value::<IgnoredAny>()?),
                    }
                }
                Ok(())
            }
        }
        let mut known = Self::default();
        let _ = serde_json::Deserializer::from_slice(bytes).deserialize_map(Fields(&mut known));
        known
    }

    /// The error response that tells the sender.
    pub fn refusal(self) -> Message {
        let id = Some(self.id).filter(|id| self.has_method && (id.is_string() || id.is_number()));
        Message::error(id.unwrap_or_default(), self.code, self.cause)
    }
}
