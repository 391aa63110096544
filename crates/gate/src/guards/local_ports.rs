//! Finds the ports of this machine that a call's arguments name, to keep calls off the console.

use std::collections::BTreeSet;

use serde_json::Value;
use url::Url;

use crate::network::may_be_loopback;

/// No host's name is longer.
const MAX_HOST: usize = 255;

/// The local ports in `texts`, and in objects of `arguments` that give a host and a port apart.
pub fn named_in(arguments: &Value, texts: &[&str]) -> BTreeSet<u16> {
    let mut ports = BTreeSet::new();
    for text in texts {
        ports.extend(after_hosts(text));
        // URL parsers skip tabs and line breaks, even inside a number.
        if text.starts_with(['h', 'H']) && text.contains(['\t', '\n', '\r']) {
            let url = Url::parse(text).ok();
            let local = url.filter(|url| url.host_str().is_some_and(may_be_loopback));
            ports.extend(local.and_then(|url| url.port()));
        }
    }
    beside_hosts(arguments, &mut ports);
    ports
}

/// Each number that follows a local host, as in `127.1:80` or `nc localhost 80`.
fn after_hosts(text: &str) -> impl Iterator<Item = u16> {
    memchr::memchr2_iter(b':', b' ', text.as_bytes()).filter_map(|at| {
        let rest = &text.as_bytes()[at + 1..];
        let digits = rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let port = text[at + 1..][..digits].parse().ok()?;
        let before = &text[text.ceil_char_boundary(at.saturating_sub(MAX_HOST))..at];
        let host = match before.strip_suffix(']') {
            Some(bracketed) => &before[bracketed.rfind('[')?..],
            None => before.rsplit(|c: char| c.is_ascii() && !is_in_name(c)).next()?,
        };
        // In prose, two numbers in a row are no address.
        let is_address = text[at..].starts_with(':') || host.parse::<u64>().is_err();
        (is_address && may_be_loopback(host)).then_some(port)
    })
}

fn beside_hosts(value: &Value, ports: &mut BTreeSet<u16>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| beside_hosts(item, ports)),
        Value::Object(fields) => {
            let named_port =
                fields.iter().filter(|(name, _)| name.to_lowercase().ends_with("port"));
            let numbers = named_port.filter_map(|(_, port)| match port {
                Value::String(text) => text.trim().parse::<u16>().ok(),
                other => other.as_u64()?.try_into().ok(),
            });
            let mut numbers = numbers.peekable();
            let mut texts = fields.values().filter_map(Value::as_str);
            if numbers.peek().is_some() && texts.any(may_be_loopback) {
                ports.extend(numbers);
            }
            fields.values().for_each(|field| beside_hosts(field, ports));
        }
        _ => {}
    }
}

fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || ".-%".contains(c)
}
