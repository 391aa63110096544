//! Credentials that can be told by their shape. A password has none, and is not caught.

use std::sync::LazyLock;

use regex::Regex;

const SHAPES: [&str; 11] = [
    r"-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----[A-Za-z0-9+/=\\\s]*",
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}",                         // AWS
    r"\bAIza[\w-]{35}",                                     // Google
    r"\b(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{30,})", // GitHub
    r"\bglpat-[\w-]{20,}",                                  // GitLab
    r"\bxox[abeprs]-[A-Za-z0-9-]{10,}",                     // Slack
    r"\b[sr]k_(?:live|test)_[A-Za-z0-9]{16,}",              // Stripe
    r"\bsk-(?:(?:ant|proj|svcacct)-[\w-]{20,}|[A-Za-z0-9]{32,})", // model providers
    r"\b(?:npm|hf)_[A-Za-z0-9]{30,}",                       // npm, Hugging Face
    r"\beyJ[\w-]{8,}\.eyJ[\w-]{8,}\.[\w-]{8,}",             // JSON Web Tokens
    r"://[\w.%-]*:[\w.%+!$*~-]{6,}@",                       // a password in a URL
];

static CREDENTIAL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(&format!("(?-u){}", SHAPES.join("|"))).expect("the shapes are valid patterns")
});

/// Nothing shorter has any of the shapes, so most calls never build the pattern.
const SHORTEST: usize = 15;

/// The credentials in `text`.
pub fn find(text: &str) -> impl Iterator<Item = &str> {
    let matches = (text.len() >= SHORTEST).then(|| CREDENTIAL.find_iter(text));
    matches.into_iter().flatten().map(|found| found.as_str())
}

/// `text` without its credentials.
pub fn masked(text: &str) -> String {
    CREDENTIAL.replace_all(text, "[credential]").into_owned()
}
