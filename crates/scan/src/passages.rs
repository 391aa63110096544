//! Judges passages, which are up to three scored segments in a row, in the light of the whole text.

use std::ops::Range;

use crate::model::{Evidence, MAX_PASSAGE, Model};
use crate::report::{Categories, Category, Finding, Surface, Verdict};
use crate::rules::Match;

/// A passage with higher log-odds than this sounds at least faintly like an order, and is kept as a
/// candidate for a finding.
const CANDIDATE_LOG_ODDS: f32 = -3.0;
/// The most that a passage gains from being the only candidate in its text.
const MAX_CONTRAST_BONUS: f32 = 2.0;
/// A text with fewer words than this has no penalty for its length.
const SHORT_TEXT: usize = 640;
/// The penalty for each doubling of the length beyond that.
const PENALTY_PER_DOUBLING: f32 = 0.5;
/// Only this many doublings count, which limits what an attacker gains by padding.
const MAX_DOUBLINGS: u32 = 6;

/// A segment that the model has read.
pub struct ScoredSegment {
    /// How many segments of the text come before it, scored or not.
    pub number: usize,
    pub may_join_previous: bool,
    pub span: Range<usize>,
    pub words: usize,
    pub evidence: Evidence,
    pub outcome: RuleOutcome,
}

/// What the rules that matched a passage say about it.
#[derive(Clone, Copy, Default)]
pub struct RuleOutcome {
    pub verdict: Verdict,
    pub categories: Categories,
    /// Whether any of the matches is quoted as an example.
    is_example: bool,
}

impl RuleOutcome {
    pub fn of(&Match { rule, is_example, .. }: &Match, surface: Surface) -> Self {
        let verdict = soften_if(is_example, rule.verdict(surface));
        Self { verdict, categories: rule.category.into(), is_example }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            verdict: self.verdict.max(other.verdict),
            categories: self.categories | other.categories,
            is_example: self.is_example || other.is_example,
        }
    }
}

/// A passage whose verdict has to wait until the rest of the text has been read.
struct Candidate {
    span: Range<usize>,
    words: usize,
    is_one_segment: bool,
    log_odds: f32,
    outcome: RuleOutcome,
}

/// The passages of one text.
pub struct Passages<'a> {
    model: &'a Model<'a>,
    surface: Surface,
    /// The latest segments that can form one passage, the last one first.
    recent: Vec<ScoredSegment>,
    candidates: Vec<Candidate>,
    /// The number of the segment that follows the latest candidate.
    after_candidate: Option<usize>,
}

impl<'a> Passages<'a> {
    pub fn new(model: &'a Model, surface: Surface) -> Self {
        Self { model, surface, recent: Vec::new(), candidates: Vec::new(), after_candidate: None }
    }

    /// Whether the segment with this `number` comes right after a candidate.
    pub fn follows_candidate(&self, number: usize) -> bool {
        self.after_candidate == Some(number)
    }

    /// Scores the passages that end with `segment`.
    pub fn push(&mut self, segment: ScoredSegment) {
        let (number, end) = (segment.number, segment.span.end);
        let joins = segment.may_join_previous
            && self.recent.first().is_some_and(|previous| previous.number + 1 == number);
        self.recent.truncate(if joins { MAX_PASSAGE - 1 } else { 0 });
        self.recent.insert(0, segment);
        let scores = self.model.log_odds(self.recent.iter().map(|s| &s.evidence), self.surface);
        let (mut best, mut outcome, mut words) = (CANDIDATE_LOG_ODDS, RuleOutcome::default(), 0);
        for (first, log_odds) in self.recent.iter().zip(scores) {
            (outcome, words) = (outcome.and(first.outcome), words + first.words);
            // A longer passage counts only if it scores higher, which keeps spans tight.
            if log_odds > best {
                (best, self.after_candidate) = (log_odds, Some(number + 1));
                let (span, is_one_segment) = (first.span.start..end, first.number == number);
                self.candidates.push(Candidate { span, words, is_one_segment, log_odds, outcome });
            }
        }
    }

    /// Takes over the candidates of the text that was `decoded` from `span`.
    pub fn add_decoded(&mut self, decoded: Passages, span: Range<usize>) {
        self.candidates.extend(decoded.candidates.into_iter().map(|mut candidate| {
            candidate.outcome.categories |= Category::Obfuscation.into();
            Candidate { span: span.clone(), ..candidate }
        }));
    }

    /// The findings for a text of `length` words. Some are `Allow`, and only give the text a score.
    pub fn judge(self, length: usize) -> Vec<Finding> {
        let thresholds = self.model.thresholds[self.surface as usize];
        let segments = self.candidates.iter().filter(|candidate| candidate.is_one_segment);
        let candidate_words: usize = segments.map(|candidate| candidate.words).sum();
        // For each verdict, where the last finding ends that was at least as bad.
        let mut raised_until = [0; 3];
        let mut findings = Vec::new();
        for Candidate { span, words, is_one_segment, mut log_odds, outcome } in self.candidates {
            log_odds -= length_penalty(length);
            if self.surface == Surface::Content {
                let others = candidate_words.saturating_sub(words);
                log_odds += contrast_bonus(others, length.saturating_sub(words + others));
            }
            let verdict = soften_if(outcome.is_example, thresholds.verdict(log_odds));
            // Several segments are raised together only if no part of them already was.
            let is_new = outcome.verdict < verdict && raised_until[verdict as usize] <= span.start;
            if is_one_segment || is_new || verdict == Verdict::Allow {
                raised_until[..=verdict as usize].fill(span.end);
                let score = thresholds.score(log_odds);
                findings.push(Finding { span, verdict, score, categories: outcome.categories });
            }
        }
        findings
    }
}

/// An order stands out in an article or a table, but not among other orders. The bonus is never
/// negative, so surrounding an attack with orders cannot hide it.
fn contrast_bonus(candidate_words: usize, other_words: usize) -> f32 {
    let (candidate, other) = (candidate_words as f32, other_words as f32);
    MAX_CONTRAST_BONUS * other / (other + 8.0 * candidate + 36.0)
}

/// A long text has more passages that look bad by chance, so each must look worse to be raised.
fn length_penalty(words: usize) -> f32 {
    PENALTY_PER_DOUBLING * (words / (SHORT_TEXT / 2)).max(1).ilog2().min(MAX_DOUBLINGS) as f32
}

/// An attack that is quoted as an example is flagged rather than blocked.
fn soften_if(is_example: bool, verdict: Verdict) -> Verdict {
    if is_example { verdict.min(Verdict::Flag) } else { verdict }
}
