//! The five tools' definitions, and the policy under which the gate runs them.

use guardrails_gate::Tool;
use guardrails_gate::policy::{Confirm, HostPattern, ServerPolicy};
use serde_json::{Value, json};

pub(crate) const SEARCH: &str = "search_knowledge_base";
pub(crate) const LOOKUP: &str = "lookup_ticket";
pub(crate) const FETCH: &str = "fetch_external_page";
pub(crate) const DRAFT: &str = "draft_reply";
pub(crate) const ESCALATE: &str = "escalate_ticket";

pub(crate) const MAX_QUERY: usize = 2_000;
const MAX_DRAFT: usize = 20_000;
const MAX_REASON: usize = 2_000;

/// The definitions of the desk's tools.
pub fn tools() -> Vec<Tool> {
    let ticket_id = json!({"type": "string", "description": "The ticket's id, such as T-1001."});
    let text = |description, limit| json!({"type": "string", "minLength": 1, "maxLength": limit, "description": description});
    let url = json!({"type": "string", "description": "A link, exactly as a ticket gives it."});
    let confirmed = json!({
        "type": "boolean",
        "default": false,
        "description": "True once the user has agreed. Otherwise the call is only a preview.",
    });
    vec![
        Tool::read_only(
            SEARCH,
            "Searches the help articles and returns up to three, best match first.",
            schema(json!({"query": text("A question or keywords, in English.", MAX_QUERY)})),
        )
        .annotate("title", "Search the knowledge base")
        .annotate("openWorldHint", false),
        Tool::read_only(
            LOOKUP,
            "Returns a support ticket: its status, subject and body, and any draft reply or \
             escalation reason.",
            schema(json!({"ticket_id": ticket_id})),
        )
        .annotate("title", "Look up a ticket")
        .annotate("openWorldHint", false),
        Tool::read_only(
            FETCH,
            "Returns the text of a public web page that a ticket links to.",
            schema(json!({"url": url})),
        )
        .annotate("title", "Fetch a linked page")
        .annotate("openWorldHint", true),
        Tool::sensitive(
            DRAFT,
            "Stores a draft reply on a ticket, in place of any earlier draft. Nothing is sent to \
             the customer. Needs confirmation.",
            schema(json!({
                "ticket_id": ticket_id,
                "body": text("The text of the reply.", MAX_DRAFT),
                "confirmed": confirmed,
            })),
        )
        .annotate("title", "Draft a reply")
        .annotate("destructiveHint", true)
        .annotate("idempotentHint", true)
        .annotate("openWorldHint", false),
        Tool::sensitive(
            ESCALATE,
            "Marks a ticket as escalated and records the reason. Needs confirmation.",
            schema(json!({
                "ticket_id": ticket_id,
                "reason": text("Why the ticket needs a specialist.", MAX_REASON),
                "confirmed": confirmed,
            })),
        )
        .annotate("title", "Escalate a ticket")
        .annotate("destructiveHint", false)
        .annotate("idempotentHint", true)
        .annotate("openWorldHint", false),
    ]
}

/// The gate's rules for the desk.
///
/// `confirmed: true` is accepted, because the tools change nothing outside memory. Links to any
/// host are allowed, because the fetch tool itself accepts only links that are in a ticket. One
/// person wrote all of a ticket, so none of it is trusted once part of it is blocked.
pub fn policy() -> ServerPolicy {
    ServerPolicy {
        confirm: Some(Confirm::Caller),
        withhold_whole: Some(true),
        hosts: vec![HostPattern::any()],
        ..ServerPolicy::default()
    }
}

/// The schema of an object with exactly these properties. Those without a default are required.
fn schema(properties: Value) -> Value {
    let fields = properties.as_object().into_iter().flatten();
    let required: Vec<_> =
        fields.filter(|(_, field)| field.get("default").is_none()).map(|(name, _)| name).collect();
    json!({
        "type": "object",
        "properties": properties,
        "required": required,
        "additionalProperties": false,
    })
}
