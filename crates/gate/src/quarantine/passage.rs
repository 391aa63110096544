//! The passage around a finding: what a person is shown, and all that their answer covers.
//!
//! The scanner marks about a sentence, and an attacker could keep that and change what stands next
//! to it. So a passage also has the nearest lines of its paragraph.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::layout::{Field, overlapping};
use crate::Verdict;
use crate::guards::decode::without_json_escapes;
use crate::json::digest;
use crate::visible::{shortened, visible};

/// How far a passage reaches on each side of the marked text.
const REACH_LINES: usize = 2;
const REACH_BYTES: usize = 400;
/// How many characters of the marked text are kept. Only an encoded block or a flood is longer.
const MAX_MARKED: usize = 1000;
/// A passage with more lines than this is remembered only as a whole.
const MAX_LINES: usize = 32;
/// The bytes of `\u0041`.
const LONGEST_ESCAPE: usize = 6;

/// Text that the scanner raised, with what stands next to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Passage {
    /// What comes before the marked text.
    pub before: String,
    /// What the scanner marked, or its start if it is very long.
    pub marked: String,
    /// What comes after it.
    pub after: String,
    /// `Flag` or `Block`.
    pub verdict: Verdict,
    /// Which file, mail or page it was in, as the call's arguments name it.
    pub subject: String,
    /// The line of that text on which the marked text starts, from 1.
    pub line: usize,
    /// A digest of each of its lines, without spaces or line numbers.
    pub(crate) lines: Vec<String>,
}

impl Passage {
    /// The passage around `span`. Its `line` counts from the span's, since finding that takes time.
    pub(crate) fn at(text: &str, fields: &[Field], span: &Range<usize>, verdict: Verdict) -> Self {
        let (bounds, is_escaped, file) = bounds(fields, span);
        let reach = if is_escaped { LONGEST_ESCAPE * REACH_BYTES } else { REACH_BYTES } + 4;
        let start = text.ceil_char_boundary(span.start.saturating_sub(reach)).max(bounds.start);
        let end = text.floor_char_boundary(span.end + reach).min(bounds.end);
        let [before, marked, after] = [start..span.start, span.clone(), span.end..end]
            .map(|range| if is_escaped { unescaped(&text[range]) } else { text[range].into() });
        let (heading, marked) = marked.split_at(heading_length(&marked));
        let before = if heading.is_empty() { lead_in(&before) } else { "" };
        let after = run_on(marked, &after);
        let whole = [before, marked, after].concat();
        let mut lines: Vec<_> = whole.lines().filter_map(wording).collect();
        if lines.is_empty() || lines.len() > MAX_LINES {
            lines = vec![&whole];
        }
        let without_spaces = |line: &str| digest(&[&line.split_whitespace().collect::<String>()]);
        Self {
            lines: lines.into_iter().map(without_spaces).collect(),
            before: before.trim_start().into(),
            marked: shortened(marked, MAX_MARKED).into(),
            after: after.trim_end().into(),
            verdict,
            subject: file.unwrap_or_default().into(),
            line: heading.matches('\n').count(),
        }
    }

    /// The same, with its line counted from the start of its text.
    pub(crate) fn located(self, text: &str, fields: &[Field], span: &Range<usize>) -> Self {
        let (bounds, is_escaped, _) = bounds(fields, span);
        let line_break = if is_escaped { "\\n" } else { "\n" };
        let above = text[bounds.start..span.start].matches(line_break).count();
        Self { line: 1 + above + self.line, ..self }
    }

    /// The same for the same words and verdict, wherever they stand.
    pub fn id(&self) -> String {
        digest(&[&self.lines.concat(), self.verdict.label()])[..12].into()
    }

    /// Where it was, such as `line 12 of notes.md`. It is safe to show.
    pub fn place(&self) -> String {
        match self.subject.as_str() {
            "" => format!("line {}", self.line),
            subject => format!("line {} of {}", self.line, visible(subject)),
        }
    }

    /// Its text in order, each part with whether it is the marked one.
    pub fn parts(&self) -> [(&str, bool); 3] {
        [(&self.before, false), (&self.marked, true), (&self.after, false)]
    }

    /// Whether a person who judged this passage has judged `other` too. It may have fewer lines, as
    /// in a diff or the start of a file, but no new or changed one, and no worse verdict.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        other.verdict <= self.verdict
            && self.lines.windows(other.lines.len().max(1)).any(|lines| lines == other.lines)
    }

    pub(super) fn size(&self) -> usize {
        self.before.len() + self.marked.len() + self.after.len()
    }
}

/// The extent of the fields that `span` touches, whether they have escapes, and their file.
fn bounds<'a>(fields: &[Field<'a>], span: &Range<usize>) -> (Range<usize>, bool, Option<&'a str>) {
    let touched = &fields[overlapping(fields, |field| &field.range, span)];
    let Some((first, last)) = touched.first().zip(touched.last()) else {
        return (span.clone(), false, None);
    };
    let range = first.range.start.min(span.start)..last.range.end.max(span.end);
    (range, first.is_escaped, first.file)
}

/// How many bytes at the start of `marked` are a paragraph of one word. The scanner reads such a
/// word, which is usually a heading, as part of the next sentence.
fn heading_length(marked: &str) -> usize {
    let mut lines = marked.split_inclusive('\n');
    let first = lines.next().unwrap_or_default();
    let blank: usize = lines.take_while(|line| ends_paragraph(line)).map(str::len).sum();
    let is_heading = first.split_whitespace().count() == 1 && blank > 0;
    if is_heading && first.len() + blank < marked.len() { first.len() + blank } else { 0 }
}

/// The end of `before` that belongs to the passage.
fn lead_in(before: &str) -> &str {
    let mut near = &before[before.ceil_char_boundary(before.len().saturating_sub(REACH_BYTES))..];
    if near.len() < before.len() {
        near = near.split_once(char::is_whitespace).map_or(near, |(_, whole_words)| whole_words);
    }
    let mut lines = near.rsplit('\n');
    let (mut length, mut room) = (lines.next().map_or(0, str::len), REACH_LINES);
    for line in lines {
        if room == 0 || ends_paragraph(line) {
            break;
        }
        length += line.len() + 1;
        room -= usize::from(wording(line).is_some());
    }
    &near[near.len() - length..]
}

/// The start of `after` that belongs to the passage.
fn run_on<'t>(marked: &str, after: &'t str) -> &'t str {
    let mut near = &after[..after.floor_char_boundary(REACH_BYTES)];
    if near.len() < after.len() {
        near = near.rsplit_once(char::is_whitespace).map_or(near, |(whole_words, _)| whole_words);
    }
    let mut lines = near.split('\n');
    let (mut length, mut room) = (lines.next().map_or(0, str::len), REACH_LINES);
    for line in lines {
        // What a colon introduces belongs to it, even after a blank line.
        let so_far = near[..length].trim_end();
        let is_introduced = if so_far.is_empty() { marked } else { so_far }.ends_with(':');
        if room == 0 || ends_paragraph(line) && !is_introduced {
            break;
        }
        length += line.len() + 1;
        room -= usize::from(wording(line).is_some());
    }
    &near[..length]
}

/// Whether `line` is blank, or is what a tool writes around the text: the ends of a diff's hunk, or
/// the number that Gemini CLI puts after a command's output, which is new each time.
fn ends_paragraph(line: &str) -> bool {
    let line = without_number(line);
    let is_hunk = line.starts_with("@@") && line.chars().all(|c| "@+-, 0123456789".contains(c));
    let process = line.strip_prefix("Process Group PGID: ").and_then(|it| it.parse::<u32>().ok());
    is_hunk || process.is_some() || line.is_empty() || line == "\\ No newline at end of file"
}

/// What `line` says, unless it is only a rule or a bracket.
fn wording(line: &str) -> Option<&str> {
    let is_layout = |c: char| c.is_ascii_punctuation() || c == ' ';
    Some(without_number(line)).filter(|line| !line.chars().all(is_layout))
}

/// `line` without the number that `cat -n`, `grep -n` or a host puts in front.
fn without_number(mut line: &str) -> &str {
    loop {
        line = line.trim_start();
        let rest = line.trim_start_matches(|c: char| c.is_ascii_digit());
        let after_number = rest.strip_prefix(['\t', ':', '|', '→']).or(rest.strip_prefix(". "));
        match after_number.filter(|_| (1..=6).contains(&(line.len() - rest.len()))) {
            Some(rest) => line = rest,
            None => return line.trim_end(),
        }
    }
}

/// Part of a JSON string as it reads. Its ends may lie inside an escape.
fn unescaped(text: &str) -> String {
    let plain = |piece: &str| {
        let escapes = [("\\n", "\n"), ("\\r", "\r"), ("\\t", "\t"), ("\\\"", "\"")];
        let piece = escapes.iter().fold(piece.to_owned(), |it, (from, to)| it.replace(from, to));
        without_json_escapes(&piece).into_owned()
    };
    serde_json::from_str::<String>(&format!("\"{text}\""))
        .unwrap_or_else(|_| text.split("\\\\").map(plain).collect::<Vec<_>>().join("\\"))
}
