//! The learned scorer: a weight for each hashed feature, summed over up to a few adjacent segments.

use crate::report::{Surface, Verdict};

/// The model has two to the power of this many weights.
pub const WEIGHT_BITS: u32 = 20;
/// The sieve's estimate has two to the power of this many weights.
pub const INTEREST_BITS: u32 = 17;
/// The most segments in a passage.
pub const MAX_PASSAGE: usize = 4;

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
    /// What one step of a weight is worth.
    pub unit: f32,
    /// The sieve's estimate for a segment before any of its words.
    pub base_interest: f32,
    /// For content, then for tool descriptions.
    pub thresholds: [Thresholds; 2],
    /// Signed bytes, by `interest_index`.
    pub interests: &'a [u8; 1 << INTEREST_BITS],
    /// Signed bytes, by feature.
    pub weights: &'a [u8; 1 << WEIGHT_BITS],
}

/// Where the sieve's weight for a head, or a pair of heads, is kept.
#[inline(always)]
pub fn interest_index(key: u64) -> usize {
    (key >> (64 - INTEREST_BITS)) as usize
}

impl<'a> Model<'a> {
    /// Reads what [`Self::to_bytes`] wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (header, rest) = bytes.split_first_chunk::<24>()?;
        let (interests, weights) = rest.split_first_chunk()?;
        let number = |index: usize| f32::from_le_bytes(header.as_chunks().0[index]);
        Some(Self {
            unit: number(0),
            base_interest: number(1),
            thresholds: [2, 4].map(|at| Thresholds { flag: number(at), block: number(at + 1) }),
            interests,
            weights: weights.try_into().ok()?,
        })
    }

    /// The contents of `rules/model.bin`.
    pub fn to_bytes(&self) -> Vec<u8> {
        let [content, tools] = self.thresholds;
        let header =
            [self.unit, self.base_interest, content.flag, content.block, tools.flag, tools.block];
        [header.map(f32::to_le_bytes).as_flattened(), self.interests, self.weights].concat()
    }

    pub(crate) fn thresholds(&self, surface: Surface) -> Thresholds {
        self.thresholds[surface as usize]
    }

    #[inline(always)]
    pub(crate) fn interest(&self, key: u64) -> i32 {
        i32::from(self.interests[interest_index(key)] as i8)
    }

    pub(crate) fn sum(&self, features: &[u32]) -> f32 {
        let weight =
            |&feature: &u32| i32::from(self.weights[feature as usize % (1 << WEIGHT_BITS)] as i8);
        features.iter().map(weight).sum::<i32>() as f32 * self.unit
    }
}

/// The passages that end at the latest segment. The best one counts, so honest text around an
/// attack takes nothing from its score.
#[derive(Clone, Copy, Debug)]
pub struct Passages {
    /// The log-odds of the passage of one segment, of two, and so on.
    odds: [f32; MAX_PASSAGE],
}

impl Default for Passages {
    fn default() -> Self {
        Self { odds: [f32::NEG_INFINITY; MAX_PASSAGE] }
    }
}

impl Passages {
    /// Moves on to a segment that scores `alone` by itself and adds `joined` to a passage before it.
    pub fn push(&mut self, alone: f32, joined: f32) {
        self.odds = self.odds.map(|odds| odds + joined);
        self.odds.rotate_right(1);
        self.odds[0] = alone;
    }

    /// The log-odds of the best passage, and how many segments it has.
    pub fn best(&self) -> (f32, usize) {
        let better =
            |best: (f32, usize), next: (f32, usize)| if next.0 > best.0 { next } else { best };
        self.odds.into_iter().zip(1..).fold((f32::NEG_INFINITY, 1), better)
    }
}
