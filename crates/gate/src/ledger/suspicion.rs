//! An agent that has read raised text is suspect until a person says otherwise.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Decision, Event, Ledger, Record, Transaction};
use crate::json::digest;
use crate::store::Result;
use crate::{Categories, Verdict, visible};

const MAX_READS: usize = 10;
/// How many of a conversation's unanswered questions are remembered.
const MAX_ASKED: usize = 100;

/// Why an agent's grants are paused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    /// The agent.
    pub agent: String,
    /// Its last ten different raised reads, oldest first.
    pub reads: Vec<RaisedRead>,
}

/// A read that the scanner raised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedRead {
    /// When.
    pub at: Timestamp,
    /// The server and tool.
    pub source: String,
    /// Which file, mail or page, as the call's arguments name it.
    #[serde(default)]
    pub subject: String,
    /// The first few of the passages that were raised.
    #[serde(default)]
    pub passages: Vec<String>,
    /// The digests by which all of them are dismissed.
    #[serde(default)]
    pub(crate) digests: Vec<String>,
    /// `Flag` or `Block`.
    pub verdict: Verdict,
    /// What was found.
    pub categories: Categories,
}

impl RaisedRead {
    /// Which read it was and what it said. This is for a person, never for a model.
    pub fn with_passages(&self) -> String {
        let mut text = self.to_string();
        if !self.subject.is_empty() {
            text += &format!(" It read {}.", visible(&self.subject));
        }
        let quoted: Vec<_> = self.passages.iter().map(|it| format!("“{}”", visible(it))).collect();
        if !quoted.is_empty() {
            text += &format!(" Do not act on what it says: {}", quoted.join(", "));
        }
        match self.digests.len().saturating_sub(quoted.len()) {
            0 => text,
            more => format!("{text}, and {more} more passages"),
        }
    }
}

impl fmt::Display for RaisedRead {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { at, source, verdict, categories, .. } = self;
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

/// A person has said that a passage is no reason to suspect an agent. Blocked text stays withheld
/// until it is also released, since the tired answer to a real attack must not deliver it.
#[derive(Serialize, Deserialize)]
struct Dismissal;

impl Record for Dismissal {
    const KIND: &'static str = "dismissal";

    fn lifetime(&self) -> Option<SignedDuration> {
        None
    }
}

/// A conversation that has read raised text, which no person has acted on since. Only a host's
/// hooks know conversations.
#[derive(Serialize, Deserialize)]
struct Alarm {
    key: String,
    reason: String,
    /// The calls that the person was asked about. Others may have begun before the alarm.
    asked: Vec<String>,
}

impl Record for Alarm {
    const KIND: &'static str = "alarm";

    /// As long as Claude Code keeps a conversation that could be resumed, by default.
    fn lifetime(&self) -> Option<SignedDuration> {
        Some(30 * DAY)
    }
}

fn alarm_key(agent: &str, conversation: &str) -> String {
    format!("{}/{}", digest(&[agent]), digest(&[conversation]))
}

impl Ledger {
    /// An answer to a question from before this does not end the alarm.
    pub(crate) async fn alarm_conversation(
        &self,
        agent: &str,
        conversation: &str,
        reason: String,
    ) -> Result<()> {
        let key = alarm_key(agent, conversation);
        self.update(&key, |_| Alarm { key: key.clone(), reason: reason.clone(), asked: Vec::new() })
            .await
            .map(drop)
    }

    /// The reason to ask about `call`, if its conversation has an alarm.
    pub(crate) async fn ask_in_conversation(
        &self,
        agent: &str,
        conversation: &str,
        call: Option<&str>,
    ) -> Result<Option<String>> {
        let key = alarm_key(agent, conversation);
        loop {
            let mut transaction = self.begin();
            let Some(mut alarm) = transaction.get::<Alarm>(&key).await? else { return Ok(None) };
            let Some(call) = call else { return Ok(Some(alarm.reason)) };
            alarm.asked.drain(..alarm.asked.len().saturating_sub(MAX_ASKED - 1));
            alarm.asked.push(call.into());
            transaction.set(&key, &alarm)?;
            if transaction.commit().await? {
                return Ok(Some(alarm.reason));
            }
        }
    }

    /// Ends the alarm if the person was asked about `call`, since they have let it through.
    pub(crate) async fn calm_conversation(
        &self,
        agent: &str,
        conversation: &str,
        call: &str,
    ) -> Result<()> {
        let was_asked = |alarm: &Alarm| alarm.asked.iter().any(|asked| asked == call);
        self.take(&alarm_key(agent, conversation), was_asked).await.map(drop)
    }

    /// Every suspect agent.
    pub async fn suspects(&self) -> Result<Vec<Suspicion>> {
        self.list("").await
    }

    /// Why `agent` is suspect, if it is.
    pub async fn suspicion(&self, agent: &str) -> Result<Option<Suspicion>> {
        self.get(&digest(&[agent])).await
    }

    /// Dismisses the passages in `seen` for good, and resumes the agent's grants. Returns `false` if
    /// they stay paused, since it has read other raised text that the person has not judged.
    pub async fn resume(&self, seen: &Suspicion, by: &str) -> Result<bool> {
        loop {
            let mut transaction = self.begin();
            let is_resumed = transaction.resume(seen, by).await?;
            if transaction.commit().await? {
                return Ok(is_resumed);
            }
        }
    }

    pub(crate) async fn is_dismissed(&self, agent: &str, passage_digest: &str) -> Result<bool> {
        Ok(self.get::<Dismissal>(&digest(&[agent, passage_digest])).await?.is_some())
    }

    pub(crate) async fn suspect(&self, agent: &str, read: &RaisedRead) -> Result<()> {
        let add = |old: Option<Suspicion>| {
            let mut reads = old.map(|old| old.reads).unwrap_or_default();
            if !reads.iter().any(|old| old.digests == read.digests) {
                reads.push(read.clone());
            }
            reads.drain(..reads.len().saturating_sub(MAX_READS));
            Suspicion { agent: agent.into(), reads }
        };
        self.update(&digest(&[agent]), add).await.map(drop)
    }
}

impl Transaction<'_> {
    pub(super) async fn resume(&mut self, seen: &Suspicion, by: &str) -> Result<bool> {
        let id = digest(&[&seen.agent]);
        let Some(mut rest) = self.get::<Suspicion>(&id).await? else { return Ok(true) };
        for passage in seen.reads.iter().flat_map(|read| &read.digests) {
            self.add(&digest(&[&seen.agent, passage]), &seen.agent, &Dismissal)?;
        }
        rest.reads.retain(|read| !seen.reads.contains(read));
        let event = |what| Event::new(&seen.agent, "", "", Decision::Resumed, what).by(by);
        if !rest.reads.is_empty() {
            self.record(event("passages dismissed; grants stay paused for later ones"));
            return self.set(&id, &rest).map(|()| false);
        }
        self.remove::<Suspicion>(&id);
        for Alarm { key, .. } in self.ledger.list(&id).await? {
            self.get::<Alarm>(&key).await?;
            self.remove::<Alarm>(&key);
        }
        self.record(event("grants resumed"));
        Ok(true)
    }
}
