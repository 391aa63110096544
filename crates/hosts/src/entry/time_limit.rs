//! Lets a call wait for a person for as long as its host allows.

use serde_json::{Value, json};

use super::claude_settings;
use crate::Entry;
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, Role};

/// Claude Code gives up on a local server that has been silent for this many seconds.
const CLAUDE_IDLE_LIMIT: f64 = 1800.0;
/// Zed ignores any more seconds than this.
const ZED_HIGHEST_LIMIT: f64 = 600.0;
const LONGEST_WAIT: f64 = 1500.0;

/// The key in an entry that limits how long a call may take.
struct Setting {
    key: &'static str,
    units_in_a_second: u32,
    /// What `install` sets it to. The numbers are odd so that `uninstall` can tell them from the
    /// user's own, even without a backup.
    seconds: u32,
}

impl Setting {
    /// Claude Code's `timeout` is not here. Its default is 28 hours, so any value would lower it.
    fn of(host: Host) -> Option<Self> {
        let (key, units_in_a_second, seconds) = match host {
            Host::Codex => ("tool_timeout_sec", 1, 1801),
            Host::Gemini | Host::Copilot | Host::Opencode => ("timeout", 1000, 1801),
            Host::Zed => ("timeout", 1, 599),
            _ => return None,
        };
        Some(Self { key, units_in_a_second, seconds })
    }

    fn ours(&self) -> Value {
        json!(self.seconds * self.units_in_a_second)
    }
}

/// Raises the host's limit in `entry`, unless the user has chosen one. Returns the seconds to hold
/// a call for, if the limit is known. A sixth of the limit is left for the call itself.
pub fn raise(name: &str, entry: &mut Entry, file: &ConfigFile, kit: &Kit) -> Option<u16> {
    let limit = match file.host? {
        Host::ClaudeCode => claude_limit(entry, kit),
        Host::Opencode if is_second_format(name, entry, &kit.settings(&file.path)) => return None,
        host => {
            let setting = Setting::of(host)?;
            let chosen = entry.get(setting.key).filter(|limit| !limit.is_null()).cloned();
            let limit = chosen.or_else(|| limit_for_all_servers(file, kit)).unwrap_or_else(|| {
                entry.insert(setting.key.into(), setting.ours());
                setting.ours()
            });
            let seconds = limit.as_f64()? / f64::from(setting.units_in_a_second);
            if host == Host::Zed { seconds.min(ZED_HIGHEST_LIMIT) } else { seconds }
        }
    };
    (limit > 0.0).then_some((limit * 5.0 / 6.0).min(LONGEST_WAIT) as u16)
}

/// Undoes [`raise`]. `original` is the entry in a backup.
pub fn restore(entry: &mut Entry, original: Option<&Entry>, host: Option<Host>) {
    let Some(setting) = host.and_then(Setting::of) else { return };
    if entry.get(setting.key) == Some(&setting.ours()) {
        match original.and_then(|original| original.get(setting.key)) {
            Some(value) => entry.insert(setting.key.into(), value.clone()),
            None => entry.shift_remove(setting.key),
        };
    }
}

/// The limit that the user set once for every server, in this file or in their own.
fn limit_for_all_servers(file: &ConfigFile, kit: &Kit) -> Option<Value> {
    let pointers: &[_] = match file.host? {
        Host::Zed => &["/context_server_timeout"],
        Host::Opencode => &["/experimental/mcp_timeout", "/mcp/timeout/execution"],
        _ => return None,
    };
    let others = crate::locate::known_files(kit, &kit.project);
    let others =
        others.iter().filter(|other| other.host == file.host && other.role != Role::Shared);
    [file].into_iter().chain(others).find_map(|file| {
        let settings = kit.settings(&file.path);
        pointers.iter().find_map(|pointer| settings.pointer(pointer).cloned())
    })
}

fn claude_limit(entry: &Entry, kit: &Kit) -> f64 {
    // Claude Code ignores a limit under a second, and takes 0 to mean none.
    let seconds = |milliseconds: f64| Some(milliseconds / 1000.0).filter(|seconds| *seconds >= 1.0);
    let variable = |name| seconds(claude_settings::variable(name, kit)?.trim().parse().ok()?);
    let own = entry.get("timeout").and_then(Value::as_f64).and_then(seconds);
    [own.or_else(|| variable("MCP_TOOL_TIMEOUT")), variable("CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT")]
        .into_iter()
        .flatten()
        .fold(CLAUDE_IDLE_LIMIT, f64::min)
}

/// Whether the entry is in OpenCode's second format, where a number as `timeout` is invalid.
fn is_second_format(name: &str, entry: &Entry, config: &Value) -> bool {
    config["mcp"]["servers"][name].is_object()
        || ["disabled", "codemode"].into_iter().any(|key| entry.contains_key(key))
}
