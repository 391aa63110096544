//! Conversations that have read raised text. Only a host's hooks know conversations.

use std::collections::BTreeSet;

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{DAY, Ledger, Passage, RaisedRead, Record, Transaction};
use crate::Verdict;
use crate::json::digest;
use crate::store::Result;

/// How many of a conversation's unanswered questions are remembered.
const MAX_ASKED: usize = 100;
const MAX_CAUSES: usize = 500;
/// As long as Claude Code keeps a conversation that could be resumed, by default.
const LIFETIME: SignedDuration = DAY.checked_mul(30).unwrap();

/// A conversation that has read raised text, which no person has acted on since.
#[derive(Default, Serialize, Deserialize)]
struct Alarm {
    key: String,
    reason: String,
    /// The calls that the person was asked about. Others may have begun before the alarm.
    asked: Vec<String>,
    /// The [`cause`] of each passage behind it.
    #[serde(default)]
    causes: BTreeSet<String>,
    /// Whether it has no other cause, and so ends with the last of those.
    #[serde(default)]
    is_explained: bool,
}

impl Record for Alarm {
    const KIND: &'static str = "alarm";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(LIFETIME)
    }
}

/// The person has let a conversation go on after it read some passage.
#[derive(Serialize, Deserialize)]
struct Excuse;

impl Record for Excuse {
    const KIND: &'static str = "excuse";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(LIFETIME)
    }
}

fn alarm_key(agent: &str, conversation: &str) -> String {
    format!("{}/{}", digest(&[agent]), digest(&[conversation]))
}

/// Stands for one passage from one server.
pub(super) fn cause(server: &str, passage: &Passage) -> String {
    digest(&[server, &passage.id()])
}

impl Ledger {
    /// An answer to a question from before this does not end the alarm. `read` is its cause, if a
    /// read is.
    pub(crate) async fn alarm_conversation(
        &self,
        agent: &str,
        conversation: &str,
        reason: String,
        read: Option<&RaisedRead>,
    ) -> Result<()> {
        let key = alarm_key(agent, conversation);
        let raise = |old: Option<Alarm>| {
            let Alarm { mut causes, is_explained, .. } =
                old.unwrap_or(Alarm { is_explained: true, ..Alarm::default() });
            let read = read.filter(|_| causes.len() < MAX_CAUSES);
            causes.extend(read.into_iter().flat_map(causes_of));
            let is_explained = is_explained && read.is_some_and(|read| read.unlisted == 0);
            let (key, reason) = (key.clone(), reason.clone());
            Alarm { key, reason, asked: Vec::new(), causes, is_explained }
        };
        self.update(&key, raise).await.map(drop)
    }

    /// Whether `read` has only flags after which the person has already let this conversation go on.
    pub(crate) async fn is_excused(
        &self,
        agent: &str,
        conversation: &str,
        read: &RaisedRead,
    ) -> Result<bool> {
        if read.verdict == Verdict::Block || read.unlisted > 0 {
            return Ok(false);
        }
        let key = alarm_key(agent, conversation);
        for cause in causes_of(read) {
            if self.get::<Excuse>(&format!("{key}/{cause}")).await?.is_none() {
                return Ok(false);
            }
        }
        Ok(true)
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
        let key = alarm_key(agent, conversation);
        let was_asked = |alarm: &Alarm| alarm.asked.iter().any(|asked| asked == call);
        let Some(alarm) = self.take(&key, was_asked).await? else { return Ok(()) };
        let mut transaction = self.begin();
        for cause in &alarm.causes {
            transaction.add(&format!("{key}/{cause}"), "", &Excuse)?;
        }
        transaction.commit().await.map(drop)
    }
}

fn causes_of(read: &RaisedRead) -> impl Iterator<Item = String> {
    read.passages.iter().map(|passage| cause(&read.server, passage))
}

impl Transaction<'_> {
    /// Ends those of the agent's alarms that had only these `causes`, or with `None` all of them.
    pub(super) async fn end_alarms(
        &mut self,
        agent: &str,
        causes: Option<&BTreeSet<String>>,
    ) -> Result<()> {
        for Alarm { key, .. } in self.ledger.list(&digest(&[agent])).await? {
            let Some(mut alarm) = self.get::<Alarm>(&key).await? else { continue };
            alarm.causes.retain(|cause| causes.is_some_and(|ended| !ended.contains(cause)));
            match causes.is_none() || alarm.is_explained && alarm.causes.is_empty() {
                true => self.remove::<Alarm>(&key),
                false => self.set(&key, &alarm)?,
            }
        }
        Ok(())
    }
}
