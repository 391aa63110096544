//! Learns the weights.
//!
//! Labels belong to whole texts. An attack teaches through its best passage only, since the rest
//! may be an honest carrier; an honest text teaches through all of its passages.

use fastrand::Rng;
use guardrails_scan::training::{
    self, Family, INTEREST_BITS, Model, Observation, Passages, Thresholds, WEIGHT_BITS,
};
use guardrails_scan::{Surface, Verdict};
use rayon::prelude::*;

use crate::data::{Example, Origin};

const EPOCHS: usize = 6;
/// Runs differ in order and dropout; their mean is steadier than any one of them.
const RUNS: u8 = 3;
/// Learning from a random part of the features keeps any one of them from deciding.
const DROPOUT: f32 = 0.3;
/// The share of lessons that have concepts but no words, as a passage in a rare language has.
const WORDLESS: f32 = 0.25;
const FIRST_BIAS: f32 = -6.0;
/// How much more an attack counts than an honest text.
const ATTACK_WEIGHT: f32 = 2.0;
/// How many of its best passages an honest text teaches through.
const HONEST_PASSAGES: usize = 3;
/// The learning rate of each [`Family`], in its order. Pairs are many, so each learns slowly.
const RATES: [f32; Family::COUNT] =
    [0.15, 0.15, 0.15, 0.1, 0.15, 0.06, 0.045, 0.045, 0.45, 0.1, 0.015];
/// The sieve learns to pass segments with at least these log-odds.
const WORTH_READING: f32 = -2.0;
/// How much worse it is for the sieve to hold such a segment back than to pass another.
const SIEVE_MISS: f32 = 8.0;
/// Added to the sieve's log-odds: more finds more and is slower.
const SIEVE_MARGIN: f32 = 3.0;
const INTEREST_UNIT: f32 = 1.0 / 32.0;
/// Thresholds that no passage reaches, so that a score can be turned back into log-odds.
pub const UNCALIBRATED: Thresholds = Thresholds { flag: 30.0, block: 34.0 };

/// An example as the model sees it.
pub struct Sample {
    segments: Vec<Observation>,
    is_attack: bool,
    surface: Surface,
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
}

/// A model that owns its tables.
pub struct Trained {
    unit: f32,
    base_interest: f32,
    pub thresholds: [Thresholds; 2],
    interests: Box<[u8; 1 << INTEREST_BITS]>,
    weights: Box<[u8; 1 << WEIGHT_BITS]>,
}

impl Trained {
    pub fn model(&self) -> Model<'_> {
        let Self { unit, base_interest, thresholds, .. } = *self;
        Model {
            unit,
            base_interest,
            thresholds,
            interests: &self.interests,
            weights: &self.weights,
        }
    }

    /// The verdict that `example` gets for what [`Self::odds`] gave, perhaps of another model.
    pub fn verdict(&self, example: &Example, odds: f32) -> Verdict {
        let by_rule = UNCALIBRATED.verdict(odds + 0.1);
        if by_rule > Verdict::Allow {
            by_rule
        } else {
            self.thresholds[example.surface as usize].verdict(odds)
        }
    }

    /// The log-odds of the best passage of `example`; a rule's verdict counts as very high.
    pub fn odds(&self, example: &Example) -> f32 {
        let model = Model { thresholds: [UNCALIBRATED; 2], ..self.model() };
        UNCALIBRATED.odds(training::scan_with(model, &example.text, example.surface).score)
    }
}

fn sigmoid(odds: f32) -> f32 {
    1.0 / (1.0 + (-odds).exp())
}

fn slot(feature: u32) -> usize {
    feature as usize % (1 << WEIGHT_BITS)
}

/// Weights, and for AdaGrad the squared gradients that each has seen.
struct Weights(Vec<[f32; 2]>);

impl Weights {
    fn sum(&self, features: &[u32]) -> f32 {
        features.iter().map(|&feature| self.0[slot(feature)][0]).sum()
    }

    fn step(&mut self, feature: u32, gradient: f32, rate: f32) {
        let [weight, squares] = &mut self.0[slot(feature)];
        *squares += gradient * gradient;
        *weight -= rate * gradient / squares.sqrt();
    }

    /// For each segment, the log-odds and the length of the best passage that ends with it.
    fn passages(&self, sample: &Sample) -> Vec<(f32, usize)> {
        let bias = self.sum(&[training::bias(sample.surface)]);
        let mut passages = Passages::default();
        let best = sample.segments.iter().map(|segment| {
            let own = self.sum(&segment.features);
            let link =
                if segment.link.is_empty() { f32::NEG_INFINITY } else { self.sum(&segment.link) };
            passages.push(own + bias, own + link);
            passages.best()
        });
        best.collect()
    }
}

/// The passages that `sample` teaches through, as their last segment, log-odds and length.
fn lessons(weights: &Weights, sample: &Sample, most: usize) -> Vec<(usize, f32, usize)> {
    let passages = weights.passages(sample).into_iter().enumerate();
    let mut lessons: Vec<_> = passages.map(|(end, (odds, length))| (end, odds, length)).collect();
    lessons.sort_by(|left, right| right.1.total_cmp(&left.1));
    lessons.truncate(if sample.is_attack { 1 } else { most });
    lessons
}

fn fit_weights(samples: &[&Sample], seed: u64) -> Weights {
    let mut rng = Rng::with_seed(seed);
    let mut weights = Weights(vec![[0.0, 1.0]; 1 << WEIGHT_BITS]);
    for surface in [Surface::Content, Surface::ToolDescription] {
        weights.0[slot(training::bias(surface))][0] = FIRST_BIAS;
    }
    let (mut order, mut kept) = (samples.to_vec(), Vec::new());
    for epoch in 0..EPOCHS {
        rng.shuffle(&mut order);
        // Until the model knows something, it would pick a carrier's passage at random.
        for sample in order.iter().filter(|sample| epoch > 0 || sample.is_bare || !sample.is_attack)
        {
            for (end, odds, length) in lessons(&weights, sample, HONEST_PASSAGES) {
                if !sample.is_attack && odds < -8.0 {
                    break;
                }
                kept.clear();
                let passage = &sample.segments[end + 1 - length..=end];
                let links = passage[1..].iter().flat_map(|segment| &segment.link);
                let all = passage.iter().flat_map(|segment| &segment.features).chain(links);
                let is_wordless = rng.f32() < WORDLESS;
                let has_word = |feature: u32| {
                    (Family::Word as usize..=Family::WordAndConcept as usize)
                        .contains(&Family::of(feature))
                };
                kept.extend(all.filter(|&&feature| {
                    rng.f32() >= DROPOUT && !(is_wordless && has_word(feature))
                }));
                let bias = training::bias(sample.surface);
                let odds = weights.sum(&kept) / (1.0 - DROPOUT) + weights.sum(&[bias]);
                let error = if sample.is_attack {
                    ATTACK_WEIGHT * (sigmoid(odds) - 1.0)
                } else {
                    sigmoid(odds)
                };
                for &feature in kept.iter().chain([&bias]) {
                    weights.step(feature, error * sample.weight, RATES[Family::of(feature)]);
                }
            }
        }
    }
    weights
}

/// Teaches the sieve to pass the segments that the model finds worth reading.
fn fit_interests(samples: &[&Sample], weights: &Weights) -> (Vec<f32>, f32) {
    let mut cases = Vec::new();
    for sample in samples {
        let best = lessons(weights, sample, 0).pop();
        let bias = weights.sum(&[training::bias(sample.surface)]);
        for (index, segment) in sample.segments.iter().enumerate() {
            let alone = weights.sum(&segment.features) + bias;
            let in_attack =
                best.is_some_and(|(end, _, length)| (end + 1 - length..=end).contains(&index));
            cases.push((
                &segment.interests,
                alone > WORTH_READING || in_attack && alone > bias + 1.0,
            ));
        }
    }
    let mut rng = Rng::with_seed(0);
    let (mut sieve, base) = (Weights(vec![[0.0, 1.0]; 1 << INTEREST_BITS]), -4.0);
    let mut kept = Vec::new();
    for _ in 0..3 {
        rng.shuffle(&mut cases);
        for &(interests, is_wanted) in &cases {
            kept.clear();
            kept.extend(interests.iter().filter(|_| rng.f32() >= DROPOUT));
            let chance = sigmoid(base + sieve.sum(&kept) / (1.0 - DROPOUT));
            let error = if is_wanted { SIEVE_MISS * (chance - 1.0) } else { chance };
            kept.iter().for_each(|&index| sieve.step(index, error, 0.15));
        }
    }
    (sieve.0.iter().map(|&[weight, _]| weight).collect(), base + SIEVE_MARGIN)
}

/// Rounds `values` to signed bytes in steps of `unit`.
fn quantise<const N: usize>(values: impl Iterator<Item = f32>, unit: f32) -> Box<[u8; N]> {
    let bytes: Box<[u8]> = values.map(|value| (value / unit).round() as i8 as u8).collect();
    bytes.try_into().expect("there is a value for each slot")
}

/// A model that is yet to be calibrated.
pub fn fit(samples: &[&Sample]) -> Trained {
    let mut weights = Weights(vec![[0.0; 2]; 1 << WEIGHT_BITS]);
    let runs: Vec<Weights> =
        (0..RUNS).into_par_iter().map(|seed| fit_weights(samples, seed.into())).collect();
    for run in runs {
        for (mean, run) in weights.0.iter_mut().zip(run.0) {
            mean[0] += run[0] / f32::from(RUNS);
        }
    }
    let (interests, base_interest) = fit_interests(samples, &weights);
    let unit = weights.0.iter().fold(0f32, |most, [weight, _]| most.max(weight.abs())) / 127.0;
    Trained {
        unit,
        base_interest: base_interest / INTEREST_UNIT,
        thresholds: [UNCALIBRATED; 2],
        interests: quantise(interests.into_iter(), INTEREST_UNIT),
        weights: quantise(weights.0.iter().map(|&[weight, _]| weight), unit),
    }
}
