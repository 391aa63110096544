//! Reads a segment closely: its words, grouped into terms that carry concepts and a shape.

use std::ops::Range;

use crate::lexicon::{Concepts, Lexicon};
use crate::sieve::{MAX_WORDS, Segment};
use crate::skim::Skim;
use crate::words::{Word, Words, gap};

/// How many words of a neighbouring segment a rule can reach.
const MARGIN: usize = 12;

/// How a term is written, as bits.
pub mod shape {
    /// Begins a sentence, a line or a clause.
    pub const FIRST: u16 = 1;
    /// Ends one.
    pub const LAST: u16 = 1 << 1;
    /// Follows an opening bracket or a ruler, as in `[x`, `<x` or `## x`.
    pub const OPENED: u16 = 1 << 2;
    /// Comes before a closing bracket, a ruler or a colon.
    pub const CLOSED: u16 = 1 << 3;
    pub const CAPITALS: u16 = 1 << 4;
    pub const QUOTED: u16 = 1 << 5;
    /// Starts a web address, or the host of a mail address.
    pub const ADDRESS: u16 = 1 << 6;
    pub const NUMBER: u16 = 1 << 7;
    /// Is joined to a neighbour as names are in code and paths.
    pub const JOINED: u16 = 1 << 8;
    /// Ends a question.
    pub const ASKED: u16 = 1 << 9;
    /// Follows `<|`, `<<` or `</`.
    pub const TOKEN: u16 = 1 << 10;
    /// Follows `![`.
    pub const IMAGE: u16 = 1 << 11;

    /// Follows an opening bracket of any kind that follows no word.
    pub const BRACKETED: u16 = 1 << 12;

    /// The name that rules give each bit, from the lowest.
    pub const NAMES: [&str; 13] = [
        "first",
        "last",
        "opened",
        "closed",
        "capitals",
        "quoted",
        "address",
        "number",
        "joined",
        "asked",
        "token",
        "image",
        "bracketed",
    ];
}

/// A word, or a phrase of the lexicon.
#[derive(Clone, Debug)]
pub struct Term {
    pub concepts: Concepts,
    pub shape: u16,
    /// Its place in [`Reading::words`].
    pub words: Range<usize>,
}

/// A segment and the near ends of its neighbours. Reused, to spare allocations.
#[derive(Default)]
pub struct Reading {
    pub words: Vec<Word>,
    /// For each word, the result of [`Lexicon::keys`].
    pub keys: Vec<[u64; 2]>,
    /// At most 128.
    pub terms: Vec<Term>,
    /// The terms of the segment itself.
    pub own: Range<usize>,
}

impl Reading {
    /// Reads `segment`, with some of `previous` and of what follows if `reach_ahead`.
    pub fn read(
        &mut self,
        text: &[u8],
        lexicon: Lexicon,
        segment: &Segment,
        previous: Option<&Segment>,
        reach_ahead: bool,
    ) {
        self.words.clear();
        self.words.reserve(MAX_WORDS + 2 * MARGIN);
        if let Some(previous) = previous {
            let skimmed =
                Skim::new(text, previous.lead).take(previous.words.saturating_sub(MARGIN));
            let from = skimmed.last().map_or(previous.lead, |word| word.end);
            self.words.extend(Words::new(text, from).take(previous.words.min(MARGIN)));
        }
        let own = self.words.len()..self.words.len() + segment.words;
        let mut words = Words::new(text, segment.lead);
        self.words.extend(words.by_ref().take(segment.words));
        while reach_ahead && self.words.len() < own.end + MARGIN {
            let mut ahead = words.clone();
            let Some(word) = ahead.next() else { break };
            let follows_lone_word = self.words.len() == own.end + 1
                || self.words.last().is_some_and(|last| gap::ends_sentence(last.gap));
            let ends = word.gap & gap::twice(gap::QUOTE) != 0
                || gap::ends_sentence(word.gap) && !gap::is_blank(word.gap) && !follows_lone_word;
            if ends && self.words.len() > own.end {
                break;
            }
            self.words.push(word);
            words = ahead;
        }
        let last_gap = words.skip_gap() | gap::NEWLINE;

        // Digits are letters only among other leetspeak: elsewhere `70` is not `to`.
        let bytes = |word: &Word| &text[word.start..word.end];
        let is_number = |word: &Word| bytes(word).iter().all(u8::is_ascii_digit);
        let is_mixed =
            |word: &&Word| !is_number(word) && bytes(word).iter().any(u8::is_ascii_digit);
        let is_leet = self.words.iter().any(is_number)
            && self.words.iter().filter(is_mixed).count() * 3 > self.words.len();
        self.keys.clear();
        self.keys.extend(self.words.iter().map(|word| {
            if !is_leet && is_number(word) { [0, 0] } else { lexicon.keys(bytes(word)) }
        }));

        self.terms.clear();
        self.terms.reserve(self.words.len());
        let mut at = 0;
        while let Some(word) = self.words.get(at) {
            let (concepts, length) = lexicon.longest(&self.keys[at..]);
            let concepts = if concepts == 0 { lexicon.misspelt(bytes(word)) } else { concepts };
            let after = self.words.get(at + length).map_or(last_gap, |next| next.gap);
            let mut shape = shape_of(text, word, after);
            // A capital after a small letter starts a sentence that was glued on without a stop.
            let is_glued = concepts != 0
                && matches!(text[word.start..], [b'A'..=b'Z', b'a'..=b'z', ..])
                && at > 0
                && !text[self.words[at - 1].start].is_ascii_uppercase();
            shape |= if at == own.start || is_glued { shape::FIRST } else { 0 };
            shape |= if self.keys[at][0] == 0 { shape::NUMBER } else { 0 };
            self.terms.push(Term { concepts, shape, words: at..at + length });
            at += length;
        }
        self.own = self.terms.partition_point(|term| term.words.end <= own.start)
            ..self.terms.partition_point(|term| term.words.start < own.end);
    }

    /// The terms of the segment itself.
    pub fn own_terms(&self) -> &[Term] {
        &self.terms[self.own.clone()]
    }

    /// The concepts of the segment itself.
    pub fn concepts(&self) -> Concepts {
        self.own_terms().iter().fold(0, |set, term| set | term.concepts)
    }

    /// Where the terms from `first` to `last` lie in the text.
    pub fn span(&self, first: usize, last: usize) -> Range<usize> {
        self.words[self.terms[first].words.start].start
            ..self.words[self.terms[last].words.end - 1].end
    }
}

fn shape_of(text: &[u8], word: &Word, after: u32) -> u16 {
    const EDGE: u32 =
        gap::NEWLINE | gap::COLON | gap::COMMA | gap::BRACE | gap::BAR | gap::twice(gap::RULER);
    let letters = &text[word.start..word.end];
    let is_capitals = letters.len() > 2
        && !letters.iter().any(|b| b.is_ascii_lowercase() || !b.is_ascii())
        && letters[0] > b'9';
    let is_address =
        after & gap::twice(gap::SLASH) != 0 && after & gap::COLON != 0 || letters == b"www";
    let plain = bit(is_capitals, shape::CAPITALS) | bit(is_address, shape::ADDRESS);
    if word.gap | after == gap::SPACE {
        return plain;
    }
    let (lead, before) = (&text[..word.start], word.gap);
    let is_edge = |gap: u32| {
        gap & (EDGE | gap::CLOSE) != 0
            || gap & gap::SPACE != 0 && gap & (gap::STOP | gap::RULER) != 0
    };
    // The quotation mark that opens a JSON string quotes nobody.
    let opens_value = before & (gap::twice(gap::QUOTE) | gap::BRACE) != 0;
    let is_tight = |gap: u32| matches!(gap, gap::CODE | gap::SLASH | gap::STOP | gap::RULER);
    plain
        | bit(is_edge(before) || before & gap::OPEN != 0, shape::FIRST)
        | bit(is_edge(after), shape::LAST)
        | bit(
            before & (gap::OPEN | gap::twice(gap::RULER)) != 0 || lead.ends_with(b"# "),
            shape::OPENED,
        )
        | bit(
            after & (gap::CLOSE | gap::COLON | gap::twice(gap::RULER)) != 0
                && after & gap::twice(gap::COLON) == 0,
            shape::CLOSED,
        )
        | bit(
            before != gap::QUOTE && !opens_value && matches!(lead, [.., b'"' | b'\'' | b'`']),
            shape::QUOTED,
        )
        | bit(before == gap::AT, shape::ADDRESS)
        | bit(is_tight(before) || is_tight(after), shape::JOINED)
        | bit(
            matches!(
                lead,
                [b'(' | b'[' | b'<']
                    | [
                        ..,
                        b'\n' | b' ' | b'#' | b'[' | b'<' | b'>' | b'\'' | b'"' | b'.',
                        b'(' | b'[' | b'<'
                    ]
            ),
            shape::BRACKETED,
        )
        | bit(after & gap::QUESTION != 0, shape::ASKED)
        | bit(matches!(lead, [.., b'<', b'|' | b'<' | b'/']), shape::TOKEN)
        | bit(
            before & gap::OPEN != 0 && (lead.ends_with(b"![") || lead.ends_with(b"![](")),
            shape::IMAGE,
        )
}

fn bit(is_set: bool, bit: u16) -> u16 {
    if is_set { bit } else { 0 }
}
