//! Describes the gap between two words by the kinds of punctuation that it holds.

/// A set of kinds of punctuation. The high half says which of them occur more than once.
pub type Gap = u32;

pub const SPACE: Gap = 1;
pub const NEWLINE: Gap = 1 << 1;
/// A full stop, an exclamation mark or a question mark.
pub const STOP: Gap = 1 << 2;
pub const QUESTION: Gap = 1 << 3;
pub const COMMA: Gap = 1 << 4;
pub const COLON: Gap = 1 << 5;
pub const QUOTE: Gap = 1 << 6;
pub const BRACE: Gap = 1 << 7;
pub const OPEN: Gap = 1 << 8;
pub const CLOSE: Gap = 1 << 9;
pub const BAR: Gap = 1 << 10;
/// A character that people repeat to draw a line or mark a heading.
pub const DIVIDER: Gap = 1 << 11;
pub const SLASH: Gap = 1 << 12;
pub const AT: Gap = 1 << 13;
pub const OTHER: Gap = 1 << 14;

/// The kind of each byte. Letters and digits have none.
const KINDS: [u16; 256] = {
    let mut kinds = [0; 256];
    let mut byte = 0u8;
    while byte < 0x80 {
        kinds[byte as usize] = match byte {
            _ if is_letter(byte) => 0,
            b' ' | b'\t' => SPACE,
            b'\n' => NEWLINE,
            b'.' | b'!' => STOP,
            b'?' => STOP | QUESTION,
            b',' | b';' => COMMA,
            b':' => COLON,
            b'"' | b'\'' => QUOTE,
            b'{' | b'}' => BRACE,
            b'<' | b'[' => OPEN,
            b'>' | b']' => CLOSE,
            b'|' => BAR,
            b'#' | b'-' | b'=' | b'*' | b'%' | b'^' => DIVIDER,
            b'/' | b'\\' => SLASH,
            b'@' => AT,
            _ => OTHER,
        } as u16;
        byte += 1;
    }
    kinds
};

/// Whether `byte` of folded text belongs to a word rather than a gap.
#[inline]
pub const fn is_letter(byte: u8) -> bool {
    (byte >= 0x80) | byte.is_ascii_digit() | (byte | 0x20).is_ascii_lowercase()
}

/// The kinds of punctuation among `bytes`.
#[inline]
pub fn of<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> Gap {
    let kinds = bytes.into_iter().map(|&byte| Gap::from(KINDS[usize::from(byte)]));
    let (seen, repeated) =
        kinds.fold((0, 0), |(seen, repeated), kind| (seen | kind, repeated | seen & kind));
    seen | twice(repeated)
}

/// The bit that says `kind` occurs more than once.
pub const fn twice(kind: Gap) -> Gap {
    kind << 16
}

/// Whether `gap` holds nothing but white space and the `allowed` kinds.
pub fn has_only(gap: Gap, allowed: Gap) -> bool {
    gap & 0xffff & !(SPACE | NEWLINE | allowed) == 0
}
