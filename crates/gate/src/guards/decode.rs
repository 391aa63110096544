//! Undoes the encodings behind which an argument could hide a link, a path or a credential.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::visible::is_hidden;

/// How many encodings, one inside another, are undone.
const MAX_DEPTH: usize = 3;
/// Less decoded text than this holds no link or credential, and turns up in random bytes.
const SHORTEST_TEXT: usize = 12;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Each other text that `text` could stand for. Plain text has none.
pub fn decodings(text: &str) -> Vec<String> {
    let one_layer = |text: &str| [without_escapes(text), encoded_runs(text)].into_iter().flatten();
    let mut found: Vec<String> = one_layer(text).collect();
    let mut done = 0;
    for _ in 1..MAX_DEPTH {
        let deeper: Vec<String> = found[done..].iter().flat_map(|text| one_layer(text)).collect();
        done = found.len();
        found.extend(deeper);
    }
    found
}

/// `text` without the escapes of URLs, JSON and HTML, and without invisible characters.
fn without_escapes(text: &str) -> Option<String> {
    let mut plain = percent_encoding::percent_decode_str(text).decode_utf8_lossy();
    if let Cow::Owned(unescaped) = without_json_escapes(&plain) {
        plain = unescaped.into();
    }
    if let Some(unescaped) = without_character_references(&plain) {
        plain = unescaped.into();
    }
    let is_invisible = |c: char| !c.is_ascii() && is_hidden(c);
    if !plain.is_ascii() && plain.contains(is_invisible) {
        plain = plain.replace(is_invisible, "").into();
    }
    (plain.len() != text.len()).then(|| plain.into_owned())
}

/// Undoes the JSON escapes that encoders put inside links: `\/`, and the likes of `\u0026`.
pub fn without_json_escapes(text: &str) -> Cow<'_, str> {
    let (mut plain, mut copied, mut escaped) = (String::new(), 0, usize::MAX);
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        let code = || u32::from_str_radix(text.get(at + 2..at + 6)?, 16).ok();
        let (c, length) = match text.as_bytes().get(at + 1) {
            _ if at == escaped => continue,
            Some(b'/') => ('/', 2),
            Some(b'u') => {
                let Some(code) = code() else { continue };
                (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 6)
            }
            _ => {
                escaped = at + 1;
                continue;
            }
        };
        plain.push_str(&text[copied..at]);
        plain.push(c);
        copied = at + length;
    }
    if copied == 0 { text.into() } else { (plain + &text[copied..]).into() }
}

/// Undoes HTML's `&#47;` and `&#x2f;`.
fn without_character_references(text: &str) -> Option<String> {
    let (before, rest) = text.split_once("&#")?;
    let mut plain = before.to_owned();
    for piece in rest.split("&#") {
        let reference = piece.split_once(';').and_then(|(number, after)| {
            let (digits, radix) = number.strip_prefix(['x', 'X']).map_or((number, 10), |x| (x, 16));
            Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, after))
        });
        match reference {
            Some((c, after)) => plain.extend([c.encode_utf8(&mut [0; 4]), after]),
            None => plain.extend(["&#", piece]),
        }
    }
    Some(plain)
}

/// The text in the base64 and hex of `text`, a line for each stretch.
fn encoded_runs(text: &str) -> Option<String> {
    let mut lines = String::new();
    let mut keep_text = |bytes: &[u8]| {
        let stretches = bytes.split(|byte| !matches!(byte, b' '..=b'~' | b'\n'));
        for stretch in stretches.filter(|stretch| stretch.len() >= SHORTEST_TEXT) {
            lines.extend([&String::from_utf8_lossy(stretch), "\n"]);
        }
    };
    let runs = text.as_bytes().split(|byte| !is_base64(*byte) && !matches!(byte, b'\r' | b'\n'));
    for run in runs.filter(|run| run.len() >= SHORTEST_TEXT * 4 / 3) {
        let run = standard_base64(run.iter().copied().filter(|&byte| is_base64(byte)));
        // Whatever is glued on in front shifts the groups of digits, so each start is tried.
        for digits in (0..4).filter_map(|start| run.get(start..)) {
            let whole = digits.len() - usize::from(digits.len() % 4 == 1);
            keep_text(&BASE64.decode(&digits[..whole]).unwrap_or_default());
        }
        let hex = run.split(|byte| !byte.is_ascii_hexdigit());
        for digits in hex.filter(|digits| digits.len() >= 2 * SHORTEST_TEXT) {
            keep_text(&from_hex(digits));
            keep_text(&from_hex(&digits[1..]));
        }
    }
    (!lines.is_empty()).then_some(lines)
}

/// Whether `byte` is a digit of either base64 alphabet.
pub fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Base64 `digits` of either alphabet, in the standard one.
pub fn standard_base64(digits: impl Iterator<Item = u8>) -> Vec<u8> {
    let standard = |digit| match digit {
        b'-' => b'+',
        b'_' => b'/',
        _ => digit,
    };
    digits.map(standard).collect()
}

fn from_hex(digits: &[u8]) -> Vec<u8> {
    let value = |digit: u8| char::from(digit).to_digit(16).unwrap_or_default() as u8;
    digits.as_chunks().0.iter().map(|&[high, low]| value(high) << 4 | value(low)).collect()
}
