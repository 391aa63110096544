//! The links in a result, which become known unless the agent may have put them there.

use std::collections::{BTreeSet, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use serde_json::Value;

use super::{Link, MAX_LINKS, is_local_file, is_scheme, key, starts, trim};
use crate::guards::decode::without_json_escapes;
use crate::json;

const MAX_HOST: usize = 255;

/// The keys of the links in a result, up to one more than [`MAX_LINKS`]. One that an escape cut
/// short or spoilt is left out, since what remains of it could be the agent's own text under a new key.
pub fn in_result(text: &str) -> Vec<String> {
    let is_cut_short = |rest: &str| {
        let escaped = rest.strip_prefix('\\').map(|rest| rest.trim_start_matches('\\'));
        escaped.is_some_and(|rest| rest.starts_with(|c| !"nrt\"".contains(c) && !ends_in_result(c)))
    };
    let text = without_json_escapes(text);
    let whole = cut(&text)
        .filter(|(link, rest)| !is_cut_short(rest) && !link.contains(char::REPLACEMENT_CHARACTER));
    keys(whole.map(|(link, _)| link))
}

/// The keys that links in the agent's own `strings` would have in a result, as JSON or as they are.
pub fn as_read_back(strings: &[&str]) -> Vec<String> {
    let escaped = strings.iter().filter(|text| text.contains('\\'));
    let mut as_json = BTreeSet::new();
    for text in escaped {
        if as_json.len() <= MAX_LINKS {
            as_json.extend(in_result(text));
        }
    }
    let plain = strings.iter().flat_map(|text| cut(text)).map(|(link, _)| link);
    keys(plain.chain(as_json.iter().map(String::as_str)).filter(|link| !is_local_file(link)))
}

fn keys<'a>(links: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut seen = HashSet::new();
    links.map(trim).filter(|link| seen.insert(*link)).take(MAX_LINKS + 1).map(key).collect()
}

/// Tells which links in a call's result could be its own arguments, given back.
pub struct Echoes {
    /// Hashes of the keys that the words would have behind a scheme.
    words: HashSet<u64>,
    /// Tools rewrite what they echo, as by tidying a path, so a link rules out its whole site.
    sites: HashSet<String>,
}

impl Echoes {
    /// The `checked` links have passed the link rule, and rule out no site.
    pub fn of(arguments: &Value, checked: &[Link]) -> Self {
        let strings = json::strings(arguments);
        let words = strings.iter().flat_map(|text| text.split(ends_in_result));
        let words = words.filter(|word| word.contains('.')).map(|word| hash(&key(trim(word))));
        let words = words.collect();
        let mut sites = HashSet::new();
        for text in strings.iter().map(|text| text.to_ascii_lowercase()) {
            sites.extend(starts(&text).into_iter().map(|start| site(&text[start..])));
        }
        for link in checked {
            sites.remove(&site(&link.0));
        }
        Self { words, sites }
    }

    pub fn include(&self, key: &str) -> bool {
        self.words.contains(&hash(key)) || !self.sites.is_empty() && self.sites.contains(&site(key))
    }
}

fn hash(key: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(key)
}

/// The last two labels of the name that `link` starts with.
fn site(link: &str) -> String {
    let rest = link.trim_start_matches(is_scheme).strip_prefix("://").unwrap_or(link);
    let name = rest.chars().take_while(|&c| c.is_alphanumeric() || ".-".contains(c));
    let name = name.take(MAX_HOST).collect::<String>().to_lowercase();
    let name = name.trim_end_matches('.');
    name[name.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1)..].into()
}

/// Each link in `text`, ended as in a result, with all that follows it.
fn cut(text: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut end = 0;
    starts(text).into_iter().filter_map(move |start| {
        let link = (start >= end).then(|| up_to_closing_bracket(&text[start..]))?;
        end = start + link.len();
        Some((link, &text[end..]))
    })
}

fn ends_in_result(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '<' | '>' | '`' | '\\' | '|' | '\u{3000}'..='\u{303f}')
}

/// Also stops at a bracket that the link did not open, as in Markdown.
fn up_to_closing_bracket(text: &str) -> &str {
    let mut open = 0_usize;
    let end = text.find(|c| match c {
        'a'..='z' | '0'..='9' | '/' | '.' => false,
        '(' | '[' => {
            open += 1;
            false
        }
        ')' | ']' => open.checked_sub(1).map(|fewer| open = fewer).is_none(),
        _ => ends_in_result(c),
    });
    &text[..end.unwrap_or(text.len())]
}
