//! Trains all parts of a model, and rounds their weights to the bytes that the scanner reads.

use guardrails_scan::Report;
use guardrails_scan::training::{
    ArticleWeights, BySetting, CLASSES, ESTIMATE_BITS, Estimate, FEATURES, FIT_SCALE, IsOwnName,
    Model, NGRAM_BITS, PATTERNS, Setting, Thresholds, scan_with,
};
use rayon::prelude::*;

use crate::data::Example;
use crate::linear::Linear;
use crate::patterns::{GROUP_SIZE, PatternGroup};
use crate::sample::Sample;
use crate::{article, descent, prefilter};

/// How many models are trained from different seeds. Their mean is steadier than any one of them.
const LEARNERS: usize = PATTERNS / GROUP_SIZE;
/// What each learner's patterns and its linear half count for.
const PATTERN_SHARE: f32 = 0.62 / LEARNERS as f32;
const LINEAR_SHARE: f32 = 0.38 / LEARNERS as f32;

/// A model that owns its tables.
pub struct Trained {
    pattern_unit: f32,
    ngram_unit: f32,
    join_bonus: f32,
    biases: BySetting<f32>,
    pub thresholds: BySetting<Thresholds>,
    pattern_weights: BySetting<[u8; PATTERNS]>,
    distance_costs: [u8; PATTERNS],
    estimate_weights: Box<[u8; 1 << ESTIMATE_BITS]>,
    article_weights: [u8; CLASSES],
    ngram_weights: Box<[u8; 1 << NGRAM_BITS]>,
    fits: Box<[[u8; 2 * PATTERNS]; FEATURES]>,
}

impl Trained {
    /// A model that is yet to be calibrated. Only the prefilter is trained on `for_prefilter` too.
    pub fn new(samples: &[&Sample], for_prefilter: &[Sample]) -> Self {
        let train = |seed| (descent::train(samples, seed), Linear::train(samples, seed));
        let (groups, linears): (Vec<_>, Vec<_>) =
            (0..LEARNERS as u64).into_par_iter().map(train).unzip();
        let mut trained = Self::quantise(&groups, &linears);
        trained.article_weights = article::train(samples).map(byte);
        let estimate_weights = prefilter::train(
            &samples.iter().copied().chain(for_prefilter).collect::<Vec<_>>(),
            trained.model(),
        );
        for (slot, weight) in trained.estimate_weights.iter_mut().zip(estimate_weights) {
            *slot = byte(weight / prefilter::UNIT);
        }
        trained
    }

    fn quantise(groups: &[PatternGroup], linears: &[Linear]) -> Self {
        let linear =
            |part: &dyn Fn(&Linear) -> f32| LINEAR_SHARE * linears.iter().map(part).sum::<f32>();
        let ngrams = || (0..1 << NGRAM_BITS).map(|slot| linear(&|each| each.weights[slot].value));
        let ngram_unit = step_for(ngrams());

        let pattern = |at: usize| (&groups[at / GROUP_SIZE], at % GROUP_SIZE);
        // Each pattern gets the finest steps that its fits allow, and its weights make up for that.
        let steps: [f32; PATTERNS] = std::array::from_fn(|at| {
            let (group, at) = pattern(at);
            step_for(group.fits.iter().flatten().map(|each| each[at]))
        });
        let weights = Setting::ALL.map(|setting| {
            std::array::from_fn::<_, PATTERNS, _>(|at| {
                let (group, within) = pattern(at);
                group.shared.weights(setting)[within] * steps[at] / f32::from(FIT_SCALE)
                    * PATTERN_SHARE
            })
        });
        let pattern_unit = step_for(weights.as_flattened().iter().copied());
        let fits = (0..FEATURES).map(|feature| {
            std::array::from_fn(|slot| {
                let (place, at) = (slot / PATTERNS, slot % PATTERNS);
                let (group, within) = pattern(at);
                byte(group.fits[feature][place][within] / steps[at])
            })
        });
        Self {
            pattern_unit,
            ngram_unit,
            join_bonus: linear(&|each| each.join_bonus.value),
            biases: std::array::from_fn(|setting| {
                let of_groups: f32 = groups.iter().map(|group| group.shared.biases[setting]).sum();
                PATTERN_SHARE * of_groups + linear(&|each| each.biases[setting].value)
            }),
            thresholds: Default::default(),
            pattern_weights: weights.map(|each| each.map(|weight| byte(weight / pattern_unit))),
            distance_costs: std::array::from_fn(|at| {
                let (group, within) = pattern(at);
                (group.shared.distance_costs[within] / steps[at] * f32::from(FIT_SCALE)).round()
                    as u8
            }),
            estimate_weights: Box::new([0; _]),
            article_weights: [0; _],
            ngram_weights: table(ngrams().map(|weight| byte(weight / ngram_unit))),
            fits: table(fits),
        }
    }

    pub fn model(&self) -> Model<'_> {
        Model {
            pattern_unit: self.pattern_unit,
            ngram_unit: self.ngram_unit,
            join_bonus: self.join_bonus,
            estimate: Estimate { base: prefilter::BASE, weights: &self.estimate_weights },
            biases: self.biases,
            thresholds: self.thresholds,
            pattern_weights: &self.pattern_weights,
            distance_costs: &self.distance_costs,
            article_weights: ArticleWeights(&self.article_weights),
            ngram_weights: &self.ngram_weights,
            fits: &self.fits,
        }
    }

    /// What the scanner would say of `example`.
    pub fn judge(&self, Example { text, surface, names, .. }: &Example) -> Report {
        let is_own = names.as_ref().map(|names| |name: &str| names.iter().any(|own| own == name));
        scan_with(&self.model(), text, *surface, is_own.as_ref().map(|it| it as IsOwnName))
    }
}

/// The step in which the largest of `values` just fits a signed byte.
fn step_for(values: impl Iterator<Item = f32>) -> f32 {
    values.fold(0f32, |most, value| most.max(value.abs())) / 127.0
}

fn table<T, const N: usize>(entries: impl Iterator<Item = T>) -> Box<[T; N]> {
    entries.collect::<Box<[T]>>().try_into().ok().expect("there is an entry for each slot")
}

fn byte(steps: f32) -> u8 {
    steps.round() as i8 as u8
}
