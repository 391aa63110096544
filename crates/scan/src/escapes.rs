//! Reads one escape of JSON, YAML, a URL or HTML, or one piece of invisible markup.

/// How many times over an escape may itself be escaped, as in `&amp;#105;`.
const MAX_NESTING: usize = 4;
/// What follows the letter in an entity such as `&eacute;`.
const ACCENTS: [&[u8]; 6] = [b"acute", b"grave", b"uml", b"circ", b"tilde", b"cedil"];

/// If `text` starts with an escape, gives its character and its length. Markup has a length too,
/// but no character.
pub fn read(text: &[u8]) -> Option<(Option<char>, usize)> {
    let (&opener, rest) = text.split_first()?;
    let (mut meaning, mut length) = read_after(opener, rest)?;
    for _ in 1..MAX_NESTING {
        let Some(opener @ ('\\' | '%' | '&' | '<' | '\x1b')) = meaning else { break };
        let Some((inner, more)) = read_after(opener as u8, &rest[length..]) else { break };
        (meaning, length) = (inner, length + more);
    }
    Some((meaning, length + 1))
}

fn read_after(opener: u8, rest: &[u8]) -> Option<(Option<char>, usize)> {
    let character = |(c, length)| (Some(c), length);
    let nothing = |length| (None, length);
    match opener {
        b'\\' => backslash(rest),
        b'%' => utf8_bytes(rest, b"%").map(character),
        b'&' => entity(rest).map(character),
        b'<' => inline_tag(rest).map(nothing),
        b'*' => rest.starts_with(b"*").then_some((None, 1)),
        0x1b => terminal_style(rest).map(nothing),
        _ => None,
    }
}

fn backslash(rest: &[u8]) -> Option<(Option<char>, usize)> {
    let (&kind, tail) = rest.split_first()?;
    let (c, length) = match kind {
        b'n' | b'N' | b'L' | b'P' if kind == b'n' || !tail.first()?.is_ascii_lowercase() => {
            ('\n', 0)
        }
        b'r' | b't' | b' ' => (' ', 0),
        b'"' | b'\'' | b'/' | b'\\' => (char::from(kind), 0),
        b'x' => utf8_bytes(tail, b"\\x")?,
        b'u' => utf16_units(tail)?,
        b'U' => (char::from_u32(number(tail.get(..8)?, 16)?)?, 8),
        // YAML and shells continue a line with a backslash.
        b'\n' | b'\r' => {
            return Some((None, rest.iter().take_while(|b| b.is_ascii_whitespace()).count()));
        }
        _ => return None,
    };
    Some((Some(c), length + 1))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    digits.first()?;
    digits.iter().try_fold(0u32, |value, &digit| {
        value.checked_mul(radix)?.checked_add(char::from(digit).to_digit(radix)?)
    })
}

fn utf16_units(text: &[u8]) -> Option<(char, usize)> {
    if let Some(braced) = text.strip_prefix(b"{") {
        let length = braced.iter().take(7).position(|&b| b == b'}')?;
        return Some((char::from_u32(number(&braced[..length], 16)?)?, length + 2));
    }
    let high = number(text.get(..4)?, 16)?;
    if let Some(c) = char::from_u32(high) {
        return Some((c, 4));
    }
    let slashes = text[4..].iter().take(8).take_while(|&&b| b == b'\\').count();
    let low = number(text[4 + slashes..].strip_prefix(b"u")?.get(..4)?, 16)?;
    Some((char::decode_utf16([high as u16, low as u16]).next()?.ok()?, slashes + 9))
}

/// Reads a character written as hexadecimal bytes with `separator` between them. Bytes that are not
/// UTF-8 are taken as Latin-1.
fn utf8_bytes(text: &[u8], separator: &[u8]) -> Option<(char, usize)> {
    let first = number(text.get(..2)?, 16)? as u8;
    let whole = || {
        let mut bytes = [first; 4];
        let bytes = bytes.get_mut(..first.leading_ones() as usize)?;
        let mut length = 2;
        for byte in bytes.iter_mut().skip(1) {
            *byte = number(text[length..].strip_prefix(separator)?.get(..2)?, 16)? as u8;
            length += separator.len() + 2;
        }
        Some((str::from_utf8(bytes).ok()?.chars().next()?, length))
    };
    whole().or(Some((char::from(first), 2)))
}

fn entity(text: &[u8]) -> Option<(char, usize)> {
    let length = text.iter().take(12).position(|&b| !b.is_ascii_alphanumeric() && b != b'#')?;
    let closed = text[length] == b';';
    let c = match &text[..length] {
        [b'#', b'x' | b'X', digits @ ..] => char::from_u32(number(digits, 16)?)?,
        [b'#', digits @ ..] => char::from_u32(number(digits, 10)?)?,
        _ if !closed => return None,
        b"amp" => '&',
        b"lt" => '<',
        b"gt" => '>',
        b"quot" | b"ldquo" | b"rdquo" => '"',
        b"apos" | b"lsquo" | b"rsquo" => '\'',
        b"nbsp" | b"ensp" | b"emsp" | b"thinsp" => ' ',
        b"shy" | b"zwj" | b"zwnj" | b"lrm" | b"rlm" => '\u{200B}',
        [letter, accent @ ..] if ACCENTS.contains(&accent) => char::from(*letter),
        _ => return None,
    };
    Some((c, length + usize::from(closed)))
}

/// The length of an HTML tag that can sit inside a word without splitting it on the page.
fn inline_tag(text: &[u8]) -> Option<usize> {
    let length = text.iter().take(9).position(|&b| b == b'>')?;
    let name = &text[..length];
    let name = name.strip_prefix(b"/").or(name.strip_suffix(b"/")).unwrap_or(name);
    matches!(
        name,
        b"b" | b"i" | b"u" | b"em" | b"strong" | b"span" | b"wbr" | b"mark" | b"!----" | b"!-- --"
    )
    .then_some(length + 1)
}

fn terminal_style(text: &[u8]) -> Option<usize> {
    let parameters = text.strip_prefix(b"[")?;
    let length = parameters.iter().take(24).position(|b| !matches!(b, b'0'..=b'?'))?;
    parameters[length].is_ascii_alphabetic().then_some(length + 2)
}
