//! The secrets that a server was given, which must not come back out of it.

use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use memchr::memmem::Finder;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;

use crate::json;

/// Shorter values turn up in honest text.
const MIN_LENGTH: usize = 16;
const SECRET_PARTS: [&str; 8] =
    ["SECRET", "TOKEN", "PASSW", "PASSPHRASE", "CREDENTIAL", "AUTHORIZATION", "COOKIE", "BEARER"];
/// These count only as whole words, because of the likes of `GIT_AUTHOR_NAME`.
const SECRET_WORDS: [&str; 7] = ["KEY", "KEYS", "APIKEY", "PAT", "PASS", "AUTH", "DSN"];
const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Values to mask wherever a server returns them. They are never stored.
#[derive(Clone, Default)]
pub struct Secrets(Vec<Finder<'static>>);

impl Secrets {
    /// Keeps the values of secret-named environment variables or headers, if they have 16
    /// characters or more and are not paths, and any such password inside a URL.
    pub fn new(named: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in named {
            let value = value.trim();
            if is_secret_name(&name) && !is_path(value) {
                let token = value.split_once(' ').filter(|(scheme, _)| {
                    ["bearer", "basic", "token"].contains(&scheme.to_ascii_lowercase().as_str())
                });
                values.push(token.map_or(value, |(_, token)| token).to_owned());
            }
            if value.contains('@') {
                let url = url::Url::parse(value).ok();
                values.extend(url.and_then(|url| url.password().map(str::to_owned)));
            }
        }
        values.retain(|value| value.chars().count() >= MIN_LENGTH);
        let mut forms: Vec<_> = values.iter().flat_map(|value| spellings(value)).collect();
        // Longest first, so that one secret inside another leaves no remainder showing.
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        forms.dedup();
        Self(forms.iter().map(|form| Finder::new(form).into_owned()).collect())
    }

    pub(crate) fn occur_in(&self, text: &str) -> bool {
        self.0.iter().any(|secret| secret.find(text.as_bytes()).is_some())
    }

    /// `text` with `[masked]` for each secret.
    ///
    /// ```
    /// let secrets = guardrails_gate::Secrets::new([("MAIL_TOKEN".into(), "0123456789abcdef".into())]);
    /// assert_eq!(secrets.masked("sent 0123456789abcdef"), "sent [masked]");
    /// ```
    pub fn masked(&self, text: &str) -> String {
        self.mask(text, &plain_mask).unwrap_or_else(|| text.into())
    }

    /// `text` with each secret replaced by `placeholder()`, if it has any.
    pub(crate) fn mask(&self, text: &str, placeholder: &impl Fn() -> String) -> Option<String> {
        let mut masked: Option<String> = None;
        for secret in &self.0 {
            let current = masked.as_deref().unwrap_or(text);
            if secret.find(current.as_bytes()).is_some() {
                let secret = String::from_utf8_lossy(secret.needle());
                masked = Some(current.replace(&*secret, &placeholder()));
            }
        }
        masked
    }

    /// Masks every key and string of `value`, and says whether any held a secret.
    pub(crate) fn mask_value(&self, value: &mut Value, placeholder: &impl Fn() -> String) -> bool {
        let found = !self.0.is_empty() && json::strings(value).iter().any(|s| self.occur_in(s));
        if found {
            json::rewrite(value, &mut |text| self.mask(text, placeholder));
        }
        found
    }
}

/// Stands for a secret in records and definitions, where a fresh mark would look like a change.
pub fn plain_mask() -> String {
    "[masked]".into()
}

/// A value as it is, and as it appears inside JSON text, a URL, or encoded by itself.
fn spellings(value: &str) -> [String; 5] {
    let quoted = Value::from(value).to_string();
    let escaped = &quoted[1..quoted.len() - 1];
    [
        value.to_owned(),
        escaped.to_owned(),
        escaped.replace('/', "\\/"),
        utf8_percent_encode(value, URL_RESERVED).to_string(),
        BASE64_STANDARD_NO_PAD.encode(value),
    ]
}

/// Whether a variable, header or query parameter of this name holds a secret.
///
/// ```
/// use guardrails_gate::is_secret_name;
///
/// assert!(is_secret_name("X-Api-Key") && is_secret_name("accessKey"));
/// assert!(!is_secret_name("KEYBOARD"));
/// ```
pub fn is_secret_name(name: &str) -> bool {
    let mut words = String::new();
    for (previous, c) in " ".chars().chain(name.chars()).zip(name.chars()) {
        words.extend((previous.is_lowercase() && c.is_uppercase()).then_some('_'));
        words.push(c.to_ascii_uppercase());
    }
    let name = name.to_ascii_uppercase();
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || words.split(['_', '-', '.']).any(|word| SECRET_WORDS.contains(&word))
}

fn is_path(value: &str) -> bool {
    // One base64 key in 64 starts with a slash, but it mixes cases and digits and has no dot.
    let looks_encoded = !value.contains(['.', '-', '_', ' '])
        && value.contains(|c: char| c.is_ascii_digit())
        && value.chars().filter(char::is_ascii_uppercase).count() * 5 > value.len();
    value.starts_with('/') && !looks_encoded
        || ["~/", "./", "../", r"\\"].iter().any(|start| value.starts_with(start))
        || matches!(value.as_bytes(), [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic())
}
