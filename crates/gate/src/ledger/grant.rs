//! Standing permissions that a person gave to an agent.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::pin::Pins;
use super::{DAY, Decision, Event, Ledger, Record, Transaction};
use crate::json::{digest, digest_value};
use crate::store::Result;
use crate::visible;

/// How long a grant lasts, unless the person says otherwise.
pub const GRANT_TIME: SignedDuration = SignedDuration::from_hours(30 * 24);
/// Past this many targets in one grant, the oldest go.
const MAX_TARGETS: usize = 1000;

/// Lets some of an agent's calls run unasked.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Short, and the same for the same permission.
    pub id: String,
    /// Who holds it.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// Empty if it is for whichever server has that name.
    pub(crate) server_id: String,
    /// The tool of the call that it was first given on, if there was one.
    pub tool: String,
    /// The definition that a [`Scope::Tool`] or [`Scope::ReadOnly`] is tied to.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) pin: String,
    /// What it allows.
    pub scope: Scope,
    /// Who gave it.
    pub by: String,
    /// When the last of it ends.
    pub expires: Timestamp,
}

/// What a [`Grant`] allows. Only `Targets` is given now. The others are in stored format 1, and run
/// out as they were given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// Calls that land on allowed targets.
    #[non_exhaustive]
    Targets {
        /// The tools and the targets.
        allowance: Allowance,
        /// When each target ends, so that allowing one more prolongs no other.
        ends: Vec<Timestamp>,
        /// How long each was given for.
        time: SignedDuration,
    },
    /// The tool, with any arguments.
    Tool,
    /// The tool, as if it were annotated read-only.
    ReadOnly,
    /// Links to this host, through any of the agent's tools.
    Host(String),
}

/// Whether a grant is in force.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum GrantState {
    /// It is.
    Active,
    /// Not while its agent is suspect.
    Paused,
    /// Its tool has changed. A grant of targets is in force again once a person accepts the change.
    Lapsed,
}

impl fmt::Display for GrantState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Record for Grant {
    const KIND: &'static str = "grant";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(match self.scope {
            Scope::Targets { time, .. } => time,
            Scope::Tool => SignedDuration::from_hours(1),
            Scope::ReadOnly => 365 * DAY,
            Scope::Host(_) => 30 * DAY,
        })
    }

    fn end(&self) -> Timestamp {
        self.expires
    }
}

impl Grant {
    /// A grant for whichever server is called `server`, from now on for `time`.
    pub fn new(
        agent: &str,
        server: &str,
        allowance: Allowance,
        time: SignedDuration,
        by: &str,
    ) -> Self {
        Self::for_server(agent, (server, ""), allowance, time, by)
    }

    pub(super) fn for_server(
        agent: &str,
        (server, server_id): (&str, &str),
        allowance: Allowance,
        time: SignedDuration,
        by: &str,
    ) -> Self {
        // What each approver gave stays apart, so that it can end with their office.
        let terms = format!("{time} {}", allowance.is_for_links);
        let id = digest(&[agent, server, server_id, &allowance.name, &terms, by])[..12].into();
        let expires = Timestamp::now().checked_add(time).unwrap_or(Timestamp::MAX);
        let (tool, ends) = (allowance.name.clone(), vec![expires; allowance.targets.len()]);
        Self {
            id,
            agent: agent.into(),
            server: server.into(),
            server_id: server_id.into(),
            tool,
            pin: String::new(),
            scope: Scope::Targets { allowance, ends, time },
            by: by.into(),
            expires,
        }
    }

    /// Its tools and targets, unless it is from stored format 1.
    pub fn allowance(&self) -> Option<&Allowance> {
        match &self.scope {
            Scope::Targets { allowance, .. } => Some(allowance),
            _ => None,
        }
    }

    pub(crate) fn is_for_server(&self, name: &str, id: &str) -> bool {
        self.server_id == id || self.server_id.is_empty() && self.server == name
    }

    /// Whether a change to a tool keeps it from counting. `pins` are every server's.
    pub(super) fn has_lapsed(&self, pins: &[Pins]) -> bool {
        let servers = pins.iter().filter(|it| {
            self.is_for_server(&it.server, &it.server_id) || it.command_id == self.server_id
        });
        let mut tools = servers.flat_map(|server| &server.tools);
        match &self.scope {
            Scope::Targets { allowance, .. } => {
                tools.any(|(name, pin)| allowance.tools.contains(name) && pin.offer.is_some())
            }
            Scope::Tool | Scope::ReadOnly => tools.any(|(name, pin)| {
                let pinned = || serde_json::from_str(pin.pinned_for(&self.agent)?).ok();
                let is_same = || pinned().is_some_and(|pinned| digest_value(&pinned) == self.pin);
                *name == self.tool && (pin.offer.is_some() || !is_same())
            }),
            Scope::Host(_) => false,
        }
    }

    /// Keeps the targets that pass `keep`, which is given each one's index.
    fn retain(&mut self, keep: impl Fn(usize, &Allowance, Timestamp) -> bool) {
        if let Scope::Targets { allowance, ends, .. } = &mut self.scope {
            let kept: Vec<_> = (0..).zip(&*ends).map(|(i, end)| keep(i, allowance, *end)).collect();
            let (mut for_targets, mut for_ends) = (kept.iter(), kept.iter());
            allowance.targets.retain(|_| for_targets.next() == Some(&true));
            ends.retain(|_| for_ends.next() == Some(&true));
        }
    }

    /// Takes over the targets of `earlier`, which has the same id.
    fn add_to(&mut self, mut earlier: Self) {
        let Scope::Targets { allowance, ends, .. } = &mut self.scope else { return };
        let (now, room) = (Timestamp::now(), MAX_TARGETS.saturating_sub(ends.len()));
        earlier.retain(|index, old, end| {
            let is_renewed = allowance.targets.contains(&old.targets[index]);
            end > now && !is_renewed && old.targets.len() - index <= room
        });
        let Scope::Targets { allowance: old, ends: old_ends, .. } = earlier.scope else { return };
        allowance.targets.splice(..0, old.targets);
        ends.splice(..0, old_ends);
        allowance.has_content |= old.has_content;
        allowance.always_given.retain(|argument| old.always_given.contains(argument));
    }

    fn key(&self) -> String {
        format!("{}/{}", digest(&[&self.agent]), self.id)
    }

    fn event(&self, decision: Decision, what: &str, by: &str) -> Event {
        Event::new(&self.agent, &self.server, &self.tool, decision, what).by(by)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (server, tool) = (visible(&self.server), visible(&self.tool));
        match &self.scope {
            Scope::Targets { allowance, .. } => write!(f, "{server}: {allowance}"),
            Scope::Tool => write!(f, "{server}/{tool} with any arguments"),
            Scope::ReadOnly => write!(f, "{server}/{tool} as read-only"),
            Scope::Host(host) => write!(f, "links to {}", visible(host)),
        }
    }
}

impl Ledger {
    /// Every agent's grants, whatever their state.
    pub async fn grants(&self) -> Result<Vec<Grant>> {
        self.grants_under("").await
    }

    /// Gives a grant that no question offered, as for an unattended run.
    pub async fn allow(&self, grant: &Grant) -> Result<()> {
        loop {
            let mut transaction = self.begin();
            transaction.record(grant.event(Decision::Granted, &grant.to_string(), &grant.by));
            transaction.grant(grant.clone()).await?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// Ends a grant, or just its target that has this [`id`](crate::targets::Allowed::id). Returns
    /// what was ended, or `None` if there is no such thing.
    pub async fn revoke(
        &self,
        grant: &Grant,
        target: Option<&str>,
        by: &str,
    ) -> Result<Option<String>> {
        loop {
            let (mut transaction, key) = (self.begin(), grant.key());
            let Some(mut rest) = transaction.get::<Grant>(&key).await? else { return Ok(None) };
            let mut ended = rest.clone();
            let is_ended = |index: usize, all: &Allowance| {
                target.is_none_or(|id| all.targets[index].id() == id)
            };
            ended.retain(|index, all, _| is_ended(index, all));
            rest.retain(|index, all, _| !is_ended(index, all));
            let has_targets =
                |grant: &Grant| grant.allowance().is_some_and(|it| !it.targets.is_empty());
            if target.is_some() && !has_targets(&ended) {
                return Ok(None);
            }
            match has_targets(&rest) {
                true => transaction.set(&key, &rest)?,
                false => transaction.remove::<Grant>(&key),
            }
            transaction.record(grant.event(Decision::Revoked, &ended.to_string(), by));
            if transaction.commit().await? {
                return Ok(Some(ended.to_string()));
            }
        }
    }

    /// The grants of `agent`, unless they are paused.
    pub(crate) async fn active_grants(&self, agent: &str) -> Result<Vec<Grant>> {
        let grants = self.grants_under(&digest(&[agent])).await?;
        let paused = !grants.is_empty() && self.suspicion(agent).await?.is_some();
        Ok(if paused { Vec::new() } else { grants })
    }

    async fn grants_under(&self, prefix: &str) -> Result<Vec<Grant>> {
        let (mut grants, now) = (self.list::<Grant>(prefix).await?, Timestamp::now());
        grants.iter_mut().for_each(|grant| grant.retain(|_, _, end| end > now));
        Ok(grants)
    }
}

impl Transaction<'_> {
    pub(super) async fn grant(&mut self, mut grant: Grant) -> Result<()> {
        if let Some(earlier) = self.get(&grant.key()).await? {
            grant.add_to(earlier);
        }
        self.set(&grant.key(), &grant)
    }
}
