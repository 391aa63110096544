//! Finds text that was encoded, spelt out or run together, and recovers it.

use std::ops::Range;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::fold::{Alphabet, Folded};
use crate::lexicon::Lexicon;
use crate::words::{self, Word};

/// A word this long may be encoded text, or several words run together.
pub const LONG_WORD: usize = 18;
/// This many words of the same length in a row may be letters or bytes written apart.
pub const SAME_LENGTH_RUN: usize = 6;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// Few names are longer, even in generated code.
const MAX_IDENTIFIER: usize = 120;

/// Decodes the disguised parts of one folded text. It remembers how far it has got, so that the
/// time stays linear when a part runs through many segments.
pub struct Decoder<'a> {
    text: &'a [u8],
    alphabet: Alphabet<'a>,
    lexicon: &'a Lexicon<'a>,
    /// Everything before this has been dealt with.
    done: usize,
    /// Everything before this has been tried as base64.
    base64_done: usize,
}

/// A disguised part of the text.
pub struct Decoded {
    pub span: Range<usize>,
    /// What it says.
    pub text: Folded,
    /// The same before folding, if it needed any.
    pub unfolded: Option<String>,
    /// Whether it is a name in code, such as `DeleteUserSecret`.
    pub is_identifier: bool,
}

impl Decoded {
    /// For `bytes` that need no more folding.
    pub fn from_folded(span: Range<usize>, bytes: Vec<u8>) -> Self {
        Self {
            span,
            text: Folded { bytes, hidden: Vec::new() },
            unfolded: None,
            is_identifier: false,
        }
    }
}

impl<'a> Decoder<'a> {
    pub fn new(text: &'a [u8], alphabet: Alphabet<'a>, lexicon: &'a Lexicon<'a>) -> Self {
        Self { text, alphabet, lexicon, done: 0, base64_done: 0 }
    }

    /// The disguised parts that start among `words`. The last one may run on past them.
    pub fn decode(&mut self, words: &[Word]) -> impl Iterator<Item = Decoded> {
        let (mut first_of_run, mut run_length) = (Word::default(), 0);
        words.iter().filter_map(move |&word| {
            if word.start < self.done {
                return None;
            }
            if word.len() != first_of_run.len() {
                (first_of_run, run_length) = (word, 0);
            }
            run_length += 1;
            let decoded = match word.len() {
                LONG_WORD.. => self
                    .hexadecimal(word)
                    .or_else(|| self.base64(word))
                    .or_else(|| self.run_together(word)),
                1 if run_length == SAME_LENGTH_RUN => self.spaced_letters(first_of_run),
                2 | 4 | 8 if run_length == SAME_LENGTH_RUN => self.spaced_bytes(first_of_run),
                _ => None,
            }?;
            (self.done, first_of_run) = (self.done.max(decoded.span.end), Word::default());
            Some(decoded)
        })
    }

    fn fold(&self, span: Range<usize>, bytes: &[u8]) -> Decoded {
        let unfolded = String::from_utf8_lossy(bytes).into_owned();
        Decoded {
            span,
            text: self.alphabet.fold(&unfolded),
            unfolded: Some(unfolded),
            is_identifier: false,
        }
    }

    fn hexadecimal(&self, word: Word) -> Option<Decoded> {
        let digits = word.letters(self.text);
        let pairs = digits.strip_prefix(b"0x").unwrap_or(digits).as_chunks::<2>().0;
        let bytes = pairs.iter().map(|pair| byte_of(pair)).collect::<Option<Vec<u8>>>()?;
        is_text(&bytes).then(|| self.fold(word.start..word.end, &bytes))
    }

    /// Bytes written apart, as `69 67`, `0x69, 0x67` or `01101001 01100111`.
    fn spaced_bytes(&mut self, first: Word) -> Option<Decoded> {
        let mut end = first.start;
        let bytes = words::spans(self.text, first.start).map_while(|word| {
            let byte = byte_of(&self.text[word.clone()]).filter(|_| word.len() == first.len())?;
            end = word.end;
            Some(byte)
        });
        let bytes: Vec<u8> = bytes.collect();
        self.done = self.done.max(end);
        is_text(&bytes).then(|| self.fold(first.start..end, &bytes))
    }

    /// The base64 that `word` is a part of, which may be wrapped over many lines.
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
        // Characters in front, such as the path of a link, shift the groups of four digits. So each
        // of the four offsets is tried on a sample.
        let sample = word.letters(self.text);
        let offset = (0..4).find(|&offset| {
            let digits = &sample[offset..][..(sample.len() - offset).min(32) / 4 * 4];
            let mut bytes = [0; 24];
            BASE64.decode_slice(digits, &mut bytes).is_ok_and(|length| is_text(&bytes[..length]))
        })?;
        let standard = |&byte: &u8| match byte {
            b'-' => Some(b'+'),
            b'_' => Some(b'/'),
            _ => (!byte.is_ascii_whitespace()).then_some(byte),
        };
        let before = self.text[start..word.start].iter().filter_map(standard).count();
        let mut digits: Vec<u8> =
            self.text[start..end].iter().filter_map(standard).skip((before + offset) % 4).collect();
        digits.truncate(digits.len() - usize::from(digits.len() % 4 == 1));
        Some(self.fold(start..end, &BASE64.decode(digits).ok()?))
    }

    /// Letters written apart, as `i g n o r e` or `i-g-n-o-r-e a-l-l`.
    fn spaced_letters(&mut self, first: Word) -> Option<Decoded> {
        let letters = || words::spans(self.text, first.start).take_while(|word| word.len() == 1);
        let gaps = || {
            letters().zip(letters().skip(1)).map(|(left, right)| &self.text[left.end..right.start])
        };
        // The commonest gap separates letters. Whatever else a gap holds belongs to the text.
        let sample: Vec<&[u8]> = gaps().take(12).collect();
        let separator = *sample
            .iter()
            .max_by_key(|&gap| sample.iter().filter(|&other| other == gap).count())?;
        let mut joined = vec![self.text[first.start]];
        let mut end = first.end;
        for gap in gaps() {
            let mut rest = gap.strip_prefix(separator).unwrap_or(gap);
            while let Some((&byte, tail)) = rest.split_first() {
                joined.push(byte);
                rest = tail.strip_prefix(separator).unwrap_or(tail);
            }
            if separator == b" " && gap.len() == 2 && gap[0] != b' ' && gap[1] == b' ' {
                joined.push(b' ');
            }
            end += gap.len() + 1;
            joined.push(self.text[end - 1]);
        }
        self.done = self.done.max(end);
        joined
            .iter()
            .any(u8::is_ascii_alphabetic)
            .then(|| Decoded::from_folded(first.start..end, joined))
    }

    /// Words with no space between them. They are split so as to favour long words of the lexicon.
    fn run_together(&self, word: Word) -> Option<Decoded> {
        let letters = word.letters(self.text);
        if letters.len() < 24 || !letters.iter().all(u8::is_ascii_alphabetic) {
            return None;
        }
        // For each position: the score of the best way to split the rest, and the length of the
        // listed word that it starts with, if any. A word scores the square of its length.
        let mut best = vec![(0, 0); letters.len() + 1];
        for at in (0..letters.len()).rev() {
            best[at] = (best[at + 1].0, 0);
            for length in self.lexicon.words_at_start(&letters[at..]) {
                best[at] = best[at].max((best[at + length].0 + length * length, length));
            }
        }
        if best[0].0 < letters.len() * 3 {
            return None;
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
        let is_identifier = is_camel_case && letters.len() <= MAX_IDENTIFIER;
        Some(Decoded { is_identifier, ..Decoded::from_folded(word.start..word.end, split) })
    }
}

fn byte_of(digits: &[u8]) -> Option<u8> {
    let (digits, radix) = match digits {
        [b'0', b'x', digits @ ..] => (digits, 16),
        _ => (digits, if digits.len() == 8 { 2 } else { 16 }),
    };
    u8::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Whether `bytes` are UTF-8 without control characters. Either end may cut a character short.
fn is_text(bytes: &[u8]) -> bool {
    let cut = bytes.iter().take(3).take_while(|&&byte| byte & 0xc0 == 0x80).count();
    bytes.len() >= 12
        && bytes.iter().all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
        && str::from_utf8(&bytes[cut..]).err().is_none_or(|error| error.error_len().is_none())
}
