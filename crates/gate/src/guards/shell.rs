//! Reads a command line as a shell would, as far as that is possible without running it.

use std::borrow::Cow;

/// The words of `line`, without their quotes and escapes. An open quote runs to the end.
pub fn words(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), String::new(), None);
    let mut chars = line.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, quote) {
            ('\'' | '"', None) => quote = Some(c),
            (_, Some(open)) if c == open => quote = None,
            ('\\', None) => word.extend(chars.next().filter(|&escaped| escaped != '\n')),
            ('\\', Some('"')) => word.push(chars.next_if(|c| "\"\\$`".contains(*c)).unwrap_or(c)),
            (_, None) if c.is_whitespace() || ";|&<>()`".contains(c) => {
                words.extend((!word.is_empty()).then(|| std::mem::take(&mut word)));
            }
            _ => word.push(c),
        }
    }
    words.extend((!word.is_empty()).then_some(word));
    words
}

/// `word` with the value of a leading `~`, `$NAME`, `${NAME}`, `$env:NAME` or `%NAME%`.
pub fn expanded(word: &str) -> Cow<'_, str> {
    let (first, rest) = word.split_at(word.find(['/', '\\']).unwrap_or(word.len()));
    let variable = |start: &str, end: &str| first.strip_prefix(start)?.strip_suffix(end);
    let forms = [("${", "}"), ("$env:", ""), ("$", ""), ("%", "%")];
    let value = match forms.into_iter().find_map(|(start, end)| variable(start, end)) {
        Some(name) => std::env::var_os(name).map(Into::into),
        None if first.starts_with('~') => std::env::home_dir(),
        None => None,
    };
    value.map_or(word.into(), |value| format!("{}{rest}", value.display()).into())
}
