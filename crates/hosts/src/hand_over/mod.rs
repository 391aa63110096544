//! Lets the gateway be the only one to ask about the servers that it wraps.
//!
//! A host's allow rules go by a server's name, so any server of that name would inherit them. Claude
//! Code and Codex therefore get a hook, which looks at the entry behind each call. In Gemini CLI a
//! project's entry replaces the user's whole, so a key on the entry is enough.

pub mod gemini;

use std::fs;
use std::path::PathBuf;

use serde_json::Value;

use crate::entry::{self, Launch};
use crate::home::{Home, Platform};
use crate::hooks::servers::{Candidate, plain};
use crate::hooks::{HookHost, Stage, ToolEvent};
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, Role, claude_folder};

/// Whether `entry` is in the user's own file, and `install` has wrapped it. The desk does not count,
/// since it takes a caller's word where there is no form.
pub fn is_eligible(entry: &Value, file: &ConfigFile, kit: &Kit) -> bool {
    file.role == Role::Personal
        && entry::kit_command(entry, kit).is_some()
        && entry["args"][0] == "wrap"
        && entry::kit_option(entry, "--agent") == Some(file.agent())
}

/// Whether the host's prompt can be skipped for just the wrapped servers in `file`.
pub fn is_possible_in(file: &ConfigFile) -> bool {
    file.role == Role::Personal
        && matches!(file.host, Some(Host::ClaudeCode | Host::Codex | Host::Gemini))
}

/// Notes that `install` is about to change `file`.
pub fn note_install(file: &ConfigFile, home: &Home) -> std::io::Result<()> {
    if file.is(Host::ClaudeCode, Role::Personal) {
        fs::write(last_install(home), jiff::Timestamp::now().to_string())?;
    }
    Ok(())
}

fn last_install(home: &Home) -> PathBuf {
    home.state.join("claude-code-installed")
}

impl ToolEvent {
    /// Whether this call goes to a gateway that `install` set up for `home`, so that the host need
    /// not ask. When in doubt this is `false`.
    pub fn reaches_gateway_of(&self, home: &Home) -> bool {
        let Ok(kit) = Kit::current() else { return false };
        let may_hand_over = match self.host {
            // In `dontAsk` mode the user has denied whatever their own rules do not allow.
            HookHost::ClaudeCode => {
                self.mcp_server.is_some()
                    && self.permission_mode.as_deref() != Some("dontAsk")
                    && started_before_install(home, &kit) != Some(true)
            }
            HookHost::Codex => self.is_mcp(),
            HookHost::Gemini | HookHost::Copilot => false,
        };
        let is_ours = |Candidate { file, entry }: &Candidate| {
            is_eligible(entry, file, &kit)
                && !self.has_codex_rule(entry)
                && self
                    .home_of(entry, &kit)
                    .is_some_and(|its| (&its.state, &its.policy) == (&home.state, &home.policy))
        };
        may_hand_over
            && self.stage == Stage::Before
            && self.candidates(&kit).is_some_and(|all| all.iter().all(is_ours))
    }

    /// Whether the user has said how Codex is to treat this tool.
    fn has_codex_rule(&self, entry: &Value) -> bool {
        let tool = plain(self.mcp_parts().unwrap_or_default().1);
        let mut rules = entry["tools"].as_object().into_iter().flatten();
        entry["default_tools_approval_mode"].is_string()
            || rules.any(|(name, rule)| plain(name) == tool && rule["approval_mode"].is_string())
    }

    /// The folders of the entry's gateway. A project's settings can move them through the
    /// environment, which this hook shares.
    fn home_of(&self, entry: &Value, kit: &Kit) -> Option<Home> {
        let launch = Launch::of(entry, Some(self.host.host()), &self.cwd, kit).ok()?;
        let (system, home) = (kit.platform.system, kit.platform.home.clone());
        Home::on(&Platform { system, home, variables: launch.env }).ok()
    }
}

/// Whether the Claude Code that runs this hook began before the last `install`, if it says. It takes
/// up a new hook at once, but keeps its unwrapped servers until it is restarted.
fn started_before_install(home: &Home, kit: &Kit) -> Option<bool> {
    let process: u32 = kit.platform.variable("CLAUDE_PID")?.to_str()?.parse().ok()?;
    let session = claude_folder(kit).join("sessions").join(format!("{process}.json"));
    let session: Value = serde_json::from_slice(&fs::read(session).ok()?).ok()?;
    let started = jiff::Timestamp::from_millisecond(session["startedAt"].as_i64()?).ok()?;
    Some(started < fs::read_to_string(last_install(home)).ok()?.parse().ok()?)
}
