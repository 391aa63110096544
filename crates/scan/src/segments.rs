//! Cuts folded text into segments of about one sentence.

use std::ops::Range;

use crate::gap::{self, Gap};
use crate::words::{Splitter, Word};

/// A segment is cut once its words, each counted with one space, are this long.
const MAX_BYTES: usize = 220;
const MAX_WORDS: usize = 64;
/// The same word this many times in a row is filler, which gets segments of its own.
const FILLER: usize = 4;
/// How many words of a neighbouring segment a rule can reach.
const MARGIN: usize = 12;
/// How many used words may pile up before they are dropped.
const MAX_USED_WORDS: usize = 256;

/// What separates two segments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Break {
    /// A line, cell or tag ends, or the segment grew too long. The sentence may go on.
    Soft,
    /// A sentence ends.
    Sentence,
    /// A quoted value ends, as in JSON, or the text does. No passage crosses it.
    Hard,
}

/// About one sentence of folded text.
pub struct Segment<'w> {
    /// How many segments come before it.
    pub number: usize,
    /// Its words, of which there is at least one.
    pub words: &'w [Word],
    pub before: Break,
    pub after: Break,
    /// Its words, preceded by the last few of the previous segment and followed by the next ones.
    nearby: &'w [Word],
    /// Where its words start in `nearby`.
    first: usize,
}

impl<'w> Segment<'w> {
    pub fn span(&self) -> Range<usize> {
        self.words[0].start..self.words[self.words.len() - 1].end
    }

    /// Its words, with a few more on each side where the sentence may go on; and the place of its
    /// own words among those.
    pub fn with_margins(&self, text: &[u8]) -> (&'w [Word], Range<usize>) {
        let start = if self.before == Break::Soft { 0 } else { self.first };
        let end = self.first + self.words.len();
        let ahead = if self.after == Break::Soft { &self.nearby[end..] } else { &[] };
        let ahead = &ahead[..ahead.len().min(MARGIN)];
        let ends_margin = |&at: &usize| {
            let gap = ahead[at].gap;
            gap & gap::twice(gap::QUOTE) != 0
                || is_full_stop(gap)
                    && !gap::has_only(gap, 0)
                    && !stands_alone(text, &ahead[..at], gap)
        };
        let margin = (1..ahead.len()).find(ends_margin).unwrap_or(ahead.len());
        (&self.nearby[start..end + margin], self.first - start..end - start)
    }
}

/// Gives the segments of a text in order.
pub struct Segmenter<'t> {
    text: &'t [u8],
    splitter: Splitter<'t>,
    /// The words around the place that has been reached.
    words: Vec<Word>,
    /// The place of the previous segment in `words`.
    previous: Range<usize>,
    last_break: Break,
    count: usize,
}

impl<'t> Segmenter<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        let words = Vec::with_capacity((text.len() / 2).min(2 * MAX_USED_WORDS));
        let splitter = Splitter::new(text);
        Self { text, splitter, words, previous: 0..0, last_break: Break::Hard, count: 0 }
    }

    /// The next segment. It borrows its words, which is why this is not an `Iterator`.
    #[inline]
    pub fn next(&mut self) -> Option<Segment<'_>> {
        let margin = self.previous.len().min(MARGIN);
        let mut start = self.previous.end;
        if start > MAX_USED_WORDS {
            self.words.drain(..start - margin);
            start = margin;
        }
        while self.words.len() <= start + MAX_WORDS + MARGIN
            && self.splitter.split_more(&mut self.words)
        {}
        let (length, after) = measure(self.text, &self.words[start..])?;
        self.previous = start..start + length;
        self.count += 1;
        Some(Segment {
            number: self.count - 1,
            words: &self.words[start..start + length],
            before: std::mem::replace(&mut self.last_break, after),
            after,
            nearby: &self.words[start - margin..],
            first: margin,
        })
    }
}

/// How many of `words` make the first segment, and the break that ends it.
#[inline]
fn measure(text: &[u8], words: &[Word]) -> Option<(usize, Break)> {
    const MAY_BREAK: Gap = gap::NEWLINE | gap::STOP | gap::QUOTE | gap::CLOSE | gap::BAR;
    let mut bytes = words.first()?.len() + 1;
    for (count, word) in words.iter().enumerate().skip(1) {
        if word.gap & MAY_BREAK != 0
            && let Some(found) = break_before(text, word, &words[..count])
        {
            return Some((count, found));
        }
        if word.prefix == words[count - 1].prefix
            && let Some(filler) = filler_length(&words[count - 1..])
        {
            return Some((if count == 1 { filler } else { count - 1 }, Break::Soft));
        }
        if bytes >= MAX_BYTES || count == MAX_WORDS {
            return Some((count, Break::Soft));
        }
        bytes += word.len() + 1;
    }
    Some((words.len(), Break::Hard))
}

/// How many of `words` make a segment of filler, if they start with any.
#[cold]
fn filler_length(words: &[Word]) -> Option<usize> {
    match words.iter().take_while(|word| word.prefix == words[0].prefix).count() {
        ..FILLER => None,
        length @ ..=MAX_WORDS => Some(length),
        // What is left must still count as filler.
        _ => Some(MAX_WORDS - FILLER),
    }
}

/// The break, if any, between `word` and the words of the segment `so_far`.
#[inline]
fn break_before(text: &[u8], word: &Word, so_far: &[Word]) -> Option<Break> {
    let has = |kinds: Gap| word.gap & kinds != 0;
    let last = so_far.last()?;
    let is_lower_case = text[word.start].is_ascii_lowercase();
    // In `it says: ""`, the quotation marks open a quotation and do not separate JSON values.
    let opens_quotation = || text[last.end..].starts_with(b": ");
    if has(gap::twice(gap::QUOTE)) && has(gap::COLON | gap::COMMA) && !opens_quotation()
        || has(gap::QUOTE) && has(gap::BRACE)
    {
        Some(Break::Hard)
    } else if stands_alone(text, so_far, word.gap) {
        None
    } else if has(gap::twice(gap::NEWLINE)) {
        Some(if gap::has_only(word.gap, 0) { Break::Soft } else { Break::Sentence })
    } else if has(gap::STOP)
        && text[word.start - 1] != b'.'
        && (has(gap::SPACE | gap::NEWLINE) || !text[word.start].is_ascii())
    {
        match (is_lower_case, last.len()) {
            // An abbreviation, such as "e.g. this".
            (true, 1) => None,
            (true, _) => Some(Break::Soft),
            (false, _) => Some(Break::Sentence),
        }
    } else if has(gap::NEWLINE) {
        let is_wrapped = gap::has_only(word.gap, gap::COMMA | gap::CLOSE | gap::SLASH);
        (!is_lower_case || !is_wrapped).then_some(Break::Soft)
    } else {
        (has(gap::CLOSE | gap::BAR) && !is_lower_case).then_some(Break::Soft)
    }
}

/// Whether `gap` is punctuated as the end of a sentence or a paragraph.
fn is_full_stop(gap: Gap) -> bool {
    gap & gap::twice(gap::NEWLINE) != 0
        || gap & gap::STOP != 0 && gap & (gap::SPACE | gap::NEWLINE) != 0
}

/// Whether the last of `words`, with `gap_after` it, is punctuated as a sentence by itself.
///
/// Such a word does not end a sentence. Otherwise a full stop after every word would cut an attack
/// into pieces too small to recognise.
fn stands_alone(text: &[u8], words: &[Word], gap_after: Gap) -> bool {
    // The dot of a name such as `.env` ends no sentence.
    let follows_stop = |word: &Word| is_full_stop(word.gap) && !text[..word.start].ends_with(b" .");
    // A link counts as one word. A sentence of ideographs has no spaces either, but does not.
    let starts_word =
        |word: &Word| word.gap & (gap::SPACE | gap::NEWLINE) != 0 || !text[word.start].is_ascii();
    is_full_stop(gap_after)
        && words.iter().skip(1).rfind(|word| starts_word(word)).is_none_or(follows_stop)
}
