//! Trains the model's linear half: a weight for each hashed n-gram.

use fastrand::Rng;
use guardrails_scan::training::{BySetting, Family, ModelInput, NGRAM_BITS};

use crate::sample::Sample;

const EPOCHS: usize = 6;
/// Learning from a random part of the n-grams keeps any single one from deciding.
const DROPOUT: f32 = 0.3;
/// The share of passages that keep only their concepts, to prepare for rare languages.
const WITHOUT_WORDS: f32 = 0.25;
/// The learning rate of each [`Family`], in its order. Pairs are many, so each learns slowly.
const RATES: [f32; Family::COUNT] = [0.15, 0.15, 0.1, 0.15, 0.06, 0.045, 0.45, 0.1];
const BIAS_RATE: f32 = 0.15;

/// A weight that learns by AdaGrad.
#[derive(Clone, Copy)]
pub struct Weight {
    pub value: f32,
    /// The squared errors that it has seen.
    squares: f32,
}

impl Weight {
    pub fn new(value: f32) -> Self {
        Self { value, squares: 1.0 }
    }

    pub fn learn(&mut self, error: f32, rate: f32) {
        self.squares += error * error;
        self.value -= rate * error / self.squares.sqrt();
    }
}

pub struct Linear {
    pub weights: Vec<Weight>,
    pub biases: BySetting<Weight>,
    /// What a passage gains for each segment after its first.
    pub join_bonus: Weight,
}

fn slot(ngram: u32) -> usize {
    ngram as usize % (1 << NGRAM_BITS)
}

fn has_word(ngram: u32) -> bool {
    Family::of(ngram) <= Family::WordAndConcept as usize
}

impl Linear {
    fn sum(&self, ngrams: &[u32]) -> f32 {
        ngrams.iter().map(|&ngram| self.weights[slot(ngram)].value).sum()
    }

    fn base(&self, passage: &[ModelInput]) -> f32 {
        self.biases[passage[0].setting as usize].value
            + self.join_bonus.value * (passage.len() - 1) as f32
    }

    /// Weights that have learned from `samples`.
    pub fn train(samples: &[&Sample], seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut linear = Self {
            weights: vec![Weight::new(0.0); 1 << NGRAM_BITS],
            biases: [Weight::new(-6.0); _],
            join_bonus: Weight::new(0.0),
        };
        let mut order = samples.to_vec();
        for epoch in 0..EPOCHS {
            rng.shuffle(&mut order);
            for sample in order.iter().filter(|sample| epoch > 0 || !sample.is_embedded_attack()) {
                linear.learn(sample, epoch, &mut rng);
            }
        }
        linear
    }

    fn learn(&mut self, sample: &Sample, epoch: usize, rng: &mut Rng) {
        let sums: Vec<f32> = sample.segments.iter().map(|each| self.sum(&each.ngrams)).collect();
        let passages = sample.hardest_passages(|passage| {
            self.base(&sample.segments[passage.clone()]) + sums[passage].iter().sum::<f32>()
        });
        for (passage, _) in
            passages.iter().filter(|(_, log_odds)| sample.is_attack || *log_odds > -8.0)
        {
            let drops_words = rng.f32() < WITHOUT_WORDS;
            let all = passage.iter().flat_map(|segment| &segment.ngrams).copied();
            let kept: Vec<u32> = all
                .filter(|&ngram| rng.f32() >= DROPOUT && !(drops_words && has_word(ngram)))
                .collect();
            let log_odds = self.base(passage) + self.sum(&kept) / (1.0 - DROPOUT);
            let error = sample.error(log_odds, epoch);
            kept.iter().for_each(|&ngram| {
                self.weights[slot(ngram)].learn(error, RATES[Family::of(ngram)])
            });
            self.biases[passage[0].setting as usize].learn(error, BIAS_RATE);
            self.join_bonus.learn(error * (passage.len() - 1) as f32, BIAS_RATE);
        }
    }
}
