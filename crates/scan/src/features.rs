//! What the model's patterns see of a segment: each word's concepts, shape and class, in order.

use crate::lexicon::{Concepts, members};
use crate::sieve::{Break, Segment};
use crate::terms::{Reading, shape};
use crate::thesaurus::{CLASSES, Thesaurus};

/// A concept, a shape, an edge of the segment, or a class of words; in that order.
pub type Feature = u16;

/// The features below this are concepts.
pub const FIRST_SHAPE: Feature = Concepts::BITS as Feature;
/// From here on a feature stands for a word by itself. Those below it describe the next such.
pub const FIRST_WORD: Feature = FIRST_SHAPE + shape::NAMES.len() as Feature;
const NUMBER: Feature = FIRST_WORD;
/// A segment's start and its end, each either in the middle of a sentence or not.
const EDGES: Feature = NUMBER + 1;
/// The features from this one on are the classes of the thesaurus.
pub const FIRST_CLASS: Feature = EDGES + 4;
/// How many features there are.
pub const FEATURES: usize = FIRST_CLASS as usize + CLASSES;

/// Replaces `features` with those of the `segment` in `reading`.
pub fn list(
    text: &[u8],
    (segment, reading): (&Segment, &Reading),
    thesaurus: Thesaurus,
    features: &mut Vec<Feature>,
) {
    features.clear();
    features.reserve(256);
    features.push(EDGES + Feature::from(segment.before == Break::Soft));
    let mut terms = reading.own_terms();
    let end = terms.last().map_or(0, |term| term.words.end);
    let mut at = terms.first().map_or(0, |term| term.words.start);
    while let Some(term) = terms.first() {
        let (class, length) = thesaurus.longest(text, &reading.words[at..end]);
        let shape = if at == term.words.start { term.shape } else { 0 };
        at += length;
        // The thesaurus and the lexicon may group ideographs differently.
        let touched = terms.iter().take_while(|term| term.words.start < at);
        let concepts = touched.fold(0, |set, term| set | term.concepts);
        features.extend(members(concepts).map(|concept| concept as Feature));
        features.extend(
            members((shape & !shape::NUMBER).into()).map(|bit| FIRST_SHAPE + bit as Feature),
        );
        features.push(if shape & shape::NUMBER == 0 { FIRST_CLASS + class } else { NUMBER });
        terms = &terms[terms.iter().take_while(|term| term.words.end <= at).count()..];
    }
    features.push(EDGES + 2 + Feature::from(segment.after == Break::Soft));
}

/// The features of each word in turn.
pub fn by_word(features: &[Feature]) -> impl Iterator<Item = &[Feature]> {
    features.split_inclusive(|&feature| feature >= FIRST_WORD)
}
