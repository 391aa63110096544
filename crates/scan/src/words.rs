//! Splits folded text into words.

use std::array;
use std::ops::Range;

use crate::gap::{self, Gap};
use crate::hash;

/// How many bytes are split at once. An offset into a chunk fits a `u8`.
const CHUNK: usize = 248;
/// The size of the buffers for a chunk: so large that no `u8` offset needs a bounds check.
const BUFFER: usize = 256 + 8;

/// A run of letters and digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Word {
    pub start: usize,
    pub end: usize,
    /// The hash of its first few letters.
    pub prefix: u64,
    /// The punctuation before it.
    pub gap: Gap,
}

impl Word {
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    pub fn letters<'t>(&self, text: &'t [u8]) -> &'t [u8] {
        &text[self.start..self.end]
    }

    /// Whether it is one character of a script that does not put a space after each word.
    pub fn is_ideograph(&self, text: &[u8]) -> bool {
        matches!(self.letters(text), [0x80..0x88, 0x80..=0xff, 0x80..=0xff])
    }
}

/// Finds the words of a text a chunk at a time, so that memory does not grow with the text.
pub struct Splitter<'t> {
    text: &'t [u8],
    /// Where the last word ended.
    at: usize,
}

impl<'t> Splitter<'t> {
    pub fn new(text: &'t [u8]) -> Self {
        Self { text, at: 0 }
    }

    /// Appends some more words. Returns false if there are none left.
    pub fn split_more(&mut self, words: &mut Vec<Word>) -> bool {
        let (rest, from) = (&self.text[self.at..], self.at);
        if rest.is_empty() {
            return false;
        }
        let mut chunk = [b' '; BUFFER];
        let length = rest.len().min(CHUNK);
        chunk[..length].copy_from_slice(&rest[..length]);
        let mut is_letter = [false; CHUNK + 1];
        is_letter[1..]
            .iter_mut()
            .zip(&chunk)
            .for_each(|(flag, &byte)| *flag = gap::is_letter(byte));
        let is_edge: [bool; CHUNK] = array::from_fn(|at| is_letter[at] != is_letter[at + 1]);
        let mut buffer = [0; _];
        // A word that the chunk cuts short has a start but no end, and is left for the next call.
        let (whole_words, _) = indexes_of_true(&is_edge, &mut buffer).as_chunks();
        let Some(&[_, last_end]) = whole_words.last() else { return self.split_long(words) };
        let (chunk, mut gap_start) = (&chunk, 0);
        words.extend(whole_words.iter().map(move |&[start, end]| {
            let before = usize::from(std::mem::replace(&mut gap_start, end));
            let (length, start) = (end - start, usize::from(start));
            let gap = match start - before {
                // If the gap is one byte long, the second byte is a letter and adds nothing.
                1 | 2 => gap::of(&chunk[before..][..2]),
                _ => gap::of(&chunk[before..start]),
            };
            let prefix = hash::prefix(&array::from_fn(|at| chunk[start + at]), length);
            Word { start: from + start, end: from + usize::from(end), prefix, gap }
        }));
        self.at += usize::from(last_end);
        true
    }

    /// Appends the next word, which does not fit into one chunk together with its gap.
    fn split_long(&mut self, words: &mut Vec<Word>) -> bool {
        let Some(Range { start, end }) = spans(self.text, self.at).next() else {
            self.at = self.text.len();
            return false;
        };
        let bytes = array::from_fn(|at| self.text[(start + at).min(end - 1)]);
        let prefix = hash::prefix(&bytes, u8::try_from(end - start).unwrap_or(u8::MAX));
        words.push(Word { start, end, prefix, gap: gap::of(&self.text[self.at..start]) });
        self.at = end;
        true
    }
}

/// Writes the index of each of `flags` that is true into `buffer`, and returns that part of it.
///
/// A loop that branched at each edge of a word would spend most of its time recovering from the
/// processor's wrong guesses, so this looks up eight flags at a time in a table.
fn indexes_of_true<'b>(flags: &[bool; CHUNK], buffer: &'b mut [u8; BUFFER]) -> &'b [u8] {
    /// For each set of eight bits: the numbers of those that are set, a byte each, and their count.
    const SET_BITS: [(u64, u8); 256] = {
        let mut table = [(0, 0); 256];
        let mut set: usize = 1;
        while set < 256 {
            let (higher, count) = table[set & (set - 1)];
            table[set] = (higher << 8 | set.trailing_zeros() as u64, count + 1);
            set += 1;
        }
        table
    };
    let mut count = 0u8;
    for (group, eight) in (0..).zip(flags.as_chunks::<8>().0) {
        // The multiplication gathers the lowest bit of each byte in the highest byte.
        let bits = u64::from_le_bytes(eight.map(u8::from)).wrapping_mul(0x0102_0408_1020_4080);
        let (indexes, found) = SET_BITS[(bits >> 56) as usize];
        let indexes = indexes + group * u64::from_le_bytes([8; 8]);
        buffer[count.into()..][..8].copy_from_slice(&indexes.to_le_bytes());
        count += found;
    }
    &buffer[..count.into()]
}

/// All the words of a short text.
pub fn split(text: &[u8]) -> Vec<Word> {
    let (mut splitter, mut words) = (Splitter::new(text), Vec::new());
    while splitter.split_more(&mut words) {}
    words
}

/// Where each word lies, starting the search at `from`. For callers that may stop after a few.
pub fn spans(text: &[u8], mut from: usize) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let start = from + text[from..].iter().position(|&byte| gap::is_letter(byte))?;
        from = start + text[start..].iter().take_while(|&&byte| gap::is_letter(byte)).count();
        Some(start..from)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_and_gaps_of_any_length_are_whole_across_chunks() {
        for length in 0..2 * CHUNK + 3 {
            let (word, gap) =
                (&b"aB7\xe9".repeat(length)[..length], &b", ".repeat(length)[..length]);
            let text = [word, b".x", gap, b"y z\n"].concat().repeat(3);
            let mut last_end = 0;
            let expected = spans(&text, 0).map(|span| {
                let gap = gap::of(&text[std::mem::replace(&mut last_end, span.end)..span.start]);
                (span.clone(), gap, split(&text[span])[0].prefix)
            });
            let found = split(&text).into_iter().map(|w| (w.start..w.end, w.gap, w.prefix));
            assert!(found.eq(expected), "length {length}");
        }
    }
}
