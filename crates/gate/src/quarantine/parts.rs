//! Knows where in an MCP message the text and the encoded payloads are.

use std::sync::OnceLock;

use base64::prelude::{BASE64_STANDARD, Engine};
use guardrails_scan::{Finding, Surface};
use serde_json::Value;

use super::{Route, text_block};
use crate::guards::decode::standard_base64;
use crate::json;

/// One string of a message that is judged by itself, apart from the rest.
pub struct Part {
    pub form: Form,
    /// What a model would read. Empty for what holds no text.
    pub text: String,
    findings: OnceLock<Vec<Finding>>,
}

impl Part {
    pub fn new(form: Form, text: String) -> Self {
        Self { form, text, findings: OnceLock::new() }
    }

    /// What the scanner finds in it. However often this is asked, it is scanned once.
    pub fn findings(&self, surface: Surface) -> &[Finding] {
        self.findings.get_or_init(|| guardrails_scan::scan(&self.text, surface).findings)
    }

    pub fn is_binary(&self) -> bool {
        matches!(self.form, Form::Binary(_))
    }
}

pub enum Form {
    /// Plain text.
    Text,
    /// Text in base64.
    TextBlob,
    /// Base64 that cannot take a fence, such as an image. It goes back as it came.
    Binary(String),
    /// It claims to be text or base64 and is not.
    Uninspectable,
}

/// What a slot of the message holds.
#[derive(Clone, Copy)]
enum Slot {
    Text,
    Encoded(Claim),
}

/// What a payload's MIME type says that it is.
#[derive(Clone, Copy, PartialEq)]
enum Claim {
    Text,
    Media,
    Other,
}

/// Moves the parts out of `message`, leaving empty strings.
pub fn take(message: &mut Value, route: Route, is_error: bool) -> Vec<Part> {
    let mut parts = Vec::new();
    visit(message, route, is_error, &mut |slot, string| {
        let string = std::mem::take(string);
        parts.push(match slot {
            Slot::Text => Part::new(Form::Text, string),
            Slot::Encoded(claim) => decode(string, claim),
        });
    });
    parts
}

/// Puts back what [`take`] gave, in the same order.
pub fn put_back(message: &mut Value, route: Route, is_error: bool, parts: Vec<Part>) {
    let mut parts = parts.into_iter();
    visit(message, route, is_error, &mut |_, string| {
        *string = match parts.next() {
            Some(Part { form: Form::Text, text, .. }) => text,
            Some(Part { form: Form::TextBlob, text, .. }) => BASE64_STANDARD.encode(text),
            Some(Part { form: Form::Binary(encoded), .. }) => encoded,
            Some(Part { form: Form::Uninspectable, .. }) | None => String::new(),
        }
    });
}

fn decode(encoded: String, claim: Claim) -> Part {
    // Some servers write a `data:` URL, or the alphabet that is meant for URLs.
    let in_url = encoded.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let is_media_type = |kind: &str| kind.len() < 64 && !kind.contains(' ');
    let digits = in_url.filter(|(kind, _)| is_media_type(kind)).map_or(&*encoded, |(_, it)| it);
    let compact: Vec<u8> = standard_base64(digits.bytes().filter(|b| !b.is_ascii_whitespace()));
    let decoded = base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT.decode(compact);
    let (form, text) = match (decoded.map(String::from_utf8), claim) {
        (Ok(Ok(text)), Claim::Text | Claim::Other) if !text.contains('\0') => {
            (Form::TextBlob, text)
        }
        (Ok(Ok(text)), Claim::Media | Claim::Other) => (Form::Binary(encoded), text),
        (Err(_), _) | (Ok(_), Claim::Text) => (Form::Uninspectable, String::new()),
        (Ok(Err(_)), Claim::Media) => (Form::Binary(encoded), String::new()),
        // A host may read it as text all the same, and one bad byte must not hide the rest.
        (Ok(Err(bytes)), Claim::Other) => {
            (Form::Binary(encoded), String::from_utf8_lossy(bytes.as_bytes()).into_owned())
        }
    };
    // Without its NULs, UTF-16 reads as text.
    let text = if matches!(form, Form::Binary(_)) { text.replace('\0', "") } else { text };
    Part::new(form, text)
}

fn visit(message: &mut Value, route: Route, is_error: bool, f: &mut impl FnMut(Slot, &mut String)) {
    let mut text = |holder: &mut Value, pointer| {
        if let Some(Value::String(string)) = holder.pointer_mut(pointer) {
            f(Slot::Text, string);
        }
    };
    match route {
        Route::ToolResult | Route::Resource if is_error => text(message, "/message"),
        Route::ToolResult => {
            items(message, "content").for_each(|block| match block["type"].as_str() {
                Some("text") => text(block, "/text"),
                Some("resource") => text(block, "/resource/text"),
                Some("resource_link") => text(block, "/description"),
                _ => {}
            })
        }
        Route::Resource => items(message, "contents").for_each(|item| text(item, "/text")),
        Route::Channel => text(message, "/content"),
        Route::Instructions | Route::AppPage | Route::ToolList { .. } | Route::Data => {}
    }
    if route != Route::Data {
        visit_payloads(message, f);
    }
}

fn visit_payloads(value: &mut Value, f: &mut impl FnMut(Slot, &mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_payloads(item, f)),
        Value::Object(fields) => {
            let text_of = |key| fields.get(key).and_then(Value::as_str).unwrap_or_default();
            let is_media = matches!(text_of("type"), "image" | "audio");
            let is_resource = fields.contains_key("uri");
            let claim = match text_of("mimeType").to_ascii_lowercase().split('/').next() {
                _ if is_media => Claim::Media,
                Some("image" | "audio" | "video") => Claim::Media,
                Some("text") => Claim::Text,
                _ => Claim::Other,
            };
            for (key, field) in fields {
                match (key.as_str(), field) {
                    ("data", Value::String(data)) if is_media => f(Slot::Encoded(claim), data),
                    ("blob", Value::String(blob)) if is_resource => f(Slot::Encoded(claim), blob),
                    // Free-form JSON, in which these keys mean nothing.
                    ("structuredContent" | "_meta", _) => {}
                    (_, field) => visit_payloads(field, f),
                }
            }
        }
        _ => {}
    }
}

fn items<'a>(message: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    message.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten()
}

/// Makes all of a tool result's data into blocks that can take a fence.
///
/// Several hosts show the model `structuredContent` alone, so it is folded into the text.
pub fn fold(result: &mut Value) {
    let structured = json::remove(result, "structuredContent").filter(|data| !data.is_null());
    let Some(fields) = result.as_object_mut() else {
        *result = super::text_result(result.to_string(), false);
        return;
    };
    if structured.is_none() && !fields.contains_key("content") {
        return;
    }
    let content = fields.entry("content").or_insert(Value::Null);
    let mut blocks = match content.take() {
        Value::Array(blocks) => blocks,
        Value::Null => Vec::new(),
        other => vec![other],
    };
    let extra = structured.filter(|data| !repeats(data, &blocks));
    for block in blocks.iter_mut().filter(|block| !is_known(block)) {
        *block = text_block(block.to_string());
    }
    blocks.extend(extra.map(|data| text_block(data.to_string())));
    *content = blocks.into();
}

fn is_known(block: &Value) -> bool {
    match block["type"].as_str() {
        Some("text") => block["text"].is_string(),
        Some("image" | "audio") => block["data"].is_string(),
        Some("resource") => {
            let resource = &block["resource"];
            resource["text"].is_string()
                || resource["blob"].is_string() && resource["uri"].is_string()
        }
        Some("resource_link") => true,
        _ => false,
    }
}

/// Whether `blocks` say all that `data` does. SDKs wrap a bare value in a one-field object, and
/// give each item of a list a block of its own.
fn repeats(data: &Value, blocks: &[Value]) -> bool {
    let says = |block: &Value, data: &Value| {
        block == data
            || block["text"].as_str().is_some_and(|text| {
                data == text
                    || !json::has_too_many_items(text.as_bytes())
                        && serde_json::from_str::<Value>(text).is_ok_and(|json| json == *data)
            })
    };
    let wrapped = data.as_object().filter(|fields| fields.len() == 1);
    let mut forms = wrapped.into_iter().flat_map(|fields| fields.values()).chain([data]);
    forms.any(|data| {
        blocks.iter().any(|block| says(block, data))
            || data.as_array().is_some_and(|items| {
                !items.is_empty()
                    && items.len() == blocks.len()
                    && blocks.iter().zip(items).all(|(block, item)| says(block, item))
            })
    })
}
