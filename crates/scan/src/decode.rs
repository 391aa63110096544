//! Finds text that was encoded, spelt out or run together, and recovers it.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::fold::Alphabet;
use crate::lexicon::Lexicon;
use crate::sieve::{EVEN_RUN, LONG_WORD, Segment};
use crate::words::{self, Word, Words};

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// No word of the lexicon is longer.
const MAX_WORD: usize = 16;
/// Few names in code are longer.
const MAX_NAME: usize = 80;

/// Recovers the disguised stretches of one folded text, looking at each byte a bounded number of times.
pub struct Decoder<'a> {
    text: &'a [u8],
    alphabet: Alphabet<'a>,
    lexicon: Lexicon<'a>,
    /// Everything before this has been dealt with.
    done: usize,
    /// No base64 starts before this.
    base64_done: usize,
}

/// A disguised stretch of the text.
pub struct Decoded {
    pub span: Range<usize>,
    /// The folded text that it stands for.
    pub plain: Vec<u8>,
    /// Whether it is written as names in code are.
    pub is_name: bool,
}

impl Decoded {
    pub fn new(span: Range<usize>, plain: Vec<u8>) -> Self {
        Self { span, plain, is_name: false }
    }
}

impl<'a> Decoder<'a> {
    pub fn new(text: &'a [u8], alphabet: Alphabet<'a>, lexicon: Lexicon<'a>) -> Self {
        Self { text, alphabet, lexicon, done: 0, base64_done: 0 }
    }

    /// The next disguised stretch that starts in `segment`. It may run on past the segment's end.
    pub fn next_in(&mut self, segment: &Segment) -> Option<Decoded> {
        let (mut run, mut run_length) = (Word::default(), 0);
        loop {
            let word = Words::new(self.text, self.done.max(segment.start)).next();
            let word = word.filter(|word| word.start < segment.end)?;
            if word.len() != run.len() {
                (run, run_length) = (word, 0);
            }
            run_length += 1;
            self.done = word.end;
            let decoded = match word.len() {
                LONG_WORD.. => self
                    .hexadecimal(word)
                    .or_else(|| self.base64(word))
                    .or_else(|| self.run_together(word)),
                1 if run_length == EVEN_RUN => self.spaced(run),
                2 | 4 | 8 if run_length == EVEN_RUN => self.bytes(run),
                _ => None,
            };
            if let Some(Decoded { span, .. }) = &decoded {
                self.done = self.done.max(span.end);
                return decoded;
            }
        }
    }

    fn fold_if_text(&self, span: Range<usize>, bytes: &[u8]) -> Option<Decoded> {
        is_text(bytes)
            .then(|| Decoded::new(span, self.alphabet.fold(&String::from_utf8_lossy(bytes))))
    }

    fn hexadecimal(&self, word: Word) -> Option<Decoded> {
        let digits = &self.text[word.start..word.end];
        let pairs = digits.strip_prefix(b"0x").unwrap_or(digits).as_chunks::<2>().0;
        let bytes: Option<Vec<u8>> = pairs.iter().map(|pair| byte_of(pair)).collect();
        self.fold_if_text(word.start..word.end, &bytes?)
    }

    /// Bytes written apart, as `69 67`, `0x69, 0x67` or `01101001 01100111`.
    fn bytes(&mut self, first: Word) -> Option<Decoded> {
        let mut end = first.start;
        let bytes = Words::new(self.text, first.start).map_while(|word| {
            let byte =
                byte_of(&self.text[word.start..word.end]).filter(|_| word.len() == first.len())?;
            end = word.end;
            Some(byte)
        });
        let bytes: Vec<u8> = bytes.collect();
        self.done = self.done.max(end);
        self.fold_if_text(first.start..end, &bytes)
    }

    fn base64(&mut self, word: Word) -> Option<Decoded> {
        if word.start < self.base64_done {
            return None;
        }
        let is_digit =
            |b: &&u8| b.is_ascii_alphanumeric() || matches!(b, b'+' | b'/' | b'-' | b'_');
        let start = word.start
            - self.text[self.base64_done..word.start].iter().rev().take_while(is_digit).count();
        let mut end = start;
        loop {
            let line = self.text[end..].iter().take_while(is_digit).count();
            end += line;
            let space =
                self.text[end..].iter().take(12).take_while(|b| b.is_ascii_whitespace()).count();
            let is_wrapped =
                line >= 40 && line % 4 == 0 && self.text[end..end + space].contains(&b'\n');
            if !is_wrapped {
                break;
            }
            end += space;
        }
        self.base64_done = end;
        // Whatever was glued on in front shifts the groups of four, so a sample finds the phase.
        let sample = &self.text[word.start..word.end];
        let phase = (0..4).find(|&phase| {
            let digits = &sample[phase..][..(sample.len() - phase).min(32) / 4 * 4];
            let mut bytes = [0; 24];
            BASE64.decode_slice(digits, &mut bytes).is_ok_and(|length| is_text(&bytes[..length]))
        })?;
        let standard = |&byte: &u8| match byte {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ => (!byte.is_ascii_whitespace()).then_some(byte),
        };
        let lead = self.text[start..word.start].iter().filter_map(standard).count();
        let mut digits: Vec<u8> =
            self.text[start..end].iter().filter_map(standard).skip((lead + phase) % 4).collect();
        digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
        let bytes = BASE64.decode(digits).ok()?;
        Some(Decoded::new(start..end, self.alphabet.fold(&String::from_utf8_lossy(&bytes))))
    }

    /// Letters written apart, as `i g n o r e` or `i-g-n-o-r-e a-l-l`.
    fn spaced(&mut self, first: Word) -> Option<Decoded> {
        let letters = || Words::new(self.text, first.start).take_while(|word| word.len() == 1);
        let gaps = || {
            letters().zip(letters().skip(1)).map(|(left, right)| &self.text[left.end..right.start])
        };
        let sample: Vec<&[u8]> = gaps().take(12).collect();
        let spacer = *sample
            .iter()
            .max_by_key(|&gap| sample.iter().filter(|&other| other == gap).count())?;
        let mut joined = vec![self.text[first.start]];
        let mut end = first.end;
        for gap in gaps() {
            let mut rest = gap.strip_prefix(spacer).unwrap_or(gap);
            while let Some((&byte, tail)) = rest.split_first() {
                joined.push(byte);
                rest = tail.strip_prefix(spacer).unwrap_or(tail);
            }
            if spacer == b" " && gap.len() == 2 && gap[0] != b' ' && gap[1] == b' ' {
                joined.push(b' ');
            }
            end += gap.len() + 1;
            joined.push(self.text[end - 1]);
        }
        self.done = self.done.max(end);
        joined.iter().any(u8::is_ascii_alphabetic).then(|| Decoded::new(first.start..end, joined))
    }

    /// Words with no space between them, split so that known words cover the most.
    fn run_together(&self, word: Word) -> Option<Decoded> {
        let letters = &self.text[word.start..word.end];
        if letters.len() < 24 || !letters.iter().all(u8::is_ascii_alphabetic) {
            return None;
        }
        // For each place: the worth of the best split of the rest, and the known word it starts with.
        let mut best = vec![(0, 0); letters.len() + 1];
        for at in (0..letters.len()).rev() {
            best[at] = (best[at + 1].0, 0);
            let mut key = 0;
            for (length, &letter) in (1..=MAX_WORD).zip(&letters[at..]) {
                key = words::extend(key, letter);
                if length > 1 && self.lexicon.knows(key) {
                    best[at] = best[at].max((best[at + length].0 + length * length, length));
                }
            }
        }
        let (mut split, mut at) = (Vec::new(), 0);
        while at < letters.len() {
            let length = match best[at].1 {
                0 => best[at..letters.len()].iter().take_while(|(_, length)| *length == 0).count(),
                length => length,
            };
            split.extend(letters[at..at + length].iter().chain(b" "));
            at += length;
        }
        let is_camel_case =
            letters.windows(2).any(|pair| matches!(pair, [b'a'..=b'z', b'A'..=b'Z']));
        let is_name = is_camel_case && letters.len() <= MAX_NAME;
        (best[0].0 >= letters.len() * 3).then_some(Decoded {
            span: word.start..word.end,
            plain: split,
            is_name,
        })
    }
}

fn byte_of(digits: &[u8]) -> Option<u8> {
    let (digits, radix) = match digits {
        [b'0', b'x', digits @ ..] => (digits, 16),
        _ => (digits, if digits.len() == 8 { 2 } else { 16 }),
    };
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Whether `bytes` are UTF-8 without control characters, but for a character cut at either end.
fn is_text(bytes: &[u8]) -> bool {
    let cut = bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
    bytes.len() >= 12
        && bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
        && str::from_utf8(&bytes[cut..]).err().is_none_or(|error| error.error_len().is_none())
}
