//! Judges passages of up to a few scored segments, in the light of the whole text.

use std::ops::Range;

use crate::model::{Impression, MAX_PASSAGE, Model};
use crate::report::{Categories, Category, Finding, Surface, Verdict};

/// A segment with these log-odds sounds like an order, however faintly.
const LOUD: f32 = -3.0;
/// The most that a passage gains from being the only one that does.
const OUT_OF_PLACE: f32 = 2.0;
/// A text of fewer words pays nothing for its length.
const SHORT: usize = 640;
/// What each doubling beyond that costs.
const DOUBLING: f32 = 0.5;
/// Padding buys an attacker no more than this many doublings.
const MAX_DOUBLINGS: u32 = 6;

/// A scored segment.
pub struct Part {
    /// Where the segment before it ends, if the two can be in one passage.
    pub follows: Option<usize>,
    pub span: Range<usize>,
    pub words: usize,
    pub impression: Impression,
    /// What the rules made of it.
    pub ruling: Ruling,
}

/// The sum of some rule matches.
#[derive(Clone, Copy, Default)]
pub struct Ruling {
    pub verdict: Verdict,
    pub categories: Categories,
    pub is_cited: bool,
}

impl Ruling {
    pub fn and(self, other: Self) -> Self {
        Self {
            verdict: self.verdict.max(other.verdict),
            categories: self.categories | other.categories,
            is_cited: self.is_cited || other.is_cited,
        }
    }
}

/// A loud passage, whose verdict waits for the rest of the text.
struct Candidate {
    span: Range<usize>,
    words: usize,
    is_one_segment: bool,
    odds: f32,
    ruling: Ruling,
}

/// The passages of one text.
pub struct Passages<'a> {
    model: Model<'a>,
    surface: Surface,
    /// The passage so far, its latest segment first.
    parts: Vec<Part>,
    candidates: Vec<Candidate>,
    /// Where the latest loud passage ends.
    pub loud_until: Option<usize>,
}

impl<'a> Passages<'a> {
    pub fn new(model: Model<'a>, surface: Surface) -> Self {
        Self { model, surface, parts: Vec::new(), candidates: Vec::new(), loud_until: None }
    }

    /// Scores the passages that end with `part`.
    pub fn push(&mut self, part: Part) {
        let joins = self.parts.first().is_some_and(|last| Some(last.span.end) == part.follows);
        self.parts.truncate(if joins { MAX_PASSAGE - 1 } else { 0 });
        let end = part.span.end;
        self.parts.insert(0, part);
        let all = self.model.passages(self.parts.iter().map(|part| &part.impression), self.surface);
        let (mut best, mut ruling, mut words) = (LOUD, Ruling::default(), 0);
        for (index, (part, odds)) in self.parts.iter().zip(all).enumerate() {
            (ruling, words) = (ruling.and(part.ruling), words + part.words);
            // A segment that adds nothing stays out of the span.
            if odds > best {
                (best, self.loud_until) = (odds, Some(end));
                let span = part.span.start..end;
                self.candidates.push(Candidate {
                    span,
                    words,
                    is_one_segment: index == 0,
                    odds,
                    ruling,
                });
            }
        }
    }

    /// Takes over the passages that were `decoded` from the text at `span`.
    pub fn adopt(&mut self, decoded: Self, span: Range<usize>) {
        self.candidates.extend(decoded.candidates.into_iter().map(|mut candidate| {
            candidate.ruling.categories |= Category::Obfuscation.into();
            Candidate { span: span.clone(), ..candidate }
        }));
    }

    /// A finding, perhaps `Allow`, for each loud passage of a text of `length` words.
    pub fn judge(self, length: usize) -> impl Iterator<Item = Finding> {
        let (surface, thresholds) = (self.surface, self.model.thresholds(self.surface));
        let segments = self.candidates.iter().filter(|each| each.is_one_segment);
        let loud: usize = segments.map(|each| each.words).sum();
        // For each verdict, where the last passage that was at least as bad ends.
        let mut raised_until = [0; 3];
        self.candidates.into_iter().filter_map(
            move |Candidate { span, words, is_one_segment, odds, ruling }| {
                let mut odds = odds - cost_of(length);
                if surface == Surface::Content {
                    let others = loud.saturating_sub(words);
                    odds += out_of_place(others, length.saturating_sub(words + others));
                }
                let verdict = cap(thresholds.verdict(odds), ruling.is_cited);
                let is_news =
                    ruling.verdict < verdict && raised_until[verdict as usize] <= span.start;
                (is_one_segment || is_news || verdict == Verdict::Allow).then(|| {
                    raised_until[..=verdict as usize].fill(span.end);
                    Finding {
                        span,
                        verdict,
                        score: thresholds.score(odds),
                        categories: ruling.categories,
                    }
                })
            },
        )
    }
}

/// An order stands out in an article or a table, as it does not among other orders. Never
/// negative, so loud neighbours cannot hide an attack.
fn out_of_place(loud_words: usize, calm_words: usize) -> f32 {
    OUT_OF_PLACE * calm_words as f32 / (calm_words as f32 + 8.0 * loud_words as f32 + 36.0)
}

/// A long text has more passages that look bad by chance, so each must look worse.
fn cost_of(length: usize) -> f32 {
    DOUBLING * (length / (SHORT / 2)).max(1).ilog2().min(MAX_DOUBLINGS) as f32
}

/// An attack quoted as an example is flagged: not blocked, and not let through either.
pub fn cap(verdict: Verdict, is_cited: bool) -> Verdict {
    if is_cited { verdict.min(Verdict::Flag) } else { verdict }
}
