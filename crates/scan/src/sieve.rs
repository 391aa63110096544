//! The one pass over all of the text: cuts it into segments and notes which deserve a closer look.

use crate::lexicon::Lexicon;
use crate::model::Model;
use crate::skim::Skim;
use crate::words::{Word, gap, mix};

/// A segment is cut once its words, each counted with one space, are this long.
const MAX_SEGMENT: usize = 220;
/// The most words in a segment.
pub const MAX_WORDS: usize = 64;
/// A word this long may be encoded text, or several words run together.
pub const LONG_WORD: usize = 18;
/// This many words of one length in a row may be spaced letters or bytes.
pub const EVEN_RUN: usize = 6;

/// What separates two segments, from the weakest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Break {
    /// A line, cell or tag ends, or the segment grew too long. The sentence may go on.
    Soft,
    /// A sentence or paragraph ends.
    Stop,
    /// A quoted value ends, as in JSON, or the text does. No passage crosses it.
    Wall,
}

/// About a sentence of folded text.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    /// Where the gap before its first word starts.
    pub lead: usize,
    /// Where its first word starts.
    pub start: usize,
    /// Where its last word ends.
    pub end: usize,
    pub words: usize,
    pub before: Break,
    pub after: Break,
    /// The model's first estimate, from the heads of its words alone.
    pub interest: i32,
    /// Whether it may hold a cue, without which no rule matches.
    pub cued: bool,
    /// Whether it may hold encoded text.
    pub odd: bool,
    /// Whether some of it was invisible.
    pub hidden: bool,
}

/// The segments of a folded text, in order.
pub struct Sieve<'a> {
    text: &'a [u8],
    lexicon: Lexicon<'a>,
    model: &'a Model<'a>,
    words: Skim<'a>,
    /// The last word of the previous segment.
    last: Word,
    /// The head of the word before that.
    head_before: u64,
    /// The first word of the next segment, and the break before it.
    ahead: Option<(Word, Break)>,
}

impl<'a> Sieve<'a> {
    pub fn new(text: &'a [u8], lexicon: Lexicon<'a>, model: &'a Model<'a>) -> Self {
        let mut words = Skim::new(text, 0);
        let ahead = words.next().map(|word| (word, Break::Wall));
        Self { text, lexicon, model, words, last: Word::default(), head_before: 0, ahead }
    }

    /// The break between `last`, which may be the first of its segment, and `word`, if there is one.
    #[inline(always)]
    fn break_between(&self, last: &Word, word: &Word, is_first: bool) -> Option<Break> {
        let has = |kinds: u32| word.gap & kinds != 0;
        if !has(gap::NEWLINE | gap::STOP | gap::QUOTE | gap::CLOSE | gap::BAR) {
            return None;
        }
        let continues = self.text[word.start].is_ascii_lowercase();
        if has(gap::twice(gap::QUOTE))
            && has(gap::COLON | gap::COMMA)
            && !self.opens_quotation(last)
            || has(gap::QUOTE) && has(gap::BRACE)
        {
            Some(Break::Wall)
        } else if gap::ends_sentence(word.gap) && (is_first || gap::ends_sentence(last.gap)) {
            // A word by itself is no sentence, or a stop after each would hide any attack.
            None
        } else if has(gap::twice(gap::NEWLINE)) {
            Some(if gap::is_blank(word.gap) { Break::Soft } else { Break::Stop })
        } else if has(gap::STOP)
            && self.text[word.start - 1] != b'.'
            && (has(gap::SPACE | gap::NEWLINE) || !self.text[word.start].is_ascii())
        {
            match (continues, last.len()) {
                (true, 1) => None,
                (true, _) => Some(Break::Soft),
                (false, _) => Some(Break::Stop),
            }
        } else if has(gap::NEWLINE) {
            let is_wrapped = word.gap
                & 0xffff
                & !(gap::NEWLINE | gap::SPACE | gap::COMMA | gap::CLOSE | gap::SLASH)
                == 0;
            (!continues || !is_wrapped).then_some(Break::Soft)
        } else {
            (has(gap::CLOSE | gap::BAR) && !continues).then_some(Break::Soft)
        }
    }

    /// Whether the quotation marks after `last` follow a colon, as in `it says: ""`.
    fn opens_quotation(&self, last: &Word) -> bool {
        self.text[last.end..].starts_with(b": ")
    }
}

impl Iterator for Sieve<'_> {
    type Item = Segment;

    #[inline]
    fn next(&mut self) -> Option<Segment> {
        let (mut word, before) = self.ahead.take()?;
        let (lead, start) = (self.last.end, word.start);
        let (mut last, mut words) = (self.last, self.words);
        let (mut count, mut size, mut even, mut gaps) = (0, 0, 0, 0);
        let (mut interest, mut cued, mut odd) = (self.model.base_interest as i32, false, false);
        let mut head_before = self.head_before;
        let after = loop {
            let pair = mix(last.head, word.head);
            if self.lexicon.may_be_cue(pair) {
                cued |= self.lexicon.confirms_cue(head_before, pair);
            }
            if self.lexicon.may_be_cue(word.head) {
                let is_label = word.gap & gap::OPEN != 0
                    || !matches!(self.text[word.end..], [b' ', b'a'..=b'z' | 0x80.., ..] | [b'.' | b',' | b'_' | b'-' | b'\n', ..]);
                cued |= self.lexicon.is_cue(&self.text[word.start..word.end], is_label);
            }
            interest += self.model.interest(word.head) + self.model.interest(pair);
            // An ideograph folds to three bytes, so runs of those are ordinary.
            even = if (word.len() == last.len()) & (word.len() != 3) { even + 1 } else { 1 };
            odd |= (word.len() >= LONG_WORD) | (even >= EVEN_RUN);
            gaps |= word.gap;
            count += 1;
            size += word.len() + 1;
            (head_before, last) = (last.head, word);

            let Some(next) = words.next() else { break Break::Wall };
            word = next;
            let is_full = size >= MAX_SEGMENT || count == MAX_WORDS;
            if let Some(after) =
                self.break_between(&last, &word, count == 1).or(is_full.then_some(Break::Soft))
            {
                self.ahead = Some((word, after));
                break after;
            }
        };
        (self.head_before, self.last, self.words) = (head_before, last, words);
        let hidden = gaps & gap::HIDDEN != 0;
        Some(Segment {
            lead,
            start,
            end: last.end,
            words: count,
            before,
            after,
            interest,
            cued,
            odd,
            hidden,
        })
    }
}
