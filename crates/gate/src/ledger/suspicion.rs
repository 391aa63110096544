//! An agent that has read raised text is suspect until a person says otherwise.

use std::collections::BTreeSet;
use std::fmt;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::conversation::cause;
use super::{Clearance, Decision, Event, Ledger, Passage, Record, Transaction};
use crate::json::digest;
use crate::store::Result;
use crate::{Categories, Verdict, visible};

const MAX_READS: usize = 10;

/// Why an agent's grants are paused.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suspicion {
    /// The agent.
    pub agent: String,
    /// Its last ten different raised reads, oldest first.
    pub reads: Vec<RaisedRead>,
    /// How many came before those. Only resuming the agent settles them.
    #[serde(default)]
    pub earlier: usize,
}

/// A read that the scanner raised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RaisedRead {
    /// When.
    pub at: Timestamp,
    /// The server and tool.
    pub source: String,
    /// The server's name, exactly.
    #[serde(default)]
    pub(crate) server: String,
    /// Which file, mail or page, as the call's arguments name it.
    #[serde(default)]
    pub subject: String,
    /// The passages that were raised, the blocked ones first. Stored format 1 has none.
    #[serde(default, rename = "raised")]
    pub passages: Vec<Passage>,
    /// How many more there were. Nobody is shown those, so no answer dismisses them.
    #[serde(default)]
    pub unlisted: usize,
    /// `Flag` or `Block`.
    pub verdict: Verdict,
    /// What was found.
    pub categories: Categories,
}

impl Suspicion {
    /// Each different passage, with the first read that had it.
    pub fn passages(&self) -> Vec<(&RaisedRead, &Passage)> {
        let all = self.reads.iter().flat_map(|read| read.passages.iter().map(move |it| (read, it)));
        let mut seen = BTreeSet::new();
        all.filter(|(_, passage)| seen.insert(passage.id())).collect()
    }

    /// A sentence about what else it has read, for which there was no room.
    pub fn not_shown(&self) -> Option<String> {
        let unlisted: usize = self.reads.iter().map(|read| read.unlisted).sum();
        let counts = [("More passages", unlisted), ("Earlier raised reads", self.earlier)];
        let counts = counts.iter().filter(|(_, count)| *count > 0);
        let counts: String = counts.map(|(what, count)| format!("{what}: {count}. ")).collect();
        (!counts.is_empty()).then(|| counts + "They are not shown, so no answer dismisses them.")
    }

    /// Drops the passages that are `harmless`, and each read that has nothing else against it.
    /// Returns the [`cause`] of each.
    fn forget(&mut self, harmless: impl Fn(&RaisedRead, &Passage) -> bool) -> BTreeSet<String> {
        let mut causes = BTreeSet::new();
        self.reads.retain_mut(|read| {
            let passages = std::mem::take(&mut read.passages).into_iter();
            let (ended, kept): (Vec<_>, Vec<_>) = passages.partition(|it| harmless(read, it));
            causes.extend(ended.iter().map(|passage| cause(&read.server, passage)));
            read.passages = kept;
            if let (Some(worst), 0) = (read.passages.first(), read.unlisted) {
                read.verdict = worst.verdict;
            }
            ended.is_empty() || !read.passages.is_empty() || read.unlisted > 0
        });
        causes
    }

    fn is_over(&self) -> bool {
        self.reads.is_empty() && self.earlier == 0
    }
}

impl RaisedRead {
    /// Which read it was, with the file, mail or page. It quotes nothing.
    pub fn with_subject(&self) -> String {
        match self.subject.as_str() {
            "" => self.to_string(),
            subject => format!("{self} It read {}.", visible(subject)),
        }
    }

    /// The same, and then a line for each passage. This is for a person, never for a model.
    pub fn with_passages(&self) -> Vec<String> {
        let quote = |passage: &Passage| {
            let text = passage.parts().map(|(text, _)| text).concat();
            let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
            format!("At {}. Do not act on what it says: “{}”", passage.place(), visible(&words))
        };
        [self.with_subject()].into_iter().chain(self.passages.iter().map(quote)).collect()
    }

    fn repeats(&self, other: &Self) -> bool {
        self.server == other.server
            && (self.unlisted > 0) == (other.unlisted > 0)
            && self.passages.iter().map(Passage::id).eq(other.passages.iter().map(Passage::id))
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

impl Ledger {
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

    /// Dismisses one passage of a read for good. Returns whether that resumed the agent's grants.
    pub async fn dismiss_passage(
        &self,
        agent: &str,
        (read, passage): (&RaisedRead, &Passage),
        by: &str,
    ) -> Result<bool> {
        loop {
            let mut transaction = self.begin();
            let clearance = Clearance::Dismissed { agent: agent.into() };
            transaction.clear(clearance, passage, &read.source, by)?;
            let is_resumed = transaction.acquit(agent, |_, it| passage.covers(it), by).await?;
            if !is_resumed {
                let what = "a passage dismissed; grants stay paused for others";
                transaction.record(Event::new(agent, "", "", Decision::Resumed, what).by(by));
            }
            if transaction.commit().await? {
                return Ok(is_resumed);
            }
        }
    }

    pub(crate) async fn suspect(&self, agent: &str, read: &RaisedRead) -> Result<()> {
        let add = |old: Option<Suspicion>| {
            let (mut reads, earlier) = old.map(|old| (old.reads, old.earlier)).unwrap_or_default();
            // What is not listed may have changed, so an answer about the old read must not end it.
            reads.retain(|old| !(read.unlisted > 0 && old.repeats(read)));
            if !reads.iter().any(|old| old.repeats(read)) {
                reads.push(read.clone());
            }
            let dropped = reads.drain(..reads.len().saturating_sub(MAX_READS)).count();
            Suspicion { agent: agent.into(), reads, earlier: earlier + dropped }
        };
        self.update(&digest(&[agent]), add).await.map(drop)
    }
}

impl Transaction<'_> {
    pub(super) async fn resume(&mut self, seen: &Suspicion, by: &str) -> Result<bool> {
        let (agent, id, shown) = (&seen.agent, digest(&[&seen.agent]), seen.passages());
        let Some(mut rest) = self.get::<Suspicion>(&id).await? else { return Ok(true) };
        for (read, passage) in &shown {
            self.clear(Clearance::Dismissed { agent: agent.clone() }, passage, &read.source, by)?;
        }
        let causes = rest.forget(|_, passage| shown.iter().any(|(_, it)| it.covers(passage)));
        let was_seen = |read: &RaisedRead| {
            seen.reads.iter().any(|it| it.at == read.at && it.source == read.source)
        };
        rest.reads.retain(|read| !was_seen(read));
        rest.earlier = rest.earlier.saturating_sub(seen.earlier);
        let event = |what| Event::new(agent, "", "", Decision::Resumed, what).by(by);
        if !rest.is_over() {
            self.record(event("passages dismissed; grants stay paused for later ones"));
            self.end_alarms(agent, Some(&causes)).await?;
            return self.set(&id, &rest).map(|()| false);
        }
        self.remove::<Suspicion>(&id);
        self.end_alarms(agent, None).await?;
        self.record(event("grants resumed"));
        Ok(true)
    }

    /// Ends what the passages that are `harmless` have caused, and nothing else. Returns whether that
    /// resumed the agent's grants.
    pub(super) async fn acquit(
        &mut self,
        agent: &str,
        harmless: impl Fn(&RaisedRead, &Passage) -> bool,
        by: &str,
    ) -> Result<bool> {
        let id = digest(&[agent]);
        let Some(mut rest) = self.get::<Suspicion>(&id).await? else { return Ok(false) };
        let causes = rest.forget(harmless);
        self.end_alarms(agent, Some(&causes)).await?;
        if !rest.is_over() {
            return self.set(&id, &rest).map(|()| false);
        }
        self.remove::<Suspicion>(&id);
        self.record(Event::new(agent, "", "", Decision::Resumed, "grants resumed").by(by));
        Ok(true)
    }
}
