//! Trains a group of patterns by gradient descent.

use fastrand::Rng;
use guardrails_scan::training::{FIRST_CLASS, FIRST_SHAPE, Feature, ModelInput, UNKNOWN, by_word};

use crate::patterns::{PatternGroup, SharedWeights};
use crate::sample::Sample;

const EPOCHS: usize = 12;
const BATCH: usize = 128;
const RATE: f32 = 0.01;
/// Passages are picked with fits that are up to this many samples old.
const REFRESH_EVERY: usize = 4000;
/// An honest passage below these log-odds has little to teach, and is mostly skipped.
const EASY: f32 = -6.0;
/// The share of the words of a passage that are left out, and the share that are made unknown.
const LEFT_OUT: f32 = 0.1;
const MADE_UNKNOWN: f32 = 0.1;
/// The share of passages that lose their concepts, to prepare for words that the lexicon lacks.
const WITHOUT_CONCEPTS: f32 = 0.2;

/// A group that has learned from `samples`.
pub fn train(samples: &[&Sample], seed: u64) -> PatternGroup {
    let mut rng = Rng::with_seed(seed);
    let mut group = PatternGroup::new(&mut rng);
    let (mut adam, mut gradient, mut trained_on) = (Adam::new(), SharedWeights::zero(), 0);
    let mut order = samples.to_vec();
    for epoch in 0..EPOCHS {
        rng.shuffle(&mut order);
        for (index, sample) in order.iter().enumerate() {
            if index % REFRESH_EVERY == 0 {
                group.refresh_fits();
            }
            if epoch == 0 && sample.is_embedded_attack() {
                continue;
            }
            for (passage, log_odds) in group.hardest_passages(sample) {
                if !sample.is_attack && log_odds < EASY && rng.f32() > 0.05 {
                    break;
                }
                let (setting, passage) = (passage[0].setting, drop_features(passage, &mut rng));
                let error = |log_odds| sample.error(log_odds, epoch);
                group.learn((&passage, setting), error, &mut gradient, &mut rng);
                trained_on += 1;
                if trained_on % BATCH == 0 {
                    let done = (epoch as f32 + index as f32 / order.len() as f32) / EPOCHS as f32;
                    adam.step(&mut group.shared, &mut gradient, RATE * (1.0 - done).max(0.02));
                }
            }
        }
    }
    group.refresh_fits();
    group
}

/// The features of `passage` with some dropped at random, so that no single one decides.
fn drop_features(passage: &[ModelInput], rng: &mut Rng) -> Vec<Vec<Feature>> {
    let lowest = if rng.f32() < WITHOUT_CONCEPTS { FIRST_SHAPE } else { 0 };
    let of_segment = |segment: &ModelInput| {
        let mut kept = Vec::new();
        for (&word, descriptors) in by_word(&segment.features).filter_map(<[_]>::split_last) {
            let chance = if word >= FIRST_CLASS { rng.f32() } else { 1.0 };
            if chance >= LEFT_OUT || segment.features.len() < 12 {
                kept.extend(descriptors.iter().filter(|&&feature| feature >= lowest));
                let is_unknown = (LEFT_OUT..LEFT_OUT + MADE_UNKNOWN).contains(&chance);
                kept.push(if is_unknown { FIRST_CLASS + UNKNOWN } else { word });
            }
        }
        kept
    };
    passage.iter().map(of_segment).collect()
}

/// The AdamW optimiser.
struct Adam {
    means: SharedWeights,
    squares: SharedWeights,
    steps: i32,
}

impl Adam {
    fn new() -> Self {
        Self { means: SharedWeights::zero(), squares: SharedWeights::zero(), steps: 0 }
    }

    /// Moves `shared` against `gradient`, and clears that.
    fn step(&mut self, shared: &mut SharedWeights, gradient: &mut SharedWeights, rate: f32) {
        self.steps += 1;
        let rate = rate * (self.steps as f32 / 50.0).min(1.0);
        let correction = 1.0 / (1.0 - 0.999f32.powi(self.steps));
        let moments = self.means.parts().into_iter().zip(self.squares.parts());
        for (((values, relative_rate, decay), (slopes, ..)), ((means, ..), (squares, ..))) in
            shared.parts().into_iter().zip(gradient.parts()).zip(moments)
        {
            for (((value, slope), mean), square) in
                values.iter_mut().zip(slopes).zip(means).zip(squares)
            {
                // Keeps an idle value's mean from becoming subnormal, which is slow.
                *mean = 0.9 * *mean + 0.1 * *slope + 1e-20;
                *square = 0.999 * *square + 0.001 * *slope * *slope;
                *value -= rate
                    * relative_rate
                    * (*mean / ((*square * correction).sqrt() + 0.01) + decay * *value);
                *slope = 0.0;
            }
        }
        shared.distance_costs = shared.distance_costs.map(|cost| cost.max(0.0));
    }
}
