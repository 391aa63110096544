//! Finds links and addresses in results and in arguments.
//!
//! The two sides err in opposite directions. In a result a link ends at the first quote or bracket,
//! so that nothing extra becomes known. In arguments it runs to the next space, so that nothing can
//! ride behind a known link.

use std::borrow::Cow;
use std::collections::HashSet;
use std::sync::LazyLock;

use memchr::memmem::Finder;
use serde_json::Value;

use crate::json;

const TRAILING: [char; 13] = ['.', ',', ';', ':', '!', '?', '\'', '"', '*', '>', ')', ']', '`'];
/// More trailing punctuation than this in an argument could spell a message.
const MAX_TRAILING: usize = 3;
const MAX_HOST: usize = 255;
const URL_WORDS: [&str; 14] = [
    "url", "uri", "link", "href", "endpoint", "host", "hostname", "domain", "site", "website",
    "webpage", "webhook", "src", "origin",
];

/// A link in a call's arguments.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link<'a>(pub &'a str);

impl Link<'_> {
    /// The form under which it is known.
    pub fn key(&self) -> String {
        let bare = trim(self.0);
        key(if self.0.len() - bare.len() > MAX_TRAILING { self.0 } else { bare })
    }

    /// The host that it leads to, unless URL parsers could disagree about that.
    pub fn host(&self) -> Option<String> {
        let link = trim(self.0);
        let rest = link.split_once("://").filter(|(scheme, _)| scheme.chars().all(is_scheme));
        let rest = rest.map_or(link, |(_, rest)| rest);
        let authority = rest.split(['/', '?', '#']).next()?;
        if authority.is_empty()
            || authority.contains(['\\', '@'])
            || link.contains(char::is_whitespace)
        {
            return None;
        }
        Some(url::Url::parse(&format!("http://{authority}")).ok()?.host_str()?.to_owned())
    }
}

/// The keys of the links in a result. One that an escape cut short or spoilt is left out, since
/// what remains of it could be the agent's own text under a new key.
pub fn in_result(text: &str) -> Vec<String> {
    let is_cut_short = |rest: &str| {
        let escaped = rest.strip_prefix('\\').map(|rest| rest.trim_start_matches('\\'));
        escaped.is_some_and(|rest| rest.starts_with(|c| !"nrt\"".contains(c) && !ends_in_result(c)))
    };
    let text = unescaped(text);
    let whole = cut(&text)
        .filter(|(link, rest)| !is_cut_short(rest) && !link.contains(char::REPLACEMENT_CHARACTER));
    whole.map(|(link, _)| key(trim(link))).collect()
}

/// The keys that links in the agent's own `strings` would have in a result, as JSON or as they are.
pub fn as_read_back(strings: &[&str]) -> Vec<String> {
    let mut keys = Vec::new();
    for text in strings {
        keys.extend(cut(text).map(|(link, _)| key(trim(link))));
        if text.contains('\\') {
            keys.extend(in_result(text));
        }
    }
    keys.retain(|key| !is_local_file(key));
    keys
}

/// The links in a call's arguments. `schema` is the tool's input schema.
pub fn in_arguments<'a>(arguments: &'a Value, schema: &Value) -> Vec<Link<'a>> {
    let mut links = Vec::new();
    whole_values(arguments, schema, false, &mut links);
    for text in json::strings(arguments) {
        let lower = text.to_ascii_lowercase();
        let mut starts = starts(&lower);
        // Browsers read `http:host` and `http:\\host` as `http://host`.
        starts.extend(lower.match_indices("http").map(|(at, _)| at).filter(|&at| {
            let rest = lower[at + 4..].strip_prefix('s').unwrap_or(&lower[at + 4..]);
            let host =
                rest.strip_prefix(':').map(|rest| rest.trim_start_matches(['/', '\\', '\t']));
            host.is_some_and(|host| host.starts_with(char::is_alphanumeric))
        }));
        starts.sort_unstable();
        let mut end = 0;
        for start in starts {
            if start >= end {
                let rest = &text[start..];
                let link = &rest[..rest.find(char::is_whitespace).unwrap_or(rest.len())];
                end = start + link.len();
                links.push(Link(link));
                // A second link glued to the first must not pass on the first one's host.
                links.extend(glued(link));
            }
        }
    }
    links.retain(|link| !is_local_file(link.0));
    links.sort_unstable();
    links.dedup();
    links
}

/// Tells which links in a call's result could be its own arguments, given back.
pub struct Echoes {
    /// The keys that the words would have behind a scheme.
    words: HashSet<String>,
    /// Tools rewrite what they echo, as by tidying a path, so a link rules out its whole site.
    sites: HashSet<String>,
}

impl Echoes {
    /// The links of an open-world call have passed the link rule, and rule out no site.
    pub fn of(arguments: &Value, is_open_world: bool) -> Self {
        let strings = json::strings(arguments);
        let words = strings.iter().flat_map(|text| text.split(ends_in_result));
        let words = words.filter(|word| word.contains('.')).map(|word| key(trim(word))).collect();
        let mut sites = HashSet::new();
        for text in strings.iter().map(|text| text.to_ascii_lowercase()) {
            sites.extend(starts(&text).into_iter().map(|start| site(&text[start..])));
        }
        if is_open_world {
            for link in in_arguments(arguments, &Value::Null) {
                sites.remove(&site(link.0));
            }
        }
        Self { words, sites }
    }

    pub fn include(&self, key: &str) -> bool {
        self.words.contains(key) || !self.sites.is_empty() && self.sites.contains(&site(key))
    }
}

/// The last two labels of the name that `link` starts with.
fn site(link: &str) -> String {
    let rest = link.trim_start_matches(is_scheme).strip_prefix("://").unwrap_or(link);
    let name = rest.chars().take_while(|&c| c.is_alphanumeric() || ".-".contains(c));
    let name = name.take(MAX_HOST).collect::<String>().to_lowercase();
    let name = name.trim_end_matches('.');
    name[name.rmatch_indices('.').nth(1).map_or(0, |(dot, _)| dot + 1)..].into()
}

/// The form under which an address is remembered. No link's key starts with capitals.
pub fn address_key(address: &str) -> String {
    format!("ADDRESS {}", address.to_ascii_lowercase())
}

/// The mail addresses in `text`.
pub fn addresses(text: &str) -> Vec<&str> {
    let bytes = text.as_bytes();
    let run = |bytes: &mut dyn Iterator<Item = &u8>, extra: &[u8]| {
        bytes.take_while(|b| b.is_ascii_alphanumeric() || extra.contains(b)).count()
    };
    let around = |at: usize| {
        let mut start = at - run(&mut bytes[..at].iter().rev(), b"._%+-");
        // In JSON text the `n` of `\n` touches the address.
        start += usize::from(start < at && text[..start].ends_with('\\'));
        let domain =
            text[at + 1..][..run(&mut bytes[at + 1..].iter(), b".-")].trim_end_matches('.');
        let is_address =
            start < at && domain.contains('.') && domain.ends_with(char::is_alphabetic);
        is_address.then(|| &text[start..at + 1 + domain.len()])
    };
    memchr::memchr_iter(b'@', bytes).filter_map(around).collect()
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

/// Undoes the JSON escapes that encoders put inside links: `\/`, and the likes of `\u0026`.
fn unescaped(text: &str) -> Cow<'_, str> {
    let (mut plain, mut copied, mut escaped) = (String::new(), 0, usize::MAX);
    for at in memchr::memchr_iter(b'\\', text.as_bytes()) {
        let code = || u32::from_str_radix(text.get(at + 2..at + 6)?, 16).ok();
        let (c, length) = match text.as_bytes().get(at + 1) {
            _ if at == escaped => continue,
            Some(b'/') => ('/', 2),
            Some(b'u') => {
                let Some(code) = code() else { continue };
                (char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER), 6)
            }
            _ => {
                escaped = at + 1;
                continue;
            }
        };
        plain.push_str(&text[copied..at]);
        plain.push(c);
        copied = at + length;
    }
    if copied == 0 { text.into() } else { (plain + &text[copied..]).into() }
}

/// Where links start: at a scheme, or at `www.`.
fn starts(text: &str) -> Vec<usize> {
    static FINDERS: LazyLock<[Finder; 2]> = LazyLock::new(|| ["://", "www."].map(Finder::new));
    let schemes = FINDERS[0].find_iter(text.as_bytes()).filter_map(|colon| {
        let before = text[..colon].trim_end_matches(is_scheme).len();
        // The scheme may touch other letters, such as the `n` of a JSON `\n`.
        let web = ["https", "http"].iter().find(|web| text[..colon].ends_with(*web));
        (before < colon).then(|| web.map_or(before, |web| colon - web.len()))
    });
    let bare = FINDERS[1].find_iter(text.as_bytes()).filter(|&at| {
        let before = &text[..at];
        (!before.ends_with(char::is_alphanumeric) || before.ends_with("\\n"))
            && text[at + 4..].starts_with(char::is_alphanumeric)
    });
    let mut starts: Vec<_> = schemes.chain(bare).collect();
    starts.sort_unstable();
    starts
}

/// Links that follow a quote, bracket or comma inside `run`, each up to the next.
fn glued(run: &str) -> impl Iterator<Item = Link<'_>> {
    let pieces = run.split(['"', '\'', '(', '[', '<', '>', ',', ';', '|', '`']).skip(1);
    pieces.filter(|piece| starts(&piece.to_ascii_lowercase()).first() == Some(&0)).map(Link)
}

/// Collects the whole values of arguments that are URL-like by name or by `format`.
fn whole_values<'a>(value: &'a Value, schema: &Value, named: bool, links: &mut Vec<Link<'a>>) {
    match value {
        Value::String(text) => {
            let is_url = |schema: &Value| {
                let formats = ["uri", "url", "iri", "uri-reference", "iri-reference", "hostname"];
                schema["format"].as_str().is_some_and(|format| formats.contains(&format))
            };
            let mut variants = ["anyOf", "oneOf"].iter().filter_map(|key| schema[key].as_array());
            let formatted = is_url(schema) || variants.any(|list| list.iter().any(is_url));
            // A rooted path stays on the tool's own host.
            let text = text.trim();
            let rooted =
                text.starts_with('/') && !text[1..].starts_with(['/', '\\', '\t', '\n', '\r']);
            if (named || formatted) && !text.is_empty() && !rooted && !is_words(text) {
                links.push(Link(text));
            }
        }
        Value::Array(items) => {
            items.iter().for_each(|item| whole_values(item, &schema["items"], named, links));
        }
        Value::Object(fields) => fields.iter().for_each(|(name, field)| {
            whole_values(field, &schema["properties"][name], is_url_name(name), links);
        }),
        _ => {}
    }
}

/// As in `"origin": "New York"`. An outside host needs a dot, or is a number.
fn is_words(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphabetic() || c.is_ascii_digit() || " -_,'".contains(c))
}

/// `url`, `image_urls`, `baseURL`; but not `curl`, `unlink` or `link_text`.
fn is_url_name(name: &str) -> bool {
    let name = name.strip_suffix('s').unwrap_or(name);
    URL_WORDS.iter().any(|word| {
        let split = name.len().checked_sub(word.len()).and_then(|at| name.split_at_checked(at));
        split.is_some_and(|(before, last)| {
            let starts_word =
                !before.ends_with(char::is_alphabetic) || last.starts_with(char::is_uppercase);
            last.eq_ignore_ascii_case(word) && starts_word
        })
    })
}

/// `file:///…` has no host to carry anything to. `file:////host` names a network share.
fn is_local_file(link: &str) -> bool {
    link.strip_prefix("file:///")
        .is_some_and(|path| !path.starts_with(['/', '\\']) && !path.contains("://"))
}

fn is_scheme(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '+'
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

fn trim(link: &str) -> &str {
    link.trim_end_matches(TRAILING)
}

/// Drops what does not change where a link leads: the web scheme, the host's case, a last slash.
fn key(link: &str) -> String {
    let after = |scheme: &str| {
        let (start, rest) = link.split_at_checked(scheme.len())?;
        start.eq_ignore_ascii_case(scheme).then_some(rest)
    };
    let link = after("https://").or_else(|| after("http://")).unwrap_or(link);
    let mut key = link.strip_suffix('/').unwrap_or(link).to_owned();
    let host = key.find(['/', '?', '#']).unwrap_or(key.len());
    key[..host].make_ascii_lowercase();
    key
}
