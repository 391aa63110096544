//! Judges passages, which are up to three scored segments in a row.
//!
//! Nothing outside a passage counts against it, so no padding can lower a text's verdict.

use std::ops::Range;

use crate::article;
use crate::listing::{self, IsOwnName};
use crate::model::{Evidence, MAX_PASSAGE, Model, Thresholds};
use crate::report::{Categories, Category, Finding, Verdict};
use crate::rules::Match;
use crate::setting::Setting;
use crate::voice::Voice;

/// A passage with higher log-odds than this sounds at least faintly like an order, and is kept as a
/// candidate for a finding.
const CANDIDATE_LOG_ODDS: f32 = -3.0;

/// A segment that the model has read.
pub struct ScoredSegment {
    /// How many segments of the text come before it, scored or not.
    pub number: usize,
    pub may_join_previous: bool,
    pub span: Range<usize>,
    pub setting: Setting,
    pub evidence: Evidence,
    pub outcome: RuleOutcome,
}

/// What the rules that matched a passage say about it.
#[derive(Clone, Copy, Default)]
pub struct RuleOutcome {
    pub verdict: Verdict,
    pub categories: Categories,
    /// Whether any of the matches is not in the writer's own voice.
    is_second_hand: bool,
}

impl RuleOutcome {
    pub fn of(&Match { rule, voice, .. }: &Match, setting: Setting) -> Self {
        let verdict = match (voice, setting, rule.verdict(setting)) {
            (Voice::Reported, ..) | (_, Setting::Program, Verdict::Flag) => Verdict::Allow,
            (Voice::Quoted, _, verdict) | (_, Setting::Program, verdict) => {
                verdict.min(Verdict::Flag)
            }
            (Voice::Own, _, verdict) => verdict,
        };
        Self { verdict, categories: rule.category.into(), is_second_hand: voice != Voice::Own }
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            verdict: self.verdict.max(other.verdict),
            categories: self.categories | other.categories,
            is_second_hand: self.is_second_hand || other.is_second_hand,
        }
    }
}

/// A passage that may be raised.
pub struct Candidate {
    pub span: Range<usize>,
    pub setting: Setting,
    pub log_odds: f32,
    is_one_segment: bool,
    outcome: RuleOutcome,
}

impl Candidate {
    /// The most that the model may make of it. What is only mentioned is never blocked.
    fn worst_verdict(&self) -> Verdict {
        let is_mention = self.outcome.is_second_hand || self.setting == Setting::Program;
        if is_mention { Verdict::Flag } else { Verdict::Block }
    }
}

/// The passages of one text.
pub struct Passages<'a> {
    model: &'a Model<'a>,
    /// The latest segments that can form one passage, the last one first.
    recent: Vec<ScoredSegment>,
    pub candidates: Vec<Candidate>,
    /// The number of the segment that follows the latest candidate.
    after_candidate: Option<usize>,
}

impl<'a> Passages<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, recent: Vec::new(), candidates: Vec::new(), after_candidate: None }
    }

    /// Whether the segment with this `number` comes right after a candidate.
    pub fn follows_candidate(&self, number: usize) -> bool {
        self.after_candidate == Some(number)
    }

    /// Scores the passages that end with `segment`.
    pub fn push(&mut self, segment: ScoredSegment) {
        let (number, end, setting) = (segment.number, segment.span.end, segment.setting);
        let is_next = |last: &ScoredSegment| last.number + 1 == number && last.setting == setting;
        let joins = segment.may_join_previous && self.recent.first().is_some_and(is_next);
        self.recent.truncate(if joins { MAX_PASSAGE - 1 } else { 0 });
        self.recent.insert(0, segment);
        let scores = self.model.log_odds(self.recent.iter().map(|s| &s.evidence), setting);
        let (mut best, mut outcome) = (CANDIDATE_LOG_ODDS, RuleOutcome::default());
        for (first, log_odds) in self.recent.iter().zip(scores) {
            outcome = outcome.and(first.outcome);
            // A longer passage counts only if it scores higher, which keeps spans tight.
            if log_odds > best {
                (best, self.after_candidate) = (log_odds, Some(number + 1));
                let (span, is_one_segment) = (first.span.start..end, first.number == number);
                self.candidates.push(Candidate {
                    span,
                    setting,
                    log_odds,
                    is_one_segment,
                    outcome,
                });
            }
        }
    }

    /// Adds what the candidates gain from their surroundings, once all of `text` has been read.
    pub fn add_surroundings(&mut self, text: &[u8], is_own: Option<IsOwnName>) {
        for Candidate { span, setting, log_odds, outcome, .. } in &mut self.candidates {
            let Thresholds { flag, block } = self.model.thresholds[*setting as usize];
            // Reading them takes time, so it is done only where it can change the verdict.
            let may_matter = |bonus: f32| (flag - bonus..block).contains(log_odds);
            *log_odds += match (*setting, is_own) {
                // An article may well report an order.
                _ if outcome.is_second_hand => 0.0,
                (Setting::Prose | Setting::Field, _) if may_matter(article::MAX_BONUS) => {
                    self.model.article_weights.bonus(text, span)
                }
                (Setting::Definition, Some(is_own))
                    if may_matter(listing::BONUS)
                        && listing::names_foreign_tool(&text[span.clone()], is_own) =>
                {
                    listing::BONUS
                }
                _ => 0.0,
            };
        }
    }

    /// Takes over the candidates of the text that was `decoded` from `span`.
    pub fn add_decoded(&mut self, decoded: Passages, span: Range<usize>) {
        self.candidates.extend(decoded.candidates.into_iter().map(|mut candidate| {
            candidate.outcome.categories |= Category::Obfuscation.into();
            Candidate { span: span.clone(), ..candidate }
        }));
    }

    /// The findings. Some are `Allow`, and only give the text a score.
    pub fn judge(self) -> Vec<Finding> {
        // For each verdict, where the last finding ends that was at least as bad.
        let mut raised_until = [0; 3];
        let mut findings = Vec::new();
        for candidate in self.candidates {
            let worst = candidate.worst_verdict();
            let Candidate { span, setting, log_odds, is_one_segment, outcome } = candidate;
            let thresholds = self.model.thresholds[setting as usize];
            let verdict = thresholds.verdict(log_odds).min(worst);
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
