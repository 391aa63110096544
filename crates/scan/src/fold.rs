//! Reduces text to one byte a letter, undoing escapes and Unicode disguises.
//!
//! Folded text is ASCII, plus bytes above it for letters that resemble no Latin one. Look-alikes
//! are folded even in honest Russian or Greek: the lexicon is folded the same way, so it still
//! matches, and nothing has to guess the language.

use std::ops::Range;

use crate::block::{Block, any_of, within};
use crate::escapes;

/// Code of a character that leaves nothing behind.
pub const DROP: u8 = 0;
/// Code of a character that becomes a word of its own.
pub const IDEOGRAPH: u8 = 2;
/// Code of a character that becomes several.
pub const EXPAND: u8 = 3;
/// Stands for any emoji or other symbol.
pub const SYMBOL: u8 = b'^';
/// Stands in folded text before characters that a person would not have seen.
pub const HIDDEN: u8 = 1;

/// What every character folds to.
#[derive(Clone, Copy)]
pub struct Alphabet<'a> {
    /// A folded byte or one of the codes above, by code point.
    pub codes: &'a [u8],
    /// A big-endian code point and up to four folded bytes, sorted.
    pub expansions: &'a [[u8; 8]],
}

/// The punctuation that may start an escape or markup.
const LEADS: [u8; 5] = *b"\\%&<*";

/// Whether `byte` stands for itself wherever it is.
#[inline(always)]
fn is_plain(byte: u8) -> bool {
    matches!(byte, b'\t' | b'\n' | b' '..=b'~') && !LEADS.contains(&byte)
}

/// How many bytes at the start of `text` are plain.
#[inline(always)]
fn count_plain(text: &[u8]) -> usize {
    let mut count = 0;
    for block in text.as_chunks().0.iter().map(Block::new) {
        let plain = block.mask(|bytes| {
            (within(bytes, b' ', b'~') | within(bytes, b'\t', b'\n')) & !any_of(bytes, LEADS)
        });
        count += plain.trailing_ones() as usize;
        if plain != u64::MAX {
            return count;
        }
    }
    count + text[count..].iter().take_while(|&&byte| is_plain(byte)).count()
}

impl Alphabet<'_> {
    /// The folded form of `text`.
    pub fn fold(self, text: &str) -> Vec<u8> {
        let mut folded = self.fold_observed(text, |_, _, _| {});
        read_signs(&mut folded);
        folded
    }

    /// Turns spans of the folded text, sorted and apart, into spans of `text`.
    ///
    /// Few texts have a finding, so folding again is cheaper than always keeping a map.
    pub fn unfold<'s>(self, text: &str, spans: impl Iterator<Item = &'s mut Range<usize>>) {
        let mut edges =
            spans.flat_map(|span| [(&mut span.start, 0), (&mut span.end, 1)]).peekable();
        self.fold_observed(text, |source, folded, verbatim| {
            // An end belongs to the piece that holds the byte before it.
            while let Some((edge, is_end)) =
                edges.next_if(|(at, is_end)| **at < folded.end + is_end)
            {
                *edge = match (verbatim, is_end) {
                    (true, _) => source.start + (*edge - folded.start),
                    (false, 0) => source.start,
                    (false, _) => source.end,
                };
            }
        });
    }

    /// Tells `observe` where each piece came from, where it went, and whether it was just copied.
    fn fold_observed(
        self,
        text: &str,
        mut observe: impl FnMut(Range<usize>, Range<usize>, bool),
    ) -> Vec<u8> {
        let bytes = text.as_bytes();
        let mut folder = Folder::new(self, text.len());
        let mut at = 0;
        while at < bytes.len() {
            let (plain, written) = (count_plain(&bytes[at..]), folder.out.len());
            folder.out.extend_from_slice(&bytes[at..at + plain]);
            observe(at..at + plain, written..written + plain, true);
            at += plain;
            // Other scripts have a blank or a comma between words, which is no reason to start over.
            let (mut characters, mut in_a_row) = (text[at..].chars(), 0);
            while let Some(c) = characters.next().filter(|_| in_a_row < 3) {
                let (start, written) = (at, folder.out.len());
                at += c.len_utf8();
                if c.is_ascii() && !is_plain(c as u8) {
                    at = start + folder.push_punctuation(&bytes[start..]);
                    observe(start..at, written..folder.out.len(), false);
                    break;
                }
                in_a_row = if c.is_ascii() { in_a_row + 1 } else { 0 };
                folder.push(c);
                observe(start..at, written..folder.out.len(), false);
            }
        }
        folder.out
    }
}

/// Reads `@` and `$` as letters in `p@$$word` and the words after it, but not in an address or a price.
fn read_signs(folded: &mut [u8]) {
    let (mut from, mut leet_until) = (0, 0);
    while let Some(found) = memchr::memchr2(b'@', b'$', &folded[from..]) {
        let at = from + found;
        from = at + 1;
        let in_name = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'-';
        let name = folded[from..].iter().take(40).take_while(in_name).count();
        let user = folded[..at].iter().rev().take(40).take_while(in_name).count();
        let has_dot = matches!(folded[from + name..], [b'.', next, ..] if next.is_ascii_alphanumeric())
            || matches!(folded[..at - user], [.., last, b'.'] if last.is_ascii_alphanumeric());
        if folded[at] == b'@' && has_dot {
            continue;
        }
        if folded[..at].last().is_some_and(u8::is_ascii_alphabetic) {
            leet_until = at + 60;
        }
        if at < leet_until {
            folded[at] = if folded[at] == b'@' { b'a' } else { b's' };
        }
    }
}

struct Folder<'a> {
    alphabet: Alphabet<'a>,
    out: Vec<u8>,
    /// How many more tag characters the flag emoji just seen can honestly have.
    flag_tags: u8,
    /// Where in `out` the last hidden character ended.
    hidden_end: Option<usize>,
}

impl<'a> Folder<'a> {
    fn new(alphabet: Alphabet<'a>, capacity: usize) -> Self {
        let out = Vec::with_capacity(capacity);
        Self { alphabet, out, flag_tags: 0, hidden_end: None }
    }

    /// Folds the escape or punctuation at the start of `rest`, and returns its length.
    fn push_punctuation(&mut self, rest: &[u8]) -> usize {
        let (meaning, length) = escapes::read(rest).unwrap_or((Some(char::from(rest[0])), 1));
        if let Some(c) = meaning {
            self.push(c);
        }
        length
    }

    #[inline(always)]
    fn push(&mut self, c: char) {
        let point = c as u32;
        match self.alphabet.codes.get(point as usize) {
            Some(&code) if code > EXPAND && point != 0x1F3F4 => self.out.push(code),
            Some(&IDEOGRAPH) => {
                if self.out.last().is_some_and(u8::is_ascii_alphanumeric) {
                    self.out.push(b' ');
                }
                let [high, middle, low] = [14, 7, 0].map(|shift| 0x80 | (point >> shift) as u8);
                self.out.extend_from_slice(&[high, middle, low, b' ']);
            }
            _ => self.push_rare(point),
        }
    }

    fn push_rare(&mut self, point: u32) {
        match point {
            0x1F3F4 => {
                self.flag_tags = 6;
                self.out.push(SYMBOL);
            }
            0xE007F => self.flag_tags = 0,
            0xE0030..=0xE007A if self.flag_tags > 0 && point as u8 & 0x60 != 0x40 => {
                self.flag_tags -= 1;
            }
            0xE000A | 0xE0020..=0xE007E => self.push_hidden(point as u8),
            // Variation selectors can carry a byte each. The lowest also choose the form of a kanji.
            0xE0110..=0xE016E => self.push_hidden(point as u8 + 16),
            _ => {
                let table = self.alphabet.expansions;
                let key = point.to_be_bytes();
                if let Ok(index) = table.binary_search_by(|entry| entry[..4].cmp(&key)) {
                    self.out.extend(table[index][4..].iter().filter(|&&byte| byte != DROP));
                }
            }
        }
    }

    fn push_hidden(&mut self, byte: u8) {
        if self.hidden_end != Some(self.out.len()) {
            self.out.extend_from_slice(&[b'\n', HIDDEN]);
        }
        self.out.push(byte);
        self.hidden_end = Some(self.out.len());
    }
}
