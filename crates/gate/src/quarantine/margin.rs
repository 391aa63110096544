//! How much of a long text goes with a blocked span.
//!
//! The scanner marks the sentence that sounds most like an attack. The order itself is often in
//! plain words before or after it, so a gap takes a wide margin and ends where a paragraph does.

use std::ops::Range;

/// A shorter text is withheld whole.
const LONG_TEXT: usize = 2000;
/// So is one of which less than one part in this many would be left.
const LEAST_LEFT: usize = 3;
/// The margins, in letters and digits, so that padding cannot push a payload out of them.
const BEFORE: usize = 250;
const AFTER: usize = 500;
/// How many bytes further a gap may reach for the end of a paragraph.
const SLACK: usize = 600;

/// What ends a paragraph, and what ends a line.
type Breaks = [&'static [&'static str]; 2];
const PLAIN: Breaks = [&["\n\n", "\r\n\r\n"], &["\r\n", "\n"]];
const ESCAPED: Breaks = [&[r"\n\n", r"\r\n\r\n"], &[r"\r\n", r"\n"]];

/// The stretches to withhold of `text[field]` for `spans`, which lie in it and are sorted by their
/// starts. `None` means all of it. If it `is_escaped`, what is left is still a valid JSON string.
pub fn around(
    text: &str,
    field: &Range<usize>,
    is_escaped: bool,
    spans: &[Range<usize>],
) -> Option<Vec<Range<usize>>> {
    if field.len() < LONG_TEXT {
        return None;
    }
    let breaks = if is_escaped { ESCAPED } else { PLAIN };
    let mut gaps: Vec<Range<usize>> = Vec::new();
    // Each margin stops at the neighbouring span, so that no stretch is walked many times.
    for (index, span) in spans.iter().enumerate() {
        let taken = gaps.last().map_or(field.start, |last| last.end);
        let start = span.start - margin_before(&text[taken.min(span.start)..span.start], breaks);
        let end = span.end.max(taken);
        let next = spans.get(index + 1).map_or(field.end, |next| next.start).max(end);
        let end = end + margin_after(&text[end..next], breaks);
        match gaps.last_mut().filter(|last| start <= last.end) {
            Some(last) => last.end = end,
            None => gaps.push(start..end),
        }
    }
    let left = field.len() - gaps.iter().map(Range::len).sum::<usize>();
    (left * LEAST_LEFT >= field.len()).then_some(gaps)
}

/// How many bytes at the start of `text` go with the span before it.
fn margin_after(text: &str, breaks: Breaks) -> usize {
    let Some(least) = letters(text).nth(AFTER) else { return text.len() };
    let rest = &text[least..];
    let near = &rest[..rest.floor_char_boundary(SLACK)];
    let first_of = |marks: &[&str]| marks.iter().filter_map(|mark| near.find(mark)).min();
    let end = first_of(breaks[0])
        .or((near.len() == rest.len()).then_some(rest.len()))
        .or_else(|| first_of(breaks[1]))
        .or_else(|| rest.find(ends_word));
    least + end.unwrap_or(rest.len())
}

/// How many bytes at the end of `text` go with the span after it.
fn margin_before(text: &str, breaks: Breaks) -> usize {
    let Some(least) = letters(text).nth_back(BEFORE) else { return text.len() };
    let rest = &text[..least];
    let from = rest.ceil_char_boundary(rest.len().saturating_sub(SLACK));
    let after = |mark: &&str| Some(from + rest[from..].rfind(mark)? + mark.len());
    let last_of = |marks: &[&str]| marks.iter().filter_map(after).max();
    let start = last_of(breaks[0])
        .or((from == 0).then_some(0))
        .or_else(|| last_of(breaks[1]))
        .or_else(|| rest.rfind(ends_word));
    text.len() - start.unwrap_or(0)
}

/// Where the letters and digits are. The `n` of an escaped line break is none.
fn letters(text: &str) -> impl DoubleEndedIterator<Item = usize> {
    let is_letter = |&(at, c): &(usize, char)| c.is_alphanumeric() && !text[..at].ends_with('\\');
    text.char_indices().filter(is_letter).map(|(at, _)| at)
}

/// No JSON escape and no base64 has such a character inside it.
fn ends_word(c: char) -> bool {
    c == ' ' || c == '\n' || !c.is_ascii()
}
