//! Reads a server's messages as leniently as the official SDK clients do.
//!
//! What is mended here is then screened and written out as strict JSON-RPC, so the host reads
//! exactly what the gate saw. A host's messages are not mended, since they hold a call's arguments.

use guardrails_gate::{surrogates, without_stalling};
use serde::Deserialize;
use serde_json::Value;

use crate::message::read_json;
use crate::{Malformed, Message};

/// How deeply a server's JSON may nest. The gate walks it by recursion, so there must be a limit.
const MAX_DEPTH: usize = 256;
/// The limit for a list of tools. It is `serde_json`'s own, with which the gate rereads its pins.
const MAX_TOOL_LIST_DEPTH: usize = 127;
/// Python's `json` module writes these although JSON has no such numbers.
const NOT_FINITE: [&str; 3] = ["NaN", "Infinity", "-Infinity"];

/// The messages in a server's line, body or event, which may be a batch.
pub fn parse(bytes: &[u8]) -> Vec<Result<Message, Malformed>> {
    let read = |value| Message::from_value(without_unused_fields(value));
    if let Err(over_limit) = Malformed::check_items(bytes) {
        return vec![Err(over_limit)];
    }
    match without_stalling(bytes.len(), || read_json(bytes).or_else(|_| read_mended(bytes))) {
        Ok(Value::Array(batch)) => batch.into_iter().map(read).collect(),
        Ok(value) => vec![read(value)],
        Err(error) => vec![Err(Malformed::not_json(bytes, &error))],
    }
}

/// The number that a server means by an id or a token, which it may echo as `"7"` or as `7.0`.
pub fn number(id: &Value) -> Option<u64> {
    let text = match id {
        Value::Number(number) => number.as_str(),
        Value::String(text) => text.trim(),
        _ => return None,
    };
    text.parse().ok().or_else(|| {
        let float: f64 = text.parse().ok()?;
        let is_exact = float.fract() == 0.0 && (0.0..2f64.powi(53)).contains(&float);
        is_exact.then_some(float as u64)
    })
}

/// Whether two ids or tokens are the same, apart from how a number is written.
pub fn is_same_id(one: &Value, other: &Value) -> bool {
    match (one, other) {
        // The HTTP client pairs the id of a server's request with the number of its session.
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len() && one.iter().zip(other).all(|(a, b)| is_same_id(a, b))
        }
        _ => one == other || number(one).is_some_and(|one| number(other) == Some(one)),
    }
}

/// Some servers write every message from one structure, with blanks in the fields that it lacks.
fn without_unused_fields(mut message: Value) -> Value {
    if let Some(fields) = message.as_object_mut() {
        let is_error = fields.get("error").is_some_and(|error| error.get("message").is_some());
        let is_result = fields.get("result").is_some_and(Value::is_object) && !is_error;
        fields.retain(|key, value| match key.as_str() {
            "id" | "method" => !value.is_null(),
            "error" => !is_result,
            _ => true,
        });
    }
    message
}

/// Reads what a strict parser refuses. Invalid UTF-8 and half a surrogate pair become U+FFFD.
fn read_mended(bytes: &[u8]) -> serde_json::Result<Value> {
    let too_deep = |limit| serde::de::Error::custom(format!("it nests over {limit} levels deep"));
    let text = String::from_utf8_lossy(bytes);
    let (text, depth) = with_finite_numbers(&surrogates::mend(text.trim_start_matches('\u{feff}')));
    if depth > MAX_DEPTH {
        return Err(too_deep(MAX_DEPTH));
    }
    let mut parser = serde_json::Deserializer::from_str(&text);
    parser.disable_recursion_limit();
    let value = Value::deserialize(&mut parser)?;
    parser.end()?;
    let messages = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
    if depth > MAX_TOOL_LIST_DEPTH && messages.iter().any(|m| m["result"]["tools"].is_array()) {
        return Err(too_deep(MAX_TOOL_LIST_DEPTH));
    }
    Ok(value)
}

/// `json` with `null` for each number that is not finite, as JavaScript would write it, and the
/// greatest depth of its nesting.
fn with_finite_numbers(json: &str) -> (String, usize) {
    let (mut mended, mut copied) = (String::with_capacity(json.len()), 0);
    let (mut depth, mut deepest, mut is_in_string) = (0usize, 0, false);
    let mut bytes = json.bytes().enumerate();
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'"' => is_in_string = !is_in_string,
            b'\\' if is_in_string => drop(bytes.next()),
            _ if is_in_string || at < copied => {}
            b'[' | b'{' => {
                depth += 1;
                deepest = deepest.max(depth);
            }
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'N' | b'I' | b'-' => {
                if let Some(word) = NOT_FINITE.iter().find(|word| json[at..].starts_with(**word)) {
                    mended.extend([&json[copied..at], "null"]);
                    copied = at + word.len();
                }
            }
            _ => {}
        }
    }
    (mended + &json[copied..], deepest)
}
