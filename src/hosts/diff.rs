//! Prints a change to a file. Credentials are masked, since a diff ends up in logs and chats.

use anstream::println;
use anstyle::{AnsiColor, Style};
use guardrails_gate::{unified_diff, visible_lines};
use serde_json::{Value, json};
use url::Url;

use super::locate::ConfigFile;
use super::names_a_secret;

/// Masking a shorter value would blot out ordinary words.
const SHORTEST_SECRET: usize = 6;

/// Prints the unified diff of two texts of `file`.
pub fn print(file: &ConfigFile, [before, after]: [&str; 2]) {
    let mut secrets = Vec::new();
    for document in [before, after].into_iter().flat_map(|text| file.parse(Some(text))) {
        collect_secrets("", document.value(), &mut secrets);
    }
    secrets.retain(|secret| secret.len() >= SHORTEST_SECRET && !secret.contains("${"));
    // Longest first, since one may hold another.
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));

    let [before, after] = [before, after].map(|text| text.trim_start_matches('\u{feff}'));
    for line in unified_diff(before, after).lines() {
        let (sign, text) = line.split_at(1);
        let style = match sign {
            "-" => AnsiColor::Red.on_default(),
            "+" => AnsiColor::Green.on_default(),
            _ => Style::new(),
        };
        let mask = |text: String, secret| text.replace(secret, "********");
        let text = secrets.iter().fold(text.to_owned(), mask);
        println!("{style}{sign}{}{style:#}", visible_lines(&text));
    }
}

/// Gathers the credentials in `value`, which goes by `name`.
fn collect_secrets(name: &str, value: &Value, secrets: &mut Vec<String>) {
    match value {
        Value::Object(members) => {
            // Codex names variables here, not their values.
            let is_value = |name: &str| name != "env_http_headers" && !name.ends_with("_env_var");
            let members = members.iter().filter(|(name, _)| is_value(name));
            members.for_each(|(name, value)| collect_secrets(name, value, secrets));
        }
        // On a command line, a value goes by the option before it, or is `NAME=VALUE`.
        Value::Array(words) => {
            let mut option = "";
            for word in words {
                let text = word.as_str().unwrap_or_default();
                if let Some((name, value)) = text.split_once('=')
                    && option != "--header-env"
                {
                    collect_secrets(name, &json!(value), secrets);
                }
                collect_secrets(if text.starts_with('-') { "" } else { option }, word, secrets);
                option = if text.starts_with('-') && !text.contains('=') { text } else { "" };
            }
        }
        Value::String(text) if names_a_secret(name) => {
            let escaped = value.to_string();
            secrets.extend([text.clone(), escaped[1..escaped.len() - 1].to_owned()]);
        }
        Value::String(text) => {
            // A header, as in `--header "Authorization: Bearer ..."`.
            if let Some((header, value)) = text.split_once(':') {
                secrets.extend(names_a_secret(header).then(|| value.trim().to_owned()));
            }
            let Ok(url) = Url::parse(text) else { return };
            let pairs =
                url.query().unwrap_or_default().split('&').flat_map(|it| it.split_once('='));
            let in_query = pairs.filter(|(name, _)| names_a_secret(name)).map(|(_, value)| value);
            secrets.extend(in_query.chain(url.password()).map(str::to_owned));
        }
        _ => {}
    }
}
