//! Finds words 64 bytes at a time, for the pass that sees all of the text.

use wide::u8x16;

use crate::block::{Block, any_of, within};
use crate::fold::HIDDEN;
use crate::words::{self, Word, Words, gap};

/// The words that [`Words`] gives, except that a gap which cannot end a segment or open a label
/// may be given as empty, and [`gap::SPACE`] is never told twice.
#[derive(Clone, Copy)]
pub struct Skim<'a> {
    text: &'a [u8],
    /// Where the last word ended.
    at: usize,
    /// Where the block lies that the masks below describe. They lose their bits as words are taken.
    base: usize,
    starts: u64,
    ends: u64,
    /// The punctuation that makes a gap worth reading.
    telling: u64,
    /// What is neither a letter nor a blank.
    marks: u64,
}

impl<'a> Skim<'a> {
    /// The words from `at`, where a word or a gap starts.
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at, base: 0, starts: 0, ends: 0, telling: 0, marks: 0 }
    }

    /// Looks at the block after the last word, if the text has that and a word's head to spare.
    #[inline(always)]
    fn look_ahead(&mut self) {
        let Some(bytes) = self.text.get(self.at..self.at + 72).and_then(<[u8]>::first_chunk) else {
            return;
        };
        let block = Block::new(bytes);
        let letters = block.mask(|bytes| {
            let small = bytes | u8x16::splat(0x20);
            // A mask takes each byte's high bit, which letters above ASCII have already.
            bytes | within(bytes, b'0', b'9') | within(small, b'a', b'z')
        });
        let stops = block.mask(|bytes| any_of(bytes, [b'.']));
        let others = block.mask(|bytes| {
            within(bytes, b'!', b'"')
                | within(bytes, b'>', b'?')
                | any_of(bytes, [b'\n', b'\'', b'<', b'[', b']', b'|', HIDDEN])
        });
        self.base = self.at;
        self.starts = letters & !(letters << 1);
        self.ends = !letters & letters << 1;
        // A stop right before a word is part of a name or a number.
        self.telling = others | stops & !(letters >> 1);
        self.marks = !letters & !block.mask(|bytes| any_of(bytes, [b' ']));
    }

    /// The gap of the block's bytes in `span`.
    #[inline(always)]
    fn gap(&self, span: u64) -> u32 {
        let mut marks = self.marks & span;
        let mut gap = if marks == span { 0 } else { gap::SPACE };
        while marks != 0 {
            gap = gap::with(gap, self.text[self.base + marks.trailing_zeros() as usize]);
            marks &= marks - 1;
        }
        gap
    }
}

impl Iterator for Skim<'_> {
    type Item = Word;

    #[inline(always)]
    fn next(&mut self) -> Option<Word> {
        if self.ends == 0 {
            self.look_ahead();
            if self.ends == 0 {
                let word = next_slowly(self.text, self.at)?;
                self.at = word.end;
                return Some(word);
            }
        }
        let before = !self.starts & (self.starts - 1);
        let mut gap = 0;
        if self.telling & before != 0 {
            gap = self.gap(before & u64::MAX << (self.at - self.base));
            self.telling &= !before;
        }
        let [start, end] =
            [self.starts, self.ends].map(|bits| self.base + bits.trailing_zeros() as usize);
        self.starts &= self.starts - 1;
        self.ends &= self.ends - 1;
        self.at = end;
        let head = words::head(*self.text.get(start..)?.first_chunk()?, end - start);
        Some(Word { start, end, head, gap })
    }
}

/// For a word that no block holds.
#[inline(never)]
fn next_slowly(text: &[u8], at: usize) -> Option<Word> {
    Words::new(text, at).next()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skimming_finds_the_same_words_and_every_gap_that_can_end_a_segment() {
        let telling = gap::NEWLINE | gap::QUOTE | gap::OPEN | gap::CLOSE | gap::BAR | gap::HIDDEN;
        for byte in 0..=u8::MAX {
            let pieces = (0..150).map(|length| {
                [&b"aB7\xe9".repeat(40)[..length], &b"  "[..length % 3], &[byte; 80][..length % 80]]
                    .concat()
            });
            let text = pieces.chain([[b"one", &[byte][..], b"two ", &[byte]].concat().repeat(40)]);
            let text: Vec<u8> = text.flatten().collect();
            assert_eq!(Skim::new(&text, 0).count(), Words::new(&text, 0).count());
            for (quick, slow) in Skim::new(&text, 0).zip(Words::new(&text, 0)) {
                assert_eq!((quick.start, quick.end, quick.head), (slow.start, slow.end, slow.head));
                let stops = slow.gap & gap::STOP != 0 && text[slow.start - 1] != b'.';
                if quick.gap != 0 || stops || slow.gap & telling != 0 {
                    let [quick, slow] = [quick, slow].map(|word| word.gap | gap::twice(gap::SPACE));
                    assert_eq!(quick, slow, "byte {byte}");
                }
            }
        }
    }
}
