//! JavaScript writes half an emoji as an escape such as `\ud83d`, which Rust's parsers refuse.

use std::borrow::Cow;

/// `json` with U+FFFD for each such escape. It is borrowed if there is none.
///
/// ```
/// let mended = guardrails_gate::surrogates::mend(r#""\ud83d\ude00 \ud83d""#);
/// assert_eq!(serde_json::from_str::<String>(&mended).unwrap(), "😀 \u{fffd}");
/// ```
pub fn mend(json: &str) -> Cow<'_, str> {
    replace_unpaired(json, |_| r"\ufffd".into())
}

/// `json` with each such escape replaced by what `stand_in` makes of its four digits.
pub fn replace_unpaired(json: &str, stand_in: fn(&str) -> String) -> Cow<'_, str> {
    let unit_at =
        |at: usize| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let mut mended = String::new();
    let (mut copied, mut escape_end) = (0, 0);
    for (at, _) in json.match_indices('\\') {
        if at < escape_end {
            continue;
        }
        escape_end = at + 2;
        match unit_at(at) {
            Some(0xd800..0xdc00) if matches!(unit_at(at + 6), Some(0xdc00..0xe000)) => {
                escape_end = at + 12;
            }
            Some(0xd800..0xe000) => {
                mended.push_str(&json[copied..at]);
                mended.push_str(&stand_in(&json[at + 2..at + 6]));
                copied = at + 6;
            }
            _ => {}
        }
    }
    if copied == 0 { json.into() } else { (mended + &json[copied..]).into() }
}
