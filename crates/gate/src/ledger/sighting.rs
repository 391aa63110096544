//! Where each link, address and account number was first seen. They are stored only as digests.

use std::collections::HashSet;
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Mutex, PoisonError};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Ledger, Record, encode};
use crate::json::digest;
use crate::store::{Batch, Result, Row};
use crate::{Verdict, visible};

/// The first sighting in a clean result or in the agent's own arguments. It is never overwritten,
/// which is what stops an echo from laundering a link.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Sighting {
    Result {
        source: String,
        #[serde(default)]
        subject: String,
        at: Timestamp,
    },
    Arguments,
}

impl Record for Sighting {
    const KIND: &'static str = "sighting";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(match self {
            Self::Result { .. } => 30 * DAY,
            Self::Arguments => 365 * DAY,
        })
    }
}

/// The first sighting in a raised result. It is evidence only, and makes nothing known.
#[derive(Serialize, Deserialize)]
struct FlaggedSighting {
    source: String,
    #[serde(default)]
    subject: String,
    at: Timestamp,
    verdict: Verdict,
}

impl Record for FlaggedSighting {
    const KIND: &'static str = "flagged_sighting";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(30 * DAY)
    }
}

/// The untrusted result in which part of a call's arguments first appeared.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The value.
    pub item: String,
    /// The server and tool.
    pub source: String,
    /// Which file, mail or page, as the call's arguments name it.
    #[serde(default)]
    pub subject: String,
    /// The verdict on that result.
    pub verdict: Verdict,
    /// When.
    pub at: Timestamp,
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { item, source, subject, verdict, at } = self;
        write!(f, "{} first appeared in an untrusted result from {source}", visible(item))?;
        if !subject.is_empty() {
            write!(f, " for {}", visible(subject))?;
        }
        write!(f, " ({verdict}, {}). A stranger may have written it.", at.strftime("%F %R UTC"))
    }
}

/// Hashes of what this process has queued today, so that rereading a page costs no writes.
#[derive(Default)]
pub(super) struct Recent(Mutex<(i64, HashSet<u64>)>);

impl Recent {
    const MAX_ITEMS: usize = 20_000;

    fn drop_repeats(&self, agent: &str, verdict: Verdict, items: &mut Vec<String>) {
        let today = Timestamp::now().as_second() / DAY.as_secs();
        let (day, seen) = &mut *self.0.lock().unwrap_or_else(PoisonError::into_inner);
        items.retain(|item| {
            if *day != today || seen.len() >= Self::MAX_ITEMS {
                *day = today;
                seen.clear();
            }
            seen.insert(seen.hasher().hash_one((agent, verdict == Verdict::Allow, item)))
        });
    }
}

fn rows(agent: &str, items: &[String], record: &impl Record) -> Result<Vec<Row>> {
    let row = Row { owner: agent.into(), ..encode("", record)? };
    Ok(items.iter().map(|item| Row { id: digest(&[agent, item]), ..row.clone() }).collect())
}

impl Ledger {
    /// Notes that `items` appeared in a result.
    pub(crate) async fn seen_in_result(
        &self,
        agent: &str,
        mut items: Vec<String>,
        (source, subject): (&str, &str),
        verdict: Verdict,
    ) -> Result<()> {
        self.recent.drop_repeats(agent, verdict, &mut items);
        if items.is_empty() {
            return Ok(());
        }
        let (source, subject, at) = (source.to_owned(), subject.to_owned(), Timestamp::now());
        let rows = match verdict {
            Verdict::Allow => rows(agent, &items, &Sighting::Result { source, subject, at })?,
            _ => rows(agent, &items, &FlaggedSighting { source, subject, at, verdict })?,
        };
        self.store.publish(rows).await;
        Ok(())
    }

    /// Notes that the agent wrote `items` itself.
    pub(crate) async fn seen_in_arguments(&self, agent: &str, items: &[String]) -> Result<()> {
        let rows = rows(agent, items, &Sighting::Arguments)?;
        self.store.write(Batch { rows, ..Batch::default() }).await.map(drop)
    }

    /// Whether `item` came from a clean result, in this gateway or any other of the agent's.
    pub(crate) async fn is_known(&self, agent: &str, item: &str) -> Result<bool> {
        Ok(matches!(self.sighting(agent, item).await?, Some(Sighting::Result { .. })))
    }

    /// Waits until the sightings that any gateway has queued can be read, if one of `items` has
    /// none yet.
    pub(crate) async fn catch_up_on(&self, agent: &str, items: &[String]) -> Result<()> {
        for item in items {
            if self.sighting(agent, item).await?.is_none() {
                return self.store.catch_up().await;
            }
        }
        Ok(())
    }

    async fn sighting(&self, agent: &str, item: &str) -> Result<Option<Sighting>> {
        self.get(&digest(&[agent, item])).await
    }

    /// The earliest result that showed `item`, which is written `shown` in the arguments.
    pub(crate) async fn provenance(
        &self,
        agent: &str,
        item: &str,
        shown: &str,
    ) -> Result<Option<Provenance>> {
        let clean = match self.sighting(agent, item).await? {
            Some(Sighting::Result { source, subject, at }) => {
                Some((at, source, subject, Verdict::Allow))
            }
            Some(Sighting::Arguments) | None => None,
        };
        let flagged: Option<FlaggedSighting> = self.get(&digest(&[agent, item])).await?;
        let flagged = flagged.map(|first| (first.at, first.source, first.subject, first.verdict));
        let first = clean.into_iter().chain(flagged).min();
        Ok(first.map(|(at, source, subject, verdict)| Provenance {
            subject,
            item: shown.into(),
            source,
            verdict,
            at,
        }))
    }
}
