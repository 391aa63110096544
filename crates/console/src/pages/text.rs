//! Others' text on a page: nothing in it hides, and nothing changes places with its neighbour.

use guardrails_gate::ledger::{Field, FieldValue, Passage};
use guardrails_gate::{visible, visible_lines};
use maud::{Markup, html};

use super::parts;

/// A value or a sentence, on one line.
pub fn line(text: &str) -> Markup {
    isolated(&visible(text))
}

/// The same for a name in code. One that may not fit a phone's line can break after each word.
pub fn name(text: &str) -> Markup {
    match text.len() {
        ..=24 => line(text),
        _ => html! { @for word in text.split_inclusive('_') { (line(word)) wbr; } },
    }
}

fn lines(text: &str) -> Markup {
    isolated(&visible_lines(text))
}

/// Sets each run of right-to-left words apart. Otherwise a browser would draw the slashes, colons and
/// numbers around them from right to left too, and a path or a pair would read backwards.
fn isolated(mut text: &str) -> Markup {
    let mut pieces = Vec::new();
    while let Some(start) = text.find(is_right_to_left) {
        let end = start + run_length(&text[start..]);
        pieces.push((&text[..start], &text[start..end]));
        text = &text[end..];
    }
    html! { @for (before, run) in pieces { (before) bdi { (run) } } (text) }
}

fn is_right_to_left(c: char) -> bool {
    matches!(c, '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' | '\u{10800}'..='\u{10fff}' | '\u{1e800}'..='\u{1efff}')
}

/// How many bytes at the start of `text` are right-to-left words with only a sentence's punctuation
/// between them.
fn run_length(text: &str) -> usize {
    let (mut end, mut chars) = (0, text.char_indices().peekable());
    while let Some((at, c)) = chars.next() {
        let ends_clause = ".,!?;".contains(c) && chars.peek().is_some_and(|(_, next)| *next == ' ');
        if is_right_to_left(c) {
            end = at + c.len_utf8();
        } else if !ends_clause && !c.is_ascii_digit() && !" -_'\u{200c}\u{200d}".contains(c) {
            break;
        }
    }
    end
}

/// A box that grows with its text. It states the size, since a very long text still scrolls.
fn text_box(title: &str, size: &str, content: Markup) -> Markup {
    html! {
        section {
            h3 { span { (line(title)) } small { (size) } }
            // The parser drops a line feed that comes straight after `<pre>`.
            pre tabindex="0" role="group" aria-label=(visible(title)) { code { (content) } }
        }
    }
}

pub fn counted(count: usize, unit: &str) -> String {
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn size(text: &str) -> String {
    format!(
        "{}, {}",
        counted(text.lines().count(), "line"),
        counted(text.chars().count(), "character")
    )
}

pub fn plain(title: &str, text: &str) -> Markup {
    text_box(title, &size(text), lines(text))
}

/// Text in parts, each with whether it is suspicious.
pub fn marked(title: &str, parts: &[(impl AsRef<str>, bool)]) -> Markup {
    let content = html! {
        @for (text, is_marked) in parts {
            @if *is_marked { mark { (lines(text.as_ref())) } } @else { (lines(text.as_ref())) }
        }
    };
    text_box(
        title,
        &size(&parts.iter().map(|(text, _)| text.as_ref()).collect::<String>()),
        content,
    )
}

/// What each of the `marked` texts says, if it is in disguise.
pub fn decoded<'a>(marked: impl IntoIterator<Item = &'a str>) -> Markup {
    let decoded: Vec<_> = marked.into_iter().filter_map(guardrails_scan::reveal).collect();
    html! { @if !decoded.is_empty() { (plain("Decoded", &decoded.join("\n"))) } }
}

/// A passage that was read from `source`, and where it was.
pub fn passage(title: &str, source: &str, passage: &Passage) -> Markup {
    html! {
        (marked(title, &passage.parts()))
        p.place { (parts::verdict(passage.verdict)) " From " (line(source)) ", at " (line(&passage.place())) }
        (decoded([passage.marked.as_str()]))
    }
}

/// A call's arguments: the short ones as a list, and then a box for each text or change.
pub fn fields(fields: &[Field]) -> Markup {
    let short = fields.iter().filter_map(|it| match &it.value {
        FieldValue::Line(value) => Some((&it.name, value)),
        _ => None,
    });
    let mut short = short.peekable();
    html! {
        @if short.peek().is_some() {
            section {
                h3 { "With" }
                dl.fields { @for (name, value) in short { dt { (line(name)) } dd { (line(value)) } } }
            }
        }
        @for Field { name, value } in fields {
            @match value {
                FieldValue::Line(_) => {}
                FieldValue::Text(text) => (plain(name, text)),
                FieldValue::Change(change) => (diff(name, change, &[])),
            }
        }
    }
}

/// A diff of tools' definitions. Those are JSON, so none of their lines can pass for a heading.
pub fn definitions(title: &str, diffs: &str, suspicious: &[&str]) -> Markup {
    let lines = diffs.lines().filter(|line| !line.starts_with("--- "));
    let lines: Vec<_> = lines
        .map(|line| line.strip_prefix("+++ ").map_or(line.into(), |name| format!("# {name}")))
        .collect();
    diff(title, &lines.join("\n"), suspicious)
}

/// A unified diff. `suspicious` are sentences to mark in it, where they stand as JSON.
fn diff(title: &str, diff: &str, suspicious: &[&str]) -> Markup {
    let diff = visible_lines(diff);
    let all: Vec<_> = diff.lines().collect();
    let signed = |lines: &[&str], sign| lines.iter().take_while(|it| it.starts_with(sign)).count();
    let mut rows = Vec::new();
    let mut rest = &all[..];
    while let Some(first) = rest.first() {
        let (removed, after) = rest.split_at(signed(rest, '-'));
        let added = &after[..signed(after, '+')];
        let is_pair = removed.len() == added.len();
        for (at, row) in removed.iter().enumerate() {
            rows.push(html! { del.line { (changed(row, is_pair.then(|| added[at]), &[])) } });
        }
        for (at, row) in added.iter().enumerate() {
            rows.push(
                html! { ins.line { (changed(row, is_pair.then(|| removed[at]), suspicious)) } },
            );
        }
        if removed.is_empty() && added.is_empty() {
            rows.push(html! { span.line.hunk[!first.starts_with(' ')] { (changed(first, None, suspicious)) } });
        }
        rest = &rest[(removed.len() + added.len()).max(1)..];
    }
    let count = |sign| all.iter().filter(|it| it.starts_with(sign)).count();
    let size = format!("{} removed, {} added", counted(count('-'), "line"), count('+'));
    text_box(title, &size, html! { @for row in rows { (row) } })
}

/// A diff's `row`, with its suspicious sentences marked, or else the words in which it differs from
/// its `counterpart`.
fn changed(row: &str, counterpart: Option<&str>, suspicious: &[&str]) -> Markup {
    let place = |sentence: &&str| {
        let json = serde_json::Value::from(*sentence).to_string();
        let shown = visible(&json[1..json.len() - 1]);
        row.find(&*shown).map(|at| at..at + shown.len())
    };
    let places: Vec<_> = suspicious.iter().filter_map(place).collect();
    if let Some((start, end)) =
        places.iter().map(|it| it.start).min().zip(places.iter().map(|it| it.end).max())
    {
        return html! { (isolated(&row[..start])) mark { (isolated(&row[start..end])) } (isolated(&row[end..])) };
    }
    let Some(other) = counterpart else { return isolated(row) };
    let words = |text| <str>::split_inclusive(text, |c: char| !c.is_alphanumeric());
    let alike = |(ours, theirs): (&str, &str)| (ours == theirs).then_some(ours.len());
    let lead: usize = words(&row[1..]).zip(words(&other[1..])).map_while(alike).sum();
    let (start, rest) = row.split_at(1 + lead);
    let tail: usize = words(rest).rev().zip(words(&other[1 + lead..]).rev()).map_while(alike).sum();
    let (middle, end) = rest.split_at(rest.len() - tail);
    html! { (isolated(start)) b { (isolated(middle)) } (isolated(end)) }
}
