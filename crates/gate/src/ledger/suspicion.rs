//! An agent that has read raised text is suspect until a person says otherwise.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{Decision, Event, Ledger, Record};
use crate::json::digest;
use crate::store::Result;
use crate::{Categories, Verdict};

const MAX_READS: usize = 10;

/// Why an agent's grants are paused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    /// The agent.
    pub agent: String,
    /// Its last ten different raised reads, oldest first.
    pub reads: Vec<RaisedRead>,
}

/// A read that the scanner raised, without its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedRead {
    /// When.
    pub at: Timestamp,
    /// The server and tool.
    pub source: String,
    /// `Flag` or `Block`.
    pub verdict: Verdict,
    /// What was found.
    pub categories: Categories,
}

impl fmt::Display for RaisedRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, source, verdict, categories } = self;
        let at = at.strftime("%F %R UTC");
        write!(f, "The agent's read from {source} was {verdict} ({categories}) at {at}.")
    }
}

impl Record for Suspicion {
    const KIND: &'static str = "suspicion";

    fn lifetime(&self) -> Option<SignedDuration> {
        None
    }
}

impl Ledger {
    /// Every suspect agent.
    pub async fn suspects(&self) -> Result<Vec<Suspicion>> {
        self.list("").await
    }

    /// Why `agent` is suspect, if it is.
    pub async fn suspicion(&self, agent: &str) -> Result<Option<Suspicion>> {
        self.get(&digest(&[agent])).await
    }

    /// Resumes an agent's grants. Returns `false` if it has read more raised text since `seen`,
    /// which the person has not judged.
    pub async fn resume(&self, seen: &Suspicion, by: &str) -> Result<bool> {
        let cleared = self.take(&digest(&[&seen.agent]), |now: &Suspicion| now == seen).await?;
        if cleared.is_some() {
            let event = Event::new(&seen.agent, "", "", Decision::Resumed, "grants resumed");
            self.record(event.by(by)).await?;
        }
        Ok(cleared.is_some())
    }

    pub(crate) async fn suspect(&self, agent: &str, read: RaisedRead) -> Result<()> {
        let add = |old: Option<Suspicion>| {
            let mut reads = old.map(|old| old.reads).unwrap_or_default();
            let what = (&read.source, read.verdict, read.categories);
            reads.retain(|old| (&old.source, old.verdict, old.categories) != what);
            reads.push(read.clone());
            reads.drain(..reads.len().saturating_sub(MAX_READS));
            Suspicion { agent: agent.into(), reads }
        };
        self.update(&digest(&[agent]), add).await.map(drop)
    }
}
