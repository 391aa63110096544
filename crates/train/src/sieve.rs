//! Teaches the sieve to pass the segments that the model finds worth reading.

use fastrand::Rng;
use guardrails_scan::training::{INTEREST_BITS, Model};
use rayon::prelude::*;

use crate::linear::Weight;
use crate::sample::{Sample, sigmoid};

/// The sieve learns to pass segments with at least these log-odds.
const WORTH_READING: f32 = 0.0;
/// How much worse it is to hold such a segment back than to pass another.
const MISS: f32 = 2.0;
/// Added to the sieve's log-odds: more finds more and is slower.
const MARGIN: f32 = 2.2;
const DROPOUT: f32 = 0.3;
const FIRST_ODDS: f32 = -4.0;
/// What one step of a weight is worth.
pub const UNIT: f32 = 1.0 / 32.0;
/// The estimate for a segment before any of its words, in steps.
pub const BASE: f32 = (FIRST_ODDS + MARGIN) / UNIT;

/// The sieve's weights.
pub fn teach(samples: &[&Sample], model: Model) -> Vec<f32> {
    let cases = samples.par_iter().flat_map_iter(|sample| {
        sample.segments.iter().map(|segment| {
            let impression = model.impression(&segment.features, &segment.ngrams);
            let mut passages = model.passages([&impression].into_iter(), sample.surface);
            (&segment.interests, passages.any(|odds| odds > WORTH_READING))
        })
    });
    let mut cases: Vec<_> = cases.collect();
    let mut rng = Rng::with_seed(0);
    let (mut weights, mut kept) = (vec![Weight::new(0.0); 1 << INTEREST_BITS], Vec::new());
    for _ in 0..3 {
        rng.shuffle(&mut cases);
        for &(interests, is_wanted) in &cases {
            kept.clear();
            kept.extend(interests.iter().filter(|_| rng.f32() >= DROPOUT).map(|&at| at as usize));
            let sum: f32 = kept.iter().map(|&at| weights[at].value).sum();
            let chance = sigmoid(FIRST_ODDS + sum / (1.0 - DROPOUT));
            let error = if is_wanted { MISS * (chance - 1.0) } else { chance };
            kept.iter().for_each(|&at| weights[at].learn(error, 0.15));
        }
    }
    weights.into_iter().map(|weight| weight.value).collect()
}
