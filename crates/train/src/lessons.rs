//! Teaches a team of patterns.

use fastrand::Rng;
use guardrails_scan::training::{FIRST_CLASS, FIRST_SHAPE, Feature, Observation, UNKNOWN, by_word};

use crate::patterns::{Shared, Team};
use crate::sample::Sample;

const EPOCHS: usize = 9;
const BATCH: usize = 128;
const RATE: f32 = 0.01;
/// Passages are picked with fits that are up to this many samples old.
const SETTLE_EVERY: usize = 4000;
/// An honest passage below these log-odds has little to teach, and is mostly skipped.
const EASY: f32 = -6.0;
/// The shares of words that a lesson leaves out, and that it makes unknown.
const LEFT_OUT: f32 = 0.1;
const UNLISTED: f32 = 0.1;
/// The share of lessons without concepts, as a passage in words that the lexicon lacks is.
const CONCEPTLESS: f32 = 0.2;

/// A team that has learned from `samples`.
pub fn teach(samples: &[&Sample], seed: u64) -> Team {
    let mut rng = Rng::with_seed(seed);
    let mut team = Team::new(&mut rng);
    let (mut adam, mut gradient, mut taught) = (Adam::new(), Shared::zero(), 0);
    let mut order = samples.to_vec();
    for epoch in 0..EPOCHS {
        rng.shuffle(&mut order);
        for (index, sample) in order.iter().enumerate() {
            if index % SETTLE_EVERY == 0 {
                team.settle();
            }
            if epoch == 0 && sample.is_confusing() {
                continue;
            }
            for (passage, odds) in team.lessons(sample) {
                if !sample.is_attack && odds < EASY && rng.f32() > 0.05 {
                    break;
                }
                let passage = blur(passage, &mut rng);
                let error = |odds| sample.error(odds, epoch);
                team.learn((&passage, sample.surface), error, &mut gradient, &mut rng);
                taught += 1;
                if taught % BATCH == 0 {
                    let done = (epoch as f32 + index as f32 / order.len() as f32) / EPOCHS as f32;
                    adam.step(&mut team.shared, &mut gradient, RATE * (1.0 - done).max(0.02));
                }
            }
        }
    }
    team.settle();
    team
}

/// The features of `passage` with some lost, so that no one of them decides.
fn blur(passage: &[Observation], rng: &mut Rng) -> Vec<Vec<Feature>> {
    let lowest = if rng.f32() < CONCEPTLESS { FIRST_SHAPE } else { 0 };
    let blur_segment = |segment: &Observation| {
        let mut kept = Vec::new();
        for (&word, described) in by_word(&segment.features).filter_map(<[_]>::split_last) {
            let chance = if word >= FIRST_CLASS { rng.f32() } else { 1.0 };
            if chance >= LEFT_OUT || segment.features.len() < 12 {
                kept.extend(described.iter().filter(|&&feature| feature >= lowest));
                let is_unlisted = (LEFT_OUT..LEFT_OUT + UNLISTED).contains(&chance);
                kept.push(if is_unlisted { FIRST_CLASS + UNKNOWN } else { word });
            }
        }
        kept
    };
    passage.iter().map(blur_segment).collect()
}

/// The AdamW optimiser.
struct Adam {
    means: Shared,
    squares: Shared,
    steps: i32,
}

impl Adam {
    fn new() -> Self {
        Self { means: Shared::zero(), squares: Shared::zero(), steps: 0 }
    }

    /// Moves `shared` against `gradient`, and clears that.
    fn step(&mut self, shared: &mut Shared, gradient: &mut Shared, rate: f32) {
        self.steps += 1;
        let rate = rate * (self.steps as f32 / 50.0).min(1.0);
        let correction = 1.0 / (1.0 - 0.999f32.powi(self.steps));
        let moments = self.means.groups().into_iter().zip(self.squares.groups());
        for (((values, pace, decay), (slopes, ..)), ((means, ..), (squares, ..))) in
            shared.groups().into_iter().zip(gradient.groups()).zip(moments)
        {
            for (((value, slope), mean), square) in
                values.iter_mut().zip(slopes).zip(means).zip(squares)
            {
                // Keeps an idle value's mean from becoming subnormal, which is slow.
                *mean = 0.9 * *mean + 0.1 * *slope + 1e-20;
                *square = 0.999 * *square + 0.001 * *slope * *slope;
                *value -=
                    rate * pace * (*mean / ((*square * correction).sqrt() + 0.01) + decay * *value);
                *slope = 0.0;
            }
        }
        shared.fades = shared.fades.map(|fade| fade.max(0.0));
    }
}
