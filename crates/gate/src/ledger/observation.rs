//! A trial week in which an agent's calls all run and its results all pass, and the grants that
//! would have spared the questions are noted.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::grant::{GRANT_TIME, Grant};
use super::{DAY, Decision, Event, Ledger, Record};
use crate::json::digest;
use crate::store::Result;

const WEEK: SignedDuration = SignedDuration::from_hours(7 * 24);
/// The most proposals that are kept for one agent.
const MAX_PROPOSALS: usize = 500;

/// An agent that is observed, and not yet protected.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Observation {
    /// The agent.
    pub agent: String,
    /// When protection starts by itself.
    pub until: Timestamp,
    /// Who chose it.
    pub by: String,
}

impl Record for Observation {
    const KIND: &'static str = "observation";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(WEEK)
    }
}

impl std::fmt::Display for Observation {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (agent, until) = (crate::visible(&self.agent), self.until.strftime("%F %R UTC"));
        write!(f, "Only observing {agent}: nothing asks or is withheld until {until}.")
    }
}

/// The grant that a question would have offered, had its agent been protected.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Proposal {
    /// Who would hold it.
    pub agent: String,
    /// The server's name.
    pub server: String,
    pub(crate) server_id: String,
    /// What it would allow.
    pub allowance: Allowance,
    /// How many calls would have offered it.
    pub calls: u64,
    /// What suggested, at the first of them, that a stranger was behind it.
    pub evidence: Vec<String>,
}

impl Record for Proposal {
    const KIND: &'static str = "proposal";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(30 * DAY)
    }
}

impl Proposal {
    pub(super) fn key(&self) -> String {
        let allowance = serde_json::to_string(&self.allowance).unwrap_or_default();
        format!("{}/{}", digest(&[&self.agent]), digest(&[&self.server_id, &allowance]))
    }
}

impl Ledger {
    /// Only observes `agent` for a week from now. Other agents stay protected.
    pub async fn observe(&self, agent: &str, by: &str) -> Result<Observation> {
        let (until, key) = (Timestamp::now() + WEEK, digest(&[agent]));
        let observation = Observation { agent: agent.into(), until, by: by.into() };
        let event = Event::new(agent, "", "", Decision::Observed, "protection is off for a week");
        self.record(event.by(by), true).await?;
        self.update(&key, |_| observation.clone()).await.map(|_| observation)
    }

    /// Starts protecting `agent` now. Returns whether it was observed.
    pub async fn stop_observing(&self, agent: &str, by: &str) -> Result<bool> {
        let was_observed = self.take(&digest(&[agent]), |_: &Observation| true).await?.is_some();
        if was_observed {
            let event = Event::new(agent, "", "", Decision::Observed, "protection is on");
            self.record(event.by(by), true).await?;
        }
        Ok(was_observed)
    }

    /// When protection starts for `agent`, if it is only observed now.
    pub async fn observing(&self, agent: &str) -> Result<Option<Timestamp>> {
        Ok(self.get(&digest(&[agent])).await?.map(|it: Observation| it.until))
    }

    /// Every agent that is only observed now.
    pub async fn observations(&self) -> Result<Vec<Observation>> {
        self.list("").await
    }

    /// Every proposal, those with the most calls first.
    pub async fn proposals(&self) -> Result<Vec<Proposal>> {
        let mut proposals: Vec<Proposal> = self.list("").await?;
        proposals.sort_by_key(|proposal| std::cmp::Reverse(proposal.calls));
        Ok(proposals)
    }

    /// Adds the calls of `new` to its proposal.
    pub(crate) async fn propose(&self, new: Proposal) -> Result<()> {
        let is_known = self.get::<Proposal>(&new.key()).await?.is_some();
        if is_known || self.list::<Proposal>(&digest(&[&new.agent])).await?.len() < MAX_PROPOSALS {
            let counted = |old: Proposal| Proposal { calls: old.calls + new.calls, ..old };
            self.update(&new.key(), |old| old.map_or_else(|| new.clone(), counted)).await?;
        }
        Ok(())
    }

    /// Takes a proposal off the list, and with `accepted_by` gives its grant. Returns `false` if it
    /// was gone.
    pub(super) async fn settle(&self, seen: &Proposal, accepted_by: Option<&str>) -> Result<bool> {
        loop {
            let (mut transaction, key) = (self.begin(), seen.key());
            let Some(Proposal { agent, server, server_id, allowance, .. }) =
                transaction.get(&key).await?
            else {
                return Ok(false);
            };
            transaction.remove::<Proposal>(&key);
            if let Some(by) = accepted_by {
                let grant =
                    Grant::for_server(&agent, (&server, &server_id), allowance, GRANT_TIME, by);
                transaction.allow(&grant).await?;
            }
            if transaction.commit().await? {
                return Ok(true);
            }
        }
    }
}
