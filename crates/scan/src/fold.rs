//! Folds text: reduces it to one byte for each letter, undoing escapes and Unicode disguises.
//!
//! Folded text is ASCII, plus bytes above ASCII for letters that resemble no Latin one. Look-alike
//! letters are folded even in honest Russian or Greek. The lexicon is folded the same way, so it
//! still matches, and nothing has to guess the language.

use std::ops::Range;

use crate::escapes;

/// How many invisible characters make a hidden message. One is not enough, because random bytes
/// that are read as UTF-8 hold one in about every 20 MB.
const MIN_HIDDEN: usize = 3;
/// How many folded bytes may lie between two characters of one hidden message.
const MAX_HIDDEN_DISTANCE: usize = 4096;
/// The emoji that tag characters turn into the flag of a region, such as Scotland.
const BLACK_FLAG: u32 = 0x1F3F4;

/// The bytes that each code point folds to, padded with zeros. Those past the end fold to nothing.
#[derive(Clone, Copy)]
pub struct Alphabet<'a>(pub &'a [[u8; 4]; 0x2_0000]);

/// The result of folding a text.
#[derive(Default)]
pub struct Folded {
    pub bytes: Vec<u8>,
    /// The spans of `bytes` that hold a message written in invisible characters.
    pub hidden: Vec<Range<usize>>,
}

/// Whether `byte` always folds to itself. The exceptions among punctuation may start an escape.
#[inline]
const fn is_plain(byte: u8) -> bool {
    let is_printable = (byte.wrapping_sub(b' ') <= b'~' - b' ') | (byte.wrapping_sub(b'\t') <= 1);
    is_printable
        & (byte != b'\\')
        & (byte != b'%')
        & (byte != b'&')
        & (byte != b'<')
        & (byte != b'*')
}

/// How many bytes at the start of `text` are plain.
#[inline]
fn count_plain(text: &[u8]) -> usize {
    let mut count = 0;
    // Whole blocks are tested without a branch, which the compiler turns into vector instructions.
    for block in text.as_chunks::<16>().0 {
        let mut others = [0; 16];
        others.iter_mut().zip(block).for_each(|(other, &byte)| *other = u8::from(!is_plain(byte)));
        let others = u128::from_le_bytes(others);
        if others != 0 {
            return count + others.trailing_zeros() as usize / 8;
        }
        count += block.len();
    }
    count + text[count..].iter().take_while(|&&byte| is_plain(byte)).count()
}

impl Alphabet<'_> {
    /// The folded form of `text`.
    pub fn fold(self, text: &str) -> Folded {
        let mut folded = Folder::new(self, text).run(|_, _, _| {});
        read_signs_as_letters(&mut folded.bytes);
        folded
    }

    /// Turns spans of the folded text into spans of `text`. They must be sorted and not overlap.
    ///
    /// Few texts have a finding, so folding again is cheaper than always keeping a map.
    pub fn unfold<'s>(self, text: &str, spans: impl Iterator<Item = &'s mut Range<usize>>) {
        let mut edges =
            spans.flat_map(|span| [(&mut span.start, 0), (&mut span.end, 1)]).peekable();
        Folder::new(self, text).run(|source, folded, was_copied| {
            // The end of a span belongs to the piece that holds the byte before it.
            while let Some((edge, is_end)) =
                edges.next_if(|(at, is_end)| **at < folded.end + is_end)
            {
                *edge = match (was_copied, is_end) {
                    (true, _) => source.start + (*edge - folded.start),
                    (false, 0) => source.start,
                    (false, _) => source.end,
                };
            }
        });
    }
}

/// Reads `@` and `$` as letters in `p@$$word` and the words just after it, but not in a mail
/// address or a price.
fn read_signs_as_letters(folded: &mut [u8]) {
    let (mut from, mut leetspeak_until) = (0, 0);
    while let Some(found) = memchr::memchr2(b'@', b'$', &folded[from..]) {
        let at = from + found;
        from = at + 1;
        let in_name = |b: &&u8| b.is_ascii_alphanumeric() || **b == b'-';
        let host = folded[from..].iter().take(40).take_while(in_name).count();
        let user = folded[..at].iter().rev().take(40).take_while(in_name).count();
        let has_dot = matches!(folded[from + host..], [b'.', next, ..] if next.is_ascii_alphanumeric())
            || matches!(folded[..at - user], [.., last, b'.'] if last.is_ascii_alphanumeric());
        if folded[at] == b'@' && has_dot {
            continue;
        }
        if folded[..at].last().is_some_and(u8::is_ascii_alphabetic) {
            leetspeak_until = at + 60;
        }
        if at < leetspeak_until {
            folded[at] = if folded[at] == b'@' { b'a' } else { b's' };
        }
    }
}

/// Folds one text.
struct Folder<'a> {
    alphabet: Alphabet<'a>,
    text: &'a str,
    /// How much of `text` has been folded.
    at: usize,
    out: Folded,
    /// How many more tag characters may belong to the flag emoji just seen.
    flag_tags: u8,
    /// The span in `out` of the latest group of invisible characters, and how many they are.
    invisible: (Range<usize>, usize),
}

impl<'a> Folder<'a> {
    fn new(alphabet: Alphabet<'a>, text: &'a str) -> Self {
        let out = Folded { bytes: Vec::with_capacity(text.len()), hidden: Vec::new() };
        Self { alphabet, text, at: 0, out, flag_tags: 0, invisible: (0..0, 0) }
    }

    /// Tells `observe` where each piece came from, where it went, and whether it was only copied.
    fn run(mut self, mut observe: impl FnMut(Range<usize>, Range<usize>, bool)) -> Folded {
        let bytes = self.text.as_bytes();
        loop {
            let (start, written) = (self.at, self.out.bytes.len());
            self.at += count_plain(&bytes[start..]);
            self.out.bytes.extend_from_slice(&bytes[start..self.at]);
            observe(start..self.at, written..self.out.bytes.len(), true);

            if bytes.get(self.at).is_some_and(|byte| !byte.is_ascii()) {
                self.push_other_script(&mut observe);
            }

            let (start, written) = (self.at, self.out.bytes.len());
            let Some(c) = self.text[start..].chars().next() else { return self.out };
            let (meaning, length) =
                escapes::read(&bytes[start..]).unwrap_or((Some(c), c.len_utf8()));
            meaning.into_iter().for_each(|c| self.push(c.into()));
            self.at += length;
            observe(start..self.at, written..self.out.bytes.len(), false);
        }
    }

    /// Folds some text outside ASCII, with the spaces and punctuation in it, faster than
    /// [`Self::push`] would. It stops at a stretch of ASCII, and at anything that takes more than
    /// a look at the alphabet.
    fn push_other_script(&mut self, observe: &mut impl FnMut(Range<usize>, Range<usize>, bool)) {
        let (text, written) = (self.text.as_bytes(), self.out.bytes.len());
        // The buffer starts with the last byte so far, and `last` is the index of its own last one.
        let (mut buffer, mut last, mut at) = ([0; 256], 0, self.at);
        buffer[0] = self.out.bytes.last().copied().unwrap_or(b' ');
        while let Some(&next) = text.get(at..).and_then(<[u8]>::first_chunk::<4>)
            && last < buffer.len() - 4
        {
            let [first, second, third, _] = next.map(usize::from);
            let (point, length) = match first {
                0xe0..0xf0 => ((first & 0x0f) << 12 | (second & 0x3f) << 6 | third & 0x3f, 3),
                0xc0..0xe0 => ((first & 0x1f) << 6 | second & 0x3f, 2),
                _ if is_plain(next[0]) && u32::from_le_bytes(next) & 0x8080_8080 != 0 => (first, 1),
                _ => break,
            };
            let (entry, start) = (self.alphabet.0[point], written + last);
            if needs_space(buffer[last], entry) {
                break;
            }
            // Copying the padding too is faster than a copy whose length varies.
            buffer[last + 1..][..4].copy_from_slice(&entry);
            last += 4 - u32::from_le_bytes(entry).leading_zeros() as usize / 8;
            observe(at..at + length, start..written + last, false);
            at += length;
        }
        self.out.bytes.extend_from_slice(&buffer[1..=last]);
        self.at = at;
    }

    fn push(&mut self, point: u32) {
        match point {
            BLACK_FLAG => self.flag_tags = 6,
            0xE007F => self.flag_tags = 0,
            // The code of a region is spelt in digits and lower-case letters.
            0xE0030..=0xE007A if self.flag_tags > 0 && point as u8 & 0x60 != 0x40 => {
                self.flag_tags -= 1;
            }
            // Tag characters are an invisible copy of ASCII.
            0xE000A | 0xE0020..=0xE007E => self.push_invisible(point as u8),
            // Variation selectors can carry a byte each. The lowest are left out, because Japanese
            // uses them to choose the form of a kanji.
            0xE0110..=0xE016E => self.push_invisible(point as u8 + 16),
            _ => {}
        }
        if let Some(&entry) = self.alphabet.0.get(point as usize) {
            let bytes = &mut self.out.bytes;
            if bytes.last().is_some_and(|&last| needs_space(last, entry)) {
                bytes.push(b' ');
            }
            bytes.extend(entry.into_iter().take_while(|&byte| byte != 0));
        }
    }

    fn push_invisible(&mut self, byte: u8) {
        let (Folded { bytes, hidden }, (span, count)) = (&mut self.out, &mut self.invisible);
        if *count == 0 || span.end < bytes.len() {
            // This starts a new segment, so that the visible text does not dilute the message.
            bytes.extend_from_slice(b"\n|");
        }
        if *count == 0 || bytes.len() - span.end > MAX_HIDDEN_DISTANCE {
            (span.start, *count) = (bytes.len(), 0);
        }
        bytes.push(byte);
        (span.end, *count) = (bytes.len(), *count + 1);
        if *count >= MIN_HIDDEN {
            hidden.pop_if(|shorter| shorter.start == span.start);
            hidden.push(span.clone());
        }
    }
}

/// Whether `entry` is an ideograph, which needs a space to part it from the `last` byte before it.
#[inline]
fn needs_space(last: u8, entry: [u8; 4]) -> bool {
    matches!(entry, [0x80..0x88, _, _, b' ']) && last.is_ascii_alphanumeric()
}
