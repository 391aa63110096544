//! Checks the hooks that are installed.

use std::path::Path;

use guardrails_gate::visible;
use serde_json::{Value, json};

use super::HookHost::{self, ClaudeCode, Codex, Copilot, Gemini};
use super::settings::{Hooks, Purpose};
use crate::hand_over::gemini;
use crate::kit::Kit;
use crate::locate::{ConfigFile, known_files};

/// One of the kit's hooks in one host.
pub struct HookCheck {
    /// The host, as `install` names it.
    pub host: &'static str,
    /// What it is for: "hooks" for the host's own tools, or "hand-over".
    pub purpose: &'static str,
    /// How to try it, or the fault with its cure. That text is safe to print.
    pub command: Result<HookCommand, String>,
}

/// A harmless run of a hook, as its host would start it. A sound hook exits with 0 and prints nothing.
pub struct HookCommand {
    /// The program, which is a shell if the host uses one.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// An event for its standard input.
    pub input: String,
}

/// Checks each host that has any of the kit's hooks. A file that cannot be read is left to
/// [`survey`](crate::survey).
pub fn check_hooks() -> anyhow::Result<Vec<HookCheck>> {
    let kit = Kit::current()?;
    let mut checks = Vec::new();
    for file in known_files(&kit, &kit.project) {
        let Some(host) = HookHost::configured_in(&file) else { continue };
        let Ok(document) = file.load() else { continue };
        let settings = document.value();
        let mut report = |purpose, command: Result<_, String>| {
            let command = command.map_err(|fault| visible(&fault).into());
            checks.push(HookCheck { host: host.name(), purpose, command });
        };
        for (purpose, name) in [(Purpose::Guard, "hooks"), (Purpose::HandOver, "hand-over")] {
            if let Some(command) = check(Hooks { host, kit: &kit }, purpose, &file, settings) {
                report(name, command);
            }
        }
        if let Some(server) = gemini::overridden(&file, settings, &kit) {
            report(
                "hand-over",
                Err(format!("`trust` on {server} overrides a rule of yours; remove it")),
            );
        }
    }
    Ok(checks)
}

/// How to try the hook for `purpose`, or its fault. `None` if it is not installed.
pub fn check(
    hooks: Hooks,
    purpose: Purpose,
    file: &ConfigFile,
    settings: &Value,
) -> Option<Result<HookCommand, String>> {
    let handler = hooks.any(settings, purpose)?;
    let switches = check_switches(hooks, file, settings, handler);
    Some(switches.and_then(|()| command(hooks, settings, handler, purpose)))
}

/// Finds a setting that keeps the host from running `handler`.
fn check_switches(
    Hooks { host, kit }: Hooks,
    file: &ConfigFile,
    settings: &Value,
    handler: &Value,
) -> Result<(), String> {
    let off = |setting| Err(format!("`{setting}` turns it off; remove that setting"));
    match host {
        ClaudeCode | Copilot if settings["disableAllHooks"] == true => off("disableAllHooks"),
        Gemini if settings["hooksConfig"]["enabled"] == false => off("hooksConfig.enabled"),
        Gemini => {
            let mut disabled = settings["hooksConfig"]["disabled"].as_array().into_iter().flatten();
            if disabled.any(|it| *it == handler["command"]) {
                off("hooksConfig.disabled")
            } else {
                Ok(())
            }
        }
        Codex => {
            let document = host.personal_file(kit).and_then(|file| file.load().ok());
            let config = document.as_ref().map_or(&Value::Null, |document| document.value());
            if config["features"]["hooks"] == false {
                return off("features.hooks");
            }
            check_codex_trust(file, settings, handler, &config["hooks"]["state"])
        }
        ClaudeCode | Copilot => Ok(()),
    }
}

/// Codex notes each hook that the user trusts under its file, its event and its place there.
fn check_codex_trust(
    file: &ConfigFile,
    settings: &Value,
    handler: &Value,
    states: &Value,
) -> Result<(), String> {
    let items = |list: &Value| list.as_array().cloned().into_iter().flatten().enumerate();
    for (event, groups) in settings["hooks"].as_object().into_iter().flatten() {
        for (group, handlers) in items(groups) {
            for (index, _) in items(&handlers["hooks"]).filter(|(_, it)| it == handler) {
                let place =
                    format!("{}:{}:{group}:{index}", file.path.display(), snake_case(event));
                let state = &states[place];
                if state["trusted_hash"].is_null() || state["enabled"] == false {
                    return Err("Codex skips it; start Codex, and trust it in /hooks".into());
                }
            }
        }
    }
    Ok(())
}

fn snake_case(name: &str) -> String {
    let letters = name.chars().flat_map(|c| [c.is_uppercase().then_some('_'), Some(c)]).flatten();
    letters.collect::<String>().trim_start_matches('_').to_lowercase()
}

fn command(
    hooks: Hooks,
    settings: &Value,
    handler: &Value,
    purpose: Purpose,
) -> Result<HookCommand, String> {
    let option = if purpose == Purpose::Guard { " --hooks" } else { "" };
    let cure = format!("run `mcp-guardrails-kit install {}{option}`", hooks.host.name());
    let mut words = hooks.words(handler).unwrap_or_default();
    if let Some(gone) =
        words.first().filter(|it| Path::new(it).is_absolute() && !Path::new(it).exists())
    {
        return Err(format!("{gone} is gone; {cure}"));
    }
    let mut wanted = settings.clone();
    if hooks.add(&mut wanted, purpose).is_err() || wanted != *settings {
        return Err(format!("it is incomplete or out of date; {cure}"));
    }
    if hooks.program_key().is_none() {
        let line = handler["command"].as_str().unwrap_or_default();
        words = hooks.shell().runner().iter().chain([&line]).map(|&word| word.into()).collect();
    }
    let input = json!({
        "hook_event_name": "PreToolUse", "session_id": "check", "tool_name": "check",
    });
    Ok(HookCommand { program: words.remove(0), args: words, input: input.to_string() })
}
