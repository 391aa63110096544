//! What the trainer needs, so that it learns from the scanner's own features.
//! This is not a stable interface.

pub use crate::features::{FEATURES, FIRST_CLASS, FIRST_SHAPE, FIRST_WORD, Feature, by_word};
use crate::hash::mix;
use crate::model::estimate_index;
pub use crate::model::{ESTIMATE_BITS, FIT_SCALE, MAX_PASSAGE, Model, PATTERNS, Thresholds};
use crate::ngrams::Ngrams;
pub use crate::ngrams::{Family, NGRAM_BITS};
use crate::prefilter::Prefilter;
use crate::report::{Report, Surface};
use crate::scanner::{SCANNER, Scanner};
use crate::segments::{Break, Segmenter};
use crate::terms::Terms;
pub use crate::thesaurus::{CLASSES, UNKNOWN};
use crate::{features, thesaurus};

/// One segment as the model sees it.
pub struct ModelInput {
    /// Its features, in order.
    pub features: Box<[Feature]>,
    /// Its distinct n-grams.
    pub ngrams: Box<[u32]>,
    /// Whether it can be in one passage with the segment before.
    pub may_join_previous: bool,
    /// The index of each weight that the prefilter adds to its estimate.
    pub estimate_indexes: Box<[u32]>,
    /// The names of the rules that match it.
    pub rules: Box<[&'static str]>,
}

/// Every segment of `text`, whether or not the prefilter would pass it on.
pub fn model_inputs(text: &str, surface: Surface) -> Vec<ModelInput> {
    let Scanner { alphabet, lexicon, thesaurus, rules, model } = &*SCANNER;
    let text = alphabet.fold(text).bytes;
    let (mut segmenter, mut prefilter) =
        (Segmenter::new(&text), Prefilter::new(&text, lexicon, model));
    let (mut terms, mut matches, mut features) = (Terms::new(&text), Vec::new(), Vec::new());
    let (mut ngrams, mut last_prefix, mut inputs) = (Ngrams::default(), 0, Vec::new());
    while let Some(segment) = segmenter.next() {
        terms.read(&segment, lexicon, prefilter.check(segment.words).rules);
        rules.find(&terms, &mut matches);
        features::list(&segment, &terms, *thesaurus, &mut features);
        let hashes = segment.words.iter().flat_map(|word| {
            [word.prefix, mix(std::mem::replace(&mut last_prefix, word.prefix), word.prefix)]
        });
        inputs.push(ModelInput {
            features: features.as_slice().into(),
            ngrams: ngrams.list(&terms, &matches, surface).into(),
            may_join_previous: segment.before != Break::Hard,
            estimate_indexes: hashes.map(|hash| estimate_index(hash) as u32).collect(),
            rules: matches.iter().map(|found| found.rule.name).collect(),
        });
    }
    inputs
}

/// Scans as [`crate::scan`] does, with `model` in place of the built-in one.
pub fn scan_with(model: Model, text: &str, surface: Surface) -> Report {
    Scanner { model, ..*SCANNER }.scan(text, surface)
}

/// The contents of `rules/thesaurus.bin`, for words with their class and frequency.
pub fn compile_thesaurus<'w>(
    entries: impl Iterator<Item = (&'w str, u16, f32)>,
) -> Result<Vec<u8>, String> {
    thesaurus::compile(entries, SCANNER.alphabet)
}
