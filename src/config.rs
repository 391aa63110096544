//! The policy file: one optional TOML file, in which any unknown key or bad rule is an error.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use guardrails_gate::policy::{Confirm, HostPattern, ServerPolicy, ToolPolicy};
use guardrails_gate::visible_lines;
use serde::Deserialize;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A PostgreSQL URL. Without it the state is in SQLite.
    pub database_url: Option<String>,
    pub limits: Limits,
    pub servers: BTreeMap<String, Server>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: usize,
    approval_wait_seconds: u16,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: guardrails_relay::MAX_MESSAGE_BYTES,
            approval_wait_seconds: guardrails_gate::APPROVAL_WAIT.as_secs() as u16,
        }
    }
}

impl Limits {
    pub fn approval_wait(&self) -> Duration {
        Duration::from_secs(self.approval_wait_seconds.into())
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    /// Read by `serve` only.
    pub command: Option<Vec<String>>,
    /// Read by `serve` only.
    pub url: Option<String>,
    confirm: Option<Confirm>,
    fence: Option<bool>,
    scan: Option<bool>,
    hosts: Vec<HostPattern>,
    tools: BTreeMap<String, ToolPolicy>,
}

impl Config {
    /// Reads the file. A missing one is the default policy, unless it is `required`.
    pub fn load(path: &Path, required: bool) -> anyhow::Result<Self> {
        let text = match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && !required => String::new(),
            Err(error) if error.kind() == ErrorKind::InvalidData => {
                bail!("the policy {} is not UTF-8; save it as UTF-8", path.display())
            }
            read => read.with_context(|| format!("cannot read the policy {}", path.display()))?,
        };
        toml::from_str(&text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start)).unwrap_or_default();
            let (line, message) = (before.matches('\n').count() + 1, error.message().trim_end());
            let hint = suggestion(message).map(|name| format!("; did you mean `{name}`?"));
            let message = visible_lines(message);
            anyhow!("{}:{line}: {message}{}", path.display(), hint.unwrap_or_default())
        })
    }

    /// The rules for the server called `name`, on top of `defaults`.
    pub fn policy(&self, name: &str, defaults: ServerPolicy) -> anyhow::Result<ServerPolicy> {
        let Some(Server { confirm, fence, scan, hosts, tools, .. }) =
            self.servers.get(name).cloned()
        else {
            // Running without the rules that were meant for it would be the worse surprise.
            if let Some(near) = self.servers.keys().find(|key| key.eq_ignore_ascii_case(name)) {
                bail!(
                    "the policy has [servers.{near}] but this server is `{name}`; make the case agree"
                );
            }
            return Ok(defaults);
        };
        let hosts = if hosts.is_empty() { defaults.hosts } else { hosts };
        Ok(ServerPolicy { confirm: confirm.or(defaults.confirm), fence, scan, hosts, tools })
    }
}

/// The nearest of the names that serde lists after an unknown one.
fn suggestion(message: &str) -> Option<&str> {
    let mut names = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let unknown = names.next()?.to_lowercase();
    let ranked = names.map(|name| (strsim::jaro_winkler(&unknown, name), name));
    ranked
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .filter(|(likeness, _)| *likeness > 0.7)
        .map(|best| best.1)
}
