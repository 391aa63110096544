//! The text of this process's last few results, to tell a person which one supplied a target.
//!
//! Links, addresses and account numbers are noted in the store as they pass. Any other value, such
//! as a path or a channel, can only be looked for once a call names it. The text is never stored.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use jiff::Timestamp;

use super::Provenance;
use crate::Verdict;

const MAX_READS: usize = 64;
/// How much of each is kept.
const MAX_BYTES: usize = 32 << 10;
/// A shorter value appears anywhere by chance.
const SHORTEST: usize = 3;

#[derive(Default)]
pub struct LastReads(Mutex<VecDeque<LastRead>>);

pub struct LastRead {
    agent: String,
    source: String,
    subject: String,
    verdict: Verdict,
    at: Timestamp,
    /// The start of the call's own arguments, which a result may only be repeating.
    asked: String,
    text: String,
}

impl LastRead {
    pub fn new<'a>(
        agent: &str,
        (source, subject): (&str, &str),
        verdict: Verdict,
        asked: impl IntoIterator<Item = &'a str>,
        texts: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let (agent, source, subject) = (agent.into(), source.into(), subject.into());
        let (asked, text) = (start_of(asked), start_of(texts));
        Self { agent, source, subject, verdict, at: Timestamp::now(), asked, text }
    }
}

impl LastReads {
    pub fn add(&self, read: LastRead) {
        let mut reads = self.lock();
        if reads.len() == MAX_READS {
            reads.pop_front();
        }
        reads.push_back(read);
    }

    /// The earliest result that held `value`, unless the agent had written it by then.
    pub fn provenance(&self, agent: &str, value: &str, shown: &str) -> Option<Provenance> {
        let holds = |text: &str| {
            text.match_indices(value).any(|(at, _)| {
                !text[..at].ends_with(char::is_alphanumeric)
                    && !text[at + value.len()..].starts_with(char::is_alphanumeric)
            })
        };
        let reads = self.lock();
        let mut own = reads.iter().filter(|read| value.len() >= SHORTEST && read.agent == agent);
        let first = own.find(|read| holds(&read.asked) || holds(&read.text))?;
        let LastRead { source, subject, verdict, at, .. } = first;
        (!holds(&first.asked)).then(|| Provenance {
            item: shown.into(),
            source: source.clone(),
            subject: subject.clone(),
            verdict: *verdict,
            at: *at,
        })
    }

    fn lock(&self) -> MutexGuard<'_, VecDeque<LastRead>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn start_of<'a>(texts: impl IntoIterator<Item = &'a str>) -> String {
    let mut start = String::new();
    for text in texts {
        let Some(room) = MAX_BYTES.checked_sub(start.len()) else { break };
        start.extend([&text[..text.floor_char_boundary(room)], "\n"]);
    }
    start
}
