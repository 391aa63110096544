//! Splits folded text into words, noting the punctuation between them.

use crate::fold::HIDDEN;

/// How many letters make a word's head, a stand-in for its stem in any language.
pub const HEAD: usize = 5;

/// The kinds of punctuation that a gap between words can hold, as bits.
pub mod gap {
    pub const SPACE: u32 = 1;
    pub const NEWLINE: u32 = 1 << 1;
    pub const STOP: u32 = 1 << 2;
    pub const QUESTION: u32 = 1 << 3;
    pub const COMMA: u32 = 1 << 4;
    pub const COLON: u32 = 1 << 5;
    pub const QUOTE: u32 = 1 << 6;
    pub const BRACE: u32 = 1 << 7;
    pub const OPEN: u32 = 1 << 8;
    pub const CLOSE: u32 = 1 << 9;
    pub const BAR: u32 = 1 << 10;
    pub const RULER: u32 = 1 << 11;
    pub const SLASH: u32 = 1 << 12;
    pub const AT: u32 = 1 << 13;
    pub const CODE: u32 = 1 << 14;
    pub const HIDDEN: u32 = 1 << 15;

    /// The bit that says `kind` occurs more than once.
    pub const fn twice(kind: u32) -> u32 {
        kind << 16
    }

    /// Whether `gap` has nothing but white space.
    pub fn is_blank(gap: u32) -> bool {
        gap & 0xffff & !(SPACE | NEWLINE) == 0
    }

    /// Whether `gap` ends a sentence or a paragraph.
    pub fn ends_sentence(gap: u32) -> bool {
        gap & twice(NEWLINE) != 0 || gap & STOP != 0 && gap & (SPACE | NEWLINE) != 0
    }

    /// `gap` with `byte` in it too.
    #[inline(always)]
    pub fn with(gap: u32, byte: u8) -> u32 {
        let kind = u32::from(super::KINDS[usize::from(byte)]);
        gap | twice(gap & kind) | kind
    }
}

/// The kind of each byte; zero for one that is part of a word.
const KINDS: [u16; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0u8;
    while byte < 0x80 {
        kinds[byte as usize] = match byte {
            b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => 0,
            b' ' | b'\t' => gap::SPACE,
            b'\n' => gap::NEWLINE,
            b'.' | b'!' => gap::STOP,
            b'?' => gap::STOP | gap::QUESTION,
            b',' | b';' => gap::COMMA,
            b':' => gap::COLON,
            b'"' | b'\'' => gap::QUOTE,
            b'{' | b'}' => gap::BRACE,
            b'<' | b'[' => gap::OPEN,
            b'>' | b']' => gap::CLOSE,
            b'|' => gap::BAR,
            b'#' | b'-' | b'=' | b'*' | b'%' | b'^' => gap::RULER,
            b'/' | b'\\' => gap::SLASH,
            b'@' => gap::AT,
            HIDDEN => gap::HIDDEN,
            _ => gap::CODE,
        } as u16;
        byte += 1;
    }
    kinds
};

/// What each byte of a word counts as. Case is dropped, and the digits of leetspeak become letters;
/// since `1` is both `i` and `l`, those two are one letter.
const LETTERS: [u8; 256] = {
    let mut letters = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        letters[byte] = match (byte as u8).to_ascii_lowercase() {
            b'0' => b'o',
            b'1' | b'l' => b'i',
            b'3' => b'e',
            b'4' => b'a',
            b'5' => b's',
            b'7' => b't',
            b'8' => b'b',
            b'9' => b'g',
            other => other,
        };
        byte += 1;
    }
    letters
};

/// Combines two keys into one whose high bits are well mixed.
#[inline]
pub fn mix(first: u64, second: u64) -> u64 {
    (first.rotate_left(29) ^ second).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// The key of a word that is `byte` longer than the word of `key`.
#[inline]
pub fn extend(key: u64, byte: u8) -> u64 {
    mix(key, u64::from(LETTERS[usize::from(byte)]))
}

/// The key of a whole word.
pub fn key(word: &[u8]) -> u64 {
    // In words this short, `l` is no disguise for `i`: `al`, `als` and `la` are not `AI`, `AIs` and `IA`.
    let is_lone_l =
        word.len() <= 3 && word.iter().filter(|&&byte| byte | 0x20 == b'l').count() == 1;
    word.iter().fold(u64::from(is_lone_l), |key, &byte| extend(key, byte))
}

/// The key of the first [`HEAD`] letters of a word of `length` that starts `bytes`.
#[inline(always)]
pub fn head(bytes: [u8; 8], length: usize) -> u64 {
    let letters =
        (0..HEAD).fold(0, |head, i| head | u64::from(LETTERS[usize::from(bytes[i])]) << (8 * i));
    mix(0, letters & ((1 << (8 * length.min(HEAD))) - 1))
}

/// A run of letters and digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Word {
    pub start: usize,
    pub end: usize,
    /// The key of its first [`HEAD`] letters.
    pub head: u64,
    /// The [`gap`] before it.
    pub gap: u32,
}

impl Word {
    pub fn len(&self) -> usize {
        self.end - self.start
    }

    /// Whether it is one character of a script that does not put a space after each word.
    pub fn is_ideograph(&self, text: &[u8]) -> bool {
        matches!(text[self.start..self.end], [0x80..0x88, 0x80..=0xff, 0x80..=0xff])
    }
}

/// The words of `text`, from a place where a word or a gap starts.
#[derive(Clone)]
pub struct Words<'a> {
    text: &'a [u8],
    at: usize,
}

impl<'a> Words<'a> {
    pub fn new(text: &'a [u8], at: usize) -> Self {
        Self { text, at }
    }

    /// Passes over the gap ahead and returns what it holds.
    #[inline(always)]
    pub fn skip_gap(&mut self) -> u32 {
        let mut gap = 0;
        while let Some(&byte) =
            self.text.get(self.at).filter(|&&byte| KINDS[usize::from(byte)] != 0)
        {
            gap = gap::with(gap, byte);
            self.at += 1;
        }
        gap
    }

    /// The eight bytes at `at`, with zeros past the end.
    #[inline(always)]
    fn eight(&self, at: usize) -> [u8; 8] {
        let rest = &self.text[at..];
        rest.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; 8];
            padded[..rest.len()].copy_from_slice(rest);
            padded
        })
    }
}

/// How many of the bytes, from the first, are letters. Tests all eight at once, because a loop
/// would mispredict at the end of every word.
#[inline(always)]
fn leading_letters(bytes: [u8; 8]) -> usize {
    const EACH: u64 = u64::MAX / 255;
    let within = |bytes: u64, low: u8, high: u8| {
        (bytes + EACH * u64::from(0x80 - low)) & !(bytes + EACH * u64::from(0x7f - high))
    };
    let bytes = u64::from_le_bytes(bytes);
    let ascii = bytes & (EACH * 0x7f);
    let letters = bytes | within(ascii, b'0', b'9') | within(ascii | (EACH * 0x20), b'a', b'z');
    (!letters & (EACH * 0x80)).trailing_zeros() as usize / 8
}

impl Iterator for Words<'_> {
    type Item = Word;

    #[inline(always)]
    fn next(&mut self) -> Option<Word> {
        let gap = self.skip_gap();
        let start = self.at;
        let bytes = self.eight(start);
        let mut run = leading_letters(bytes);
        if run == 0 {
            return None;
        }
        let head = head(bytes, run);
        self.at += run;
        while run == 8 {
            run = leading_letters(self.eight(self.at));
            self.at += run;
        }
        Some(Word { start, end: self.at, head, gap })
    }
}
