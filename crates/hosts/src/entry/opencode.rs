//! Translates between OpenCode's entries and the shape that every other host uses. OpenCode writes
//! a command as one list, calls `env` `environment`, and has the types `local` and `remote`.

use serde_json::{Value, json};

use super::set_after;
use crate::Entry;

fn has_its_shape(entry: &Value) -> bool {
    entry["type"] == "remote" || entry["type"] == "local" && entry["command"].is_array()
}

/// Gives `entry` to `change` in the usual shape, and returns the result in the entry's own shape.
pub fn in_usual_shape(
    entry: &Value,
    change: impl FnOnce(&Entry) -> Result<Entry, String>,
) -> Result<Value, String> {
    let usual = to_usual(entry)?;
    let changed = change(&usual)?;
    Ok(if has_its_shape(entry) { from_usual(changed) } else { changed }.into())
}

/// `entry` in the usual shape, which it may already have.
pub fn to_usual(entry: &Value) -> Result<Entry, String> {
    let settings = entry.as_object().ok_or("it is not a table of settings")?.clone();
    if !has_its_shape(entry) {
        return Ok(settings);
    }
    if settings.contains_key("args") {
        return Err("OpenCode ignores its `args`; put them in the `command` list".into());
    }
    let mut usual = swap_env(settings);
    usual["type"] = json!(if entry["type"] == "local" { "stdio" } else { "http" });
    if let Some((program, args)) = entry["command"].as_array().and_then(|list| list.split_first()) {
        usual["command"] = program.clone();
        set_after(&mut usual, "command", "args", args.into());
    }
    Ok(usual)
}

fn from_usual(usual: Entry) -> Entry {
    let mut entry = swap_env(usual);
    let args = entry.shift_remove("args");
    let args = args.iter().filter_map(Value::as_array).flatten().cloned();
    if let Some(command) = entry.get_mut("command") {
        *command = [command.take()].into_iter().chain(args).collect();
    }
    entry["type"] = json!(if entry.contains_key("command") { "local" } else { "remote" });
    entry
}

/// Swapping keeps an `env` that OpenCode ignores from being mixed with the real variables.
fn swap_env(entry: Entry) -> Entry {
    let swapped = |key: String| match key.as_str() {
        "env" => "environment".into(),
        "environment" => "env".into(),
        _ => key,
    };
    entry.into_iter().map(|(key, value)| (swapped(key), value)).collect()
}
