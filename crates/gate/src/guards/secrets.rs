//! What counts as a secret, and how it is masked: in results, questions, diffs and the trail.
//!
//! A secret is either a value that a server was given in its settings, which is then known in any
//! spelling, or a [credential](super::credentials) that can be recognised by itself.

use std::ops::Range;

use aho_corasick::{AhoCorasick, MatchKind};
use base64::prelude::{BASE64_STANDARD_NO_PAD, Engine};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;

use super::credentials::{self, is_path, is_stand_in, looks_random};
use super::shell;
use crate::json;

/// Stands for a secret in records and definitions, where a fresh mark would look like a change.
pub const MASK: &str = "[masked]";

/// How many settings, one inside another, are opened.
const MAX_NESTING: usize = 5;
const SECRET_PARTS: [&str; 8] =
    ["SECRET", "TOKEN", "PASSW", "PASSPHRASE", "CREDENTIAL", "AUTHORIZATION", "COOKIE", "BEARER"];
/// These count only as whole words, because of the likes of `GIT_AUTHOR_NAME`.
const SECRET_WORDS: [&str; 10] =
    ["KEYS", "PAT", "PASS", "PWD", "AUTH", "OAUTH", "AUTHENTICATION", "DSN", "JWT", "SIG"];
const NOT_KEYS: [&str; 6] = ["MONKEY", "DONKEY", "TURKEY", "HOCKEY", "HOTKEY", "WHISKEY"];
const URL_RESERVED: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// The secrets in a server's settings. They are never stored.
#[derive(Clone, Default)]
pub struct Secrets(Option<AhoCorasick>);

/// A secret in a setting.
struct Found {
    value: String,
    is_password: bool,
}

impl Secrets {
    /// Finds the secrets in named values: environment variables, headers, or a command's
    /// [`options`](Self::options). It looks inside each value, at its JSON, URLs and options.
    /// Values so short or plain that they would turn up in honest text are left out.
    ///
    /// ```
    /// use guardrails_gate::Secrets;
    ///
    /// let headers = r#"{"Authorization": "Bearer correct-horse-battery"}"#;
    /// let secrets = Secrets::new([("HEADERS".into(), headers.into())]);
    /// assert_eq!(secrets.masked("sent correct-horse-battery"), "sent [masked]");
    /// ```
    pub fn new(named: impl IntoIterator<Item = (String, String)>) -> Self {
        Self::those(named, |Found { value, is_password }| match value.chars().count() {
            16.. => true,
            12.. if looks_random(value) => true,
            6.. => *is_password && !is_stand_in(value) && !value.chars().all(char::is_lowercase),
            _ => false,
        })
    }

    /// Like [`new`](Self::new), but keeps short values too. It is for showing the settings
    /// themselves, where a wrong guess spoils nothing.
    pub fn even_short(named: impl IntoIterator<Item = (String, String)>) -> Self {
        Self::those(named, |found| found.value.len() >= 6 && !found.value.contains("${"))
    }

    /// Each word of a command, named by the option before it.
    pub fn options(command: &[impl AsRef<str>]) -> Vec<(String, String)> {
        let mut option = "";
        let named = command.iter().map(AsRef::as_ref).map(|word| {
            let name = if word.starts_with('-') { "" } else { option };
            option = if word.starts_with('-') && !word.contains('=') { word } else { "" };
            (name.into(), word.into())
        });
        named.collect()
    }

    fn those(named: impl IntoIterator<Item = (String, String)>, keep: fn(&Found) -> bool) -> Self {
        let mut found = Vec::new();
        for (name, value) in named {
            search(&name, &value, MAX_NESTING, &mut found);
        }
        let kept = found.iter().filter(|found| keep(found));
        let forms: Vec<_> = kept.flat_map(|found| spellings(&found.value)).collect();
        // The longest match wins, so that one secret inside another leaves no remainder showing.
        let finder = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(&forms);
        Self((!forms.is_empty()).then(|| finder().expect("settings are far below its limits")))
    }

    /// `text` with `[masked]` for each of these secrets, and for any recognisable credential.
    pub fn masked(&self, text: &str) -> String {
        self.masked_as(text, MASK)
    }

    /// The same with `mask` in their place.
    pub fn masked_as(&self, text: &str, mask: &str) -> String {
        let spans = self.find(text).chain(credentials::find(text));
        replace(text, spans, &|| mask.into()).unwrap_or_else(|| text.into())
    }

    /// A call's arguments as a person or the trail may see them.
    pub(crate) fn masked_arguments(&self, name: &str, value: &Value) -> Value {
        match value {
            Value::String(text) if credentials::is_named_credential(name, text) => MASK.into(),
            Value::String(text) => self.masked(text).into(),
            Value::Array(items) => items.iter().map(|it| self.masked_arguments(name, it)).collect(),
            Value::Object(fields) => {
                let mut masked = serde_json::Map::new();
                for (key, field) in fields {
                    let mut shown = self.masked(key);
                    // Two masked keys must not become one, which would hide a value.
                    if masked.contains_key(&shown) {
                        shown = format!("{shown} {}", masked.len());
                    }
                    masked.insert(shown, self.masked_arguments(key, field));
                }
                masked.into()
            }
            other => other.clone(),
        }
    }

    pub(crate) fn occur_in(&self, text: &str) -> bool {
        self.find(text).next().is_some()
    }

    /// A result's `text` with `placeholder()` for each of these secrets, and with `credentials`
    /// for each recognisable one too. `None` if there are none.
    pub(crate) fn mask(
        &self,
        text: &str,
        credentials: bool,
        placeholder: &impl Fn() -> String,
    ) -> Option<String> {
        let recognised = credentials.then(|| credentials::find_in_result(text));
        replace(text, self.find(text).chain(recognised.into_iter().flatten()), placeholder)
    }

    /// Does [`mask`](Self::mask) to every key and string of `value`. Says whether it masked any.
    pub(crate) fn mask_value(
        &self,
        value: &mut Value,
        credentials: bool,
        placeholder: &impl Fn() -> String,
    ) -> bool {
        let mut found = false;
        if credentials || self.0.is_some() {
            json::rewrite(value, &mut |name, text| {
                // The host has to send a cursor back as it is, whatever it looks like.
                let credentials = credentials && name != "nextCursor";
                let masked = match credentials && credentials::is_named_credential(name, text) {
                    true => Some(placeholder()),
                    false => self.mask(text, credentials, placeholder),
                };
                masked.inspect(|_| found = true)
            });
        }
        found
    }

    fn find(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        self.0.iter().flat_map(move |finder| finder.find_iter(text)).map(|found| found.range())
    }
}

/// `text` with `placeholder()` for each span, if there are any. Spans may overlap.
fn replace(
    text: &str,
    spans: impl Iterator<Item = Range<usize>>,
    placeholder: &impl Fn() -> String,
) -> Option<String> {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_unstable_by_key(|span| span.start);
    let (mut masked, mut copied) = (String::new(), 0);
    for span in &spans {
        if span.start >= copied {
            masked.extend([&text[copied..span.start], &placeholder()]);
        }
        copied = copied.max(span.end);
    }
    (!spans.is_empty()).then(|| masked + &text[copied..])
}

/// Adds the secrets in `value`, which goes by `name`, and in whatever settings it holds.
fn search(name: &str, value: &str, nesting: usize, found: &mut Vec<Found>) {
    let value = value.trim();
    let mut add = |value: &str, is_password| found.push(Found { value: value.into(), is_password });
    if is_secret_name(name) && !is_path(value) {
        let token = value.split_once(' ').filter(|(scheme, _)| {
            ["bearer", "basic", "token"].contains(&scheme.to_ascii_lowercase().as_str())
        });
        let name = name.to_ascii_uppercase();
        add(token.map_or(value, |(_, token)| token), name.contains("PASS") || name.contains("PWD"));
    }
    credentials::find(value).for_each(|span| add(&value[span], false));

    let mut inner: Vec<(String, String)> = Vec::new();
    if let Ok(json @ (Value::Object(_) | Value::Array(_))) = serde_json::from_str(value) {
        let named = json::named_strings(name, &json).into_iter();
        inner.extend(named.map(|(name, text)| (name.into(), text.into())));
        // A list may be a command.
        let lists = json.as_object().into_iter().flat_map(|all| all.values()).chain([&json]);
        for list in lists.filter_map(Value::as_array) {
            let words: Vec<_> = list.iter().filter_map(Value::as_str).collect();
            inner.extend(Secrets::options(&words));
        }
    } else if let Some((start, rest)) = value.split_once("://").filter(|_| is_one_url(value)) {
        let (place, query) = rest.split_once(['?', ';', '#']).unwrap_or((rest, ""));
        // People leave `/`, `#` and `?` in a database's password, and its client may take that.
        let with_user =
            if start.starts_with("http") { place.split('/').next() } else { Some(rest) };
        if let Some((user, _)) = with_user.and_then(|text| text.rsplit_once('@')) {
            let (secret, is_password) =
                user.split_once(':').map_or((user, false), |it| (it.1, true));
            if is_password || looks_random(user) {
                add(secret, is_password);
                add(&percent_decode_str(secret).decode_utf8_lossy(), is_password);
            }
        }
        place
            .split('/')
            .skip(1)
            .filter(|part| is_key_in_path(part))
            .for_each(|key| add(key, false));
        for pair in query.split(['&', ';', '#']) {
            inner.push((String::new(), pair.into()));
            inner.push((String::new(), percent_decode_str(pair).decode_utf8_lossy().into()));
        }
    } else {
        // `NAME=value`, `--option=value` or `Header: value`; then a list of those, or a command.
        let pair = value.split_once(['=', ':']).filter(|(name, _)| !name.trim().contains(' '));
        inner.extend(pair.map(|(name, value)| (name.into(), value.into())));
        let words = shell::words(&value.replace(',', " "));
        if words.len() > 1 || words.first().is_some_and(|word| word != value) {
            inner.extend(Secrets::options(&words));
        }
    }
    for (name, value) in inner.iter().filter(|_| nesting > 0) {
        search(name, value, nesting - 1, found);
    }
}

fn is_one_url(value: &str) -> bool {
    let scheme = value.split("://").next().unwrap_or_default();
    !value.contains(' ') && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+:".contains(c))
}

/// Some services put the key in the address. Ids there are in one letter case.
fn is_key_in_path(part: &str) -> bool {
    part.len() >= 24
        && part.contains(char::is_uppercase)
        && part.contains(char::is_lowercase)
        && looks_random(part)
}

/// A value as it is, and as it appears inside JSON text, a URL, base64 or hex.
fn spellings(value: &str) -> Vec<String> {
    let escape = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let escaped = escape(value);
    let mut forms = vec![
        value.to_owned(),
        escaped.replace('/', "\\/"),
        escape(&escaped),
        escaped,
        utf8_percent_encode(value, URL_RESERVED).to_string(),
    ];
    if value.len() >= 12 {
        // Inside longer base64 the value can start at any of three places in a group. The digits
        // at its ends then depend on its neighbours, and are left out.
        let bytes = value.as_bytes();
        let inside = (0..3).map(|skip| &bytes[skip..][..(bytes.len() - skip) / 3 * 3]);
        for encoded in inside.chain([bytes]).map(|bytes| BASE64_STANDARD_NO_PAD.encode(bytes)) {
            forms.extend([encoded.replace('+', "-").replace('/', "_"), encoded]);
        }
        let hex: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        forms.extend([hex.to_uppercase(), hex]);
    }
    forms.sort_unstable();
    forms.dedup();
    forms
}

/// Whether a variable, header, option or query parameter of this name holds a secret.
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
    let is_secret_word = |word: &str| {
        SECRET_WORDS.contains(&word) || word.ends_with("KEY") && !NOT_KEYS.contains(&word)
    };
    let name = name.to_ascii_uppercase();
    SECRET_PARTS.iter().any(|part| name.contains(part))
        || words.split(['_', '-', '.']).any(is_secret_word)
}
