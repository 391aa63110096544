//! Sums up the findings in one message, less what a person has called a false alarm.

use std::ops::Range;

use guardrails_scan::Finding;

use super::layout::Field;
use super::passage::Passage;
use crate::ledger::Cleared;
use crate::{Categories, Verdict};

/// The most blocked texts of one message that are kept for review.
pub const MAX_WITHHELD: usize = 50;

// Each limit applies to flags and to blocks apart, so that a flood of flags cannot hide an attack.

/// How many of a message's findings are looked at one by one. No others count as false alarms.
const MAX_FINDINGS: usize = 1000;
/// The most that a person is shown of one read, and so the most that one answer covers.
const MAX_PASSAGES: usize = 50;
const MAX_PASSAGE_BYTES: usize = 16 << 10;

#[derive(Default)]
pub struct Tally {
    pub verdict: Verdict,
    pub categories: Categories,
    /// The passages that make the agent suspect, since no person has released or dismissed them.
    pub raised: Vec<Passage>,
    /// How many more there are, for which there was no room.
    pub unlisted: usize,
    pub blocked: Vec<Blocked>,
    flags: usize,
    blocks: usize,
}

/// Text that was blocked, and what it was blocked for.
pub struct Blocked {
    pub text: String,
    /// The spans of the `passages`, in order.
    pub spans: Vec<Range<usize>>,
    pub passages: Vec<Passage>,
    pub categories: Categories,
}

impl Blocked {
    /// The same for the same passages.
    pub fn id(&self) -> String {
        self.passages.iter().map(Passage::id).collect()
    }
}

impl Tally {
    /// Whether the message makes the agent suspect.
    pub fn is_raised(&self) -> bool {
        !self.raised.is_empty() || self.unlisted > 0
    }

    /// Adds the `findings` in `text`, and returns the spans of those that a person has released.
    /// These become flags, so that they pass with a warning.
    pub fn count(
        &mut self,
        text: &str,
        fields: &[Field],
        findings: &mut [Finding],
        cleared: &Cleared,
    ) -> Vec<Range<usize>> {
        let (mut released, mut spans, mut passages) = (Vec::new(), Vec::new(), Vec::new());
        let mut categories = Categories::default();
        for Finding { span, verdict, categories: found, .. } in findings {
            let count = if *verdict == Verdict::Block { &mut self.blocks } else { &mut self.flags };
            *count += 1;
            let passage =
                (*count <= MAX_FINDINGS).then(|| Passage::at(text, fields, span, *verdict));
            let locate = |passage: Passage| passage.located(text, fields, span);
            match passage {
                None => self.unlisted += 1,
                Some(passage) if cleared.is_released(&passage, &text[span.clone()]) => {
                    released.push(span.clone());
                    *verdict = Verdict::Flag;
                }
                Some(passage) => {
                    if *verdict == Verdict::Block
                        && spans.len() < MAX_PASSAGES
                        && list(&mut passages, &passage, locate)
                    {
                        spans.push(span.clone());
                        categories |= *found;
                    }
                    if !cleared.is_dismissed(&passage) && !list(&mut self.raised, &passage, locate)
                    {
                        self.unlisted += 1;
                    }
                }
            }
            self.verdict = self.verdict.max(*verdict);
            self.categories |= *found;
        }
        if !spans.is_empty() {
            self.blocked.push(Blocked { text: text.into(), spans, passages, categories });
        }
        released
    }
}

/// Makes sure that one of `listed` covers `passage`, if there is room.
fn list(listed: &mut Vec<Passage>, passage: &Passage, locate: impl Fn(Passage) -> Passage) -> bool {
    if listed.iter().any(|earlier| earlier.covers(passage)) {
        return true;
    }
    let alike = || listed.iter().filter(|earlier| earlier.verdict == passage.verdict);
    let bytes = alike().map(Passage::size).sum::<usize>() + passage.size();
    let has_room = alike().count() < MAX_PASSAGES && bytes <= MAX_PASSAGE_BYTES;
    listed.extend(has_room.then(|| locate(passage.clone())));
    has_room
}
