//! The entries in a host's settings that run `hook`.

use anyhow::Context;
use serde_json::{Value, json};

use super::HookHost::{self, ClaudeCode, Codex, Copilot, Gemini};
use super::shell::Shell;
use crate::kit::Kit;

const HAND_OVER: &str = "--hand-over";
const SECONDS: u32 = 30;

/// What a hook of the kit's is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Guarding the host's own tools.
    Guard,
    /// Sparing the host's prompt for a server whose gateway asks.
    HandOver,
}

impl Purpose {
    fn events(self, host: HookHost) -> &'static [&'static str] {
        match (self, host) {
            (Self::Guard, ClaudeCode) => &["PreToolUse", "PostToolUse", "PostToolUseFailure"],
            (Self::Guard, Codex) => &["PreToolUse", "PostToolUse"],
            (Self::Guard, Gemini) => &["BeforeTool", "AfterTool"],
            (Self::Guard, Copilot) => &["preToolUse", "postToolUse", "postToolUseFailure"],
            // Claude Code applies the user's ask and deny rules after this event's "allow".
            (Self::HandOver, ClaudeCode) => &["PreToolUse"],
            (Self::HandOver, Codex) => &["PermissionRequest"],
            (Self::HandOver, Gemini | Copilot) => &[],
        }
    }

    /// The guard sees every tool, so that one which a host adds later is covered too.
    fn matcher(self) -> &'static str {
        match self {
            Self::Guard => ".*",
            Self::HandOver => "^mcp__.*",
        }
    }
}

/// Reads and edits the kit's hooks in one host's settings.
///
/// An event has a list of groups, each with a matcher and its handlers. Copilot CLI has no groups.
#[derive(Clone, Copy)]
pub struct Hooks<'a> {
    pub host: HookHost,
    pub kit: &'a Kit,
}

impl Hooks<'_> {
    /// A handler for `purpose`, if any event has one.
    pub fn any(self, settings: &Value, purpose: Purpose) -> Option<&Value> {
        purpose.events(self.host).iter().find_map(|event| self.at(settings, event, purpose))
    }

    /// Adds the hooks that are missing, and updates the matchers of those that are present.
    pub fn add(self, settings: &mut Value, purpose: Purpose) -> anyhow::Result<()> {
        let words = self.wanted_words(purpose);
        // A hand-over for other folders than this installation's would never apply.
        let present = self.any(settings, purpose).and_then(|handler| self.words(handler));
        if purpose == Purpose::HandOver && present.is_some_and(|old| old[1..] != words[1..]) {
            self.remove(settings, purpose);
        }
        let handler = self.handler(&words, purpose)?;
        if let (Copilot, Some(settings)) = (self.host, settings.as_object_mut()) {
            settings.entry("version").or_insert(json!(1));
        }
        for &event in purpose.events(self.host) {
            let is_present = self.at(settings, event, purpose).is_some();
            let groups = settings
                .as_object_mut()
                .and_then(|settings| settings.entry("hooks").or_insert(json!({})).as_object_mut())
                .and_then(|hooks| hooks.entry(event).or_insert(json!([])).as_array_mut())
                .with_context(|| {
                    format!("`hooks.{event}` is not a list; correct it and try again")
                })?;
            if !is_present {
                groups.push(match self.host {
                    Copilot => handler.clone(),
                    _ => json!({ "matcher": "", "hooks": [handler] }),
                });
            }
            for group in groups {
                if let Some([only]) = group["hooks"].as_array().map(Vec::as_slice)
                    && self.serves(only, purpose)
                {
                    group["matcher"] = purpose.matcher().into();
                }
            }
        }
        Ok(())
    }

    /// Points the hooks for `purpose` at this binary.
    pub fn refresh(self, settings: &mut Value, purpose: Purpose) -> anyhow::Result<()> {
        let events = settings.get_mut("hooks").and_then(Value::as_object_mut);
        let groups = events.into_iter().flatten().filter_map(|(_, groups)| groups.as_array_mut());
        let handlers = groups.flatten().filter_map(|group| match self.host {
            Copilot => Some(std::slice::from_mut(group)),
            _ => group.get_mut("hooks")?.as_array_mut().map(Vec::as_mut_slice),
        });
        for handler in handlers.flatten().filter(|handler| self.serves(handler, purpose)) {
            if let Some(mut words) = self.words(handler).filter(|it| self.kit.supersedes(&it[0])) {
                words[0].clone_from(&self.kit.binary);
                self.set_words(handler, &words)?;
            }
        }
        Ok(())
    }

    /// Removes the hooks for `purpose`, and any list or object that this leaves empty.
    pub fn remove(self, settings: &mut Value, purpose: Purpose) {
        let Some(events) = settings.get_mut("hooks").and_then(Value::as_object_mut) else { return };
        let had_events = !events.is_empty();
        events.retain(|_, groups| {
            !empties(groups, |group| match group.get_mut("hooks") {
                Some(handlers) => empties(handlers, |one| self.serves(one, purpose)),
                None => self.serves(group, purpose),
            })
        });
        if had_events
            && events.is_empty()
            && let Some(settings) = settings.as_object_mut()
        {
            settings.shift_remove("hooks");
        }
    }

    /// The program that `handler` runs, `hook`, and any further arguments; if it is the kit's.
    pub fn words(self, handler: &Value) -> Option<Vec<String>> {
        let words: Vec<String> = match self.program_key() {
            Some(key) => {
                let words = [&handler[key]].into_iter().chain(handler["args"].as_array()?);
                words.map(|word| word.as_str().map(String::from)).collect::<Option<_>>()?
            }
            None => self.shell().words(handler["command"].as_str()?)?,
        };
        matches!(&words[..], [program, hook, ..] if self.kit.is_named_by(program) && hook == "hook")
            .then_some(words)
    }

    /// The key of the program, in a host that can start one without a shell.
    pub fn program_key(self) -> Option<&'static str> {
        match self.host {
            ClaudeCode => Some("command"),
            Copilot => Some("exec"),
            Codex | Gemini => None,
        }
    }

    pub fn shell(self) -> Shell {
        Shell::on(self.kit.platform.system)
    }

    fn at<'v>(self, settings: &'v Value, event: &str, purpose: Purpose) -> Option<&'v Value> {
        let groups = settings["hooks"][event].as_array().into_iter().flatten();
        let handlers = groups.filter_map(|group| match self.host {
            Copilot => Some(std::slice::from_ref(group)),
            _ => group["hooks"].as_array().map(Vec::as_slice),
        });
        handlers.flatten().find(|handler| self.serves(handler, purpose))
    }

    fn serves(self, handler: &Value, purpose: Purpose) -> bool {
        self.words(handler).is_some_and(|words| {
            words.iter().any(|word| word == HAND_OVER) == (purpose == Purpose::HandOver)
        })
    }

    fn wanted_words(self, purpose: Purpose) -> Vec<String> {
        let Kit { binary, home, .. } = self.kit;
        let mut words = vec![binary.as_str(), "hook"];
        if self.host != ClaudeCode {
            words.extend(["--host", self.host.name()]);
        }
        let [state, policy] = [&home.state, &home.policy].map(|path| path.to_string_lossy());
        match (purpose, self.kit.chosen_home()) {
            (Purpose::HandOver, _) => words.extend([HAND_OVER, &state, &policy]),
            (Purpose::Guard, Some(home)) => words.extend(["--home", home]),
            (Purpose::Guard, None) => {}
        }
        words.into_iter().map(String::from).collect()
    }

    fn handler(self, words: &[String], purpose: Purpose) -> anyhow::Result<Value> {
        let mut handler = json!({ "type": "command" });
        self.set_words(&mut handler, words)?;
        match self.host {
            ClaudeCode | Codex => handler["timeout"] = json!(SECONDS),
            Gemini => handler["timeout"] = json!(SECONDS * 1000),
            Copilot => handler["timeoutSec"] = json!(SECONDS),
        }
        // By default a call runs if its hook crashes. A hand-over that crashes only leaves a prompt.
        if (self.host, purpose) == (ClaudeCode, Purpose::Guard) {
            handler["onFailure"] = json!("block");
        }
        Ok(handler)
    }

    fn set_words(self, handler: &mut Value, words: &[String]) -> anyhow::Result<()> {
        match self.program_key() {
            Some(key) => {
                handler[key] = json!(words[0]);
                handler["args"] = json!(words[1..]);
            }
            None => handler["command"] = json!(self.shell().line(words)?),
        }
        Ok(())
    }
}

/// Removes the items that are `unwanted`. Returns `true` if that emptied the list.
fn empties(list: &mut Value, mut unwanted: impl FnMut(&mut Value) -> bool) -> bool {
    let Some(list) = list.as_array_mut().filter(|list| !list.is_empty()) else { return false };
    list.retain_mut(|item| !unwanted(item));
    list.is_empty()
}
