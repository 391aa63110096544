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
