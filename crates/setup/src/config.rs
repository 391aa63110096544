//! The policy file: one optional TOML file, in which any unknown key or bad rule is an error.
//! `docs/policy.md` describes each key.
#![allow(missing_docs)]

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::num::{NonZeroU16, NonZeroU32};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use guardrails_gate::policy::{Confirm, HostPattern, ServerPolicy, ToolPolicy};
use guardrails_gate::visible_lines;
use guardrails_relay::http::server;
use serde::Deserialize;

use guardrails_serve::settings::{Agent, Approver, Jwt, Name, Settings, Template};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// A PostgreSQL URL. Without it the state is in SQLite.
    database_url: Option<Template>,
    pub limits: Limits,
    pub servers: BTreeMap<String, Server>,
    pub serve: Settings,
    pub agents: BTreeMap<Name, Agent>,
    pub approvers: BTreeMap<Name, Approver>,
    pub jwt: Option<Jwt>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub message_bytes: usize,
    approval_wait_seconds: Option<u16>,
    // The rest are read by `serve` only.
    sessions: NonZeroU16,
    sessions_per_agent: NonZeroU16,
    idle_seconds: NonZeroU32,
    read_seconds: NonZeroU16,
    drain_seconds: u16,
    pub memory_bytes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_bytes: guardrails_relay::MAX_MESSAGE_BYTES,
            approval_wait_seconds: None,
            sessions: const { NonZeroU16::new(512).unwrap() },
            sessions_per_agent: const { NonZeroU16::new(384).unwrap() },
            idle_seconds: const { NonZeroU32::new(1800).unwrap() },
            // Longer than clients and load balancers keep an unused connection, so that they close it.
            read_seconds: const { NonZeroU16::new(120).unwrap() },
            // With the time to stop servers, it ends before the 30 seconds that Kubernetes allows.
            drain_seconds: 20,
            memory_bytes: 512 << 20,
        }
    }
}

impl Limits {
    /// The policy's own setting wins over `host_allows`, which `install` writes into each command.
    pub fn approval_wait(&self, host_allows: Option<u16>) -> Duration {
        let seconds = self.approval_wait_seconds.or(host_allows);
        seconds.map_or(guardrails_gate::APPROVAL_WAIT, |it| Duration::from_secs(it.into()))
    }

    fn read_time(&self) -> Duration {
        Duration::from_secs(self.read_seconds.get().into())
    }

    pub fn drain_time(&self) -> Duration {
        Duration::from_secs(self.drain_seconds.into())
    }

    pub fn endpoint(&self) -> server::Limits {
        server::Limits {
            message_bytes: self.message_bytes,
            read_time: self.read_time(),
            sessions: self.sessions.get().into(),
            sessions_per_agent: self.sessions_per_agent.get().into(),
            idle_time: Duration::from_secs(self.idle_seconds.get().into()),
        }
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Server {
    // The public fields are read by `serve` only.
    pub command: Option<Vec<String>>,
    pub env: BTreeMap<String, Template>,
    pub url: Option<Template>,
    pub headers: BTreeMap<String, Template>,
    pub desk: bool,
    pub tickets: Option<PathBuf>,
    confirm: Option<Confirm>,
    fence: Option<bool>,
    scan: Option<bool>,
    mask_credentials: Option<bool>,
    withhold_whole: Option<bool>,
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
            let hint = hint(message);
            let message = visible_lines(message);
            anyhow!("{}:{line}: {message}{}", path.display(), hint.unwrap_or_default())
        })
    }

    pub fn has_database_url(&self) -> bool {
        self.database_url.is_some()
    }

    pub fn database_url(&self) -> anyhow::Result<Option<String>> {
        self.database_url.as_ref().map(Template::fill).transpose().context("in database_url")
    }

    /// The rules for the server called `name`, on top of `defaults`.
    pub fn policy(&self, name: &str, defaults: ServerPolicy) -> anyhow::Result<ServerPolicy> {
        let Some(Server {
            confirm,
            fence,
            scan,
            mask_credentials,
            withhold_whole,
            hosts,
            tools,
            ..
        }) = self.servers.get(name).cloned()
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
        Ok(ServerPolicy {
            confirm: confirm.or(defaults.confirm),
            fence,
            scan,
            mask_credentials,
            withhold_whole: withhold_whole.or(defaults.withhold_whole),
            hosts,
            tools,
        })
    }
}

/// What to do about the unknown name in one of serde's messages, which lists the known ones after it.
fn hint(message: &str) -> Option<String> {
    let mut names = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let unknown = names.next()?;
    let is_in = |keys: &str| {
        message.starts_with("unknown field") && keys.split(' ').any(|key| key == unknown)
    };
    if is_in("tier roles local allow_when ask_when deny_when") {
        return Some(format!("; `{unknown}` belongs under [servers.NAME.tools.TOOL]"));
    }
    if is_in("confirm fence scan mask_credentials withhold_whole hosts tools") {
        return Some(format!("; `{unknown}` belongs under [servers.NAME]"));
    }
    if unknown == "servers" {
        return Some(
            "; an agent's `servers` belongs under a heading [agents.NAME] of its own".into(),
        );
    }
    let ranked = names.map(|name| (strsim::jaro_winkler(&unknown.to_lowercase(), name), name));
    let (_, nearest) =
        ranked.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(likeness, _)| *likeness > 0.7)?;
    Some(format!("; did you mean `{nearest}`?"))
}
