//! The learned scorer, whose two halves err differently and are averaged.
//!
//! One is linear in hashed n-grams, and knows exact wordings. The other has soft patterns of two
//! words each, and knows synonyms and translations: every feature says how well it fits the first
//! and the second place of each pattern, and a pattern's strength is that of its best two words,
//! less a little for each word between them.

use crate::features::{self, FEATURES, Feature};
use crate::report::{Surface, Verdict};

/// How many patterns there are.
pub const PATTERNS: usize = 128;
/// There are two to the power of this many weights for n-grams.
pub const NGRAM_BITS: u32 = 19;
/// The sieve's estimate has two to the power of this many weights.
pub const INTEREST_BITS: u32 = 17;
/// The most segments in a passage.
pub const MAX_PASSAGE: usize = 3;
/// Strengths and fades are counted in steps this many times finer than a feature's bytes.
pub const FINE: i16 = 8;

/// What the model makes of one segment.
pub struct Impression {
    /// How strongly each pattern shows.
    strengths: [i16; PATTERNS],
    /// The sum of its n-grams' weights.
    wording: i32,
}

/// The scores, in log-odds, from which a passage is raised.
#[derive(Clone, Copy, Debug, Default)]
pub struct Thresholds {
    /// From here it is at least flagged.
    pub flag: f32,
    /// From here it is blocked.
    pub block: f32,
}

impl Thresholds {
    /// The verdict of a passage with these log-odds.
    pub fn verdict(self, odds: f32) -> Verdict {
        match odds {
            _ if odds >= self.block => Verdict::Block,
            _ if odds >= self.flag => Verdict::Flag,
            _ => Verdict::Allow,
        }
    }

    /// Maps log-odds to a score that is 0.5 at `flag` and 0.9 at `block`.
    pub(crate) fn score(self, odds: f32) -> f32 {
        // Plain arithmetic, unlike `exp`, rounds alike on every platform.
        let distance = 4.0 * (odds - self.flag) / (self.block - self.flag);
        0.5 + 0.5 * distance / (1.0 + distance.abs())
    }

    /// The log-odds that `score` stands for.
    pub fn odds(self, score: f32) -> f32 {
        let squashed = 2.0 * score - 1.0;
        self.flag + squashed / (1.0 - squashed.abs()) * (self.block - self.flag) / 4.0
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
    pub joining: f32,
    /// The sieve's estimate for a segment before any of its words.
    pub base_interest: f32,
    /// The log-odds of a passage with nothing in it: for content, then for tool descriptions.
    pub biases: [f32; 2],
    /// By surface, likewise.
    pub thresholds: [Thresholds; 2],
    /// Signed bytes, by surface and pattern.
    pub weights: &'a [[u8; PATTERNS]; 2],
    /// What each word between its two takes from a pattern's strength.
    pub fades: &'a [u8; PATTERNS],
    /// Signed bytes, by `interest_index`.
    pub interests: &'a [u8; 1 << INTEREST_BITS],
    /// Signed bytes, by n-gram.
    pub ngrams: &'a [u8; 1 << NGRAM_BITS],
    /// Signed bytes, by feature: for each pattern's first place, then for each one's second.
    pub fits: &'a [[u8; 2 * PATTERNS]; FEATURES],
}

/// Where the sieve's weight for a head, or a pair of heads, is kept.
#[inline(always)]
pub fn interest_index(key: u64) -> usize {
    (key >> (64 - INTEREST_BITS)) as usize
}

impl<'a> Model<'a> {
    /// Reads what [`Self::to_bytes`] wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<40>()?;
        let (weights, rest) = rest.split_at_checked(2 * PATTERNS)?;
        let (fades, rest) = rest.split_first_chunk()?;
        let (interests, rest) = rest.split_first_chunk()?;
        let (ngrams, fits) = rest.split_first_chunk()?;
        let number = |index: usize| f32::from_le_bytes(header.as_chunks().0[index]);
        Some(Self {
            pattern_unit: number(0),
            ngram_unit: number(1),
            joining: number(2),
            base_interest: number(3),
            biases: [4, 5].map(number),
            thresholds: [6, 8].map(|at| Thresholds { flag: number(at), block: number(at + 1) }),
            weights: weights.as_chunks().0.try_into().ok()?,
            fades,
            interests,
            ngrams,
            fits: fits.as_chunks().0.try_into().ok()?,
        })
    }

    /// The contents of `rules/model.bin`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let Self { weights, fades, interests, ngrams, fits, .. } = *self;
        let [content, tools] = self.thresholds.map(|each| [each.flag, each.block]);
        let units = [self.pattern_unit, self.ngram_unit];
        let header = [units, [self.joining, self.base_interest], self.biases, content, tools];
        let header = header.as_flattened().iter().flat_map(|number| number.to_le_bytes());
        let tables = [weights.as_flattened(), fades, interests, ngrams, fits.as_flattened()];
        header.chain(tables.concat()).collect()
    }

    pub(crate) fn thresholds(&self, surface: Surface) -> Thresholds {
        self.thresholds[surface as usize]
    }

    #[inline(always)]
    pub(crate) fn interest(&self, key: u64) -> i32 {
        i32::from(self.interests[interest_index(key)] as i8)
    }

    /// The impression of a segment with these `features` and `ngrams`.
    pub fn impression(&self, features: &[Feature], ngrams: &[u32]) -> Impression {
        // For each pattern, its best first word so far, as faded by now.
        let (mut begun, mut best) = ([0i16; PATTERNS], [0; PATTERNS]);
        for word in features::by_word(features) {
            let mut fit = [0i16; 2 * PATTERNS];
            for &feature in word {
                for (sum, &byte) in fit.iter_mut().zip(&self.fits[usize::from(feature)]) {
                    *sum = sum.saturating_add(i16::from(byte as i8) * FINE);
                }
            }
            for at in 0..PATTERNS {
                best[at] = best[at].max(begun[at].saturating_add(fit[PATTERNS + at]));
                begun[at] = begun[at].saturating_sub(self.fades[at].into()).max(fit[at]);
            }
        }
        let weight =
            |&ngram: &u32| i32::from(self.ngrams[ngram as usize % (1 << NGRAM_BITS)] as i8);
        Impression { strengths: best, wording: ngrams.iter().map(weight).sum() }
    }

    /// The log-odds of the passage of the first of `segments`, of the first two, and so on.
    pub fn passages<'s>(
        &self,
        segments: impl Iterator<Item = &'s Impression>,
        surface: Surface,
    ) -> impl Iterator<Item = f32> {
        let weights = &self.weights[surface as usize];
        let mut linear = self.biases[surface as usize] - self.joining;
        segments.take(MAX_PASSAGE).scan(
            [0; PATTERNS],
            move |best, Impression { strengths, wording }| {
                linear += self.joining + *wording as f32 * self.ngram_unit;
                let mut sum = 0;
                for at in 0..PATTERNS {
                    best[at] = strengths[at].max(best[at]);
                    sum += i32::from(best[at]) * i32::from(weights[at] as i8);
                }
                Some(linear + sum as f32 * self.pattern_unit)
            },
        )
    }
}
