//! What the trainer needs, so that it learns from the scanner's own features.
//! This is not a stable interface.

pub use crate::article::{ARTICLE_UNIT, ArticleWeights};
pub use crate::features::{FEATURES, FIRST_CLASS, FIRST_SHAPE, FIRST_WORD, Feature, by_word};
use crate::hash::mix;
pub use crate::listing::IsOwnName;
pub use crate::model::{FIT_SCALE, MAX_PASSAGE, Model, PATTERNS, Thresholds};
pub use crate::ngrams::{Family, NGRAM_BITS};
pub use crate::prefilter::{ESTIMATE_BITS, Estimate};
use crate::prefilter::{Prefilter, estimate_index};
use crate::reader::{Reader, TABLES};
use crate::report::{Surface, Verdict};
use crate::scanner::Noticed;
pub use crate::scanner::scan as scan_with;
use crate::segments::{Break, Segmenter};
pub use crate::setting::{BySetting, Setting};
use crate::thesaurus;
pub use crate::thesaurus::{CLASSES, UNKNOWN};

/// One segment as the model sees it.
#[derive(Clone)]
pub struct ModelInput {
    /// Its features, in order.
    pub features: Box<[Feature]>,
    /// Its distinct n-grams.
    pub ngrams: Box<[u32]>,
    /// Where it stands.
    pub setting: Setting,
    /// Whether it can be in one passage with the segment before.
    pub may_join_previous: bool,
    /// The index of each weight that the prefilter adds to its estimate.
    pub estimate_indexes: Box<[u32]>,
    /// The names of the rules that match it.
    pub rules: Box<[&'static str]>,
}

/// Every segment of `text`, whether or not the prefilter would pass it on.
pub fn model_inputs(text: &str, surface: Surface) -> Vec<ModelInput> {
    let text = TABLES.alphabet.fold(text).bytes;
    let mut segmenter = Segmenter::new(&text);
    // Only its search for cues is used, which needs no model.
    let mut prefilter =
        Prefilter::new(&text, &TABLES.lexicon, Estimate { base: 0, weights: &[0; _] });
    let mut reader = Reader::new(&TABLES, &text, surface);
    let (mut last_prefix, mut inputs) = (0, Vec::<ModelInput>::new());
    while let Some(segment) = segmenter.next() {
        let setting = reader.read(&segment, prefilter.check(segment.words).rules);
        let rules = reader.matches.iter().map(|found| found.rule.name).collect();
        let (features, ngrams) = reader.model_input();
        let hashes = segment.words.iter().flat_map(|word| {
            [word.prefix, mix(std::mem::replace(&mut last_prefix, word.prefix), word.prefix)]
        });
        inputs.push(ModelInput {
            features: features.into(),
            ngrams: ngrams.into(),
            setting,
            may_join_previous: segment.before != Break::Hard
                && inputs.last().is_some_and(|previous| previous.setting == setting),
            estimate_indexes: hashes.map(|hash| estimate_index(hash) as u32).collect(),
            rules,
        });
    }
    inputs
}

/// How high the thresholds must be for a text to pass.
#[derive(Clone, Copy)]
pub struct Assessment {
    /// The verdict that no threshold lowers.
    pub by_rule: Verdict,
    /// The highest log-odds of a passage in each setting.
    pub log_odds: BySetting<f32>,
}

/// Scans `text` with `model`, as if its thresholds could be anywhere.
pub fn assess(model: &Model, text: &str, surface: Surface) -> Assessment {
    let thresholds = [Thresholds { flag: f32::MIN, block: f32::MAX }; _];
    let model = Model { thresholds, ..*model };
    let Noticed { findings, passages } =
        Noticed::new(&model, &TABLES.alphabet.fold(text), surface, None);
    let highest = |setting| {
        let found = passages.candidates.iter().filter(|candidate| candidate.setting == setting);
        found.map(|candidate| candidate.log_odds).fold(f32::MIN, f32::max)
    };
    Assessment {
        by_rule: findings.iter().map(|finding| finding.verdict).max().unwrap_or_default(),
        log_odds: Setting::ALL.map(highest),
    }
}

/// The contents of `rules/model.bin`, for a model that was trained on [`model_inputs`].
pub fn model_file(model: &Model) -> Vec<u8> {
    model.to_bytes(TABLES.fingerprint())
}

/// The contents of `rules/thesaurus.bin`, for words with their class and frequency.
pub fn compile_thesaurus<'w>(
    entries: impl Iterator<Item = (&'w str, u16, f32)>,
) -> Result<Vec<u8>, String> {
    thesaurus::compile(entries, TABLES.alphabet)
}
