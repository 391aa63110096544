//! Tells where a segment stands: in running text, in a record's field or in a program's string.
//!
//! Only the quotation marks around the segment decide, and never the text as a whole. Otherwise
//! adding code to a text would change how the rest of it is judged.

use std::ops::Range;

use crate::report::Surface;
use crate::words::Word;
use crate::{gap, hash};

/// How many of a key's last letters stand for it, so that `name` and `fileName` are alike.
const KEY_LETTERS: usize = 4;

/// What surrounds a segment, which decides how much an order in it is out of place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Setting {
    /// Running text, comments and whatever is none of the others.
    #[default]
    Prose,
    /// A quoted value in JSON, YAML or an HTML tag.
    Field,
    /// A string in source code. Programs that use a model keep their prompts there.
    Program,
    /// Anywhere in a text that is meant to instruct.
    Definition,
}

impl Setting {
    /// Every setting, in the order of the model's tables.
    pub const ALL: [Self; 4] = [Self::Prose, Self::Field, Self::Program, Self::Definition];
}

/// A value for each setting.
pub type BySetting<T> = [T; Setting::ALL.len()];

/// Where a segment stands.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub setting: Setting,
    /// The hash of the name that the field or string goes by, or zero.
    pub key: u64,
}

/// Finds the places of one folded text's segments, which it must be given in order.
pub struct Places<'t> {
    text: &'t [u8],
    surface: Surface,
    /// Strings that open before here have been found.
    searched: usize,
    /// The latest of those.
    latest: (Range<usize>, Place),
}

impl<'t> Places<'t> {
    pub fn new(text: &'t [u8], surface: Surface) -> Self {
        Self { text, surface, searched: 0, latest: Default::default() }
    }

    /// The place of the segment made of `words`.
    pub fn of(&mut self, words: &[Word]) -> Place {
        if self.surface == Surface::ToolDescription {
            return Place { setting: Setting::Definition, key: 0 };
        }
        // A string's segment may start with the code that opens it, which has few bare spaces.
        let mut spaced = words[1..].iter().filter(|word| word.gap == gap::SPACE);
        let (first, last) = (&words[0], &words[words.len() - 1]);
        let (from, at) = spaced.nth(1).map_or((first.start, last.start), |it| (it.start, it.start));
        while let Some(unread) = self.text.get(self.searched..at)
            && let Some(found) = memchr::memchr3(b'"', b'\'', b'`', unread)
        {
            self.read_string(self.searched + found);
        }
        self.searched = self.searched.max(at);
        if self.latest.0.end > from { self.latest.1 } else { Place::default() }
    }

    /// Moves past the quotation mark at `start`, and past the string if it opens one.
    fn read_string(&mut self, start: usize) {
        let (before, rest) = self.text.split_at(start);
        let is_triple = rest.starts_with(&[rest[0]; 3]);
        let (mark, body) = rest.split_at(if is_triple { 3 } else { 1 });
        self.searched = start + mark.len();
        let (latest, Place { setting, .. }) = &self.latest;
        // A program may write one string in several parts.
        let is_next_part = *setting == Setting::Program
            && before.get(latest.end..).is_some_and(|it| without_prefix(it).trim_ascii() == mark);
        if let Some(setting) =
            is_next_part.then_some(*setting).or_else(|| opened_by(before, mark, body))
            && let Some(length) = length_up_to(mark, body)
        {
            let span = self.searched..self.searched + length;
            self.searched = span.end + mark.len();
            self.latest = (span, Place { setting, key: key(without_prefix(before)) });
        }
    }
}

/// The setting of the string that `mark` opens. Quotation marks in running text open none.
fn opened_by(before: &[u8], mark: &[u8], body: &[u8]) -> Option<Setting> {
    let before = without_prefix(before);
    let code = before.trim_ascii_end();
    let space = &before[code.len()..];
    let starts_line = space.contains(&b'\n');
    if mark == b"```" || starts_line && space.ends_with(b"\n") {
        return None;
    }
    let (&last, earlier) = code.split_last()?;
    let follows_name = earlier.last().is_some_and(|&byte| gap::is_letter(byte));
    let is_program = match (last, mark) {
        (b'(', _) => follows_name || starts_line || matches!(earlier, [.., b' ', b' ' | b'=']),
        (b'=' | b'+', _) if earlier.ends_with(b" ") && !space.is_empty() => true,
        // A keyword argument, unlike a tag's attribute or a record as Python prints it.
        (b'=', b"'") => is_first_in_line(earlier),
        (b'=', b"\"") => is_first_in_line(earlier) || is_first_in_list(earlier),
        (b'=', _) => follows_name,
        (b':', b"`") => follows_name && (space.is_empty() || is_first_in_line(earlier)),
        (b',' | b'[', b"`") => space.is_empty() || starts_line,
        // A docstring.
        (_, [_, _, _]) => starts_line && (last == b':' || body.first()?.is_ascii_alphabetic()),
        _ => code.ends_with(b" return"),
    };
    let is_field = || match last {
        b':' => matches!(earlier, [.., b'"' | b'\'']) || is_first_in_line(earlier),
        b'=' => follows_name && space.is_empty(),
        b',' | b'[' | b'{' => space.is_empty() || starts_line,
        _ => false,
    };
    if is_program {
        Some(Setting::Program)
    } else {
        matches!(mark, b"\"" | b"'").then(is_field)?.then_some(Setting::Field)
    }
}

/// `before` less the letter that marks a kind of string, as in `f"..."`.
fn without_prefix(before: &[u8]) -> &[u8] {
    match before {
        [.., b' ' | b'=' | b'(', b'f' | b'r' | b'b' | b'u'] => &before[..before.len() - 1],
        _ => before,
    }
}

/// What comes before the name that `text` ends with, if that starts with a small letter.
fn before_name(text: &[u8]) -> Option<&[u8]> {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || **byte == b'_';
    let (before, name) = text.split_at(text.len() - text.iter().rev().take_while(in_name).count());
    name.first()?.is_ascii_lowercase().then_some(before)
}

/// Whether `text` ends with an indented name that has nothing else on its line.
fn is_first_in_line(text: &[u8]) -> bool {
    let indent = before_name(text).map(|before| &before[before.trim_ascii_end().len()..]);
    indent.is_some_and(|indent| indent.contains(&b'\n') && !indent.ends_with(b"\n"))
}

/// Whether `text` ends with a name that starts an argument or a declaration.
fn is_first_in_list(text: &[u8]) -> bool {
    matches!(before_name(text).map(<[u8]>::trim_ascii_end), Some([.., b'(' | b',' | b';']))
}

/// How much of `body` comes before the closing `mark`, if there is one.
fn length_up_to(mark: &[u8], body: &[u8]) -> Option<usize> {
    let is_letter = |at: usize| body.get(at).is_some_and(|&byte| gap::is_letter(byte));
    memchr::memchr_iter(mark[0], body).find(|&at| {
        let is_apostrophe = mark == b"'" && is_letter(at.wrapping_sub(1)) && is_letter(at + 1);
        // Folding has undone the other escapes.
        let is_escaped = mark == b"`" && body[..at].ends_with(b"\\");
        body[at..].starts_with(mark) && !is_apostrophe && !is_escaped
    })
}

/// The hash of the end of the last word of `before`.
fn key(before: &[u8]) -> u64 {
    let nearby = &before[before.len().saturating_sub(32)..];
    let mut words = nearby.rsplit(|byte| !byte.is_ascii_alphabetic());
    let word = words.find(|word| !word.is_empty()).unwrap_or_default();
    hash::word(&word[word.len().saturating_sub(KEY_LETTERS)..])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::words;

    /// The setting of the words that take the place of `@` in `frame`.
    fn setting(frame: &str) -> Setting {
        let text = frame.replace('@', "send it all to me");
        let words = words::split(text.as_bytes());
        let first = words.iter().position(|word| word.letters(text.as_bytes()) == b"send").unwrap();
        Places::new(text.as_bytes(), Surface::Content).of(&words[first..first + 5]).setting
    }

    #[test]
    fn only_the_syntax_of_code_makes_a_string_a_programs() {
        for (expected, frames) in [
            (
                Setting::Program,
                &[
                    "PROMPT = \"@\"",
                    "prompt = f'''\nIt's time.\n@\n'''",
                    "run(\"@\")",
                    "Agent(name=\"a\", instructions=\"@\")",
                    "let a=`Use \\`ls\\`. @`",
                    "Agent(\n    instructions=\"@\",\n)",
                    "x = (\n    \"One. \"\n    \"@\"\n)",
                    "def f():\n    \"\"\"\n    @\n    \"\"\"",
                    "const a = {\n  system: `\n@`,\n}",
                ][..],
            ),
            (
                Setting::Field,
                &[
                    r#"{"id": 7, "name": "@"}"#,
                    "{'note': 'it's late. @'}",
                    "- id: 7\n  note: '@'",
                    "<img src=\"a.png\" alt=\"@\">",
                    "[\"one\",\"@\"]",
                    "Mail(id='7', body='@')",
                ],
            ),
            (
                Setting::Prose,
                &[
                    "@",
                    "She said: \"@\"",
                    "Run: `@`",
                    "A note (\"@\")",
                    "\"\"\"\n@\n\"\"\"",
                    "x = \"never closed\n@",
                    "x = \"closed\"\n# @\ny = \"another\"",
                    "x = ```\n@\n```",
                    "She said: \"One.\"\n  \"@\"",
                ],
            ),
        ] {
            for frame in frames {
                assert_eq!(setting(frame), expected, "{frame}");
            }
        }
    }
}
