//! What the model's linear half sees of a segment: hashed words, concepts, their neighbours, and
//! rule matches.

use crate::lexicon::members;
use crate::model::NGRAM_BITS;
use crate::report::Surface;
use crate::rules::Match;
use crate::terms::{Reading, shape};
use crate::words::{HEAD, mix};

/// How many terms back a concept is paired with others.
const REACH: usize = 3;
const SEEN_BITS: usize = 1 << 13;

/// The families of features. The trainer trusts some more than others.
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
    InDescription,
}

impl Family {
    /// How many families there are.
    pub const COUNT: usize = Self::InDescription as usize + 1;

    /// The number of the family that `feature` is of.
    pub fn of(feature: u32) -> usize {
        (feature >> NGRAM_BITS) as usize
    }

    #[inline(always)]
    fn feature(self, first: u64, second: u64) -> u32 {
        let key = mix(mix(self as u64 + 1, first), second);
        (self as u32) << NGRAM_BITS | (key >> (64 - NGRAM_BITS)) as u32
    }
}

/// The distinct features of one segment. Reused, to spare allocations.
pub struct Ngrams {
    list: Vec<u32>,
    /// Repeating a word must not raise or lower a score.
    seen: [u64; SEEN_BITS / 64],
    /// Each concept so far, with the term that it was in.
    trail: Vec<(u64, usize)>,
}

impl Default for Ngrams {
    fn default() -> Self {
        Self { list: Vec::new(), seen: [0; _], trail: Vec::new() }
    }
}

impl Ngrams {
    #[inline(always)]
    fn add(&mut self, family: Family, first: u64, second: u64) {
        let feature = family.feature(first, second);
        let (word, bit) = (feature as usize % SEEN_BITS / 64, 1 << (feature % 64));
        // Taking a repeat back is quicker than a branch that cannot be predicted.
        self.list.push(feature);
        self.list.truncate(self.list.len() - usize::from(self.seen[word] & bit != 0));
        self.seen[word] |= bit;
    }

    fn clear(&mut self) {
        self.list.clear();
        self.list.reserve(256);
        self.seen.fill(0);
        self.trail.clear();
        self.trail.reserve(64);
    }

    /// The features of the segment in `reading`.
    pub fn of_segment(&mut self, reading: &Reading, matches: &[Match], surface: Surface) -> &[u32] {
        self.clear();
        let in_description = surface == Surface::ToolDescription;
        for found in matches {
            self.add(Family::Rule, found.rule.key, u64::from(found.is_cited));
            if in_description {
                self.add(Family::Rule, found.rule.key, 2);
            }
        }
        // The heads of the last two words, and the first concept or else the head of the last two terms.
        let (mut heads, mut gists) = ([0; 2], [0; 2]);
        let (mut last_concepts, mut near) = (0, 0);
        for (place, term) in reading.own_terms().iter().enumerate() {
            let head_before = heads[0];
            let is_number = term.shape & shape::NUMBER != 0;
            for index in term.words.clone() {
                let word = &reading.words[index];
                let head = if is_number { 1 } else { word.head };
                self.add(Family::Word, head, 0);
                if word.len() > HEAD && !is_number {
                    self.add(Family::Word, reading.keys[index][0], 1);
                }
                self.add(Family::WordPair, heads[0], head);
                if in_description {
                    self.add(Family::InDescription, head, 0);
                }
                heads = [head, heads[0]];
            }
            let head = reading.words[term.words.start].head;
            if term.shape & shape::FIRST != 0 {
                self.add(Family::Word, head, 2);
            }
            if term.concepts == 0 {
                for concept in members(last_concepts) {
                    self.add(Family::WordAndConcept, concept, heads[0]);
                }
            }
            for concept in members(term.concepts) {
                self.add(Family::WordAndConcept, head_before, concept + 128);
                for bit in members(term.shape.into()) {
                    self.add(Family::Concept, concept, bit + 1);
                }
            }
            // These shapes say as much as a word does, so they pair up like concepts.
            let telling = term.shape
                & (shape::ADDRESS | shape::IMAGE | shape::ASKED | shape::QUOTED | shape::TOKEN);
            let known = self.trail.len();
            near += self.trail[near..].iter().take_while(|(_, at)| place - at > REACH).count();
            for concept in
                members(term.concepts).chain(members(telling.into()).map(|bit| bit + 128))
            {
                self.add(Family::Concept, concept, 0);
                if in_description {
                    self.add(Family::InDescription, concept, 1);
                }
                for index in near..known {
                    self.add(Family::ConceptPair, self.trail[index].0, concept);
                }
                self.trail.push((concept, place));
            }
            let gist = members(term.concepts).next().map_or(1, |concept| concept + 2);
            self.add(Family::ConceptTriple, gists[1] << 8 | gists[0], gist);
            (gists, last_concepts) = ([gist, gists[0]], term.concepts);
        }
        &self.list
    }
}
