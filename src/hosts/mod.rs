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
pub mod surrogates;
#[allow(dead_code, reason = "for the `tools` command")]
mod survey;

pub use apply::{Consent, carry_out};
pub use kit::Kit;
pub use locate::{Host, Selection};
pub use plan::{Direction, Plan};
#[expect(unused_imports, reason = "for the `tools` command")]
pub use survey::{Configured, Status, survey};

/// One server's settings.
type Entry = serde_json::Map<String, serde_json::Value>;

/// Whether a key, header or query parameter of this name is likely to hold a credential.
fn names_a_secret(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    ["auth", "bearer", "cookie", "credential", "key", "passw", "secret", "token"]
        .iter()
        .any(|word| name.contains(word))
}

/// `text` with whatever could steer a terminal spelled out: a project's files are strangers' text.
fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' | '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}
