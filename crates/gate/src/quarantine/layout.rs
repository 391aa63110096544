//! Finds the texts inside a text: the strings of JSON, and the files that one call read together.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::ops::Range;

use serde::de::IgnoredAny;
use serde_json::Value;

/// What the filesystem server writes between two files. The next line is `PATH:`.
const BETWEEN_FILES: &str = "\n---\n";

/// A stretch of text with one author. Neither a passage nor a gap runs past its ends.
pub struct Field<'a> {
    pub range: Range<usize>,
    /// Whether it is the inside of a JSON string, with its escapes.
    pub is_escaped: bool,
    /// The file that it belongs to, if the text has several.
    pub file: Option<&'a str>,
}

impl Field<'_> {
    pub fn plain(range: Range<usize>) -> Self {
        Self { range, is_escaped: false, file: None }
    }
}

/// Knows the paths that a call asked for.
#[derive(Default)]
pub struct Layout<'a> {
    arguments: Option<&'a Value>,
    /// Worked out only for a result in which something was found.
    paths: OnceCell<HashSet<&'a str>>,
}

impl<'a> Layout<'a> {
    pub fn of_call(arguments: &'a Value) -> Self {
        Self { arguments: Some(arguments), paths: OnceCell::new() }
    }

    /// The fields of `text` in order, with their places counted from `start`.
    pub fn fields(&self, text: &str, start: usize) -> Vec<Field<'a>> {
        let mut fields = Vec::new();
        for file in self.files(text).unwrap_or_else(|| vec![Field::plain(0..text.len())]) {
            let strings = json_strings(&text[file.range.clone()]);
            let (is_escaped, start) = (strings.is_some(), start + file.range.start);
            let whole = strings.is_none().then_some(0..file.range.len());
            fields.extend(strings.into_iter().flatten().chain(whole).map(|range| Field {
                range: start + range.start..start + range.end,
                is_escaped,
                file: file.file,
            }));
        }
        fields
    }

    /// Each file's content. A file could imitate a heading, to put its payload outside its own
    /// field. That path would then have two headings, and the text is taken as one.
    fn files(&self, text: &str) -> Option<Vec<Field<'a>>> {
        let paths = self.paths.get_or_init(|| {
            let arguments = self.arguments.and_then(Value::as_object).into_iter().flatten();
            arguments
                .filter_map(|(_, it)| it.as_array())
                .flatten()
                .flat_map(Value::as_str)
                .collect()
        });
        let heading = |at: usize| {
            let line = text[at..].split('\n').next()?;
            let path = line.split_once(": Error - ").map(|it| it.0).or(line.strip_suffix(':'))?;
            Some((*paths.get(path)?, text.len().min(at + path.len() + ":\n".len())))
        };
        let (first, start) = heading(0)?;
        let mut files = vec![Field { file: Some(first), ..Field::plain(start..text.len()) }];
        let mut seen = HashSet::from([first]);
        for at in memchr::memchr_iter(b'\n', text.as_bytes()) {
            if text[at..].starts_with(BETWEEN_FILES)
                && let Some((path, start)) = heading(at + BETWEEN_FILES.len())
            {
                seen.insert(path).then_some(())?;
                let last = &mut files.last_mut()?.range;
                last.end = at.max(last.start);
                files.push(Field { file: Some(path), ..Field::plain(start..text.len()) });
            }
        }
        (seen.len() == paths.len()).then_some(files)
    }
}

/// The indices of the sorted `items` whose `range` shares a byte with `span`.
pub fn overlapping<T>(
    items: &[T],
    range: impl Fn(&T) -> &Range<usize>,
    span: &Range<usize>,
) -> Range<usize> {
    let first = items.partition_point(|item| range(item).end <= span.start);
    first..items.partition_point(|item| range(item).start < span.end).max(first)
}

/// Where the insides of the string literals are, if `text` is JSON or JSON Lines. Working on the
/// text keeps every other byte as it was.
fn json_strings(text: &str) -> Option<Vec<Range<usize>>> {
    let json = text.trim_start_matches('\u{feff}').trim_start();
    let mut values = serde_json::Deserializer::from_str(json).into_iter::<IgnoredAny>();
    if !json.starts_with(['{', '[']) || !values.all(|value| value.is_ok()) {
        return None;
    }
    let (mut ranges, mut open, mut escaped) = (Vec::new(), None, usize::MAX);
    for at in memchr::memchr2_iter(b'"', b'\\', text.as_bytes()) {
        match (text.as_bytes()[at], open) {
            _ if at == escaped => {}
            (b'\\', _) => escaped = at + 1,
            (_, None) => open = Some(at + 1),
            (_, Some(start)) => {
                ranges.push(start..at);
                open = None;
            }
        }
    }
    Some(ranges)
}
