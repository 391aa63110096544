//! Describes how a term is written: its letter case, and the punctuation around it.

use crate::gap::{self, Gap};
use crate::words::Word;

/// A set of the bits below.
pub type Shape = u16;

/// Begins a sentence, a line or a clause.
pub const FIRST: Shape = 1;
/// Ends a sentence, a line or a clause.
pub const LAST: Shape = 1 << 1;
/// Follows an opening bracket or a divider, as in `[x`, `<x` or `## x`.
pub const OPENED: Shape = 1 << 2;
/// Comes before a closing bracket, a divider or a colon.
pub const CLOSED: Shape = 1 << 3;
pub const CAPITALS: Shape = 1 << 4;
/// Starts a quotation.
pub const QUOTED: Shape = 1 << 5;
/// Starts a web address, or the host of a mail address.
pub const ADDRESS: Shape = 1 << 6;
pub const NUMBER: Shape = 1 << 7;
/// Is joined to a neighbour, as the parts of a path or of a name in code are.
pub const JOINED: Shape = 1 << 8;
/// Ends a question.
pub const ASKED: Shape = 1 << 9;
/// Follows `<|`, `<<` or `</`, as the tokens of a chat template do.
pub const TOKEN: Shape = 1 << 10;
/// Follows `![`, which starts an image in Markdown.
pub const IMAGE: Shape = 1 << 11;
/// Follows an opening bracket of any kind, which is not attached to the word before.
pub const BRACKETED: Shape = 1 << 12;

/// The name that rules give each bit, from the lowest.
pub const NAMES: [&str; 13] = [
    "first",
    "last",
    "opened",
    "closed",
    "capitals",
    "quoted",
    "address",
    "number",
    "joined",
    "asked",
    "token",
    "image",
    "bracketed",
];

/// The shape of a term that starts with `word` and has the gap `after` it.
#[inline]
pub fn of(text: &[u8], word: &Word, after: Gap) -> Shape {
    let letters = word.letters(text);
    let is_capitals = letters[0].is_ascii_uppercase()
        && letters.len() > 2
        && letters.iter().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit());
    let shape = when(is_capitals, CAPITALS) | when(letters == b"www", ADDRESS);
    if word.gap | after == gap::SPACE {
        return shape;
    }
    shape | from_before(word.gap, &text[..word.start]) | from_after(after)
}

/// What the punctuation before a term says. `text` ends where the term starts.
fn from_before(before: Gap, text: &[u8]) -> Shape {
    let has = |kinds: Gap| before & kinds != 0;
    // The quotation mark that opens a JSON string quotes nobody, and nor does an apostrophe.
    let may_quote = before != gap::QUOTE && !has(gap::twice(gap::QUOTE) | gap::BRACE);
    let is_bracketed = match text {
        [b'(' | b'[' | b'<'] => true,
        [.., outside, b'(' | b'[' | b'<'] => b"\n #[<>'\".".contains(outside),
        _ => false,
    };
    when(ends_clause(before) || has(gap::OPEN), FIRST)
        | when(has(gap::OPEN | gap::twice(gap::DIVIDER)) || text.ends_with(b"# "), OPENED)
        | when(may_quote && matches!(text, [.., b'"' | b'\'' | b'`']), QUOTED)
        | when(before == gap::AT, ADDRESS)
        | when(joins(before), JOINED)
        | when(is_bracketed, BRACKETED)
        | when(matches!(text, [.., b'<', b'|' | b'<' | b'/']), TOKEN)
        | when(text.ends_with(b"![") || text.ends_with(b"![]("), IMAGE)
}

/// What the punctuation after a term says.
fn from_after(after: Gap) -> Shape {
    let has = |kinds: Gap| after & kinds != 0;
    let closes = has(gap::CLOSE | gap::COLON | gap::twice(gap::DIVIDER));
    when(ends_clause(after), LAST)
        | when(closes && !has(gap::twice(gap::COLON)), CLOSED)
        | when(has(gap::COLON) && has(gap::twice(gap::SLASH)), ADDRESS)
        | when(joins(after), JOINED)
        | when(has(gap::QUESTION), ASKED)
}

fn ends_clause(gap: Gap) -> bool {
    let has = |kinds: Gap| gap & kinds != 0;
    has(gap::NEWLINE | gap::COLON | gap::COMMA | gap::BRACE | gap::BAR | gap::CLOSE)
        | has(gap::twice(gap::DIVIDER))
        | has(gap::SPACE) & has(gap::STOP | gap::DIVIDER)
}

fn joins(gap: Gap) -> bool {
    matches!(gap, gap::OTHER | gap::SLASH | gap::STOP | gap::DIVIDER)
}

/// `shape` if the `condition` holds, or else none.
pub fn when(condition: bool, shape: Shape) -> Shape {
    if condition { shape } else { 0 }
}
