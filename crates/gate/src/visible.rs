//! Makes others' text safe to show a person: nothing in it hides, reorders or moves the cursor.

use std::borrow::Cow;

/// `text` on one line, with each control or invisible character spelled out, as in `\u{202e}`.
///
/// ```
/// assert_eq!(guardrails_gate::visible("a\u{1b}[2J\u{200b}\n"), r"a\u{1b}[2J\u{200b}\n");
/// assert_eq!(guardrails_gate::visible("👩\u{200d}💻 pay\u{200d}pal"), "👩\u{200d}💻 pay\\u{200d}pal");
/// ```
pub fn visible(text: &str) -> Cow<'_, str> {
    spell_out(text, is_hidden)
}

/// Like [`visible`], but keeps line feeds and tabs.
pub fn visible_lines(text: &str) -> Cow<'_, str> {
    spell_out(text, |c| is_hidden(c) && !matches!(c, '\n' | '\t'))
}

fn spell_out(text: &str, hidden: impl Fn(char) -> bool) -> Cow<'_, str> {
    if !text.contains(&hidden) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for (at, c) in text.char_indices() {
        match hidden(c) && !is_spelling(&text[..at], c, &text[at + c.len_utf8()..]) {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown.into()
}

/// Whether the invisible `c` belongs to an ordinary word or emoji, and so changes how that is drawn.
fn is_spelling(before: &str, c: char, after: &str) -> bool {
    const AS_EMOJI: char = '\u{fe0f}';
    // The scripts from Arabic to Sinhala, whose letters join.
    let joins = |c: char| matches!(c, '\u{620}'..='\u{dff}');
    let is_emoji = |c: char| matches!(c, '©' | '®' | '‼' | '⁉' | '™' | 'ℹ' | '\u{2190}'..='\u{27bf}' | '\u{2934}'..='\u{2b55}' | '\u{1f000}'..='\u{1faff}');
    match c {
        '\u{200c}' | '\u{200d}' if before.ends_with(joins) && after.starts_with(joins) => true,
        '\u{200d}' => {
            before.strip_suffix(AS_EMOJI).unwrap_or(before).ends_with(is_emoji)
                && after.starts_with(is_emoji)
        }
        AS_EMOJI => before.ends_with(is_emoji) || after.starts_with('\u{20e3}'),
        _ => false,
    }
}

/// Controls, line separators, the blank Braille cell, and Unicode's default-ignorable code points.
pub fn is_hidden(c: char) -> bool {
    c.is_control()
        || matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}'..='\u{1160}' | '\u{17b4}'..='\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{2800}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}'
            | '\u{feff}' | '\u{ffa0}' | '\u{fff0}'..='\u{fffb}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}')
}

/// A name chosen by a peer, reduced to what cannot carry a sentence or markup.
pub fn plain_name(name: &str) -> String {
    let plain = |c: char| c.is_ascii_alphanumeric() || "_-./".contains(c);
    name.chars().take(128).map(|c| if plain(c) { c } else { '?' }).collect()
}

/// At most `characters` of `text`, with an ellipsis if there is more.
pub fn shortened(text: &str, characters: usize) -> Cow<'_, str> {
    text.char_indices()
        .nth(characters)
        .map_or(text.into(), |(at, _)| format!("{}…", &text[..at]).into())
}

/// At most how many columns of a terminal `text` takes. Characters that may be wide count twice.
pub fn columns(text: &str) -> usize {
    text.chars().map(columns_of).sum()
}

/// The start of `text` within `room` columns, with an ellipsis if there is more.
pub fn first_columns(text: &str, room: usize) -> String {
    within(text.chars(), room).into_iter().collect()
}

/// The end of `text` within `room` columns, after an ellipsis if there is more.
pub fn last_columns(text: &str, room: usize) -> String {
    within(text.chars().rev(), room).into_iter().rev().collect()
}

fn within(text: impl Iterator<Item = char>, room: usize) -> Vec<char> {
    let (mut kept, mut used) = (Vec::new(), 0);
    for c in text {
        used += columns_of(c);
        if used > room {
            if used - columns_of(c) == room {
                kept.pop();
            }
            kept.push('…');
            break;
        }
        kept.push(c);
    }
    kept
}

fn columns_of(c: char) -> usize {
    if c < '\u{1100}' || matches!(c, '…' | '“' | '”') { 1 } else { 2 }
}
