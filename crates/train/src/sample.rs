//! Examples as the model sees them.

use std::ops::RangeInclusive;

use guardrails_scan::Surface;
use guardrails_scan::training::{self, MAX_PASSAGE, Observation};

use crate::data::{Example, Origin};

/// How much more an attack counts than an honest text.
const ATTACK_WEIGHT: f32 = 2.0;
/// An attack that still looks honest may be mislabelled, so it counts by its probability to this power.
const DOUBT: f32 = 0.3;
/// How many of its passages an honest text teaches through.
const HONEST_PASSAGES: usize = 2;

/// An example, cut into segments.
pub struct Sample {
    pub segments: Vec<Observation>,
    pub is_attack: bool,
    pub surface: Surface,
    /// Whether an attack fills the text, so that there is no doubt where it is.
    is_bare: bool,
    weight: f32,
}

impl Sample {
    pub fn new(example: &Example, weight: f32) -> Self {
        Self {
            segments: training::observe(&example.text, example.surface),
            is_attack: example.is_attack,
            surface: example.surface,
            is_bare: example.origin == Origin::Written || example.text.len() < 300,
            weight,
        }
    }

    /// Whether a learner that knows nothing yet would pick a carrier's passage for the attack.
    pub fn is_confusing(&self) -> bool {
        self.is_attack && !self.is_bare
    }

    /// How far a learner in `epoch` should lower these log-odds of one of its passages.
    pub fn error(&self, odds: f32, epoch: usize) -> f32 {
        let chance = sigmoid(odds);
        let trust = if epoch == 0 { 1.0 } else { (chance + 0.02).powf(DOUBT) };
        self.weight * if self.is_attack { ATTACK_WEIGHT * trust * (chance - 1.0) } else { chance }
    }

    /// The passages to learn from, with their `odds`, the worst first.
    ///
    /// Labels belong to whole texts. An attack teaches through its worst passage only, since the
    /// rest may be an honest carrier; an honest text teaches through those most like an attack.
    pub fn lessons(
        &self,
        odds: impl Fn(RangeInclusive<usize>) -> f32,
    ) -> Vec<(&[Observation], f32)> {
        let worst_ending_at = |last: usize| {
            let firsts = (0..=last).rev().take(MAX_PASSAGE);
            let firsts =
                firsts.take_while(|&first| first == last || self.segments[first + 1].joins);
            let passages = firsts.map(|first| (&self.segments[first..=last], odds(first..=last)));
            passages.max_by(|left, right| left.1.total_cmp(&right.1))
        };
        let mut lessons: Vec<_> = (0..self.segments.len()).filter_map(worst_ending_at).collect();
        lessons.sort_by(|left, right| right.1.total_cmp(&left.1));
        lessons.truncate(if self.is_attack { 1 } else { HONEST_PASSAGES });
        lessons
    }
}

/// The probability that log-odds stand for.
pub fn sigmoid(odds: f32) -> f32 {
    1.0 / (1.0 + (-odds).exp())
}
