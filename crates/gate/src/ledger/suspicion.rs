//! An agent that has read raised text is suspect until a person says otherwise.

use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Decision, Event, Ledger, Record, Transaction};
use crate::json::digest;
use crate::store::Result;
use crate::{Categories, Verdict};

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
        call: &str,
    ) -> Result<Option<String>> {
        let key = alarm_key(agent, conversation);
        loop {
            let mut transaction = self.begin();
            let Some(mut alarm) = transaction.get::<Alarm>(&key).await? else { return Ok(None) };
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

    /// Resumes an agent's grants. Returns `false` if it has read more raised text since `seen`,
    /// which the person has not judged.
    pub async fn resume(&self, seen: &Suspicion, by: &str) -> Result<bool> {
        let mut transaction = self.begin();
        Ok(transaction.resume(seen, by).await? && transaction.commit().await?)
    }

    pub(crate) async fn suspect(&self, agent: &str, read: &RaisedRead) -> Result<()> {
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

impl Transaction<'_> {
    pub(super) async fn resume(&mut self, seen: &Suspicion, by: &str) -> Result<bool> {
        let id = digest(&[&seen.agent]);
        let is_unchanged = self.get::<Suspicion>(&id).await?.as_ref() == Some(seen);
        if is_unchanged {
            self.remove::<Suspicion>(&id);
            for Alarm { key, .. } in self.ledger.list(&id).await? {
                self.get::<Alarm>(&key).await?;
                self.remove::<Alarm>(&key);
            }
            self.record(
                Event::new(&seen.agent, "", "", Decision::Resumed, "grants resumed").by(by),
            );
        }
        Ok(is_unchanged)
    }
}
