//! Finds the entry behind an MCP tool that a host is calling.

use std::collections::HashSet;

use serde_json::Value;

use super::HookHost::{ClaudeCode, Codex, Copilot, Gemini};
use super::ToolEvent;
use crate::entry;
use crate::kit::Kit;
use crate::locate::{ConfigFile, Role, Slot, known_files};

/// An entry that may be the one behind a tool.
pub struct Candidate {
    pub file: ConfigFile,
    pub entry: Value,
}

/// `name` as it stands in a tool's name.
pub fn plain(name: &str) -> String {
    name.replace(|c: char| !c.is_ascii_alphanumeric(), "_")
}

impl ToolEvent {
    /// Whether the tool is an MCP server's.
    pub fn is_mcp(&self) -> bool {
        self.mcp_server.is_some() || self.mcp_parts().is_some()
    }

    /// The name that the policy and releases go by. The host's own tools have the host's.
    pub fn server(&self) -> &str {
        let configured = self.mcp_server.as_ref().map(|server| server.name.as_str());
        configured.or(self.mcp_parts().map(|(server, _)| server)).unwrap_or(self.host.name())
    }

    /// Whether the call goes through `wrap`, which has guarded it. When in doubt this is `false`.
    pub fn is_wrapped(&self) -> bool {
        let Some(kit) = self.is_mcp().then(Kit::current).and_then(Result::ok) else { return false };
        if self.host == Gemini {
            let command = self.mcp_server.as_ref().and_then(|server| server.command.as_ref());
            return command.is_some_and(|command| *command == kit.binary);
        }
        let runs_kit = |it: &Candidate| entry::kit_command(&it.entry, &kit).is_some();
        self.candidates(&kit).is_some_and(|all| all.iter().all(runs_kit))
    }

    /// The server and the tool, as the tool's name has them. A name that could be split in two ways
    /// gives the longer server, so that a server `a` does not get the tools of `a__b`.
    pub(crate) fn mcp_parts(&self) -> Option<(&str, &str)> {
        match self.host {
            ClaudeCode | Codex => self.tool.strip_prefix("mcp__")?.rsplit_once("__"),
            Copilot => self.tool.rsplit_once('-'),
            Gemini => None,
        }
    }

    /// Every entry that could be the tool's server. `None` if there is none, or if a file that could
    /// hold one cannot be read.
    pub(crate) fn candidates(&self, kit: &Kit) -> Option<Vec<Candidate>> {
        let source = self.mcp_server.as_ref().and_then(|server| server.source.as_deref());
        let has_role = |file: &ConfigFile| match source {
            None => file.role != Role::Hooks,
            Some("user" | "local") => file.role == Role::Personal,
            Some("project") => file.role == Role::Shared,
            // A server from a plugin or an online account is in none of the files.
            Some(_) => false,
        };
        let is_it = |slot: &Slot| match &self.mcp_server {
            // The folder that a session began in is not known, so every project's entry counts.
            Some(server) => {
                server.name == slot.name && slot.project.is_some() == (source == Some("local"))
            }
            None => plain(&slot.name).trim_matches('_') == plain(self.server()).trim_matches('_'),
        };
        let depth = if matches!(source, Some("user" | "local")) { 1 } else { usize::MAX };
        let files = self.cwd.ancestors().take(depth).flat_map(|folder| known_files(kit, folder));
        let (mut seen, mut candidates) = (HashSet::new(), Vec::new());
        for file in files.filter(|file| file.host == Some(self.host.host()) && has_role(file)) {
            if !seen.insert(file.path.clone()) {
                continue;
            }
            let Some(text) = file.read().ok()? else { continue };
            // Claude Code's file can have megabytes, which the parser that keeps comments is slow on.
            let config = serde_json::from_str(&text).ok();
            let config = config.or_else(|| Some(file.parse(Some(&text)).ok()?.value().clone()))?;
            for slot in file.slots(&config).into_iter().filter(is_it) {
                let entry = config.pointer(&slot.pointer)?.clone();
                candidates.push(Candidate { file: file.clone(), entry });
            }
        }
        (!candidates.is_empty()).then_some(candidates)
    }
}
