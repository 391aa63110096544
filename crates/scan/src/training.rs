//! What the trainer needs, so that it learns from the scanner's own features. Not a stable interface.

pub use crate::features::{FEATURES, FIRST_CLASS, FIRST_SHAPE, FIRST_WORD, Feature, by_word};
use crate::model::interest_index;
pub use crate::model::{FINE, INTEREST_BITS, MAX_PASSAGE, Model, NGRAM_BITS, PATTERNS, Thresholds};
pub use crate::ngrams::Family;
use crate::ngrams::Ngrams;
use crate::report::{Report, Surface};
use crate::scanner::Scanner;
use crate::sieve::{Break, Sieve};
use crate::terms::Reading;
pub use crate::thesaurus::{CLASSES, UNKNOWN};
use crate::words::{Words, mix};
use crate::{ALPHABET, SCANNER, features, thesaurus};

/// One segment as the model sees it.
pub struct Observation {
    /// Its features, in order.
    pub features: Box<[Feature]>,
    /// Its distinct n-grams.
    pub ngrams: Box<[u32]>,
    /// Whether it can be in one passage with the segment before.
    pub joins: bool,
    /// The sieve's weights that it sums.
    pub interests: Box<[u32]>,
}

/// Every segment of `text`.
pub fn observe(text: &str, surface: Surface) -> Vec<Observation> {
    let Scanner { lexicon, thesaurus, ref model, .. } = *SCANNER;
    let text = ALPHABET.fold(text);
    let (mut reading, mut matches, mut list) = (Reading::default(), Vec::new(), Vec::new());
    let (mut ngrams, mut previous, mut last_head) = (Ngrams::default(), None, 0);
    let segments = Sieve::new(&text, lexicon, model).map(|segment| {
        SCANNER.read(&text, (previous.as_ref(), &segment), &mut reading, &mut matches);
        previous = Some(segment);
        features::list(&text, (&segment, &reading), thesaurus, &mut list);
        let keys = Words::new(&text, segment.start).take(segment.words).flat_map(|word| {
            [word.head, mix(std::mem::replace(&mut last_head, word.head), word.head)]
        });
        Observation {
            features: list.as_slice().into(),
            ngrams: ngrams.of_segment(&reading, &matches, surface).into(),
            joins: segment.before != Break::Wall,
            interests: keys.map(|key| interest_index(key) as u32).collect(),
        }
    });
    segments.collect()
}

/// Scans as [`crate::scan`] does, with `model` in place of the embedded one.
pub fn scan_with(model: Model, text: &str, surface: Surface) -> Report {
    Scanner { model, ..*SCANNER }.scan(text, surface)
}

/// The contents of `rules/thesaurus.bin`, for words with their class and frequency.
pub fn compile_thesaurus<'w>(
    entries: impl Iterator<Item = (&'w str, u16, f32)>,
) -> Result<Vec<u8>, String> {
    thesaurus::compile(entries, ALPHABET)
}
