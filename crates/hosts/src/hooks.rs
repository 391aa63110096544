//! The entries in Claude Code's settings that run `hook`.

use anyhow::Context;
use serde_json::{Value, json};

use super::kit::Kit;

/// Claude Code's tools that change or send something. The last three do what Bash and Edit do.
pub const ACTING_TOOLS: &[&str] =
    &["WebFetch", "Bash", "Write", "Edit", "PowerShell", "Monitor", "NotebookEdit"];

/// Claude Code's tools whose results hold strangers' text.
pub const READING_TOOLS: &[&str] = &["WebFetch", "WebSearch", "Read", "Grep", "Bash", "PowerShell"];

const EVENTS: [&str; 3] = ["PreToolUse", "PostToolUse", "PostToolUseFailure"];

/// The pattern of the tools that `hook` needs to see at `event`.
fn matcher(event: &str) -> String {
    let readers = READING_TOOLS.iter().filter(|tool| !ACTING_TOOLS.contains(tool));
    let results_only = (event != "PreToolUse").then_some(&"mcp__.*");
    let tools: Vec<_> = ACTING_TOOLS.iter().chain(readers).chain(results_only).copied().collect();
    format!("^({})$", tools.join("|"))
}

fn is_ours(handler: &Value, kit: &Kit) -> bool {
    handler["command"].as_str().is_some_and(|command| kit.is_named_by(command))
        && handler["args"][0] == "hook"
}

fn handlers<'a>(settings: &'a Value, event: &str) -> impl Iterator<Item = &'a Value> {
    let groups = settings["hooks"][event].as_array().into_iter().flatten();
    groups.flat_map(|group| group["hooks"].as_array()).flatten()
}

/// The command of the kit's hook in `settings`, if the hook is set up for every event.
pub fn command<'a>(settings: &'a Value, kit: &Kit) -> Option<&'a str> {
    let ours = EVENTS.map(|event| handlers(settings, event).find(|one| is_ours(one, kit)));
    ours.into_iter().reduce(Option::and)??["command"].as_str()
}

/// Adds the hooks that are missing, and updates the list of tools in those that are present.
pub fn add(settings: &mut Value, kit: &Kit) -> anyhow::Result<()> {
    let mut args = vec!["hook"];
    args.extend(kit.chosen_home().into_iter().flat_map(|home| ["--home", home]));
    // `args` makes Claude Code start the binary without a shell, which could misread its path.
    // `onFailure` blocks the call if the hook crashes; by default the call would run.
    let handler = json!({
        "type": "command", "command": kit.binary, "args": args, "timeout": 30, "onFailure": "block",
    });
    for event in EVENTS {
        let is_present = handlers(settings, event).any(|handler| is_ours(handler, kit));
        let groups = settings
            .as_object_mut()
            .and_then(|settings| settings.entry("hooks").or_insert(json!({})).as_object_mut())
            .and_then(|hooks| hooks.entry(event).or_insert(json!([])).as_array_mut())
            .with_context(|| format!("`hooks.{event}` is not a list; correct it and try again"))?;
        if !is_present {
            groups.push(json!({ "matcher": "", "hooks": [handler] }));
        }
        for group in groups {
            if matches!(group["hooks"].as_array().map(Vec::as_slice), Some([only]) if is_ours(only, kit))
            {
                group["matcher"] = matcher(event).into();
            }
        }
    }
    Ok(())
}

/// Points our hooks at this binary.
pub fn refresh(settings: &mut Value, kit: &Kit) {
    let events = settings.get_mut("hooks").and_then(Value::as_object_mut);
    let groups = events.into_iter().flatten().filter_map(|(_, groups)| groups.as_array_mut());
    let handlers = groups.flatten().filter_map(|group| group.get_mut("hooks")?.as_array_mut());
    for handler in handlers.flatten().filter(|handler| is_ours(handler, kit)) {
        if handler["command"].as_str().is_some_and(|command| kit.supersedes(command)) {
            handler["command"] = json!(kit.binary);
        }
    }
}

/// Removes the kit's hooks, and any list or object that this leaves empty.
pub fn remove(settings: &mut Value, kit: &Kit) {
    let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut) else { return };
    let had_events = !events.is_empty();
    events.retain(|_, groups| {
        !empties(groups, |group| {
            group.get_mut("hooks").is_some_and(|list| empties(list, |one| is_ours(one, kit)))
        })
    });
    if had_events
        && events.is_empty()
        && let Some(settings) = settings.as_object_mut()
    {
        settings.shift_remove("hooks");
    }
}

/// Removes the items that are `unwanted`. Returns `true` if that emptied the list.
fn empties(list: &mut Value, mut unwanted: impl FnMut(&mut Value) -> bool) -> bool {
    let Some(list) = list.as_array_mut().filter(|list| !list.is_empty()) else { return false };
    list.retain_mut(|item| !unwanted(item));
    list.is_empty()
}
