//! What the trainer needs, so that it learns from the scanner's own features. Not a stable interface.

use crate::features::Features;
pub use crate::features::{Family, bias};
use crate::model::interest_index;
pub use crate::model::{INTEREST_BITS, Model, Passages, Thresholds, WEIGHT_BITS};
use crate::report::{Report, Surface};
use crate::scanner::Scanner;
use crate::sieve::{Break, Sieve};
use crate::terms::Reading;
use crate::words::{Words, mix};

/// One segment as the model sees it.
pub struct Observation {
    /// Its own features.
    pub features: Box<[u32]>,
    /// The features of joining it to the segment before; none if it cannot be joined.
    pub link: Box<[u32]>,
    /// The sieve's weights that it sums.
    pub interests: Box<[u32]>,
}

/// Every segment of `text`.
pub fn observe(text: &str, surface: Surface) -> Vec<Observation> {
    let scanner = &*crate::SCANNER;
    let text = scanner.alphabet.fold(text);
    let (mut reading, mut matches, mut features) =
        (Reading::default(), Vec::new(), Features::default());
    let (mut previous, mut concepts, mut last_head) = (None, 0, 0);
    let segments = Sieve::new(&text, scanner.lexicon, &scanner.model).map(|segment| {
        scanner.read(&text, (previous.as_ref(), &segment), &mut reading, &mut matches);
        let link = match segment.before {
            Break::Wall => Box::default(),
            _ => features.of_link(concepts, reading.concepts(), scanner.rules.cues).into(),
        };
        (previous, concepts) = (Some(segment), reading.concepts());
        let keys = Words::new(&text, segment.start).take(segment.words).flat_map(|word| {
            [word.head, mix(std::mem::replace(&mut last_head, word.head), word.head)]
        });
        Observation {
            interests: keys.map(|key| interest_index(key) as u32).collect(),
            features: features.of_segment(&reading, &matches, surface).into(),
            link,
        }
    });
    segments.collect()
}

/// Scans as [`crate::scan`] does, with `model` in place of the embedded one.
pub fn scan_with(model: Model, text: &str, surface: Surface) -> Report {
    Scanner { model, ..*crate::SCANNER }.scan(text, surface)
}
