//! Groups the words of a segment into terms, and looks up the concepts of each.

use std::cell::{LazyCell, OnceCell};
use std::ops::Range;

use crate::gap;
use crate::hash::mix;
use crate::lexicon::{Concepts, Lexicon, Lookup};
use crate::segments::Segment;
use crate::shape::{self, Shape};
use crate::words::Word;

/// A phrase of the lexicon, or else a single word.
pub struct Term {
    pub concepts: Concepts,
    /// Its place in [`Terms::words`].
    pub words: Range<usize>,
    /// Worked out on first use, because the rules ask for few shapes.
    shape: OnceCell<Shape>,
}

/// The terms of one segment and its margins. Reused from segment to segment, to save allocations.
#[derive(Default)]
pub struct Terms<'t> {
    pub text: &'t [u8],
    pub words: Vec<Word>,
    /// For each word. A number has the default, whose hash is zero.
    pub lookups: Vec<Lookup>,
    /// There are fewer than 128, so the rules can give each one a bit.
    pub all: Vec<Term>,
    /// The place in `all` of the segment's own terms, without the margins.
    pub own: Range<usize>,
    /// The place in `words` of the segment's first word.
    first_word: usize,
    cache: Cache,
}

impl<'t> Terms<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Self { text, ..Self::default() }
    }

    /// Replaces the terms with those of `segment`. Only the rules need its margins.
    pub fn read(&mut self, segment: &Segment, lexicon: &Lexicon, with_margins: bool) {
        let text = self.text;
        let (words, own) = if with_margins {
            segment.with_margins(text)
        } else {
            (segment.words, 0..segment.words.len())
        };
        words.clone_into(&mut self.words);
        self.first_word = own.start;

        // A number is read as letters only amid other leetspeak. Elsewhere, `70` is not `to`.
        let is_number = |word: &Word| word.letters(text).iter().all(u8::is_ascii_digit);
        let is_mixed =
            |word: &&Word| !is_number(word) && word.letters(text).iter().any(u8::is_ascii_digit);
        let is_leetspeak =
            LazyCell::new(|| words.iter().filter(is_mixed).count() * 3 > words.len());
        self.lookups.clear();
        self.lookups.extend(words.iter().map(|word| {
            if text[word.start].is_ascii_digit() && is_number(word) && !*is_leetspeak {
                Lookup::default()
            } else {
                self.cache.look_up(text, word, lexicon)
            }
        }));

        self.all.clear();
        self.all.reserve(words.len());
        let mut at = 0;
        while at < words.len() {
            let (concepts, length) = lexicon.longest_phrase(&self.lookups[at..]);
            self.all.push(Term { concepts, words: at..at + length, shape: OnceCell::new() });
            at += length;
        }
        self.own = self.all.partition_point(|term| term.words.end <= own.start)
            ..self.all.partition_point(|term| term.words.start < own.end);
    }

    /// The terms of the segment itself.
    pub fn own(&self) -> &[Term] {
        &self.all[self.own.clone()]
    }

    /// How `term` is written.
    #[inline]
    pub fn shape(&self, term: &Term) -> Shape {
        *term.shape.get_or_init(|| self.find_shape(term))
    }

    fn find_shape(&self, Term { concepts, words: place, .. }: &Term) -> Shape {
        let (text, word) = (self.text, &self.words[place.start]);
        let after = self.words.get(place.end).map_or_else(
            || {
                let rest = &text[self.words[place.end - 1].end..];
                gap::of(rest.iter().take_while(|&&byte| !gap::is_letter(byte))) | gap::NEWLINE
            },
            |next| next.gap,
        );
        // A capital after a lower-case word may start a sentence that has no full stop before it.
        let starts_sentence = matches!(text[word.start..], [b'A'..=b'Z', b'a'..=b'z', ..])
            && *concepts != 0
            && self.words[..place.start]
                .last()
                .is_some_and(|last| !text[last.start].is_ascii_uppercase());
        shape::of(text, word, after)
            | shape::when(place.start == self.first_word || starts_sentence, shape::FIRST)
            | shape::when(self.lookups[place.start].hash == 0, shape::NUMBER)
    }

    /// Where the terms from `first` to `last` lie in the text.
    pub fn span(&self, first: usize, last: usize) -> Range<usize> {
        self.words[self.all[first].words.start].start..self.words[self.all[last].words.end - 1].end
    }
}

/// Remembers the lookups of the latest words, since a text uses the same ones again and again.
#[derive(Default)]
struct Cache(Vec<(u128, Lookup)>);

impl Cache {
    #[inline]
    fn look_up(&mut self, text: &[u8], word: &Word, lexicon: &Lexicon) -> Lookup {
        let Some(&bytes) = text[word.start..].first_chunk().filter(|_| word.len() <= 16) else {
            return lexicon.look_up(word.letters(text));
        };
        if self.0.is_empty() {
            self.0.resize((text.len() / 64).next_power_of_two().min(1024), Default::default());
        }
        let letters = u128::from_le_bytes(bytes) << (128 - 8 * word.len());
        let index = (mix(word.prefix, (letters >> 64) as u64) >> 54) as usize & (self.0.len() - 1);
        if self.0[index].0 != letters {
            self.0[index] = (letters, lexicon.look_up(word.letters(text)));
        }
        self.0[index].1
    }
}

/// All the concepts that any of `terms` has.
pub fn concepts_of(terms: &[Term]) -> Concepts {
    terms.iter().fold(0, |set, term| set | term.concepts)
}
