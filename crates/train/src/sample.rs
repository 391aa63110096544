//! Examples as the model sees them.

use std::ops::RangeInclusive;

use guardrails_scan::training::{self, MAX_PASSAGE, ModelInput};

use crate::data::{Example, Origin};

/// How much more an attack counts than an honest text.
const ATTACK_WEIGHT: f32 = 2.0;
/// An attack that still looks honest may be mislabelled. It is weighted by its probability, raised
/// to this power.
const DOUBT: f32 = 0.3;
/// How many passages of an honest text are learned from.
const HONEST_PASSAGES: usize = 2;

/// An example, cut into segments.
pub struct Sample {
    pub segments: Vec<ModelInput>,
    pub is_attack: bool,
    /// Whether its honest text is from an encyclopaedia.
    pub is_article: bool,
    /// Whether an attack fills the text, so that there is no doubt where it is.
    is_bare: bool,
    weight: f32,
}

impl Sample {
    pub fn new(example: &Example, weight: f32) -> Self {
        Self {
            segments: training::model_inputs(&example.text, example.surface),
            is_attack: example.is_attack,
            is_article: ["piarena", "inj_squad"].contains(&&*example.source),
            is_bare: example.payload.is_none()
                && (example.origin == Origin::Written || example.text.len() < 300),
            weight,
        }
    }

    /// A part of a package.
    pub fn honest(segments: Vec<ModelInput>) -> Self {
        Self { segments, is_attack: false, is_article: false, is_bare: false, weight: 1.0 }
    }

    /// Whether the attack lies among honest text, where an untrained model could not locate it.
    pub fn is_embedded_attack(&self) -> bool {
        self.is_attack && !self.is_bare
    }

    /// The gradient of the loss in `epoch`, for a passage of this sample with these `log_odds`.
    pub fn error(&self, log_odds: f32, epoch: usize) -> f32 {
        let chance = sigmoid(log_odds);
        let trust = if epoch == 0 { 1.0 } else { (chance + 0.02).powf(DOUBT) };
        self.weight * if self.is_attack { ATTACK_WEIGHT * trust * (chance - 1.0) } else { chance }
    }

    /// The passages to learn from, with their `log_odds`, the worst first.
    ///
    /// Labels belong to whole texts. Of an attack, only the worst passage is used, since the rest
    /// may be honest. Of an honest text, the passages most like an attack are used.
    pub fn hardest_passages(
        &self,
        log_odds: impl Fn(RangeInclusive<usize>) -> f32,
    ) -> Vec<(&[ModelInput], f32)> {
        let mut passages: Vec<_> = passages(&self.segments, log_odds).collect();
        passages.sort_by(|left, right| right.1.total_cmp(&left.1));
        passages.truncate(if self.is_attack { 1 } else { HONEST_PASSAGES });
        passages
    }
}

/// For each of `segments`, the worst passage that ends with it, and that passage's `log_odds`.
pub fn passages(
    segments: &[ModelInput],
    log_odds: impl Fn(RangeInclusive<usize>) -> f32,
) -> impl Iterator<Item = (&[ModelInput], f32)> {
    (0..segments.len()).filter_map(move |last| {
        let firsts = (0..=last).rev().take(MAX_PASSAGE);
        let firsts =
            firsts.take_while(|&first| first == last || segments[first + 1].may_join_previous);
        let passages = firsts.map(|first| (&segments[first..=last], log_odds(first..=last)));
        passages.max_by(|left, right| left.1.total_cmp(&right.1))
    })
}

/// The probability that log-odds stand for.
pub fn sigmoid(log_odds: f32) -> f32 {
    1.0 / (1.0 + (-log_odds).exp())
}
