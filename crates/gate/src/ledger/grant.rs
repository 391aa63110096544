//! Standing permissions that a person gave to an agent.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Approval, DAY, Decision, Event, Ledger, Record, Transaction};
use crate::json::digest;
use crate::store::Result;
use crate::visible;

/// Lets some calls run unasked. It lapses when its tool's pin changes, and pauses while its agent
/// is suspect.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grant {
    /// Short, and the same for the same permission.
    pub id: String,
    /// Who holds it.
    pub agent: String,
    /// The server of the call that it was given on.
    pub server: String,
    pub(crate) server_id: String,
    /// The tool of that call.
    pub tool: String,
    pub(crate) pin: String,
    /// What it allows.
    pub scope: Scope,
    /// Who gave it.
    pub by: String,
    /// When it ends.
    pub expires: Timestamp,
}

/// What a [`Grant`] allows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Scope {
    /// The tool, with any arguments.
    Tool,
    /// The tool, as if it were annotated read-only.
    ReadOnly,
    /// Links to this host, through any of the agent's tools.
    Host(String),
}

impl Scope {
    fn lifetime(&self) -> SignedDuration {
        match self {
            Self::Tool => SignedDuration::from_hours(1),
            Self::ReadOnly => 365 * DAY,
            Self::Host(_) => 30 * DAY,
        }
    }
}

impl Record for Grant {
    const KIND: &'static str = "grant";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(self.scope.lifetime())
    }
}

impl Grant {
    pub(super) fn new(approval: &Approval, scope: Scope, by: &str) -> Self {
        let Approval { agent, server, server_id, tool, pin, .. } = approval.clone();
        let id = match &scope {
            Scope::Tool => digest(&[&agent, &server_id, &tool]),
            Scope::ReadOnly => digest(&[&agent, &server_id, &tool, "read-only"]),
            Scope::Host(host) => digest(&[&agent, host]),
        };
        let (id, expires) = (id[..12].into(), Timestamp::now() + scope.lifetime());
        Self { id, agent, server, server_id, tool, pin, scope, by: by.into(), expires }
    }

    fn key(&self) -> String {
        format!("{}/{}", digest(&[&self.agent]), self.id)
    }
}

impl fmt::Display for Grant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (server, tool) = (visible(&self.server), visible(&self.tool));
        match &self.scope {
            Scope::Tool => write!(f, "{server}/{tool} with any arguments"),
            Scope::ReadOnly => write!(f, "{server}/{tool} as read-only"),
            Scope::Host(host) => write!(f, "links to {}", visible(host)),
        }
    }
}

impl Ledger {
    /// Every agent's grants, paused ones included.
    pub async fn grants(&self) -> Result<Vec<Grant>> {
        self.list("").await
    }

    /// Ends a grant.
    pub async fn revoke(&self, grant: &Grant, by: &str) -> Result<()> {
        loop {
            let mut transaction = self.begin();
            transaction.revoke(grant, by).await?;
            if transaction.commit().await? {
                return Ok(());
            }
        }
    }

    /// The grants that are in force for `agent`.
    pub(crate) async fn active_grants(&self, agent: &str) -> Result<Vec<Grant>> {
        let grants = self.list(&digest(&[agent])).await?;
        let paused = !grants.is_empty() && self.suspicion(agent).await?.is_some();
        Ok(if paused { Vec::new() } else { grants })
    }
}

impl Transaction<'_> {
    pub(super) async fn grant(&mut self, grant: Grant) -> Result<()> {
        self.get::<Grant>(&grant.key()).await?;
        self.set(&grant.key(), &grant)
    }

    pub(super) async fn revoke(&mut self, grant: &Grant, by: &str) -> Result<()> {
        if self.get::<Grant>(&grant.key()).await?.is_some() {
            self.remove::<Grant>(&grant.key());
            let Grant { agent, server, tool, .. } = grant;
            self.record(
                Event::new(agent, server, tool, Decision::Revoked, &grant.to_string()).by(by),
            );
        }
        Ok(())
    }
}
