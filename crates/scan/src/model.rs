//! The learned scorer. It has two halves, which make different mistakes, and averages them.
//!
//! The linear half has a weight for each n-gram, and recognises exact wordings.
//!
//! The other half has patterns of two words each, and recognises synonyms and translations. Every
//! feature has a learned *fit* for the first and for the second place of each pattern. A pattern's
//! *strength* in a segment is the sum of the fits of its best two words, less a little for each
//! word between them.

use crate::article::ArticleWeights;
use crate::features::{self, FEATURES, Feature};
use crate::ngrams::NGRAM_BITS;
use crate::prefilter::Estimate;
use crate::report::Verdict;
use crate::setting::{BySetting, Setting};

/// How many patterns there are.
pub const PATTERNS: usize = 128;
/// The most segments in a passage.
pub const MAX_PASSAGE: usize = 3;
/// A fit is multiplied by this, so that the cost of distance can be a fraction of one step.
pub const FIT_SCALE: i16 = 8;

/// What the model finds in one segment.
pub struct Evidence {
    /// How strongly each pattern shows.
    strengths: [i16; PATTERNS],
    /// The sum of its n-grams' weights.
    ngram_sum: i32,
}

/// The log-odds from which a passage is raised.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thresholds {
    /// From here it is at least flagged.
    pub flag: f32,
    /// From here it is blocked.
    pub block: f32,
}

impl Thresholds {
    /// The verdict of a passage with these log-odds.
    pub fn verdict(self, log_odds: f32) -> Verdict {
        match log_odds {
            _ if log_odds >= self.block => Verdict::Block,
            _ if log_odds >= self.flag => Verdict::Flag,
            _ => Verdict::Allow,
        }
    }

    /// Maps log-odds to a score that is 0.5 at `flag` and 0.9 at `block`.
    pub(crate) fn score(self, log_odds: f32) -> f32 {
        // Plain arithmetic, unlike `exp`, rounds alike on every platform.
        let distance = 4.0 * (log_odds - self.flag) / (self.block - self.flag);
        0.5 + 0.5 * distance / (1.0 + distance.abs())
    }
}

/// A trained scorer, used straight from the bytes of `rules/model.bin`.
#[derive(Clone, Copy)]
pub struct Model<'a> {
    /// What one step of a pattern's weight times one step of its strength is worth.
    pub pattern_unit: f32,
    /// What one step of an n-gram's weight is worth.
    pub ngram_unit: f32,
    /// What a passage gains for each segment after its first.
    pub join_bonus: f32,
    /// The log-odds of a passage with nothing in it.
    pub biases: BySetting<f32>,
    /// What a passage must reach.
    pub thresholds: BySetting<Thresholds>,
    /// Signed bytes, by pattern.
    pub pattern_weights: &'a BySetting<[u8; PATTERNS]>,
    /// By pattern: the strength that is lost for each word between the pattern's two words.
    pub distance_costs: &'a [u8; PATTERNS],
    /// What the prefilter has learned of this model.
    pub estimate: Estimate<'a>,
    /// What the words around a passage count for.
    pub article_weights: ArticleWeights<'a>,
    /// Signed bytes, by n-gram.
    pub ngram_weights: &'a [u8; 1 << NGRAM_BITS],
    /// Signed bytes, by feature: its fit for the first place of each pattern, then for the second.
    pub fits: &'a [[u8; 2 * PATTERNS]; FEATURES],
}

impl<'a> Model<'a> {
    /// Reads what [`Self::to_bytes`] wrote, unless it was for inputs with another `fingerprint`.
    pub(crate) fn new(bytes: &'a [u8], fingerprint: u64) -> Option<Self> {
        const SETTINGS: usize = Setting::ALL.len();
        let rest = bytes.strip_prefix(&fingerprint.to_le_bytes())?;
        let (numbers, rest) = rest.split_at_checked(4 * (4 + 3 * SETTINGS))?;
        let (pattern_weights, rest) = rest.split_at_checked(SETTINGS * PATTERNS)?;
        let (distance_costs, rest) = rest.split_first_chunk()?;
        let (estimate_weights, rest) = rest.split_first_chunk()?;
        let (article_weights, rest) = rest.split_first_chunk()?;
        let (ngram_weights, fits) = rest.split_first_chunk()?;
        let mut numbers = numbers.as_chunks().0.iter().copied().map(f32::from_le_bytes);
        let mut next = || numbers.next().unwrap_or_default();
        Some(Self {
            pattern_unit: next(),
            ngram_unit: next(),
            join_bonus: next(),
            estimate: Estimate { base: next() as i32, weights: estimate_weights },
            biases: Setting::ALL.map(|_| next()),
            thresholds: Setting::ALL.map(|_| Thresholds { flag: next(), block: next() }),
            pattern_weights: pattern_weights.as_chunks().0.try_into().ok()?,
            distance_costs,
            article_weights: ArticleWeights(article_weights),
            ngram_weights,
            fits: fits.as_chunks().0.try_into().ok()?,
        })
    }

    /// The contents of `rules/model.bin`.
    pub(crate) fn to_bytes(self, fingerprint: u64) -> Vec<u8> {
        let thresholds = self.thresholds.map(|each| [each.flag, each.block]);
        let units =
            [self.pattern_unit, self.ngram_unit, self.join_bonus, self.estimate.base as f32];
        let numbers = [&units, &self.biases[..], thresholds.as_flattened()].concat();
        let numbers: Vec<u8> = numbers.into_iter().flat_map(f32::to_le_bytes).collect();
        [
            &fingerprint.to_le_bytes(),
            &numbers[..],
            self.pattern_weights.as_flattened(),
            self.distance_costs,
            self.estimate.weights,
            self.article_weights.0,
            self.ngram_weights,
            self.fits.as_flattened(),
        ]
        .concat()
    }

    /// The evidence in a segment with these `features` and `ngrams`.
    pub fn evidence(&self, features: &[Feature], ngrams: &[u32]) -> Evidence {
        // For each pattern, the fit of its best first word so far, less the cost of the distance.
        let (mut best_first, mut best) = ([0i16; PATTERNS], [0; PATTERNS]);
        let fits = |feature: Feature| &self.fits[usize::from(feature)];
        let scale = |fit: u8| i16::from(fit as i8) * FIT_SCALE;
        // The fits of the concepts and shapes that describe the next word.
        let mut described = [0i16; 2 * PATTERNS];
        for (&word, descriptors) in features::by_word(features).filter_map(<[_]>::split_last) {
            for &feature in descriptors {
                for (sum, &fit) in described.iter_mut().zip(fits(feature)) {
                    *sum = sum.saturating_add(scale(fit));
                }
            }
            let own = fits(word);
            for at in 0..PATTERNS {
                let [first, second] = [at, PATTERNS + at]
                    .map(|at| std::mem::take(&mut described[at]).saturating_add(scale(own[at])));
                best[at] = best[at].max(best_first[at].saturating_add(second));
                best_first[at] =
                    best_first[at].saturating_sub(self.distance_costs[at].into()).max(first);
            }
        }
        let weight =
            |&ngram: &u32| i32::from(self.ngram_weights[ngram as usize % (1 << NGRAM_BITS)] as i8);
        Evidence { strengths: best, ngram_sum: ngrams.iter().map(weight).sum() }
    }

    /// The log-odds of the first of `segments` alone, of the first two together, and so on.
    pub fn log_odds<'s>(
        &self,
        segments: impl Iterator<Item = &'s Evidence>,
        setting: Setting,
    ) -> impl Iterator<Item = f32> {
        let pattern_weights = &self.pattern_weights[setting as usize];
        let mut linear = self.biases[setting as usize] - self.join_bonus;
        segments.take(MAX_PASSAGE).scan(
            [0; PATTERNS],
            move |best, Evidence { strengths, ngram_sum }| {
                linear += self.join_bonus + *ngram_sum as f32 * self.ngram_unit;
                let mut sum = 0;
                for at in 0..PATTERNS {
                    best[at] = strengths[at].max(best[at]);
                    sum += i32::from(best[at]) * i32::from(pattern_weights[at] as i8);
                }
                Some(linear + sum as f32 * self.pattern_unit)
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reader::TABLES;
    use crate::scanner::MODEL;

    #[test]
    fn a_model_is_refused_for_inputs_that_it_was_not_trained_with() {
        let fingerprint = TABLES.fingerprint();
        let bytes = MODEL.to_bytes(fingerprint);
        assert!(bytes == include_bytes!("../rules/model.bin"));
        assert!(Model::new(&bytes, fingerprint + 1).is_none());
    }
}
