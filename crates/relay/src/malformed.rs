//! What can be told about bytes that are no message.

use std::fmt;

use guardrails_gate::{RpcError, json};
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;

use crate::protocol::code;

/// How much of each end of a message over a limit is read, to find its id.
pub const END: usize = 256;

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

impl Malformed {
    /// Bytes that the JSON parser refused.
    pub fn not_json(bytes: &[u8], error: &serde_json::Error) -> Self {
        let cause = format!("the message is not valid JSON: {error}");
        Self { code: code::PARSE_ERROR, cause, ..Self::salvage(bytes) }
    }

    /// A message over `limit`, of which only the first and last bytes were kept.
    pub fn oversize(head: &[u8], tail: &[u8], limit: usize) -> Self {
        Self::over_limit(head, tail, format!("{limit} bytes"))
    }

    /// Refuses JSON that would take far more memory parsed than it does as text.
    pub fn check_items(bytes: &[u8]) -> Result<(), Self> {
        if !json::has_too_many_items(bytes) {
            return Ok(());
        }
        let (head, tail) = (&bytes[..END], &bytes[bytes.len() - END..]);
        Err(Self::over_limit(head, tail, format!("{} keys and values", json::MAX_ITEMS)))
    }

    fn over_limit(head: &[u8], tail: &[u8], limit: String) -> Self {
        let mut known = Self::salvage(head);
        if known.id.is_null()
            && let Some(at) = memchr::memmem::rfind(tail, b"\"id\"")
        {
            // The TypeScript SDK writes the id last. It is the message's own if one brace ends it.
            let last = serde_json::from_slice::<Value>(&[b"{", &tail[at..]].concat());
            known.id = last.map(|mut fields| fields["id"].take()).unwrap_or_default();
        }
        let cause = format!("the message is over the limit of {limit}");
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

    /// The id and the error with which to tell the sender.
    pub fn refusal(self) -> (Value, RpcError) {
        let id = Some(self.id).filter(|id| self.has_method && (id.is_string() || id.is_number()));
        (id.unwrap_or_default(), RpcError::new(self.code, self.cause))
    }
}
