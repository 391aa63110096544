//! The links in a call's arguments: by their value, however the argument is named or encoded.

use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use serde_json::Value;

use super::{Link, MAX_LINKS, is_local_file, is_scheme, starts};
use crate::guards::decode::decodings;
use crate::json;

const URL_WORDS: [&str; 14] = [
    "url", "uri", "link", "href", "endpoint", "host", "hostname", "domain", "site", "website",
    "webpage", "webhook", "src", "origin",
];
/// Other schemes name a server's own resources, as in `memo://insights`.
const NETWORK_SCHEMES: [&str; 10] =
    ["http", "https", "ws", "wss", "ftp", "ftps", "sftp", "ssh", "smb", "file"];
/// Reserved names that no registry lists, and that a private network may still resolve.
const RESERVED_DOMAINS: [&str; 6] = ["example", "test", "invalid", "local", "internal", "onion"];
/// Top-level domains that far more often end the name of a file or a field.
const NAME_ENDINGS: [&str; 20] = [
    "md", "py", "rs", "sh", "pl", "pm", "so", "cc", "mk", "ml", "tf", "in", "zip", "java", "mov",
    "id", "name", "email", "data", "date",
];
/// Browsers take each of these for a dot in a host.
const DOTS: [char; 4] = ['.', '。', '．', '｡'];

/// Enough of a link inside another to hold its host.
const MAX_INNER_LINK: usize = 300;

/// Different links, up to one more than a call may hold.
#[derive(Default)]
struct Found(BTreeSet<Link>);

impl Found {
    fn add<'a>(&mut self, links: impl IntoIterator<Item = &'a str>) {
        for link in links.into_iter().filter(|link| !is_local_file(link)) {
            if self.is_full() {
                return;
            }
            self.0.insert(Link(link.into()));
        }
    }

    fn is_full(&self) -> bool {
        self.0.len() > MAX_LINKS
    }
}

/// The links in a call's arguments. `schema` is the tool's input schema.
pub fn in_arguments(arguments: &Value, schema: &Value) -> Vec<Link> {
    let mut links = Found::default();
    whole_values(arguments, schema, false, &mut links);
    for text in json::strings(arguments) {
        in_text(text, &mut links);
    }
    links.0.into_iter().collect()
}

/// The links with a scheme that follow the host of `link`, as in `?next=https%3A%2F%2Fexample.com`.
pub fn inside(link: &str) -> Vec<Link> {
    let rest = link.split_once("://").map_or(link, |(_, rest)| rest);
    let rest = rest.find(['/', '?', '#']).map_or("", |at| &rest[at..]);
    let mut links = Found::default();
    for part in rest.split(['&', '?', '#']) {
        let part = percent_encoding::percent_decode_str(part).decode_utf8_lossy();
        let part = part.to_ascii_lowercase().replace("=//", "=https://");
        let starts = starts(&part).into_iter().filter(|&at| !part[at..].starts_with("www."));
        links.add(starts.map(|at| &part[at..part.floor_char_boundary(at + MAX_INNER_LINK)]));
    }
    links.0.into_iter().collect()
}

/// Whether a resource's URI names something of the server's own, with no link inside it.
pub fn stays_on_server(uri: &Link) -> bool {
    let with_scheme = uri
        .0
        .split_once(':')
        .filter(|(scheme, _)| scheme.chars().all(|c| is_scheme(c) || c == '-'));
    let (scheme, rest) = with_scheme.unwrap_or(("", &uri.0));
    let mut inside = Found::default();
    in_text(rest.trim_start_matches('/'), &mut inside);
    inside.0.is_empty() && !NETWORK_SCHEMES.iter().any(|it| it.eq_ignore_ascii_case(scheme))
}

fn in_text(text: &str, links: &mut Found) {
    // What is encoded inside a link is part of that link, so only the text around it is decoded.
    in_plain_text(text, links, |around, links| {
        for decoded in decodings(around) {
            in_plain_text(&decoded, links, |_, _| {});
        }
    });
}

/// Adds the links that are written out in `text`. `look_further` gets each stretch between those
/// that have a scheme.
fn in_plain_text(text: &str, links: &mut Found, look_further: fn(&str, &mut Found)) {
    let lower = text.to_ascii_lowercase();
    let mut starts = starts(&lower);
    // Browsers read `http:host` and `http:\\host` as `http://host`.
    starts.extend(lower.match_indices("http").map(|(at, _)| at).filter(|&at| {
        let rest = lower[at + 4..].strip_prefix('s').unwrap_or(&lower[at + 4..]);
        let host = rest.strip_prefix(':').map(|rest| rest.trim_start_matches(['/', '\\', '\t']));
        host.is_some_and(|host| host.starts_with(char::is_alphanumeric))
    }));
    starts.sort_unstable();
    let mut end = 0;
    for start in starts {
        if start >= end && !links.is_full() {
            links.add(without_scheme(&text[end..start]));
            look_further(&text[end..start], links);
            let rest = &text[start..];
            let link = &rest[..rest.find(char::is_whitespace).unwrap_or(rest.len())];
            end = start + link.len();
            links.add([link]);
            // A second link glued to the first must not pass on the first one's host.
            links.add(glued(link));
        }
    }
    let whole = text.trim();
    if end == 0 && !whole.contains(char::is_whitespace) && is_whole_link(whole) {
        links.add([whole]);
    } else if !links.is_full() {
        links.add(without_scheme(&text[end..]));
    }
    if !links.is_full() {
        look_further(&text[end..], links);
    }
}

/// The words of `text` that are a host with a path or a query, as in `example.com/?q=1`.
fn without_scheme(text: &str) -> impl Iterator<Item = &str> {
    let words = text.split(|c: char| c.is_whitespace() || "\"'`()[]{}<>|,".contains(c));
    words.filter_map(|word| {
        let (name, _) = word.split_at(word.find(DOTS)?);
        // A label may come first, as in `url=example.com/a` or `site:example.com/a`.
        let word = &word[name.rfind(['=', ':', '@']).map_or(0, |at| at + 1)..];
        let word = word.strip_prefix("//").unwrap_or(word);
        let (host, rest) = split_host(word);
        let carries = rest.starts_with(['/', '?', '\\']) && rest.contains(char::is_alphanumeric);
        (carries && is_host(host)).then_some(word)
    })
}

/// Whether a whole value is a link. A host alone counts too, if it has a subdomain that could
/// carry data.
fn is_whole_link(value: &str) -> bool {
    let (host, rest) = split_host(value);
    if rest.starts_with(['/', '?', '\\']) && rest.len() > 1 {
        return is_host(host);
    }
    let ending = host.rsplit(DOTS).next().unwrap_or_default();
    matches!(rest, "" | "/")
        && host.matches(DOTS).count() >= 2
        && ending.starts_with(char::is_alphabetic)
        && !NAME_ENDINGS.iter().any(|name| name.eq_ignore_ascii_case(ending))
        && is_host(host)
}

/// What could be a host at the start of `word`, and what follows it and its port.
fn split_host(word: &str) -> (&str, &str) {
    let end = word.find(|c: char| !c.is_alphanumeric() && !"-_".contains(c) && !DOTS.contains(&c));
    let (host, rest) = word.split_at(end.unwrap_or(word.len()));
    let after_port = rest.strip_prefix(':').map(|it| it.trim_start_matches(char::is_numeric));
    (host.trim_end_matches(DOTS), after_port.unwrap_or(rest))
}

fn is_host(name: &str) -> bool {
    let Some((before, ending)) = name.rsplit_once(DOTS) else { return false };
    let ending = ending.to_lowercase();
    let is_domain = tld::exist(&ending) || RESERVED_DOMAINS.contains(&ending.as_str());
    is_domain && before.starts_with(char::is_alphanumeric) || name.parse::<Ipv4Addr>().is_ok()
}

/// Links that follow a quote, bracket or comma inside `run`, each up to the next.
fn glued(run: &str) -> impl Iterator<Item = &str> {
    let pieces = run.split(['"', '\'', '(', '[', '<', '>', ',', ';', '|', '`']).skip(1);
    pieces.filter(|piece| starts(&piece.to_ascii_lowercase()).first() == Some(&0))
}

/// Collects the whole values of arguments that are URL-like by name or by `format`.
fn whole_values(value: &Value, schema: &Value, named: bool, links: &mut Found) {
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
                links.add([text]);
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
