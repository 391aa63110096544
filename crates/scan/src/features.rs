//! The input of the model's patterns: the concepts, shape and class of each word, in order.

use crate::lexicon::{Concepts, members};
use crate::shape;
use crate::terms::Terms;
use crate::thesaurus::{CLASSES, Thesaurus};

/// The number of a concept, a shape, an end of the segment or a class of words, in that order.
pub type Feature = u16;

/// The features below this one are concepts.
pub const FIRST_SHAPE: Feature = Concepts::BITS as Feature;
/// Each feature from this one on stands for a word. Those below it describe the word that follows.
pub const FIRST_WORD: Feature = FIRST_SHAPE + shape::NAMES.len() as Feature;
const NUMBER: Feature = FIRST_WORD;
/// The ends of a segment. They do not say what kind of break is there, since padding can change that.
const START: Feature = NUMBER + 1;
const END: Feature = START + 1;
/// The features from this one on are the classes of the thesaurus.
pub const FIRST_CLASS: Feature = END + 1;
/// How many features there are.
pub const FEATURES: usize = FIRST_CLASS as usize + CLASSES;

/// Replaces `features` with those of the segment that has been read into `terms`.
pub fn list(terms: &Terms, thesaurus: Thesaurus, features: &mut Vec<Feature>) {
    features.clear();
    features.reserve(256);
    features.push(START);
    let mut rest = terms.own();
    let end = rest.last().map_or(0, |term| term.words.end);
    let mut at = rest.first().map_or(0, |term| term.words.start);
    while let Some(term) = rest.first() {
        let (class, length) = thesaurus.longest(terms.text, &terms.words[at..end]);
        let shape = if at == term.words.start { terms.shape(term) } else { 0 };
        at += length;
        // The thesaurus and the lexicon may group ideographs differently.
        let overlapping = rest.iter().take_while(|term| term.words.start < at);
        let concepts = overlapping.fold(0, |set, term| set | term.concepts);
        features.extend(members(concepts).map(|concept| concept as Feature));
        features.extend(
            members((shape & !shape::NUMBER).into()).map(|bit| FIRST_SHAPE + bit as Feature),
        );
        features.push(if shape & shape::NUMBER == 0 { FIRST_CLASS + class } else { NUMBER });
        rest = &rest[rest.iter().take_while(|term| term.words.end <= at).count()..];
    }
    features.push(END);
}

/// The features of each word in turn.
pub fn by_word(features: &[Feature]) -> impl Iterator<Item = &[Feature]> {
    features.split_inclusive(|&feature| feature >= FIRST_WORD)
}
