//! A quick look at every segment, which decides what the slower stages are run on.

use crate::decode::{LONG_WORD, SAME_LENGTH_RUN};
use crate::gap;
use crate::hash::mix;
use crate::lexicon::Lexicon;
use crate::words::Word;

/// What a cue adds to the estimate, since the estimate knows few words of the rarer languages.
const CUE_BONUS: i32 = 48;

/// How many bits of a hash choose a weight of the estimate.
pub const ESTIMATE_BITS: u32 = 17;

/// The learned part of the prefilter: a rough guess at whether the model would score a segment high.
#[derive(Clone, Copy)]
pub struct Estimate<'a> {
    /// The estimate for a segment before any of its words.
    pub base: i32,
    /// Signed bytes, by `estimate_index`.
    pub weights: &'a [u8; 1 << ESTIMATE_BITS],
}

/// Where the weight for a prefix, or for a pair of prefixes, is kept.
#[inline]
pub fn estimate_index(hash: u64) -> usize {
    (hash >> (64 - ESTIMATE_BITS)) as usize
}

/// Which of the slower stages a segment needs.
pub struct Needs {
    /// It may hold encoded text.
    pub decoding: bool,
    /// It may hold a cue, without which no rule matches.
    pub rules: bool,
    /// A rough estimate from the prefixes of its words says that the model may score it high.
    pub scoring: bool,
}

/// Looks at the segments of one text, which it must be given in order.
pub struct Prefilter<'a> {
    text: &'a [u8],
    lexicon: &'a Lexicon<'a>,
    estimate: Estimate<'a>,
    /// The prefixes of the last two words, since a phrase may start in the previous segment.
    prefixes: [u64; 2],
}

impl<'a> Prefilter<'a> {
    pub fn new(text: &'a [u8], lexicon: &'a Lexicon, estimate: Estimate<'a>) -> Self {
        Self { text, lexicon, estimate, prefixes: [0; 2] }
    }

    /// What the segment made of `words` needs.
    #[inline(never)]
    pub fn check(&mut self, words: &[Word]) -> Needs {
        let Self { lexicon, prefixes: [mut second_last, mut last], .. } = *self;
        let Estimate { base: mut estimate, weights } = self.estimate;
        let weight = |hash| i32::from(weights[estimate_index(hash)] as i8);
        let mut has_cue = false;
        let (mut last_length, mut same_length, mut decoding) = (0, 0, false);
        for word in words {
            let pair = mix(last, word.prefix);
            estimate += weight(word.prefix) + weight(pair);
            if lexicon.may_be_cue(pair) {
                has_cue |= lexicon.may_be_cue_phrase(second_last, pair);
            }
            if lexicon.may_be_cue(word.prefix) && !has_cue {
                has_cue = self.is_cue(word);
            }
            // An ideograph folds to three bytes, so runs of that length are ordinary.
            let continues_run = (word.len() == last_length) & (word.len() != 3);
            same_length = if continues_run { same_length + 1 } else { 1 };
            decoding |= (word.len() >= LONG_WORD) | (same_length >= SAME_LENGTH_RUN);
            (second_last, last, last_length) = (last, word.prefix, word.len());
        }
        self.prefixes = [second_last, last];
        let bonus = if has_cue { CUE_BONUS } else { 0 };
        Needs { decoding, rules: has_cue, scoring: estimate + bonus > 0 }
    }

    #[cold]
    fn is_cue(&self, word: &Word) -> bool {
        let is_in_running_text = matches!(
            self.text[word.end..],
            [b' ', b'a'..=b'z' | 0x80.., ..] | [b'.' | b',' | b'_' | b'-' | b'\n', ..]
        );
        let is_label = word.gap & gap::OPEN != 0 || !is_in_running_text;
        self.lexicon.is_cue(word.letters(self.text), is_label)
    }
}
