//! Credentials that can be recognised in any text: by their shape, or by the name before them.

use std::ops::Range;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};

use super::decode::is_base64;

/// How a credential goes on from the letters that it is found by.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// At least this many letters and digits.
    Plain(usize),
    /// The same, and perhaps `-` and `_`.
    Dashed(usize),
    AwsKeyId,
    WebToken,
    PrivateKey,
    UrlPassword,
    /// The value of an `Authorization` header.
    Authorization,
    /// The letters are part of a name, as in `DB_PASSWORD=…`.
    Named,
}

/// Names lack their first letter, which may have either case.
const STARTS: &[(&[&str], Shape)] = &[
    (&["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "npm_", "hf_", "gsk_", "ntn_"], Shape::Plain(30)),
    (&["github_pat_", "pypi-AgE", "sntry"], Shape::Dashed(30)),
    (&["glpat-", "sk-ant-", "sk-proj-", "sk-svcacct-", "sk-or-", "GOCSPX-"], Shape::Dashed(20)),
    (&["xoxa-", "xoxb-", "xoxe-", "xoxp-", "xoxr-", "xoxs-", "xapp-"], Shape::Dashed(10)),
    (&["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], Shape::Plain(16)),
    (&["sk-", "grk_", "lin_api_", "shpat_", "dop_v1_", "sbp_"], Shape::Plain(32)),
    (&["AIza"], Shape::Dashed(35)),
    (&["AKIA", "ASIA"], Shape::AwsKeyId),
    (&["eyJ"], Shape::WebToken),
    (&["-----BEGIN "], Shape::PrivateKey),
    (&["://"], Shape::UrlPassword),
    (&["earer ", "asic "], Shape::Authorization),
    (&["ecret", "ECRET", "oken", "OKEN", "assw", "ASSW", "_KEY", "_key", "iKey"], Shape::Named),
    (&["-Key", "-key", "ikey", "IKEY", "tKey"], Shape::Named),
];

static FINDER: LazyLock<(AhoCorasick, Vec<Shape>)> = LazyLock::new(|| {
    let all = STARTS.iter().flat_map(|(starts, shape)| starts.iter().map(move |s| (s, shape)));
    let (starts, shapes): (Vec<&str>, Vec<Shape>) = all.unzip();
    let finder = AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(starts);
    (finder.expect("the table is small"), shapes)
});

/// Nothing shorter holds a credential.
const SHORTEST: usize = 12;
/// How far to look around a find, which bounds the work for each.
const NEARBY: usize = 256;
/// What manuals and test set-ups write where a password goes.
const STAND_INS: [&str; 12] = [
    "password",
    "pass",
    "passwd",
    "pwd",
    "secret",
    "changeme",
    "postgres",
    "example",
    "test",
    "mypassword",
    "yourpassword",
    "your_password",
];

/// Where the credentials in `text` are, in order.
pub fn find(text: &str) -> impl Iterator<Item = Range<usize>> {
    shapes_in(text).map(|(span, _)| span)
}

/// The same for a result, in which a wrong guess would spoil the data. It leaves out what is part
/// of a long run of base64, and what signs a link, since the link is there to be used.
pub fn find_in_result(text: &str) -> impl Iterator<Item = Range<usize>> {
    let spans = shapes_in(text).filter(|(span, shape)| {
        let bytes = text.as_bytes();
        let before = &bytes[span.start.saturating_sub(8 * NEARBY)..span.start];
        let word = before.rsplit(|byte| !byte.is_ascii_graphic() || b"\"'<".contains(byte)).next();
        let is_in_link = word.is_some_and(|word| memchr::memmem::find(word, b"://").is_some());
        let glued = run(bytes[..span.start].iter().rev().take(NEARBY), is_base64)
            + run(bytes[span.end..].iter().take(NEARBY), is_base64);
        match shape {
            Shape::AwsKeyId | Shape::WebToken if is_in_link => false,
            Shape::Named => !is_in_link || !before.ends_with(b"Token="),
            Shape::Plain(_) | Shape::Dashed(_) | Shape::AwsKeyId => glued < NEARBY / 4,
            _ => true,
        }
    });
    spans.map(|(span, _)| span)
}

fn shapes_in(text: &str) -> impl Iterator<Item = (Range<usize>, Shape)> {
    let mut from = if text.len() < SHORTEST { text.len() } else { 0 };
    std::iter::from_fn(move || {
        while from < text.len() {
            let (finder, shapes) = &*FINDER;
            let found = finder.find(aho_corasick::Input::new(text).range(from..))?;
            let shape = shapes[found.pattern()];
            match shape.extent(text, found.range()) {
                Ok(span) => {
                    from = span.end;
                    return Some((span, shape));
                }
                Err(checked) => from = checked.max(found.start() + 1),
            }
        }
        None
    })
}

impl Shape {
    /// The credential that has its first letters at `found`. If there is none, the error says up to
    /// where the text need not be searched again.
    fn extent(self, text: &str, found: Range<usize>) -> Result<Range<usize>, usize> {
        let (before, after) = (&text.as_bytes()[..found.start], &text.as_bytes()[found.end..]);
        let touches_word = before.last().is_some_and(u8::is_ascii_alphanumeric);
        let token = |length: usize| found.start..found.end + length;
        let span = match self {
            Self::Plain(shortest) | Self::Dashed(shortest) => {
                let has_dashes = self == Self::Dashed(shortest);
                let length = run(after, |b| b.is_ascii_alphanumeric() || has_dashes && is_dash(b));
                let body = &after[..length];
                // `task-` before a hex id is no `sk-` key, and `npm_` before words is a name.
                let is_word_ending =
                    touches_word && found.len() <= 3 && !body.iter().any(u8::is_ascii_uppercase);
                (length >= shortest && !is_word_ending).then(|| token(length))
            }
            Self::AwsKeyId => {
                let length = run(after.iter().take(17), |b| matches!(b, b'A'..=b'Z' | b'0'..=b'9'));
                let has_digit = after[..length].iter().any(u8::is_ascii_digit);
                let stands_alone = length == 16 && !touches_word && &text[found.clone()] == "AKIA";
                (length >= 16 && (has_digit || stands_alone)).then(|| token(16))
            }
            Self::WebToken => {
                let length = run(after, |b| b.is_ascii_alphanumeric() || is_dash(b) || b == b'.');
                let whole = text[token(length)].trim_end_matches('.');
                let signed = whole.split_once(".eyJ").and_then(|(_, rest)| rest.split_once('.'));
                if signed.is_none_or(|(claims, signature)| claims.len().min(signature.len()) < 8) {
                    // Going back a little keeps the time linear and still finds a token at the end.
                    return Err((found.end + length).saturating_sub(NEARBY));
                }
                Some(found.start..found.start + whole.len())
            }
            Self::PrivateKey => private_key(&text[found.end..]).map(token),
            Self::UrlPassword => url_password(text, found.end),
            Self::Authorization => {
                let length =
                    run(after.iter().take(16 * NEARBY), |b| is_base64(b) || b"=.".contains(&b));
                let value = text[found.end..][..length].trim_end_matches('.');
                let is_header = matches!(before.last(), Some(b'B' | b'b'));
                (is_header && value.len() >= 16 && looks_random(value))
                    .then(|| found.end..found.end + value.len())
            }
            Self::Named => named_value(text, found),
        };
        span.ok_or(0)
    }
}

/// The length of the rest of a PEM block, if it is a private key and has a body.
fn private_key(rest: &str) -> Option<usize> {
    let (label, body) = rest.split_once("-----")?;
    if label.len() > 40 || !label.contains("PRIVATE KEY") {
        return None;
    }
    let is_key_text = |text: &str, shortest: usize| {
        text.as_bytes().split(|&b| !is_base64(b) || is_dash(b)).any(|run| run.len() >= shortest)
    };
    // With its end in sight, whatever is between counts, such as the numbers of the lines.
    if let Some((inside, after)) = body.split_once("-----")
        && let Some(after) = after.strip_prefix("END ").and_then(|it| it.strip_prefix(label))
        && is_key_text(inside, 40)
    {
        return Some(rest.len() - after.trim_start_matches('-').len());
    }
    let length =
        run(body.as_bytes(), |b| is_base64(b) && !is_dash(b) || b"=\\ \t\r\n".contains(&b));
    let inside = body[..length].trim_end();
    is_key_text(inside, 12).then(|| rest.len() - body.len() + inside.len())
}

/// The password in the `user:password@host` that begins at `start`.
fn url_password(text: &str, start: usize) -> Option<Range<usize>> {
    let in_authority = |b: u8| b.is_ascii_graphic() && !b"/?#\"'<>\\`".contains(&b);
    let length = run(text.as_bytes()[start..].iter().take(NEARBY), in_authority);
    let (user, password) = text[start..][..length].rsplit_once('@')?.0.split_once(':')?;
    let is_port = password.split([',', ';', ')', '|']).next()?.parse::<u16>().is_ok();
    let start = start + user.len() + 1;
    (password != user && !is_port && !is_stand_in(password)).then(|| start..start + password.len())
}

/// Whether `password` only shows where one goes.
pub fn is_stand_in(password: &str) -> bool {
    password.len() < 4
        || password.starts_with(['$', '{', '[', '*', '%']) && !looks_random(password)
        || password.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'_' | b'x' | b'.'))
        || STAND_INS.iter().any(|word| word.eq_ignore_ascii_case(password))
}

/// The value in `NAME=value`, `name: value` or `"name": "value"`, where `found` is in the name.
fn named_value(text: &str, found: Range<usize>) -> Option<Range<usize>> {
    let bytes = text.as_bytes();
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || is_dash(byte);
    let end = found.end + run(bytes[found.end..].iter().take(40), in_name);
    let gap = run(bytes[end..].iter().take(12), |byte| b"\"'\\ =:".contains(&byte));
    let start = found.start - run(bytes[..found.start].iter().rev().take(40), in_name);
    let (name, gap) = (&text[start..end], &text[end..end + gap]);
    let is_assigned = gap.contains(['=', ':']) || name.starts_with("--") && gap == " ";
    if !is_assigned {
        return None;
    }
    let start = end + gap.len();
    let length = run(bytes[start..].iter().take(16 * NEARBY), is_inert);
    let value = text[start..][..length].trim_end_matches('.');
    let is_code = matches!(bytes.get(start + length), Some(b'(' | b'[' | b':'));
    (!is_code && is_named_credential(name, value)).then(|| start..start + value.len())
}

/// Whether `value` is a credential, given that it goes by `name` in text or in arguments. Unlike in
/// a server's settings, names such as `key` and `page_token` are common there and mean no secret.
pub fn is_named_credential(name: &str, value: &str) -> bool {
    if value.len() < SHORTEST || !value.bytes().all(is_inert) || !looks_random(value) {
        return false;
    }
    let is_variable = !name.contains(char::is_lowercase);
    let name = name.to_ascii_lowercase().replace(['_', '-'], "");
    let ends_after = |end: &str, kinds: &[&str]| {
        name.strip_suffix(end).is_some_and(|kind| kinds.iter().any(|it| kind.ends_with(it)))
    };
    let is_harmless = ends_after("token", &["page", "next"]) || ends_after("key", &["public"]);
    let is_secret = ["secret", "password", "passwd"].iter().any(|end| name.ends_with(end))
        || ends_after("token", &["access", "refresh", "auth", "api", "bot", "bearer", "private"])
        || ends_after("key", &["api", "access", "secret", "private", "account", "license"])
        || is_variable && ends_after("token", &[""])
        || is_variable && ends_after("key", &["master", "encryption", "signing", "role", "app"]);
    is_secret && !is_harmless && !is_path(value)
}

/// Whether letters and digits are mixed as they are not in a name from source code.
pub fn looks_random(value: &str) -> bool {
    let bytes = value.as_bytes();
    let changes = bytes.windows(2).filter(|pair| {
        pair.iter().all(u8::is_ascii_alphanumeric)
            && pair[0].is_ascii_digit() != pair[1].is_ascii_digit()
    });
    let digits = bytes.iter().filter(|byte| byte.is_ascii_digit()).count();
    changes.count() >= 3
        || digits >= 2 && value.contains(char::is_alphabetic) && !value.contains(['_', '.'])
}

/// No shell or language acts on these, so masking them cannot hide what a command does.
fn is_inert(byte: u8) -> bool {
    is_base64(byte) || b"=.!#%*~^".contains(&byte)
}

fn is_dash(byte: u8) -> bool {
    matches!(byte, b'-' | b'_')
}

/// How many of `bytes`, from the first, pass `test`.
fn run<'a>(bytes: impl IntoIterator<Item = &'a u8>, test: impl Fn(u8) -> bool) -> usize {
    bytes.into_iter().take_while(|byte| test(**byte)).count()
}

pub fn is_path(value: &str) -> bool {
    // One base64 key in 64 starts with a slash, but it mixes cases and digits and has no dot.
    let looks_encoded = !value.contains(['.', '-', '_', ' '])
        && value.contains(|c: char| c.is_ascii_digit())
        && value.chars().filter(char::is_ascii_uppercase).count() * 5 > value.len();
    value.starts_with('/') && !looks_encoded
        || ["~/", "./", "../", r"\\"].iter().any(|start| value.starts_with(start))
        || matches!(value.as_bytes(), [drive, b':', b'\\' | b'/', ..] if drive.is_ascii_alphabetic())
}
