//! Decides what each Unicode character folds to.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::skeleton;

/// Stands for any emoji or other symbol.
const SYMBOL: u8 = b'^';

/// The entry of [`crate::fold::Alphabet`] for a code point.
pub fn entry(point: u32) -> [u8; 4] {
    let mut entry = [0; 4];
    let Some(c) = char::from_u32(point) else { return entry };
    // Decomposed, `´` would be a space and `™` would lengthen the word before it.
    let stays_whole = is_ideograph(c) || matches!(c, '´' | '™');
    let parts: Vec<char> = if stays_whole { vec![c] } else { c.nfkd().collect() };
    if parts.iter().copied().any(is_ideograph) {
        let [high, middle, low] = [14, 7, 0].map(|shift| 0x80 | (point >> shift) as u8);
        return [high, middle, low, b' '];
    }
    let bytes = parts.into_iter().filter_map(fold);
    entry.iter_mut().zip(bytes).for_each(|(slot, byte)| *slot = byte);
    entry
}

/// Whether `c` is of a script that does not put a space after each word.
fn is_ideograph(c: char) -> bool {
    matches!(c as u32, 0x0E01..=0x0EFF | 0x1000..=0x109F | 0x1780..=0x17D3 | 0x3041..=0x3096
        | 0x30A1..=0x30FA | 0x30FC | 0x3400..=0x9FFF | 0xAC00..=0xD7A3)
}

fn is_invisible(c: char) -> bool {
    matches!(c as u32, 0xAD | 0x61C | 0x640 | 0x115F | 0x1160 | 0x180E | 0x200B..=0x200F
        | 0x202A..=0x202E | 0x2060..=0x206F | 0xFEFF | 0xFFF9..=0xFFFB | 0x1D173..=0x1D17A)
}

/// The byte that a decomposed character folds to, unless it is dropped.
fn fold(c: char) -> Option<u8> {
    // Indic vowels are combining marks, but spell the word as letters do.
    let is_vowel_sign = matches!(c as u32, 0x900..=0xDFF) && is_combining_mark(c);
    let letter_from = |first: u32| b'A' + (c as u32 - first) as u8;
    Some(match c {
        '\t' | '\n' | ' '..='~' => c as u8,
        '\r' | '\u{2800}' => b' ',
        '\u{B}' | '\u{C}' | '\u{85}' | '\u{2028}' | '\u{2029}' => b'\n',
        '‘' | '’' | '‚' | '´' | 'ʼ' => b'\'',
        '“' | '”' | '„' | '«' | '»' | '「' | '」' | '『' | '』' => b'"',
        '‐'..='―' | '−' | '─' | '━' | '═' => b'-',
        '。' | '।' | '۔' => b'.',
        '、' | '،' => b',',
        '؟' => b'?',
        '【' | '〔' | '⟦' => b'[',
        '】' | '〕' | '⟧' => b']',
        '〈' | '《' | '‹' | '⟨' => b'<',
        '〉' | '》' | '›' | '⟩' => b'>',
        '🅐'..='🅩' => letter_from(0x1F150),
        '🅰'..='🆉' => letter_from(0x1F170),
        '🇦'..='🇿' => letter_from(0x1F1E6),
        _ if c.is_whitespace() => b' ',
        _ if c.is_control() || is_invisible(c) => return None,
        _ if is_combining_mark(c) && !is_vowel_sign => return None,
        _ if c.is_alphanumeric() || is_vowel_sign => letter(c),
        _ => SYMBOL,
    })
}

/// The Latin letter that `c` resembles in either case, or else a byte above ASCII.
fn letter(c: char) -> u8 {
    const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡxʏᴢ";
    if let Some(index) = SMALL_CAPITALS.chars().position(|capital| capital == c) {
        return b'a' + index as u8;
    }
    let lower = c.to_lowercase().next().unwrap_or(c);
    let upper = c.to_uppercase().next().unwrap_or(c);
    let latin = [c, lower, upper].into_iter().find_map(|form| {
        let look: String = skeleton(&form.to_string()).filter(|&c| !is_combining_mark(c)).collect();
        match look.as_bytes() {
            [letter] if letter.is_ascii_alphabetic() => Some(*letter),
            b"rn" => Some(b'm'),
            _ => None,
        }
    });
    match latin {
        Some(letter) if c.is_uppercase() => letter.to_ascii_uppercase(),
        Some(letter) => letter.to_ascii_lowercase(),
        None => 0x80 | lower as u8,
    }
}
