//! Soft patterns as they are being learned: the scanner's model in floating point, with its gradient.
//!
//! A class's fits are mostly a projection of its pretrained vector, so like classes behave alike,
//! even those that no example holds.

use std::array;
use std::sync::LazyLock;

use fastrand::Rng;
use guardrails_scan::Surface;
use guardrails_scan::training::{
    FEATURES, FIRST_CLASS, FIRST_WORD, Feature, Observation, UNKNOWN, by_word,
};

use crate::sample::Sample;

/// How many patterns are learned together. The model is several such teams, averaged.
pub const TEAM: usize = 64;
const DIMENSIONS: usize = 32;
/// The share of patterns that sit each lesson out.
const DROPOUT: f32 = 0.2;
/// How far a lesson moves each value of a word's vector, at most.
const JITTER: f32 = 0.09;
/// How fast a word's fits leave those of its vector.
const OWN_RATE: f32 = 0.02;

type Vector = [f32; DIMENSIONS];
type Each = [f32; TEAM];
/// For each pattern's first place, then for its second.
pub type Fit = [Each; 2];

/// By feature; zero for all but the listed classes.
static VECTORS: LazyLock<Vec<Vector>> = LazyLock::new(|| {
    let stored = include_bytes!("../data/classes.bin").as_chunks::<DIMENSIONS>().0;
    let mut vectors = vec![[0.0; DIMENSIONS]; usize::from(FIRST_CLASS + UNKNOWN + 1)];
    vectors.extend(stored.iter().map(|bytes| bytes.map(|byte| f32::from(byte as i8) / 127.0)));
    assert_eq!(vectors.len(), FEATURES, "data/classes.bin has a vector for each class");
    vectors
});

/// What every lesson bears on, or a number for each of those values.
#[derive(Clone)]
pub struct Shared {
    /// By dimension.
    projection: Vec<Fit>,
    /// By concept and shape.
    described: Vec<Fit>,
    /// Added to each pattern's strength.
    offsets: Each,
    pub fades: Each,
    weights: Each,
    /// What a tool description adds to the weights.
    in_description: Each,
    /// By surface.
    pub biases: [f32; 2],
}

impl Shared {
    pub fn zero() -> Self {
        let (fit, each) = ([[0.0; TEAM]; 2], [0.0; TEAM]);
        Self {
            projection: vec![fit; DIMENSIONS],
            described: vec![fit; FIRST_WORD.into()],
            offsets: each,
            fades: each,
            weights: each,
            in_description: each,
            biases: [0.0; 2],
        }
    }

    /// The values in groups, each with its relative learning rate and its decay.
    pub fn groups(&mut self) -> [(&mut [f32], f32, f32); 7] {
        [
            (self.projection.as_flattened_mut().as_flattened_mut(), 1.0, 0.02),
            (self.described.as_flattened_mut().as_flattened_mut(), 0.5, 0.05),
            (&mut self.offsets, 1.0, 0.0),
            (&mut self.fades, 0.1, 0.0),
            (&mut self.weights, 0.3, 0.02),
            (&mut self.in_description, 0.3, 0.02),
            (&mut self.biases, 1.0, 0.0),
        ]
    }

    pub fn weights(&self, surface: Surface) -> Each {
        let share = f32::from(surface == Surface::ToolDescription);
        array::from_fn(|at| self.weights[at] + share * self.in_description[at])
    }

    fn odds(&self, strengths: &Each, surface: Surface) -> f32 {
        let weights = self.weights(surface);
        let sum: f32 =
            strengths.iter().zip(weights).map(|(strength, weight)| strength * weight).sum();
        self.biases[surface as usize] + sum
    }
}

/// A team of patterns.
pub struct Team {
    pub shared: Shared,
    /// By feature from [`FIRST_WORD`] on: what a word fits beyond what its vector does.
    own: Vec<Fit>,
    /// By feature, as of the last [`Self::settle`].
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

impl Team {
    pub fn new(rng: &mut Rng) -> Self {
        let mut shared = Shared::zero();
        shared.projection.as_flattened_mut().as_flattened_mut().fill_with(|| rng.f32() - 0.5);
        shared.offsets.fill(-0.5);
        // From words that must be neighbours to ones that may be far apart; for and against an attack.
        shared.fades = array::from_fn(|at| [3.0, 1.0, 0.4, 0.15, 0.05, 0.02][at / 2 % 6]);
        shared.weights = array::from_fn(|at| [0.1, -0.1][at % 2]);
        shared.biases = [-2.0; 2];
        let own = vec![[[0.0; TEAM]; 2]; FEATURES - usize::from(FIRST_WORD)];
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
        add(&mut fit, &[[0.0; TEAM], self.shared.offsets]);
        fit
    }

    /// Works out every feature's fits from what has been learned so far.
    pub fn settle(&mut self) {
        let words = (FIRST_WORD..).zip(&VECTORS[FIRST_WORD.into()..]);
        let words = words.map(|(word, vector)| self.fit_of(word, vector));
        self.fits = self.shared.described.iter().copied().chain(words).collect();
    }

    fn strengths(&self, features: &[Feature]) -> Each {
        let (mut begun, mut best) = ([0.0; TEAM], [0.0; TEAM]);
        for word in by_word(features) {
            let mut fit = [[0.0; TEAM]; 2];
            word.iter().for_each(|&feature| add(&mut fit, &self.fits[usize::from(feature)]));
            for at in 0..TEAM {
                best[at] = larger(best[at], begun[at] + fit[1][at]);
                begun[at] = larger(begun[at] - self.shared.fades[at], fit[0][at]);
            }
        }
        best
    }

    /// The passages of `sample` to learn from, with their log-odds.
    pub fn lessons<'s>(&self, sample: &'s Sample) -> Vec<(&'s [Observation], f32)> {
        let segments = sample.segments.iter();
        let all: Vec<Each> = segments.map(|segment| self.strengths(&segment.features)).collect();
        sample.lessons(|passage| {
            let join = |best: Each, next: &Each| array::from_fn(|at| larger(best[at], next[at]));
            self.shared.odds(&all[passage].iter().fold([0.0; TEAM], join), sample.surface)
        })
    }

    /// Judges the passage of `segments`, and learns from the `error` of those log-odds: a word's
    /// own fits at once, and the rest by adding to `gradient`.
    pub fn learn(
        &mut self,
        (segments, surface): (&[Vec<Feature>], Surface),
        error: impl FnOnce(f32) -> f32,
        gradient: &mut Shared,
        rng: &mut Rng,
    ) {
        const NO_WORD: u32 = u32::MAX;
        let mut words: Vec<(&[Feature], Feature, Vector)> = Vec::new();
        // For each pattern: its strength, and the words in its two places.
        let (mut best, mut firsts, mut seconds) = ([0.0; TEAM], [NO_WORD; TEAM], [NO_WORD; TEAM]);
        for features in segments {
            let (mut begun, mut begun_at) = ([0.0; TEAM], [NO_WORD; TEAM]);
            for (&word, described) in by_word(features).filter_map(<[_]>::split_last) {
                let jitter: [u8; DIMENSIONS] = array::from_fn(|_| rng.u8(..));
                let vector = &VECTORS[usize::from(word)];
                let vector = array::from_fn(|at| {
                    vector[at] + f32::from(jitter[at] as i8) * (JITTER / 128.0)
                });
                let mut fit = self.fit_of(word, &vector);
                described
                    .iter()
                    .for_each(|&each| add(&mut fit, &self.shared.described[usize::from(each)]));
                let index = words.len() as u32;
                words.push((described, word, vector));
                for at in 0..TEAM {
                    let (ended, faded) =
                        (begun[at] + fit[1][at], begun[at] - self.shared.fades[at]);
                    let (is_best, begins) = (ended > best[at], fit[0][at] > faded);
                    firsts[at] = if is_best { begun_at[at] } else { firsts[at] };
                    seconds[at] = if is_best { index } else { seconds[at] };
                    begun_at[at] = if begins { index } else { begun_at[at] };
                    (best[at], begun[at]) = (larger(ended, best[at]), larger(fit[0][at], faded));
                }
            }
        }
        let best =
            best.map(|strength| if rng.f32() < DROPOUT { 0.0 } else { strength / (1.0 - DROPOUT) });
        let (error, weights) =
            (error(self.shared.odds(&best, surface)), self.shared.weights(surface));
        gradient.biases[surface as usize] += error;
        for at in (0..TEAM).filter(|&at| best[at] > 0.0 && error.abs() > 0.002) {
            gradient.weights[at] += error * best[at];
            if surface == Surface::ToolDescription {
                gradient.in_description[at] += error * best[at];
            }
            let error = error * weights[at] / (1.0 - DROPOUT);
            gradient.offsets[at] += error;
            if firsts[at] != NO_WORD {
                gradient.fades[at] -= error * (seconds[at] - firsts[at] - 1) as f32;
            }
            for (place, index) in [firsts[at], seconds[at]].into_iter().enumerate() {
                let Some(&(described, word, vector)) = words.get(index as usize) else { continue };
                for (row, value) in gradient.projection.iter_mut().zip(vector) {
                    row[place][at] += error * value;
                }
                described
                    .iter()
                    .for_each(|&each| gradient.described[usize::from(each)][place][at] += error);
                let own = &mut self.own[usize::from(word - FIRST_WORD)][place][at];
                *own -= OWN_RATE * (error + 0.01 * *own);
            }
        }
    }
}
