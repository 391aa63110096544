//! Puts the gateway into the configuration of MCP hosts, and takes it out again.
//!
//! What an entry becomes is decided on plain JSON values ([`entry`], [`remote`], [`hooks`]).
//! [`document`] carries the difference into the file's text, and [`apply`] shows and writes it.

mod apply;
mod backup;
mod diff;
mod document;
mod entry;
mod hooks;
mod kit;
mod locate;
mod plan;
mod remote;
mod survey;

pub use apply::{Consent, carry_out};
pub use hooks::{ACTING_TOOLS, READING_TOOLS};
pub use kit::Kit;
pub use locate::{Host, Selection};
pub use plan::{Direction, Plan};
pub use survey::{Configured, claude_code_wraps, survey};

/// One server's settings.
type Entry = serde_json::Map<String, serde_json::Value>;

/// Whether a key, header or query parameter of this name may hold a credential. It takes more than
/// the gate does, since a wrong guess here spoils no result.
fn names_a_secret(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    guardrails_gate::is_secret_name(name) || lower.contains("auth") || lower.contains("key")
}
