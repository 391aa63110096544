//! Standing permissions that a person gave to an agent.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::pin::Pins;
use super::{DAY, Decision, Event, Ledger, Record, Transaction};
use crate::json::{digest, digest_value};
use crate::store::Result;
use crate::targets::Allowed;
use crate::visible;

/// How long a grant lasts, unless the person says otherwise.
pub const GRANT_TIME: SignedDuration = SignedDuration::from_hours(30 * 24);

/// Whether a person may give a grant for this long: at most 365 days.
pub fn is_grant_time(time: &SignedDuration) -> bool {
    time.is_positive() && *time <= 365 * DAY
}

/// Lets some of an agent's calls run unasked.
///
/// Each answer is stored as a part of its own, so that allowing one more target prolongs no other.
/// The parts that have one id are read as one grant.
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
        /// How long each target was given for.
        time: SignedDuration,
        /// Tells a stored part from the grant's others.
        part: String,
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
        let part = digest(&[&serde_json::to_string(&allowance).unwrap_or_default()]);
        Self {
            id,
            agent: agent.into(),
            server: server.into(),
            server_id: server_id.into(),
            tool: allowance.name.clone(),
            pin: String::new(),
            scope: Scope::Targets { allowance, time, part },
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
                tools.any(|(name, pin)| allowance.tools.contains(name) && pin.is_held())
            }
            Scope::Tool | Scope::ReadOnly => tools.any(|(name, pin)| {
                let pinned = || serde_json::from_str(pin.pinned_for(&self.agent)?).ok();
                let is_same = || pinned().is_some_and(|pinned| digest_value(&pinned) == self.pin);
                *name == self.tool && (pin.offer.is_some() || !is_same())
            }),
            Scope::Host(_) => false,
        }
    }

    /// Takes in another of its parts, which ends no earlier.
    fn join(&mut self, later: Self) {
        self.expires = later.expires;
        if let (Scope::Targets { allowance, .. }, Scope::Targets { allowance: more, .. }) =
            (&mut self.scope, later.scope)
        {
            allowance.join(more);
        }
    }

    /// Keeps the targets that pass `keep`, and returns whether any is left.
    fn retain(&mut self, keep: impl Fn(&Allowed) -> bool) -> bool {
        let Scope::Targets { allowance, .. } = &mut self.scope else { return false };
        allowance.targets.retain(keep);
        !allowance.targets.is_empty()
    }

    /// What the keys of all its parts begin with.
    fn prefix(&self) -> String {
        format!("{}/{}", digest(&[&self.agent]), self.id)
    }

    fn key(&self) -> String {
        match &self.scope {
            Scope::Targets { part, .. } => format!("{}/{part}", self.prefix()),
            _ => self.prefix(),
        }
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
        let mut parts: Vec<Grant> = self.list("").await?;
        parts.sort_by(|a, b| (&a.id, a.expires).cmp(&(&b.id, b.expires)));
        let mut grants: Vec<Grant> = Vec::new();
        for part in parts {
            match grants.last_mut().filter(|grant| grant.id == part.id) {
                Some(grant) => grant.join(part),
                None => grants.push(part),
            }
        }
        grants.sort_by(|a, b| (&a.agent, &a.server).cmp(&(&b.agent, &b.server)));
        Ok(grants)
    }

    /// Gives a grant that no question offered, as for an unattended run.
    pub async fn allow(&self, grant: &Grant) -> Result<()> {
        loop {
            let mut transaction = self.begin();
            transaction.allow(grant).await?;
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
        let is_ended = |allowed: &Allowed| target.is_none_or(|id| allowed.id() == id);
        let mut ended = grant.clone();
        if !ended.retain(is_ended) && target.is_some() {
            return Ok(None);
        }
        loop {
            let (mut transaction, parts) =
                (self.begin(), self.list::<Grant>(&grant.prefix()).await?);
            if parts.is_empty() {
                return Ok(None);
            }
            for key in parts.into_iter().map(|part| part.key()) {
                let Some(mut part) = transaction.get::<Grant>(&key).await? else { continue };
                let is_bare = part.allowance().is_some_and(|it| it.targets.is_empty());
                match part.retain(|it| !is_ended(it)) || is_bare && target.is_some() {
                    true => transaction.set(&key, &part)?,
                    false => transaction.remove::<Grant>(&key),
                }
            }
            transaction.record(grant.event(Decision::Revoked, &ended.to_string(), by));
            if transaction.commit().await? {
                return Ok(Some(ended.to_string()));
            }
        }
    }

    /// The parts of the grants of `agent`, and whether they are paused.
    pub(crate) async fn grants_of(&self, agent: &str) -> Result<(Vec<Grant>, bool)> {
        let grants = self.list(&digest(&[agent])).await?;
        let are_paused = !grants.is_empty() && self.suspicion(agent).await?.is_some();
        Ok((grants, are_paused))
    }
}

impl Transaction<'_> {
    pub(super) async fn allow(&mut self, grant: &Grant) -> Result<()> {
        self.record(grant.event(Decision::Granted, &grant.to_string(), &grant.by));
        self.grant(grant).await
    }

    pub(super) async fn grant(&mut self, grant: &Grant) -> Result<()> {
        // Giving the same again renews it, and a record is read before it is replaced.
        self.get::<Grant>(&grant.key()).await?;
        self.set(&grant.key(), grant)
    }
}
