//! Reads an HTTP request and checks it, before any session sees it.

use axum::body::{Body, HttpBody};
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::{HeaderMap, StatusCode};
use futures_util::StreamExt;
use http_body_util::{BodyExt, LengthLimitError, Limited};

use super::Limits;
use super::rejection::{EVENTS, JSON, Rejection};
use crate::budget::{self, Budget};
use crate::http::headers::{self, HeaderArguments, MISMATCH, VERSION};
use crate::message::Parsed;
use crate::protocol::{self, LEGACY, META_CAPABILITIES, META_VERSION, MODERN, code};
use crate::{Held, Message, Request};
use guardrails_gate::RpcError;

/// The methods that the modern era removed. A server of both eras might take one as the start of a
/// legacy session, and all of the agent's modern requests would then run in that session.
const LEGACY_METHODS: [&str; 5] =
    ["initialize", "ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"];

/// The one message in a POST, and the memory that it holds.
pub async fn message(
    headers: &HeaderMap,
    body: Body,
    limits: &Limits,
    budget: &Budget,
) -> Result<(Message, Held), Rejection> {
    let kind = headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
    if !kind.is_some_and(|kind| essence(kind).eq_ignore_ascii_case(JSON)) {
        let why = format!("the Content-Type must be {JSON}");
        return Err(Rejection::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, why));
    }
    check_accepts(headers, &[JSON, EVENTS])?;
    let read =
        tokio::time::timeout(limits.read_time, read(body, limits.message_bytes, budget)).await;
    let (bytes, held) = read.map_err(|_| {
        Rejection::new(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")
    })??;
    match Message::parse(&bytes) {
        Parsed::One(message) => Ok((message, held)),
        Parsed::Malformed(malformed) if malformed.is_oversize => {
            let (id, error) = malformed.refusal();
            Err(Rejection::with_error(StatusCode::PAYLOAD_TOO_LARGE, error).answering(id))
        }
        Parsed::Malformed(malformed) => Err(malformed.refusal().into()),
        Parsed::Batch(_) => {
            let why = "batches are not supported; send each message in a POST of its own";
            Err(Rejection::new(StatusCode::BAD_REQUEST, why))
        }
    }
}

async fn read(body: Body, limit: usize, budget: &Budget) -> Result<(Vec<u8>, Held), Rejection> {
    let too_large = || {
        let why = format!("the message is over the limit of {limit} bytes");
        Rejection::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    };
    let no_room = || {
        Rejection::unavailable(
            "the messages in flight fill this agent's share of limits.memory_bytes; send this again later",
        )
    };
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    let mut chunks = Limited::new(body, limit).into_data_stream();
    let (mut bytes, mut held) = (Vec::new(), None);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|error| match error.is::<LengthLimitError>() {
            true => too_large(),
            false => Rejection::new(StatusCode::BAD_REQUEST, "the body was cut short"),
        })?;
        held = Some(budget.try_grow(held, bytes.len() + chunk.len()).ok_or_else(no_room)?);
        bytes.extend_from_slice(&chunk);
    }
    // A share has room for twice `limit`. A request that needed all of it could never run while the
    // agent has anything else open, such as a subscription.
    let cost = budget::cost(&bytes).min(limit.saturating_add(limit / 2));
    let held = budget.try_grow(held, cost).ok_or_else(no_room)?;
    Ok((bytes, held.into()))
}

/// With no `Accept` header, anything is acceptable.
pub fn check_accepts(headers: &HeaderMap, kinds: &[&str]) -> Result<(), Rejection> {
    let accepts = |kind: &&str| {
        let lists = headers.get_all(ACCEPT).into_iter().filter_map(|list| list.to_str().ok());
        lists.flat_map(|list| list.split(',')).map(essence).any(|range| {
            let is_family = range.strip_suffix('*').is_some_and(|start| kind.starts_with(start));
            range.eq_ignore_ascii_case(kind) || range == "*/*" || is_family
        })
    };
    if !headers.contains_key(ACCEPT) || kinds.iter().all(accepts) {
        return Ok(());
    }
    let why = format!("the Accept header must list {}", kinds.join(" and "));
    Err(Rejection::new(StatusCode::NOT_ACCEPTABLE, why))
}

/// A media type without its parameters.
fn essence(kind: &str) -> &str {
    kind.split(';').next().unwrap_or(kind).trim()
}

/// Whether the header or the body says that the message is of the modern era. If only one of them
/// does, [`check_modern`] refuses it.
pub fn is_modern(headers: &HeaderMap, message: &Message) -> bool {
    let in_body = match message {
        Message::Request(Request { params, .. }) => params["_meta"].get(META_VERSION),
        Message::Notification(_) | Message::Response(_) => None,
    };
    headers.get(VERSION).is_some_and(|version| version == MODERN)
        || in_body.is_some_and(|version| !LEGACY.iter().any(|legacy| version == legacy))
}

/// Refuses an invalid modern request before a server is started for it.
pub fn check_modern(headers: &HeaderMap, request: &Request) -> Result<(), Rejection> {
    let Request { method, params, .. } = request;
    let meta = &params["_meta"];
    let refuse = |status, error| Err(Rejection::with_error(status, error));
    if !meta[META_VERSION].is_string() || !meta[META_CAPABILITIES].is_object() {
        let why = format!("`params._meta` must have `{META_VERSION}` and `{META_CAPABILITIES}`");
        return refuse(StatusCode::BAD_REQUEST, RpcError::new(code::INVALID_PARAMS, why));
    }
    // The session checks `Mcp-Param-*`, once it knows the tool.
    if let Err(why) = headers::check(headers, method, params, &HeaderArguments::default()) {
        return refuse(StatusCode::BAD_REQUEST, RpcError::new(MISMATCH, why));
    }
    if !protocol::is_modern(params) {
        return refuse(StatusCode::BAD_REQUEST, protocol::unsupported(&meta[META_VERSION]));
    }
    if LEGACY_METHODS.contains(&method.as_str()) {
        let why = format!("Method not found: revision {MODERN} has no `{method}`");
        return refuse(StatusCode::NOT_FOUND, RpcError::new(code::METHOD_NOT_FOUND, why));
    }
    Ok(())
}

/// A host that names no version is of 2025-03-26, which had no such header.
pub fn check_legacy_version(headers: &HeaderMap) -> Result<(), Rejection> {
    if headers.get(VERSION).is_none_or(|version| LEGACY.iter().any(|legacy| version == legacy)) {
        return Ok(());
    }
    let why = format!("in a session, MCP-Protocol-Version is one of {}", LEGACY.join(", "));
    Err(Rejection::new(StatusCode::BAD_REQUEST, why))
}
