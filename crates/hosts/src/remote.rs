//! Turns a remote server's entry into a local one for `wrap --url`, and back.

use std::collections::HashSet;

use guardrails_gate::network::is_confidential;
use http::header::AUTHORIZATION;
use serde_json::{Value, json};
use url::Url;

use super::document::Format;
use super::kit::Kit;
use super::locate::{ConfigFile, Host};
use super::{Entry, environment};
use guardrails_relay::remote::{has_login, login_command};

/// The keys that hosts use for a server's address. Gemini CLI prefers `httpUrl` to `url`.
const URL_KEYS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// Settings that make the host compute a credential, which `wrap` cannot do in its place.
const HOST_CREDENTIALS: [&str; 3] = ["headersHelper", "http_headers_helper", "authProviderType"];

/// Codex's key for the variable that holds a bearer token.
const BEARER_KEY: &str = "bearer_token_env_var";

/// Codex refuses to start if an entry with a `command` has one of these.
const CODEX_OAUTH: [&str; 3] = ["auth", "oauth", "oauth_resource"];

/// The key that holds the address, if `entry` is a remote server's.
pub fn url_key(entry: &Entry) -> Option<&'static str> {
    URL_KEYS.into_iter().find(|&key| entry.contains_key(key))
}

fn headers_key(file: &ConfigFile) -> &'static str {
    match file.format() {
        Format::Json => "headers",
        Format::Toml => "http_headers",
    }
}

/// The keys that an entry with a `command` must not have. Only a backup can bring them back.
fn remote_only_keys(file: &ConfigFile) -> &'static [&'static str] {
    match file.format() {
        Format::Toml => &CODEX_OAUTH,
        Format::Json if file.host == Some(Host::Windsurf) => &["transport"],
        Format::Json => &[],
    }
}

/// Makes `entry` a stdio entry, and returns the options that tell `wrap` how to reach the server.
/// Header values move to `env`, where hosts fill in placeholders too and `ps` does not show them.
pub fn to_stdio(
    entry: &mut Entry,
    url_key: &str,
    file: &ConfigFile,
    kit: &Kit,
) -> Result<Vec<(&'static str, String)>, String> {
    let url = entry[url_key].as_str().ok_or("its URL is not a string")?.to_owned();
    check_transport(entry, &url, file)?;
    let written = take_headers(entry, headers_key(file))?;
    let forwarded = take_headers(entry, "env_http_headers")?;
    let bearer = match entry.shift_remove(BEARER_KEY) {
        Some(Value::String(variable)) => Some((AUTHORIZATION.to_string(), variable)),
        Some(_) => return Err(format!("its `{BEARER_KEY}` is not a variable's name")),
        None => None,
    };
    let headers = || written.iter().chain(&forwarded).chain(&bearer);
    let is_exposed = Url::parse(&url).is_ok_and(|url| !is_confidential(&url));
    if is_exposed && headers().next().is_some() {
        return Err("`wrap` sends no headers over plain http to another machine; \
                    use the server's https address"
            .into());
    }
    let has_credential = headers().any(|(name, _)| guardrails_gate::is_secret_name(name));
    // With OAuth the host adds an `Authorization` header. No other header can replace it.
    let needs_token =
        asks_for_oauth(entry) && !headers().any(|(name, _)| AUTHORIZATION == name.as_str());
    check_credentials(entry, &url, has_credential && !needs_token, kit)?;
    check_headers(headers())?;

    rename(entry, url_key, "command");
    if let Some(kind) = entry.get_mut("type") {
        *kind = json!("stdio");
    }
    let mut options = vec![("--url", url)];
    for (header, value) in written {
        let variables = environment(entry)?;
        let name = header.to_ascii_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let mut variable = format!("GUARDRAILS_HEADER_{name}");
        while variables.contains_key(&variable) {
            variable.push('_');
        }
        options.push(("--header-env", format!("{header}={variable}")));
        variables.insert(variable, json!(value));
    }
    let names: Vec<_> = forwarded.iter().chain(&bearer).map(|(_, name)| json!(name)).collect();
    if !names.is_empty() {
        entry.insert("env_vars".into(), names.into());
    }
    options.extend(bearer.map(|(_, variable)| ("--bearer-env", variable)));
    for (header, variable) in forwarded {
        options.push(("--header-env", format!("{header}={variable}")));
    }
    entry.retain(|key, _| !remote_only_keys(file).contains(&key.as_str()));
    Ok(options)
}

/// Undoes [`to_stdio`]. `headers` and `bearer` are the values of `--header-env` and `--bearer-env`.
pub fn from_stdio<'a>(
    entry: &mut Entry,
    url: &str,
    headers: impl Iterator<Item = &'a str>,
    bearer: Option<&str>,
    original: Option<&Entry>,
    file: &ConfigFile,
) -> Result<(), String> {
    let original = original.filter(|original| url_key(original).is_some());
    let key = original.and_then(url_key).unwrap_or(match file.host {
        // With `url` and no `type`, older versions of Gemini CLI speak only HTTP+SSE.
        Some(Host::Gemini) if !entry.contains_key("type") => "httpUrl",
        Some(Host::Windsurf) => "serverUrl",
        _ => "url",
    });
    rename(entry, "command", key);
    entry[key] = json!(url);
    if let Some(kind) = entry.get_mut("type") {
        *kind =
            original.and_then(|original| original.get("type").cloned()).unwrap_or(json!("http"));
    }

    let (mut written, mut forwarded) = (Entry::new(), Entry::new());
    for option in headers {
        let (header, variable) = option.split_once('=').ok_or("a `--header-env` has no `=`")?;
        let variables = entry.get_mut("env").and_then(Value::as_object_mut);
        if let Some(value) = variables.and_then(|variables| variables.shift_remove(variable)) {
            written.insert(header.into(), value);
        } else if let Some(names) = entry.get_mut("env_vars").and_then(Value::as_array_mut) {
            names.retain(|name| name != variable);
            forwarded.insert(header.into(), json!(variable));
        } else {
            return Err(format!("the value of its header {header} is not in `env`; put it there"));
        }
    }
    for (key, headers) in [(headers_key(file), written), ("env_http_headers", forwarded)] {
        if !headers.is_empty() || original.is_some_and(|original| original.contains_key(key)) {
            entry.insert(key.into(), headers.into());
        }
    }
    if let Some(variable) = bearer {
        if let Some(names) = entry.get_mut("env_vars").and_then(Value::as_array_mut) {
            names.retain(|name| name != variable);
        }
        entry.insert(BEARER_KEY.into(), json!(variable));
    }
    for &key in remote_only_keys(file) {
        let value = original.and_then(|original| original.get(key));
        entry.extend(value.map(|value| (key.into(), value.clone())));
    }
    Ok(())
}

/// Refuses to unwrap an entry if Codex would reject the result. That can happen if the entry was
/// edited while it was wrapped.
pub fn check_restored(entry: &Entry, file: &ConfigFile) -> Result<(), String> {
    match ["env", "env_vars", "cwd"].into_iter().find(|&key| entry.contains_key(key)) {
        Some(key) if file.format() == Format::Toml => {
            Err(format!("a remote entry cannot keep what was added to `{key}`; remove that"))
        }
        _ => Ok(()),
    }
}

fn check_transport(entry: &Entry, url: &str, file: &ConfigFile) -> Result<(), String> {
    let addresses = URL_KEYS.iter().filter(|&&key| entry.contains_key(key)).count();
    let has_args = entry.get("args").is_some_and(|args| *args != json!([]));
    if addresses > 1 || has_args || entry.contains_key("command") {
        return Err("it has a URL and also a command or a second URL; keep one".into());
    }
    let kind = entry.get("type").or(entry.get("transport")).and_then(Value::as_str);
    let path = url.split(['?', '#']).next().unwrap_or(url).trim_end_matches('/');
    if kind == Some("sse") || path.ends_with("/sse") {
        return Err("it uses the old HTTP+SSE transport, which `wrap` does not speak; \
                    use the server's Streamable HTTP address"
            .into());
    }
    let has_other_key =
        entry.contains_key("transport") && !remote_only_keys(file).contains(&"transport");
    let is_http = kind.is_none_or(|kind| kind.to_ascii_lowercase().ends_with("http"));
    let scheme = Url::parse(url).map(|url| matches!(url.scheme(), "http" | "https"));
    if !is_http || has_other_key || !scheme.unwrap_or(url.contains('$')) {
        return Err("its transport is not one that `wrap` is known to speak".into());
    }
    Ok(())
}

/// Whether the entry sets up the host's own OAuth. Hosts do not sign in for an entry that has a
/// `command`, so wrapping would lose that login.
fn asks_for_oauth(entry: &Entry) -> bool {
    let keys = CODEX_OAUTH.into_iter().chain(["scopes"]);
    let mut settings = keys.filter_map(|key| entry.get(key));
    settings.any(|value| !value.is_null() && value != false && value["enabled"] != false)
}

fn check_credentials(entry: &Entry, url: &str, in_header: bool, kit: &Kit) -> Result<(), String> {
    let is_set = |key: &&str| entry.get(*key).is_some_and(|value| value != "dynamic_discovery");
    if let Some(key) = HOST_CREDENTIALS.into_iter().find(is_set) {
        return Err(format!(
            "the host makes its credential (`{key}`); give it as a header instead"
        ));
    }
    let parsed = Url::parse(url).ok();
    if parsed.as_ref().is_some_and(|url| {
        url.authority().contains('@')
            || url.query_pairs().any(|(name, _)| guardrails_gate::is_secret_name(&name))
    }) {
        return Err("its URL holds a credential, which other users could read on the gateway's \
                    command line; give it as a header instead"
            .into());
    }
    match parsed {
        _ if in_header => Ok(()),
        Some(parsed) if has_login(&parsed, &kit.home.state) => Ok(()),
        Some(parsed) if !url.contains('{') => Err(format!(
            "it may rely on the host's OAuth; run {}, then `install` again",
            login_command(&parsed)
        )),
        _ => {
            Err("it may rely on the host's OAuth, and `login` needs a URL with no placeholder"
                .into())
        }
    }
}

/// Refuses headers that `wrap` would reject at start-up.
fn check_headers<'a>(headers: impl Iterator<Item = &'a (String, String)>) -> Result<(), String> {
    let mut names = HashSet::new();
    for (name, value) in headers {
        if value.trim().is_empty() || !names.insert(name.to_ascii_lowercase()) {
            return Err(format!("its header {name} is empty or given twice; correct that"));
        }
    }
    Ok(())
}

/// Removes the table `key`, and returns its pairs.
fn take_headers(entry: &mut Entry, key: &str) -> Result<Vec<(String, String)>, String> {
    let Some(table) = entry.shift_remove(key) else { return Ok(Vec::new()) };
    let pair = |(name, value): (&String, &Value)| {
        http::HeaderName::try_from(name).ok()?;
        Some((name.clone(), value.as_str()?.to_owned()))
    };
    let pairs = table.as_object().and_then(|table| table.iter().map(pair).collect());
    pairs.ok_or_else(|| format!("its `{key}` is not a table of header names and strings"))
}

/// Renames a key, and keeps its position.
fn rename(entry: &mut Entry, from: &str, to: &str) {
    let renamed =
        |(key, value): (String, Value)| (if key == from { to.into() } else { key }, value);
    *entry = std::mem::take(entry).into_iter().map(renamed).collect();
}
