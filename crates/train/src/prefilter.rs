//! Trains the prefilter's estimate to predict which segments the model will score high.

use fastrand::Rng;
use guardrails_scan::training::{ESTIMATE_BITS, Model};
use rayon::prelude::*;

use crate::linear::Weight;
use crate::sample::{Sample, sigmoid};

/// The prefilter learns to pass segments with at least these log-odds.
const WORTH_SCORING: f32 = 0.0;
/// How much worse it is to hold such a segment back than to pass another.
const MISS_COST: f32 = 2.0;
/// Added to the estimate. A larger margin finds more attacks and makes scans slower.
const MARGIN: f32 = 2.0;
const DROPOUT: f32 = 0.3;
const PRIOR: f32 = -4.0;
/// What one step of a weight is worth.
pub const UNIT: f32 = 1.0 / 32.0;
/// The estimate for a segment before any of its words, in steps.
pub const BASE: i32 = ((PRIOR + MARGIN) / UNIT) as i32;

/// The prefilter's weights.
pub fn train(samples: &[&Sample], model: Model) -> Vec<f32> {
    let cases = samples.par_iter().flat_map_iter(|sample| {
        sample.segments.iter().map(|segment| {
            let evidence = model.evidence(&segment.features, &segment.ngrams);
            let mut passages = model.log_odds([&evidence].into_iter(), segment.setting);
            (&segment.estimate_indexes, passages.any(|log_odds| log_odds > WORTH_SCORING))
        })
    });
    let mut cases: Vec<_> = cases.collect();
    let mut rng = Rng::with_seed(0);
    let (mut weights, mut kept) = (vec![Weight::new(0.0); 1 << ESTIMATE_BITS], Vec::new());
    for _ in 0..3 {
        rng.shuffle(&mut cases);
        for &(estimate_indexes, is_wanted) in &cases {
            kept.clear();
            kept.extend(
                estimate_indexes.iter().filter(|_| rng.f32() >= DROPOUT).map(|&at| at as usize),
            );
            let sum: f32 = kept.iter().map(|&at| weights[at].value).sum();
            let chance = sigmoid(PRIOR + sum / (1.0 - DROPOUT));
            let error = if is_wanted { MISS_COST * (chance - 1.0) } else { chance };
            kept.iter().for_each(|&at| weights[at].learn(error, 0.15));
        }
    }
    weights.into_iter().map(|weight| weight.value).collect()
}
