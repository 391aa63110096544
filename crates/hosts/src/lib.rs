//! Puts the gateway into the configuration of MCP hosts, and takes it out again.
//!
//! The modules `entry`, `remote`, `hooks` and `hand_over` decide what changes, working on plain
//! JSON values. `document` then makes the same change in the file's text, and `apply` shows the diff and
//! writes the file.

mod apply;
mod backup;
mod diff;
mod document;
mod entry;
mod hand_over;
pub mod home;
pub mod hooks;
mod kit;
mod locate;
mod plan;
mod remote;
mod survey;

pub use apply::{Applied, Consent, carry_out};
pub use kit::Kit;
pub use locate::{Host, Selection};
pub use plan::{Direction, Extras, Plan};
pub use survey::*;

/// One server's settings.
type Entry = serde_json::Map<String, serde_json::Value>;

/// The entry's `env`, added if it has none.
fn environment(entry: &mut Entry) -> Result<&mut Entry, String> {
    let variables = entry.entry("env").or_insert(serde_json::Value::Null);
    if variables.is_null() {
        *variables = serde_json::json!({});
    }
    variables.as_object_mut().ok_or_else(|| "its `env` is not a table".into())
}
