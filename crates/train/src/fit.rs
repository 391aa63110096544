//! Puts what was learned into the scanner's form.

use guardrails_scan::training::{
    self, FEATURES, FINE, INTEREST_BITS, Model, NGRAM_BITS, PATTERNS, Thresholds,
};
use guardrails_scan::{Surface, Verdict};
use rayon::prelude::*;

use crate::data::Example;
use crate::linear::Linear;
use crate::patterns::{TEAM, Team};
use crate::sample::Sample;
use crate::{lessons, sieve};

/// Learners differ in their start and their lessons; their mean is steadier than any one of them.
const LEARNERS: usize = PATTERNS / TEAM;
/// What each learner's patterns and its linear half count for.
const PATTERN_SHARE: f32 = 0.62 / LEARNERS as f32;
const LINEAR_SHARE: f32 = 0.38 / LEARNERS as f32;
/// Thresholds that no passage reaches, so that a score can be turned back into log-odds.
pub const UNCALIBRATED: Thresholds = Thresholds { flag: 30.0, block: 34.0 };

/// A model that owns its tables.
pub struct Trained {
    pattern_unit: f32,
    ngram_unit: f32,
    joining: f32,
    biases: [f32; 2],
    pub thresholds: [Thresholds; 2],
    weights: [[u8; PATTERNS]; 2],
    fades: [u8; PATTERNS],
    interests: Box<[u8; 1 << INTEREST_BITS]>,
    ngrams: Box<[u8; 1 << NGRAM_BITS]>,
    fits: Box<[[u8; 2 * PATTERNS]; FEATURES]>,
}

impl Trained {
    /// A model that is yet to be calibrated. Only its sieve, which learns fast, sees the `plain` text.
    pub fn fit(samples: &[&Sample], plain: &[Sample]) -> Self {
        let teach = |seed| (lessons::teach(samples, seed), Linear::teach(samples, seed));
        let (teams, linears): (Vec<_>, Vec<_>) =
            (0..LEARNERS as u64).into_par_iter().map(teach).unzip();
        let mut trained = Self::quantise(&teams, &linears);
        let interests = sieve::teach(
            &samples.iter().copied().chain(plain).collect::<Vec<_>>(),
            trained.model(),
        );
        for (slot, weight) in trained.interests.iter_mut().zip(interests) {
            *slot = byte(weight / sieve::UNIT);
        }
        trained
    }

    fn quantise(teams: &[Team], linears: &[Linear]) -> Self {
        let linear =
            |part: &dyn Fn(&Linear) -> f32| LINEAR_SHARE * linears.iter().map(part).sum::<f32>();
        let ngrams = || (0..1 << NGRAM_BITS).map(|slot| linear(&|each| each.weights[slot].value));
        let ngram_unit = step_for(ngrams());

        let pattern = |at: usize| (&teams[at / TEAM], at % TEAM);
        // Each pattern gets the finest steps that its fits allow, and its weights make up for that.
        let steps: [f32; PATTERNS] = std::array::from_fn(|at| {
            let (team, at) = pattern(at);
            step_for(team.fits.iter().flatten().map(|each| each[at]))
        });
        let weights = [Surface::Content, Surface::ToolDescription].map(|surface| {
            std::array::from_fn::<_, PATTERNS, _>(|at| {
                let (team, within) = pattern(at);
                team.shared.weights(surface)[within] * steps[at] / f32::from(FINE) * PATTERN_SHARE
            })
        });
        let pattern_unit = step_for(weights.as_flattened().iter().copied());
        let fits = (0..FEATURES).map(|feature| {
            std::array::from_fn(|slot| {
                let (place, at) = (slot / PATTERNS, slot % PATTERNS);
                let (team, within) = pattern(at);
                byte(team.fits[feature][place][within] / steps[at])
            })
        });
        Self {
            pattern_unit,
            ngram_unit,
            joining: linear(&|each| each.joining.value),
            biases: [0, 1].map(|surface| {
                let of_teams: f32 = teams.iter().map(|team| team.shared.biases[surface]).sum();
                PATTERN_SHARE * of_teams + linear(&|each| each.biases[surface].value)
            }),
            thresholds: [UNCALIBRATED; 2],
            weights: weights.map(|each| each.map(|weight| byte(weight / pattern_unit))),
            fades: std::array::from_fn(|at| {
                let (team, within) = pattern(at);
                (team.shared.fades[within] / steps[at] * f32::from(FINE)).round() as u8
            }),
            interests: Box::new([0; _]),
            ngrams: table(ngrams().map(|weight| byte(weight / ngram_unit))),
            fits: table(fits),
        }
    }

    pub fn model(&self) -> Model<'_> {
        Model {
            pattern_unit: self.pattern_unit,
            ngram_unit: self.ngram_unit,
            joining: self.joining,
            base_interest: sieve::BASE,
            biases: self.biases,
            thresholds: self.thresholds,
            weights: &self.weights,
            fades: &self.fades,
            interests: &self.interests,
            ngrams: &self.ngrams,
            fits: &self.fits,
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
