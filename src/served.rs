//! The policy's servers, and how each is started for an agent.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, bail, ensure};
use guardrails_desk::Desk;
use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::{Gateway, Secrets, visible};
use guardrails_relay::stdio::{self, Launch};
use guardrails_relay::{Allowance, Connection, Upstream};
use guardrails_serve::Starter;
use guardrails_setup::Setup;
use guardrails_setup::config::Server;
use url::Url;

use crate::commands::desk;
use guardrails_hosts::home::Home;
use guardrails_relay::remote::{self, Remote};
use guardrails_serve::settings::Name;

/// All that a server inherits: what it takes to find and start programs.
const INHERITED: &[&str] =
    if cfg!(windows) { &["PATH", "PATHEXT", "SYSTEMROOT"] } else { &["PATH"] };

/// A process that logs faster would hold up the others, since all share the gateway's log.
const LOG_LINES_A_SECOND: u32 = 200;

/// Where a server's tools come from.
enum Source {
    Command(Launch),
    Remote(Url, Remote),
    /// Each agent has a desk of its own, which outlives its sessions.
    Desk {
        tickets: Option<PathBuf>,
        by_agent: Mutex<HashMap<String, Desk>>,
    },
}

/// The way to start each server, by name. The secrets of all are masked for each, since a server
/// that reads files can read the others' environments.
pub fn starters(setup: &Arc<Setup>) -> anyhow::Result<BTreeMap<String, Starter>> {
    let Setup { config, home, .. } = &**setup;
    ensure!(
        !config.servers.is_empty(),
        "the policy names no server; add one, as in\n\n  [servers.desk]\n  desk = true"
    );
    let mut secrets = Vec::from_iter(config.database_url()?.map(|url| (String::new(), url)));
    let sources = config.servers.iter().map(|(name, server)| {
        let name = Name::try_from(name.clone()).map_err(|why| anyhow!("in [servers], {why}"))?;
        let source = Source::new(server, home, &mut secrets);
        let source = source.with_context(|| format!("in [servers.{}]", name.0))?;
        Ok((name, source))
    });
    let sources: Vec<_> = sources.collect::<anyhow::Result<_>>()?;
    let secrets = Secrets::new(secrets);
    let starters = sources.into_iter().map(|(Name(name), source)| {
        (name.clone(), source.starter(name, setup.clone(), secrets.clone()))
    });
    Ok(starters.collect())
}

impl Source {
    fn new(
        server: &Server,
        home: &Home,
        secrets: &mut Vec<(String, String)>,
    ) -> anyhow::Result<Self> {
        let Server { command, url, desk, env, headers, tickets, .. } = server;
        ensure!(env.is_empty() || command.is_some(), "`env` is for a server with a `command`");
        ensure!(headers.is_empty() || url.is_some(), "`headers` is for a server with a `url`");
        ensure!(tickets.is_none() || *desk, "`tickets` is for a server with `desk = true`");
        match (command, url, desk) {
            (Some(command), None, false) => {
                ensure!(!command.is_empty(), "`command` is empty");
                let inherited =
                    INHERITED.iter().filter_map(|&k| Some((k.into(), std::env::var_os(k)?)));
                let mut environment: Vec<(OsString, OsString)> = inherited.collect();
                for (name, value) in env {
                    let value = value
                        .fill_noting(|name, value| secrets.push((name.into(), value.into())))
                        .with_context(|| format!("env.{}", visible(name)))?;
                    secrets.push((name.clone(), value.clone()));
                    environment.push((name.into(), value.into()));
                }
                secrets.extend(Secrets::options(command));
                let command = command.iter().map(OsString::from).collect();
                Ok(Self::Command(Launch { command, environment: Some(environment) }))
            }
            (None, Some(url), false) => {
                let url = url.fill_noting(|name, value| secrets.push((name.into(), value.into())));
                let url = remote::parse_url(&url.context("url")?)?;
                let headers = headers.iter().map(|(name, value)| {
                    // Whatever its name, a header's value is kept out of the file for a reason.
                    let value = value
                        .fill_noting(|_, value| secrets.push(("SECRET".into(), value.into())))
                        .with_context(|| format!("headers.{}", visible(name)))?;
                    Ok((name.clone(), value.trim().into()))
                });
                let remote =
                    Remote::new(&url, headers.collect::<anyhow::Result<_>>()?, &home.state)?;
                secrets.extend(remote.secrets());
                Ok(Self::Remote(url, remote))
            }
            (None, None, true) => {
                Desk::open(tickets.as_deref())?;
                Ok(Self::Desk { tickets: tickets.clone(), by_agent: Mutex::default() })
            }
            _ => bail!("give exactly one of `command`, `url` and `desk = true`"),
        }
    }

    /// What an endpoint calls for each new session.
    fn starter(self, name: String, setup: Arc<Setup>, secrets: Secrets) -> Starter {
        Arc::new(move |agent, allowance| {
            let (gateway, defaults) = self.gateway(&name);
            let gateway = setup.configure(gateway, defaults).map_err(io::Error::other)?;
            let log = log(name.clone(), agent.into(), secrets.clone());
            Ok((gateway.with_secrets(secrets.clone()), self.connect(agent, allowance, log)?))
        })
    }

    fn gateway(&self, name: &str) -> (Gateway<Upstream>, ServerPolicy) {
        match self {
            Self::Command(launch) => {
                let words: Vec<_> = launch.command.iter().map(|w| w.to_string_lossy()).collect();
                (Gateway::in_front_of(name, &words.join("\0"), Upstream), ServerPolicy::default())
            }
            Self::Remote(url, _) => {
                (Gateway::in_front_of(name, url.as_str(), Upstream), ServerPolicy::default())
            }
            Self::Desk { .. } => {
                let gateway = Gateway::in_front_of(name, "", Upstream);
                (gateway.with_declared(guardrails_desk::tools()), guardrails_desk::policy())
            }
        }
    }

    fn connect(
        &self,
        agent: &str,
        limit: Allowance,
        log: impl FnMut(&str) + Send + 'static,
    ) -> io::Result<Connection> {
        match self {
            Self::Command(launch) => stdio::spawn_logged(launch, limit, log),
            Self::Remote(_, remote) => Ok(remote.connect(limit)),
            Self::Desk { tickets, by_agent } => {
                let mut desks = by_agent.lock().unwrap_or_else(PoisonError::into_inner);
                if !desks.contains_key(agent) {
                    let desk = Desk::open(tickets.as_deref()).map_err(io::Error::other)?;
                    desks.insert(agent.into(), desk);
                }
                Ok(desk::connect(desks[agent].clone(), limit))
            }
        }
    }
}

/// Makes a process's own lines fields of ours, so that they can neither forge one nor leak a secret.
fn log(server: String, agent: String, secrets: Secrets) -> impl FnMut(&str) + Send {
    let (mut second, mut lines) = (Instant::now(), 0);
    move |line| {
        if second.elapsed() > Duration::from_secs(1) {
            (second, lines) = (Instant::now(), 0);
        }
        lines += 1;
        if lines <= LOG_LINES_A_SECOND {
            let masked = secrets.masked(line);
            let line = visible(&masked);
            tracing::info!(server, agent, %line, "a server logged");
        } else if lines == LOG_LINES_A_SECOND + 1 {
            tracing::warn!(server, agent, "a server logs too fast; dropping lines for a second");
        }
    }
}
