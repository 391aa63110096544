//! The `Mcp-*` headers, which repeat parts of a modern request for whatever routes it.
//!
//! A client builds them with [`mirror`], and a server compares them with [`check`].

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde_json::Value;

use crate::protocol::META_VERSION;

/// The protocol version, in both eras.
pub const VERSION: HeaderName = HeaderName::from_static("mcp-protocol-version");
/// A legacy session's id.
pub const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
/// Where a legacy stream resumes.
pub const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");
const METHOD: HeaderName = HeaderName::from_static("mcp-method");
const NAME: HeaderName = HeaderName::from_static("mcp-name");

/// The JSON-RPC error code for a header that is missing or disagrees with the body.
pub const MISMATCH: i64 = -32020;

const MARK: &str = "x-mcp-header";
/// The most marked arguments that a tool may have. More would exceed any server's limit on headers.
const MAX_MARKS: usize = 100;
const WRAPPER: (&str, &str) = ("=?base64?", "?=");

/// The arguments of a server's tools that travel in `Mcp-Param-*` headers as well.
#[derive(Default)]
pub struct HeaderArguments(HashMap<String, Vec<Mark>>);

/// An argument that is marked, by `x-mcp-header` in its schema, to be sent in a header too.
struct Mark {
    header: HeaderName,
    /// The property names that lead to the argument.
    path: Vec<String>,
}

impl HeaderArguments {
    /// Notes the marks in a `tools/list` result, and drops from it each tool with an invalid one.
    pub fn learn(&mut self, result: &mut Value) {
        let Some(Value::Array(tools)) = result.get_mut("tools") else { return };
        tools.retain(|tool| {
            let Some(name) = tool["name"].as_str() else { return true };
            self.0.remove(name);
            match marks_of(&tool["inputSchema"]) {
                Ok(marks) if marks.is_empty() => {}
                Ok(marks) => drop(self.0.insert(name.into(), marks)),
                Err(cause) => {
                    let tool = guardrails_gate::visible(name);
                    tracing::warn!(%tool, cause, "dropped a tool with an invalid `{MARK}`");
                    return false;
                }
            }
            true
        });
    }
}

/// The headers of a modern request or notification.
pub fn mirror(method: &str, params: &Value, marks: &HeaderArguments) -> HeaderMap {
    let mirrored = mirrored(method, params, marks).into_iter();
    mirrored.filter_map(|(name, value)| Some((name, encode(text(&value)?)))).collect()
}

/// Checks a modern request's headers against its body. The error names the header at fault.
pub fn check(
    headers: &HeaderMap,
    method: &str,
    params: &Value,
    marks: &HeaderArguments,
) -> Result<(), String> {
    compare(headers, mirrored(method, params, marks))
}

/// The part of [`check`] that concerns `Mcp-Param-*`, for when the tool has become known.
pub fn check_arguments(
    headers: &HeaderMap,
    schema: &Value,
    arguments: &Value,
) -> Result<(), String> {
    // It is for the host to drop a tool with an invalid mark.
    compare(headers, mirrored_arguments(arguments, &marks_of(schema).unwrap_or_default()))
}

fn compare(headers: &HeaderMap, expected: Vec<(HeaderName, Cow<Value>)>) -> Result<(), String> {
    for (name, value) in expected {
        let mut given = headers.get_all(&name).iter();
        let fault = match (given.next(), given.next(), text(&value)) {
            (None, _, None) => continue,
            (None, _, Some(_)) => "is missing",
            (Some(_), Some(_), _) => "is repeated",
            (Some(given), None, Some(expected)) => {
                let may_be_wrapped = name != VERSION && name != METHOD;
                let given = given.to_str().ok();
                let given =
                    if may_be_wrapped { given.and_then(decode) } else { given.map(Cow::from) };
                match given.as_deref() {
                    Some(given) if value.is_number() && whole(given) == expected => continue,
                    Some(given) if given == expected => continue,
                    _ => "does not match the body",
                }
            }
            (Some(_), None, None) => "does not match the body",
        };
        return Err(format!("the {name} header {fault}"));
    }
    Ok(())
}

/// Each header that the request decides, with the part of the body that it repeats.
fn mirrored<'a>(
    method: &str,
    params: &'a Value,
    marks: &HeaderArguments,
) -> Vec<(HeaderName, Cow<'a, Value>)> {
    let version = Cow::Borrowed(&params["_meta"][META_VERSION]);
    let mut headers = vec![(VERSION, version), (METHOD, Cow::Owned(method.into()))];
    match method {
        "tools/call" | "prompts/get" => headers.push((NAME, Cow::Borrowed(&params["name"]))),
        "resources/read" => headers.push((NAME, Cow::Borrowed(&params["uri"]))),
        _ => {}
    }
    if let Some(marks) = params["name"]
        .as_str()
        .filter(|_| method == "tools/call")
        .and_then(|tool| marks.0.get(tool))
    {
        headers.extend(mirrored_arguments(&params["arguments"], marks));
    }
    headers
}

fn mirrored_arguments<'a>(
    arguments: &'a Value,
    marks: &[Mark],
) -> Vec<(HeaderName, Cow<'a, Value>)> {
    let marked = marks.iter().map(|Mark { header, path }| {
        (header.clone(), Cow::Borrowed(path.iter().fold(arguments, |object, key| &object[key])))
    });
    marked.collect()
}

fn text(value: &Value) -> Option<&str> {
    match value {
        Value::String(text) => Some(text),
        Value::Number(number) => Some(whole(number.as_str())),
        Value::Bool(flag) => Some(if *flag { "true" } else { "false" }),
        Value::Null | Value::Array(_) | Value::Object(_) => None,
    }
}

/// `42` for `42.0`, which JSON Schema counts as the same integer.
fn whole(number: &str) -> &str {
    let parts = number.split_once('.');
    parts.filter(|(_, fraction)| fraction.bytes().all(|b| b == b'0')).map_or(number, |(n, _)| n)
}

fn wrapped(text: &str) -> Option<&str> {
    text.strip_prefix(WRAPPER.0)?.strip_suffix(WRAPPER.1)
}

fn encode(text: &str) -> HeaderValue {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim_ascii() == text
        && !(text.starts_with(WRAPPER.0) && text.ends_with(WRAPPER.1));
    let value = match is_plain {
        true => HeaderValue::try_from(text),
        false => [WRAPPER.0, &BASE64_STANDARD.encode(text), WRAPPER.1].concat().try_into(),
    };
    value.expect("printable ASCII is a header value")
}

fn decode(text: &str) -> Option<Cow<'_, str>> {
    let Some(encoded) = wrapped(text) else { return Some(text.into()) };
    String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::from)
}

fn marks_of(schema: &Value) -> Result<Vec<Mark>, &'static str> {
    let mut marks = Vec::new();
    collect(schema, Some(&[]), &mut marks)?;
    let names: HashSet<_> = marks.iter().map(|mark| &mark.header).collect();
    if names.len() < marks.len() { Err("two marks name one header") } else { Ok(marks) }
}

/// Gathers the marks in `schema`. `path` is `None` once the way there has left `properties`.
fn collect(
    schema: &Value,
    path: Option<&[&str]>,
    marks: &mut Vec<Mark>,
) -> Result<(), &'static str> {
    if let Value::Array(schemas) = schema {
        return schemas.iter().try_for_each(|schema| collect(schema, None, marks));
    }
    for (keyword, value) in schema.as_object().into_iter().flatten() {
        let named = value.as_object().into_iter().flatten();
        match keyword.as_str() {
            MARK if marks.len() == MAX_MARKS => return Err("it has too many marks"),
            MARK => marks.push(mark(value, &schema["type"], path)?),
            "properties" => {
                for (name, property) in named {
                    let path = path.map(|path| [path, &[name.as_str()]].concat());
                    collect(property, path.as_deref(), marks)?;
                }
            }
            "$defs" | "definitions" | "dependencies" | "dependentSchemas" | "patternProperties" => {
                named.into_iter().try_for_each(|(_, schema)| collect(schema, None, marks))?
            }
            // These keywords hold data and not schemas, so `x-mcp-header` means nothing in them.
            "const" | "default" | "dependentRequired" | "enum" | "examples" => {}
            _ => collect(value, None, marks)?,
        }
    }
    Ok(())
}

fn mark(name: &Value, kind: &Value, path: Option<&[&str]>) -> Result<Mark, &'static str> {
    let path = path.filter(|path| !path.is_empty());
    let path = path.ok_or("the mark is not reached through `properties` alone")?;
    if !matches!(kind.as_str(), Some("string" | "integer" | "boolean")) {
        return Err("the mark is not on a string, an integer or a boolean");
    }
    let name = name.as_str().filter(|name| !name.is_empty());
    let header = name.and_then(|name| format!("mcp-param-{name}").try_into().ok());
    let header = header.ok_or("the mark is not an HTTP token")?;
    Ok(Mark { header, path: path.iter().map(|&key| key.into()).collect() })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn learned(schema: Value) -> Option<HeaderArguments> {
        let mut result = json!({"tools": [{"name": "t", "inputSchema": schema}]});
        let mut marks = HeaderArguments::default();
        marks.learn(&mut result);
        (result["tools"] != json!([])).then_some(marks)
    }

    fn marked(kind: &str, name: &str) -> Value {
        json!({"type": kind, MARK: name})
    }

    fn call(argument: Value) -> Value {
        json!({"name": "t", "arguments": {"a": {"b": argument}}, "_meta": {META_VERSION: "2026-07-28"}})
    }

    fn nested(kind: &str) -> HeaderArguments {
        learned(json!({"properties": {"a": {"properties": {"b": marked(kind, "B")}}}})).unwrap()
    }

    #[test]
    fn values_are_wrapped_only_when_they_must_be_and_pass_the_check() {
        for (argument, expected) in [
            (json!("us west"), Some("us west")),
            (json!(""), Some("")),
            (json!(true), Some("true")),
            (json!(-7), Some("-7")),
            (json!(42.0), Some("42")),
            (json!(null), None),
            (json!("é"), Some("=?base64?w6k=?=")),
            (json!(" a"), Some("=?base64?IGE=?=")),
            (json!("a\r\nb: c"), Some("=?base64?YQ0KYjogYw==?=")),
            (json!("=?base64?YQ==?="), Some("=?base64?PT9iYXNlNjQ/WVE9PT89?=")),
        ] {
            let (params, marks) = (call(argument), nested("string"));
            let headers = mirror("tools/call", &params, &marks);
            assert_eq!(headers.get("mcp-param-b").map(|value| value.to_str().unwrap()), expected);
            assert_eq!(check(&headers, "tools/call", &params, &marks), Ok(()));
        }
    }

    #[test]
    fn a_header_that_is_missing_repeated_or_different_fails_the_check() {
        let (params, marks) = (call(json!(42)), nested("integer"));
        let good = mirror("tools/call", &params, &marks);
        let passes = |headers: &HeaderMap| check(headers, "tools/call", &params, &marks).is_ok();
        assert_eq!(good.len(), 4);
        for (name, value) in &good {
            let (mut missing, mut repeated, mut other) = (good.clone(), good.clone(), good.clone());
            missing.remove(name);
            repeated.append(name, value.clone());
            other.insert(name, HeaderValue::from_static("42.5"));
            assert!(!passes(&missing) && !passes(&repeated) && !passes(&other), "{name}");
        }
        let mut same_number = good.clone();
        same_number.insert("mcp-param-b", HeaderValue::from_static("42.0"));
        assert!(passes(&same_number));
        assert!(check(&good, "tools/call", &call(Value::Null), &marks).is_err());
    }

    #[test]
    fn a_tool_with_an_invalid_mark_is_dropped() {
        let valid = marked("string", "A");
        for (schema, is_kept) in [
            (json!({"properties": {"a": valid}}), true),
            (json!({"properties": {MARK: {"type": "string", "default": valid}}}), true),
            (json!({"properties": {"a": valid, "b": marked("string", "a")}}), false),
            (json!({"properties": {"a": marked("number", "A")}}), false),
            (json!({"properties": {"a": marked("string", "")}}), false),
            (json!({"properties": {"a": marked("string", "A B")}}), false),
            (json!({"properties": {"a": {"items": valid}}}), false),
            (json!({"anyOf": [{"properties": {"a": valid}}]}), false),
            (json!({"$defs": {"default": valid}}), false),
            (valid.clone(), false),
        ] {
            assert_eq!(learned(schema.clone()).is_some(), is_kept, "{schema}");
        }
    }
}
