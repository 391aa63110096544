//! Fills in placeholders such as `${TOKEN}`, as each host does before it starts a server.

use std::path::MAIN_SEPARATOR_STR;

use regex::Regex;

use crate::kit::Kit;
use crate::locate::Host;

/// Fills in the placeholders of one host.
pub struct Placeholders<'a> {
    /// `None` if the host takes every text as it is written.
    pattern: Option<Regex>,
    kit: &'a Kit,
}

impl<'a> Placeholders<'a> {
    pub fn of(host: Option<Host>, kit: &'a Kit) -> Self {
        let pattern = match host {
            Some(Host::ClaudeDesktop | Host::Codex | Host::Zed) => None,
            Some(Host::Gemini | Host::Copilot) => Some(r"\$\{([^}]+)\}|\$([A-Za-z_]\w*)"),
            Some(Host::Opencode) => Some(r"\{((?:env|file):[^}]+)\}"),
            _ => Some(r"\$\{([^}]+)\}"),
        };
        Self { pattern: pattern.and_then(|pattern| Regex::new(pattern).ok()), kit }
    }

    /// `text` as the host would pass it on, or why that is not known.
    pub fn fill(&self, text: &str) -> Result<String, String> {
        let (mut filled, mut done) = (String::new(), 0);
        for found in self.pattern.iter().flat_map(|pattern| pattern.captures_iter(text)) {
            let mut groups = found.iter().flatten();
            let (Some(whole), Some(inner)) = (groups.next(), groups.next()) else { continue };
            filled.push_str(&text[done..whole.start()]);
            filled.push_str(&self.value(inner.as_str())?);
            done = whole.end();
        }
        Ok(filled + &text[done..])
    }

    fn value(&self, placeholder: &str) -> Result<String, String> {
        let Kit { layout, project, platform, .. } = self.kit;
        let (name, default) = match placeholder.split_once(":-") {
            Some((name, default)) => (name, Some(default.as_ref())),
            None => (placeholder, None),
        };
        let value = match name.strip_prefix("env:").unwrap_or(name) {
            "userHome" => layout.home.as_os_str(),
            "workspaceFolder" => project.as_os_str(),
            "workspaceFolderBasename" => project.file_name().unwrap_or_default(),
            "pathSeparator" | "/" => MAIN_SEPARATOR_STR.as_ref(),
            name if name.contains(':') => return Err(format!("only the host can fill in {name}")),
            name => platform
                .variable(name)
                .or(default)
                .ok_or_else(|| format!("it uses the variable {name}, which is not set here"))?,
        };
        Ok(value.to_string_lossy().into())
    }
}
