//! The input of the model's linear half: hashes of words, concepts and rule matches, alone and
//! together with their neighbours. Each such hash is called an n-gram.

use crate::hash::{self, PREFIX_LETTERS, mix};
use crate::lexicon::members;
use crate::rules::Match;
use crate::setting::{Place, Setting};
use crate::shape::{self, Shape};
use crate::terms::Terms;

/// How many bits of an n-gram choose its weight. The bits above them are its family.
pub const NGRAM_BITS: u32 = 19;
/// A concept is paired with the concepts of this many terms before it.
const PAIR_DISTANCE: usize = 3;
/// These shapes say as much as a word does, so they are paired as concepts are.
const PAIRED_SHAPES: Shape =
    shape::ADDRESS | shape::IMAGE | shape::ASKED | shape::QUOTED | shape::TOKEN;
const SEEN_BITS: usize = 1 << 13;

/// The kinds of n-gram. The trainer learns the weights of some more slowly than others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Family {
    Word,
    WordPair,
    WordAndConcept,
    Concept,
    ConceptPair,
    ConceptTriple,
    Rule,
    InSetting,
}

impl Family {
    /// How many families there are.
    pub const COUNT: usize = Self::InSetting as usize + 1;

    /// The number of the family that `ngram` is of.
    pub fn of(ngram: u32) -> usize {
        (ngram >> NGRAM_BITS) as usize
    }

    #[inline(always)]
    fn ngram(self, first: u64, second: u64) -> u32 {
        let hash = mix(mix(self as u64 + 1, first), second);
        (self as u32) << NGRAM_BITS | (hash >> (64 - NGRAM_BITS)) as u32
    }
}

/// The distinct n-grams of one segment. Reused from segment to segment, to save allocations.
pub struct Ngrams {
    list: Vec<u32>,
    /// A bit for each n-gram listed so far, because repeating a word must not change a score.
    seen: [u64; SEEN_BITS / 64],
    /// Each concept so far, with the position of its term.
    concepts: Vec<(u64, usize)>,
}

impl Default for Ngrams {
    fn default() -> Self {
        Self { list: Vec::new(), seen: [0; _], concepts: Vec::new() }
    }
}

impl Ngrams {
    #[inline(always)]
    fn add(&mut self, family: Family, first: u64, second: u64) {
        let ngram = family.ngram(first, second);
        let (word, bit) = (ngram as usize % SEEN_BITS / 64, 1 << (ngram % 64));
        // Adding a repeat and removing it again is faster than a branch that cannot be predicted.
        self.list.push(ngram);
        self.list.truncate(self.list.len() - usize::from(self.seen[word] & bit != 0));
        self.seen[word] |= bit;
    }

    fn clear(&mut self) {
        self.list.clear();
        self.list.reserve(256);
        self.seen.fill(0);
        self.concepts.clear();
        self.concepts.reserve(64);
    }

    /// The n-grams of the segment that has been read into `terms`.
    pub fn list(&mut self, terms: &Terms, matches: &[Match], place: Place) -> &[u32] {
        self.clear();
        let Place { setting, key } = place;
        let in_setting = |hash: u64| mix(hash, setting as u64);
        for found in matches {
            let name = hash::word(found.rule.name.as_bytes());
            self.add(Family::Rule, name, found.voice as u64);
            if setting != Setting::Prose {
                self.add(Family::Rule, in_setting(name), 0);
            }
        }
        if key != 0 {
            self.add(Family::InSetting, in_setting(key), 2);
        }
        // The last word's prefix, and the lowest-numbered concept of each of the last two terms.
        let (mut last_prefix, mut main_concepts) = (0, [0; 2]);
        // The last term's concepts, and the first of `self.concepts` that is near enough to pair.
        let (mut last_concepts, mut near) = (0, 0);
        for (position, term) in terms.own().iter().enumerate() {
            let shape = terms.shape(term);
            let prefix_before = last_prefix;
            let is_number = shape & shape::NUMBER != 0;
            for index in term.words.clone() {
                let word = &terms.words[index];
                let prefix = if is_number { 1 } else { word.prefix };
                self.add(Family::Word, prefix, 0);
                if word.len() > PREFIX_LETTERS && !is_number {
                    self.add(Family::Word, terms.lookups[index].hash, 1);
                }
                self.add(Family::WordPair, last_prefix, prefix);
                if setting == Setting::Definition {
                    self.add(Family::InSetting, prefix, 0);
                }
                last_prefix = prefix;
            }
            let prefix = terms.words[term.words.start].prefix;
            if shape & shape::FIRST != 0 {
                self.add(Family::Word, prefix, 2);
            }
            if term.concepts == 0 {
                for concept in members(last_concepts) {
                    self.add(Family::WordAndConcept, concept, last_prefix);
                }
            }
            for concept in members(term.concepts) {
                self.add(Family::WordAndConcept, prefix_before, concept + 128);
                for bit in members(shape.into()) {
                    self.add(Family::Concept, concept, bit + 1);
                }
            }
            let paired_shapes = shape & PAIRED_SHAPES;
            let known = self.concepts.len();
            near += self.concepts[near..]
                .iter()
                .take_while(|(_, at)| position - at > PAIR_DISTANCE)
                .count();
            for concept in
                members(term.concepts).chain(members(paired_shapes.into()).map(|bit| bit + 128))
            {
                self.add(Family::Concept, concept, 0);
                if setting != Setting::Prose {
                    self.add(Family::InSetting, in_setting(concept), 1);
                }
                for index in near..known {
                    self.add(Family::ConceptPair, self.concepts[index].0, concept);
                }
                self.concepts.push((concept, position));
            }
            let main_concept = members(term.concepts).next().map_or(1, |concept| concept + 2);
            self.add(Family::ConceptTriple, main_concepts[1] << 8 | main_concepts[0], main_concept);
            (main_concepts, last_concepts) = ([main_concept, main_concepts[0]], term.concepts);
        }
        &self.list
    }
}
