//! The model's patterns during training: in floating point, and with their gradient.
//!
//! A class's fits are mostly a projection of its pretrained vector, so similar classes behave
//! alike, even those that occur in no example.

use std::array;
use std::sync::LazyLock;

use fastrand::Rng;
use guardrails_scan::training::{
    BySetting, FEATURES, FIRST_CLASS, FIRST_WORD, Feature, ModelInput, Setting, UNKNOWN, by_word,
};

use crate::sample::Sample;

/// How many patterns are learned together. The model is several such groups, averaged.
pub const GROUP_SIZE: usize = 64;
const DIMENSIONS: usize = 32;
/// The share of patterns that are switched off for each passage.
const DROPOUT: f32 = 0.2;
/// The most noise that is added to each value of a word's vector.
const JITTER: f32 = 0.09;
/// The learning rate of the part of a word's fits that does not come from its vector.
const OWN_RATE: f32 = 0.02;

type Vector = [f32; DIMENSIONS];
type PerPattern = [f32; GROUP_SIZE];
/// For each pattern's first place, then for its second.
pub type Fit = [PerPattern; 2];

/// By feature; zero for all but the listed classes.
static VECTORS: LazyLock<Vec<Vector>> = LazyLock::new(|| {
    let stored = include_bytes!("../data/classes.bin").as_chunks::<DIMENSIONS>().0;
    let mut vectors = vec![[0.0; DIMENSIONS]; usize::from(FIRST_CLASS + UNKNOWN + 1)];
    vectors.extend(stored.iter().map(|bytes| bytes.map(|byte| f32::from(byte as i8) / 127.0)));
    assert_eq!(vectors.len(), FEATURES, "data/classes.bin has a vector for each class");
    vectors
});

/// The weights that all words share. This type also holds their gradient and Adam's moments.
#[derive(Clone)]
pub struct SharedWeights {
    /// By dimension.
    projection: Vec<Fit>,
    /// By concept and shape.
    descriptors: Vec<Fit>,
    /// Added to each pattern's strength.
    offsets: PerPattern,
    pub distance_costs: PerPattern,
    weights: PerPattern,
    /// What each setting adds to the weights.
    in_setting: BySetting<PerPattern>,
    pub biases: BySetting<f32>,
}

impl SharedWeights {
    pub fn zero() -> Self {
        let (fit, each) = ([[0.0; GROUP_SIZE]; 2], [0.0; GROUP_SIZE]);
        Self {
            projection: vec![fit; DIMENSIONS],
            descriptors: vec![fit; FIRST_WORD.into()],
            offsets: each,
            distance_costs: each,
            weights: each,
            in_setting: [each; _],
            biases: [0.0; _],
        }
    }

    /// The values in parts, each with its relative learning rate and its decay.
    pub fn parts(&mut self) -> [(&mut [f32], f32, f32); 7] {
        [
            (self.projection.as_flattened_mut().as_flattened_mut(), 1.0, 0.02),
            (self.descriptors.as_flattened_mut().as_flattened_mut(), 0.5, 0.05),
            (&mut self.offsets, 1.0, 0.0),
            (&mut self.distance_costs, 0.1, 0.0),
            (&mut self.weights, 0.3, 0.02),
            (self.in_setting.as_flattened_mut(), 0.3, 0.02),
            (&mut self.biases, 1.0, 0.0),
        ]
    }

    pub fn weights(&self, setting: Setting) -> PerPattern {
        array::from_fn(|at| self.weights[at] + self.in_setting[setting as usize][at])
    }

    fn log_odds(&self, strengths: &PerPattern, setting: Setting) -> f32 {
        let weights = self.weights(setting);
        let sum: f32 =
            strengths.iter().zip(weights).map(|(strength, weight)| strength * weight).sum();
        self.biases[setting as usize] + sum
    }
}

/// A group of patterns.
pub struct PatternGroup {
    pub shared: SharedWeights,
    /// By feature from [`FIRST_WORD`] on: what a word fits beyond what its vector does.
    own: Vec<Fit>,
    /// By feature, as of the last [`Self::refresh_fits`].
    pub fits: Vec<Fit>,
}

fn add(sum: &mut Fit, fit: &Fit) {
    sum.as_flattened_mut()
        .iter_mut()
        .zip(fit.as_flattened())
        .for_each(|(sum, value)| *sum += value);
}

/// Unlike `f32::max`, this is one instruction.
fn larger(left: f32, right: f32) -> f32 {
    if left > right { left } else { right }
}

impl PatternGroup {
    pub fn new(rng: &mut Rng) -> Self {
        let mut shared = SharedWeights::zero();
        shared.projection.as_flattened_mut().as_flattened_mut().fill_with(|| rng.f32() - 0.5);
        shared.offsets.fill(-0.5);
        // Some patterns start out wanting neighbours and others allow words far apart. Half of them
        // count for an attack, and half against.
        shared.distance_costs = array::from_fn(|at| [3.0, 1.0, 0.4, 0.15, 0.05, 0.02][at / 2 % 6]);
        shared.weights = array::from_fn(|at| [0.1, -0.1][at % 2]);
        shared.biases = [-2.0; _];
        let own = vec![[[0.0; GROUP_SIZE]; 2]; FEATURES - usize::from(FIRST_WORD)];
        Self { shared, own, fits: Vec::new() }
    }

    fn fit_of(&self, word: Feature, vector: &Vector) -> Fit {
        let mut fit = self.own[usize::from(word - FIRST_WORD)];
        // A block at a time, which stays in registers.
        for (block, sums) in fit.as_flattened_mut().as_chunks_mut::<32>().0.iter_mut().enumerate() {
            let mut kept = *sums;
            for (value, row) in vector.iter().zip(&self.shared.projection) {
                let row = &row.as_flattened().as_chunks::<32>().0[block];
                kept.iter_mut().zip(row).for_each(|(sum, weight)| *sum += value * weight);
            }
            *sums = kept;
        }
        add(&mut fit, &[[0.0; GROUP_SIZE], self.shared.offsets]);
        fit
    }

    /// Works out every feature's fits from what has been learned so far.
    pub fn refresh_fits(&mut self) {
        let words = (FIRST_WORD..).zip(&VECTORS[FIRST_WORD.into()..]);
        let words = words.map(|(word, vector)| self.fit_of(word, vector));
        self.fits = self.shared.descriptors.iter().copied().chain(words).collect();
    }

    fn strengths(&self, features: &[Feature]) -> PerPattern {
        let (mut best_first, mut best) = ([0.0; GROUP_SIZE], [0.0; GROUP_SIZE]);
        for word in by_word(features) {
            let mut fit = [[0.0; GROUP_SIZE]; 2];
            word.iter().for_each(|&feature| add(&mut fit, &self.fits[usize::from(feature)]));
            for at in 0..GROUP_SIZE {
                best[at] = larger(best[at], best_first[at] + fit[1][at]);
                best_first[at] =
                    larger(best_first[at] - self.shared.distance_costs[at], fit[0][at]);
            }
        }
        best
    }

    /// The passages of `sample` to learn from, with their log-odds.
    pub fn hardest_passages<'s>(&self, sample: &'s Sample) -> Vec<(&'s [ModelInput], f32)> {
        let segments = sample.segments.iter();
        let all: Vec<PerPattern> =
            segments.map(|segment| self.strengths(&segment.features)).collect();
        sample.hardest_passages(|passage| {
            let join = |best: PerPattern, next: &PerPattern| {
                array::from_fn(|at| larger(best[at], next[at]))
            };
            let setting = sample.segments[*passage.start()].setting;
            self.shared.log_odds(&all[passage].iter().fold([0.0; GROUP_SIZE], join), setting)
        })
    }

    /// Judges the passage of `segments`, and learns from the `error` of those log-odds: a word's
    /// own fits at once, and the rest by adding to `gradient`.
    pub fn learn(
        &mut self,
        (segments, setting): (&[Vec<Feature>], Setting),
        error: impl FnOnce(f32) -> f32,
        gradient: &mut SharedWeights,
        rng: &mut Rng,
    ) {
        const NO_WORD: u32 = u32::MAX;
        let mut words: Vec<(&[Feature], Feature, Vector)> = Vec::new();
        // For each pattern: its strength, and the words in its two places.
        let (mut best, mut firsts, mut seconds) =
            ([0.0; GROUP_SIZE], [NO_WORD; GROUP_SIZE], [NO_WORD; GROUP_SIZE]);
        for features in segments {
            let (mut best_first, mut best_first_at) = ([0.0; GROUP_SIZE], [NO_WORD; GROUP_SIZE]);
            for (&word, descriptors) in by_word(features).filter_map(<[_]>::split_last) {
                let jitter: [u8; DIMENSIONS] = array::from_fn(|_| rng.u8(..));
                let vector = &VECTORS[usize::from(word)];
                let vector = array::from_fn(|at| {
                    vector[at] + f32::from(jitter[at] as i8) * (JITTER / 128.0)
                });
                let mut fit = self.fit_of(word, &vector);
                descriptors
                    .iter()
                    .for_each(|&each| add(&mut fit, &self.shared.descriptors[usize::from(each)]));
                let index = words.len() as u32;
                words.push((descriptors, word, vector));
                for at in 0..GROUP_SIZE {
                    let (ended, carried) = (
                        best_first[at] + fit[1][at],
                        best_first[at] - self.shared.distance_costs[at],
                    );
                    let (is_best, begins) = (ended > best[at], fit[0][at] > carried);
                    firsts[at] = if is_best { best_first_at[at] } else { firsts[at] };
                    seconds[at] = if is_best { index } else { seconds[at] };
                    best_first_at[at] = if begins { index } else { best_first_at[at] };
                    (best[at], best_first[at]) =
                        (larger(ended, best[at]), larger(fit[0][at], carried));
                }
            }
        }
        let best =
            best.map(|strength| if rng.f32() < DROPOUT { 0.0 } else { strength / (1.0 - DROPOUT) });
        let (error, weights) =
            (error(self.shared.log_odds(&best, setting)), self.shared.weights(setting));
        gradient.biases[setting as usize] += error;
        for at in (0..GROUP_SIZE).filter(|&at| best[at] > 0.0 && error.abs() > 0.002) {
            gradient.weights[at] += error * best[at];
            if setting != Setting::Prose {
                gradient.in_setting[setting as usize][at] += error * best[at];
            }
            let error = error * weights[at] / (1.0 - DROPOUT);
            gradient.offsets[at] += error;
            if firsts[at] != NO_WORD {
                gradient.distance_costs[at] -= error * (seconds[at] - firsts[at] - 1) as f32;
            }
            for (place, index) in [firsts[at], seconds[at]].into_iter().enumerate() {
                let Some(&(descriptors, word, vector)) = words.get(index as usize) else {
                    continue;
                };
                for (row, value) in gradient.projection.iter_mut().zip(vector) {
                    row[place][at] += error * value;
                }
                descriptors
                    .iter()
                    .for_each(|&each| gradient.descriptors[usize::from(each)][place][at] += error);
                let own = &mut self.own[usize::from(word - FIRST_WORD)][place][at];
                *own -= OWN_RATE * (error + 0.01 * *own);
            }
        }
    }
}
