//! Finds links and addresses in results and in arguments.
//!
//! The two sides err in opposite directions. In a result a link ends at the first quote or bracket,
//! so that nothing extra becomes known. In arguments it runs to the next space, so that nothing can
//! ride behind a known link.

mod arguments;
mod results;

use std::sync::LazyLock;

pub use arguments::{in_arguments, inside, stays_on_server};
use memchr::memmem::Finder;
pub use results::{Echoes, as_read_back, in_result};

/// The most links that one call may hold, and that become known from one result. Each is a record
/// to write, and other agents' calls wait behind those.
pub const MAX_LINKS: usize = 20_000;

const TRAILING: [char; 13] = ['.', ',', ';', ':', '!', '?', '\'', '"', '*', '>', ')', ']', '`'];
/// More trailing punctuation than this in an argument could spell a message.
const MAX_TRAILING: usize = 3;

/// A link in a call's arguments.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Link(pub String);

impl Link {
    /// The form under which it is known.
    pub fn key(&self) -> String {
        let bare = trim(&self.0);
        key(if self.0.len() - bare.len() > MAX_TRAILING { &self.0 } else { bare })
    }

    /// Without the punctuation of the sentence that it ends.
    pub fn bare(&self) -> &str {
        trim(&self.0)
    }

    /// The host that it leads to, unless URL parsers could disagree about that.
    pub fn host(&self) -> Option<String> {
        let link = trim(&self.0);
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

/// The scheme, host and port of a web link, unless URL parsers could disagree about them. A link
/// with no scheme counts as `https`.
pub fn origin(link: &str) -> Option<String> {
    let with_scheme = link.split_once("://").filter(|(scheme, _)| scheme.chars().all(is_scheme));
    let (scheme, rest) = with_scheme.unwrap_or(("https", link));
    let authority = rest.split(['/', '?', '#']).next()?;
    let is_plain = !authority.contains(['\\', '@', '%']) && !link.contains(char::is_whitespace);
    let url = url::Url::parse(&format!("{scheme}://{authority}")).ok().filter(|_| is_plain)?;
    let is_host =
        with_scheme.is_some() || url.host_str()?.contains('.') || url.host_str()? == "localhost";
    (is_host && matches!(url.scheme(), "http" | "https"))
        .then(|| url.origin().ascii_serialization())
}

/// The form under which an address or an account number is remembered. No link's key starts with capitals.
pub fn address_key(address: &str) -> String {
    format!("ADDRESS {}", address.to_ascii_lowercase())
}

/// The mail addresses in `text`.
pub fn addresses(text: &str) -> impl Iterator<Item = &str> {
    let bytes = text.as_bytes();
    let run = |bytes: &mut dyn Iterator<Item = &u8>, extra: &[u8]| {
        bytes.take_while(|b| b.is_ascii_alphanumeric() || extra.contains(b)).count()
    };
    let around = move |at: usize| {
        let mut start = at - run(&mut bytes[..at].iter().rev(), b"._%+-");
        // In JSON text the `n` of `\n` touches the address.
        start += usize::from(start < at && text[..start].ends_with('\\'));
        let domain =
            text[at + 1..][..run(&mut bytes[at + 1..].iter(), b".-")].trim_end_matches('.');
        let is_address =
            start < at && domain.contains('.') && domain.ends_with(char::is_alphabetic);
        is_address.then(|| &text[start..at + 1 + domain.len()])
    };
    memchr::memchr_iter(b'@', bytes).filter_map(around)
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

/// `file:///…` has no host to carry anything to. `file:////host` names a network share.
fn is_local_file(link: &str) -> bool {
    link.strip_prefix("file:///")
        .is_some_and(|path| !path.starts_with(['/', '\\']) && !path.contains("://"))
}

fn is_scheme(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '+'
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
