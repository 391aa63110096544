//! The passages that a person has called harmless.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Decision, Event, Ledger, Passage, Query, Record, Transaction};
use crate::json::digest;
use crate::store::Result;
use crate::visible;

/// A passage that a person has dismissed or released.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FalseAlarm {
    /// What [`Ledger::undo`] and `review --undo` know it by.
    pub id: String,
    /// What the person allowed.
    pub clearance: Clearance,
    /// What they were shown. Stored format 1 did not keep that.
    pub decision: Option<Judged>,
}

/// What follows from calling a passage harmless.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Clearance {
    /// It no longer makes this agent suspect. If it is blocked it stays withheld, and a flag keeps
    /// its warning, since the tired answer to a real attack must not deliver it.
    Dismissed {
        /// The agent.
        agent: String,
    },
    /// It passes from this server with a warning, and makes no agent suspect.
    Released {
        /// The server's name. Empty for a release from stored format 1.
        server: String,
    },
}

/// A person's decision on a passage.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Judged {
    /// The passage.
    pub passage: Passage,
    /// The server and tool that it was read from.
    pub source: String,
    /// Who decided.
    pub by: String,
    /// When.
    pub at: Timestamp,
}

impl Record for FalseAlarm {
    const KIND: &'static str = "false_alarm";

    fn lifetime(&self) -> Option<SignedDuration> {
        matches!(self.clearance, Clearance::Released { .. }).then_some(365 * DAY)
    }
}

/// A release in stored format 1: the digest of the marked text alone, under its server's digest.
#[derive(Serialize, Deserialize)]
struct OldRelease(String);

impl Record for OldRelease {
    const KIND: &'static str = "release";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(365 * DAY)
    }
}

impl Clearance {
    fn prefix(&self) -> String {
        match self {
            Self::Dismissed { agent } => digest(&["agent", agent]),
            Self::Released { server } => digest(&["server", server]),
        }
    }
}

impl fmt::Display for Clearance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dismissed { agent } => write!(f, "Dismissed for agent {}", visible(agent)),
            Self::Released { server } if server.is_empty() => {
                f.write_str("Released in an earlier version, which kept only a digest")
            }
            Self::Released { server } => write!(f, "Released from server {}", visible(server)),
        }
    }
}

impl FalseAlarm {
    fn key(&self) -> String {
        format!("{}/{}", self.clearance.prefix(), self.id)
    }

    /// The line in the trail for undoing it, which holds none of its text.
    fn undone(&self, by: &str) -> Event {
        let (agent, server, what) = match &self.clearance {
            Clearance::Dismissed { agent } => (agent.as_str(), "", "dismissal"),
            Clearance::Released { server } => ("", server.as_str(), "release"),
        };
        Event::new(agent, server, "", Decision::Revoked, &format!("the {what} {}", self.id)).by(by)
    }
}

/// The false alarms that apply to one agent's reads from one server.
#[derive(Default)]
pub(crate) struct Cleared {
    dismissed: ByLine,
    released: ByLine,
    old_releases: HashSet<String>,
}

/// Passages, and for each line's digest the places of those that have it.
#[derive(Default)]
struct ByLine(Vec<Passage>, HashMap<String, Vec<usize>>);

impl ByLine {
    fn new(alarms: Vec<FalseAlarm>) -> Self {
        let passages: Vec<_> = alarms.into_iter().flat_map(|it| it.decision).collect();
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, Judged { passage, .. }) in passages.iter().enumerate() {
            passage.lines.iter().for_each(|it| places.entry(it.clone()).or_default().push(place));
        }
        Self(passages.into_iter().map(|it| it.passage).collect(), places)
    }

    fn cover(&self, passage: &Passage) -> bool {
        let places = passage.lines.first().and_then(|line| self.1.get(line));
        places.into_iter().flatten().any(|&place| self.0[place].covers(passage))
    }
}

impl Cleared {
    pub fn is_empty(&self) -> bool {
        self.dismissed.0.is_empty() && self.released.0.is_empty() && self.old_releases.is_empty()
    }

    pub fn is_dismissed(&self, passage: &Passage) -> bool {
        self.dismissed.cover(passage)
    }

    /// `marked` is the whole of the passage's marked text, as the server wrote it.
    pub fn is_released(&self, passage: &Passage, marked: &str) -> bool {
        self.released.cover(passage)
            || !self.old_releases.is_empty()
                && self.old_releases.contains(&digest(&[marked.trim()]))
    }
}

impl Ledger {
    /// Every dismissal and release, oldest first.
    pub async fn false_alarms(&self) -> Result<Vec<FalseAlarm>> {
        let mut all: Vec<FalseAlarm> = self.list("").await?;
        let old: BTreeSet<_> = self.list("").await?.into_iter().map(|OldRelease(it)| it).collect();
        all.extend(old.into_iter().map(|id| FalseAlarm {
            id,
            clearance: Clearance::Released { server: String::new() },
            decision: None,
        }));
        all.sort_by_key(|it| it.decision.as_ref().map(|decision| decision.at));
        Ok(all)
    }

    /// Has the passage count again from its next read. Returns `false` if it already does.
    pub async fn undo(&self, alarm: &FalseAlarm, by: &str) -> Result<bool> {
        let mut old_keys = BTreeSet::new();
        if alarm.decision.is_none() {
            // Only the trail says which servers have such releases.
            let releases = Query { decision: Some(Decision::Released), ..Query::default() };
            let key = |event: &Event| format!("{}/{}", digest(&[&event.server]), alarm.id);
            old_keys.extend(self.events(&releases).await?.iter().map(|(_, event)| key(event)));
        }
        loop {
            let mut transaction = self.begin();
            let mut is_there = transaction.get::<FalseAlarm>(&alarm.key()).await?.is_some();
            transaction.remove::<FalseAlarm>(&alarm.key());
            for key in &old_keys {
                is_there |= transaction.get::<OldRelease>(key).await?.is_some();
                transaction.remove::<OldRelease>(key);
            }
            if !is_there {
                return Ok(false);
            }
            transaction.record(alarm.undone(by));
            if transaction.commit().await? {
                return Ok(true);
            }
        }
    }

    pub(crate) async fn cleared(&self, agent: &str, server: &str) -> Result<Cleared> {
        let dismissed = Clearance::Dismissed { agent: agent.into() }.prefix();
        let released = Clearance::Released { server: server.into() }.prefix();
        let old: Vec<OldRelease> = self.list(&digest(&[server])).await?;
        Ok(Cleared {
            dismissed: ByLine::new(self.list(&dismissed).await?),
            released: ByLine::new(self.list(&released).await?),
            old_releases: old.into_iter().map(|release| release.0).collect(),
        })
    }
}

impl Transaction<'_> {
    /// Records that `by` has called `passage`, which was read from `source`, harmless.
    pub(super) fn clear(
        &mut self,
        clearance: Clearance,
        passage: &Passage,
        source: &str,
        by: &str,
    ) -> Result<()> {
        let id = digest(&[&clearance.prefix(), &passage.id()])[..12].into();
        let (passage, at) = (passage.clone(), Timestamp::now());
        let decision = Some(Judged { passage, source: source.into(), by: by.into(), at });
        let alarm = FalseAlarm { id, clearance, decision };
        self.add(&alarm.key(), "", &alarm)
    }
}
