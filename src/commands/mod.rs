//! One module for each subcommand: its arguments and its `run`.

pub mod allow;
pub mod completions;
pub mod console;
pub mod desk;
pub mod doctor;
pub mod hook;
pub mod install;
pub mod log;
pub mod login;
pub mod logout;
pub mod review;
pub mod scan;
pub mod serve;
pub mod status;
pub mod token;
pub mod tools;
pub mod triage;
pub mod uninstall;
pub mod wrap;

/// One line of JSON. Characters that JSON allows raw but a terminal would hide or obey are escaped.
fn json_line(value: &impl serde::Serialize) -> serde_json::Result<String> {
    let json = serde_json::to_string(value)?;
    let is_visible = |text: &str| guardrails_gate::visible(text).len() == text.len();
    if is_visible(&json) {
        return Ok(json);
    }
    let mut line = String::new();
    for c in json.chars() {
        if is_visible(c.encode_utf8(&mut [0; 4])) {
            line.push(c);
        } else {
            line.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        }
    }
    Ok(line)
}
