//! Where each link and address was first seen. Only digests are stored.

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
pub(crate) enum Sighting {
    Result { source: String, at: Timestamp },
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
    /// The link or address.
    pub item: String,
    /// The server and tool.
    pub source: String,
    /// The verdict on that result.
    pub verdict: Verdict,
    /// When.
    pub at: Timestamp,
}

impl fmt::Display for Provenance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { item, source, verdict, at } = self;
        let (item, at) = (visible(item), at.strftime("%F %R UTC"));
        write!(f, "{item} first appeared in an untrusted result from {source} ({verdict}) at {at}.")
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

fn rows(agent: &str, items: &[String], record: &impl Record) -> Result<Batch> {
    let row = encode("", record)?;
    let rows = items.iter().map(|item| Row { id: digest(&[agent, item]), ..row.clone() });
    Ok(Batch { rows: rows.collect(), events: Vec::new() })
}

impl Ledger {
    /// Notes, without waiting, that `items` appeared in a result.
    pub(crate) fn seen_in_result(
        &self,
        agent: &str,
        mut items: Vec<String>,
        source: &str,
        verdict: Verdict,
    ) -> Result<()> {
        self.recent.drop_repeats(agent, verdict, &mut items);
        if items.is_empty() {
            return Ok(());
        }
        let (source, at) = (source.to_owned(), Timestamp::now());
        self.store.write_later(match verdict {
            Verdict::Allow => rows(agent, &items, &Sighting::Result { source, at })?,
            _ => rows(agent, &items, &FlaggedSighting { source, at, verdict })?,
        });
        Ok(())
    }

    /// Durably notes that the agent wrote `items` itself.
    pub(crate) async fn seen_in_arguments(&self, agent: &str, items: &[String]) -> Result<()> {
        self.store.write(rows(agent, items, &Sighting::Arguments)?).await
    }

    pub(crate) async fn sighting(&self, agent: &str, item: &str) -> Result<Option<Sighting>> {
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
            Some(Sighting::Result { source, at }) => Some((at, source, Verdict::Allow)),
            Some(Sighting::Arguments) | None => None,
        };
        let flagged: Option<FlaggedSighting> = self.get(&digest(&[agent, item])).await?;
        let flagged = flagged.map(|first| (first.at, first.source, first.verdict));
        let first = clean.into_iter().chain(flagged).min();
        Ok(first.map(|(at, source, verdict)| Provenance {
            item: shown.into(),
            source,
            verdict,
            at,
        }))
    }
}
