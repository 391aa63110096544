//! Matches a `serverUrl` rule, such as `https://*.example.com/*`.

use url::{Position, Url};

/// Whether `pattern` covers `url`. A denial also covers the URL with any query, and with or without
/// a final slash. It covers a URL that cannot be parsed too, since that might be any address.
pub fn matches(pattern: &str, url: &str, is_denial: bool) -> bool {
    let Ok(url) = Url::parse(url) else { return is_denial };
    let (scheme, rest) = pattern.split_once("://").unwrap_or(("*", pattern));
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !port.ends_with(']') => (host, Some(port)),
        _ => (authority, None),
    };
    let has_port = match port {
        Some(port) => fits(port, &url.port_or_known_default().unwrap_or_default().to_string()),
        None => url.port().is_none() || host.contains('*'),
    };
    let bare = url.path().trim_end_matches('/');
    let has_path = path.is_empty()
        || fits(path, &url[Position::BeforePath..Position::AfterQuery])
        || is_denial && (fits(path, bare) || fits(path, &format!("{bare}/")));
    let plain = |name: &str| name.trim_end_matches('.').to_lowercase();
    fits(&plain(scheme), url.scheme())
        && fits(&plain(host), &plain(url.host_str().unwrap_or_default()))
        && has_port
        && has_path
}

/// Whether `text` is `pattern`, with any run of characters for each `*`.
fn fits(pattern: &str, text: &str) -> bool {
    let parts: Vec<_> = pattern.split('*').map(regex::escape).collect();
    regex::Regex::new(&format!("^{}$", parts.join(".*"))).is_ok_and(|whole| whole.is_match(text))
}
