//! Prints a change to a file. Credentials are masked, since a diff ends up in logs and chats.

use anstream::println;
use anstyle::{AnsiColor, Style};
use guardrails_gate::{Secrets, unified_diff, visible_lines};
use serde_json::Value;

use super::locate::ConfigFile;

const MASK: &str = "********";

/// The options of `wrap` whose values name a variable, and so are not secret.
const VARIABLE_OPTIONS: [&str; 2] = ["--header-env", "--bearer-env"];

/// Prints the unified diff of two texts of `file`.
pub fn print(file: &ConfigFile, [before, after]: [&str; 2]) {
    let mut settings = Vec::new();
    for document in [before, after].into_iter().flat_map(|text| file.parse(Some(text))) {
        collect_settings("", document.value(), &mut settings);
    }
    let secrets = Secrets::even_short(settings);
    let [before, after] =
        [before, after].map(|text| secrets.masked_as(text.trim_start_matches('\u{feff}'), MASK));
    for line in unified_diff(&before, &after).lines() {
        let (sign, text) = line.split_at(1);
        let style = match sign {
            "-" => AnsiColor::Red.on_default(),
            "+" => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        println!("{style}{sign}{}{style:#}", visible_lines(text));
    }
}

/// `value` as JSON on one line, with its credentials masked.
pub fn masked(value: &Value) -> String {
    let mut settings = Vec::new();
    collect_settings("", value, &mut settings);
    Secrets::even_short(settings).masked_as(&value.to_string(), MASK).to_string()
}

/// Collects each string in `value`, with the name of the key or option that it belongs to.
fn collect_settings(name: &str, value: &Value, settings: &mut Vec<(String, String)>) {
    match value {
        Value::Object(members) => {
            // In Codex these keys hold the names of variables, which are not secret.
            let is_value = |name: &str| name != "env_http_headers" && !name.ends_with("_env_var");
            let members = members.iter().filter(|(name, _)| is_value(name));
            members.for_each(|(name, value)| collect_settings(name, value, settings));
        }
        Value::Array(items) => {
            let words: Vec<_> = items.iter().filter_map(Value::as_str).collect();
            let options = Secrets::options(&words).into_iter();
            settings.extend(options.filter(|(option, _)| !VARIABLE_OPTIONS.contains(&&**option)));
            items.iter().for_each(|item| collect_settings(name, item, settings));
        }
        Value::String(text) if name != "args" => settings.push((name.into(), text.clone())),
        _ => {}
    }
}
