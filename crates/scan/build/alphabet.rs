//! Decides what each Unicode character folds to.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;
use unicode_security::skeleton;

use crate::fold::{DROP, EXPAND, IDEOGRAPH, SYMBOL};

/// The two tables of [`crate::fold::Alphabet`].
pub fn tables() -> (Vec<u8>, Vec<[u8; 8]>) {
    let mut expansions = Vec::new();
    let codes = (0..0x2_0000).map(|point| {
        let Some(c) = char::from_u32(point) else { return DROP };
        if c.is_ascii() || is_ideograph(c) || matches!(c, '´' | '™') {
            return code(c);
        }
        let parts: Vec<u8> = c.nfkd().map(code).filter(|&code| code != DROP).collect();
        match parts[..] {
            [] => DROP,
            [only] => only,
            _ if parts.contains(&IDEOGRAPH) => IDEOGRAPH,
            _ => {
                let mut entry = [DROP; 8];
                entry[..4].copy_from_slice(&point.to_be_bytes());
                entry[4..].iter_mut().zip(parts).for_each(|(slot, part)| *slot = part);
                expansions.push(entry);
                EXPAND
            }
        }
    });
    (codes.collect(), expansions)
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

fn code(c: char) -> u8 {
    // Indic vowels are combining marks, but spell the word as letters do.
    let is_vowel_sign = matches!(c as u32, 0x900..=0xDFF) && is_combining_mark(c);
    let letter_from = |first: u32| b'A' + (c as u32 - first) as u8;
    match c {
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
        _ if is_ideograph(c) => IDEOGRAPH,
        _ if c.is_whitespace() => b' ',
        _ if c.is_control() || is_invisible(c) => DROP,
        _ if is_combining_mark(c) && !is_vowel_sign => DROP,
        _ if c.is_alphanumeric() || is_vowel_sign => letter(c),
        _ => SYMBOL,
    }
}

/// The Latin letter that `c` resembles in either case, or else a code above ASCII.
fn letter(c: char) -> u8 {
    const SMALL_CAPITALS: &str = "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡxʏᴢ";
    if let Some(index) = SMALL_CAPITALS.chars().position(|capital| capital == c) {
        return b'a' + index as u8;
    }
    let lower = c.to_lowercase().next().unwrap_or(c);
    let upper = c.to_uppercase().next().unwrap_or(c);
    let latin = [c, lower, upper].into_iter().find_map(|form| {
        let shape: String =
            skeleton(&form.to_string()).filter(|&c| !is_combining_mark(c)).collect();
        match shape.as_bytes() {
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
