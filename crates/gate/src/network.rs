//! Which hosts are this machine.

use std::net::IpAddr;

use url::{Host, Url};

/// Whether `host` is certainly this machine. It is read as browsers and most HTTP clients read it,
/// so `127.1` and `0x7f000001` count.
///
/// ```
/// use guardrails_gate::network::is_loopback;
///
/// assert!(["LocalHost", "127.1", "[::1]", "::ffff:127.0.0.1"].into_iter().all(is_loopback));
/// assert!(!is_loopback("localhost.example.com") && !is_loopback("127.0.0.1.example.com"));
/// ```
pub fn is_loopback(host: &str) -> bool {
    parse(host).is_some_and(|host| match host {
        Ok(address) => address.is_loopback(),
        Err(name) => name == "localhost",
    })
}

/// Whether a connection to `host` may end on this machine. That also holds for `0.0.0.0`, and for
/// names that only some resolvers keep here, such as `app.localhost`.
pub(crate) fn may_be_loopback(host: &str) -> bool {
    parse(host).is_some_and(|host| match host {
        Ok(address) => address.is_loopback() || address.is_unspecified(),
        Err(name) => name.split('.').any(|label| matches!(label, "localhost" | "ip6-localhost")),
    })
}

/// Whether what is sent to `url` is hidden from the network: by TLS, or by staying on this machine.
///
/// ```
/// use guardrails_gate::network::is_confidential;
///
/// let is_hidden = |url: &str| is_confidential(&url.parse().unwrap());
/// assert!(is_hidden("https://example.com/") && is_hidden("http://localhost/mcp"));
/// assert!(!is_hidden("http://example.com/") && !is_hidden("ftp://localhost/"));
/// ```
pub fn is_confidential(url: &Url) -> bool {
    url.scheme() == "https" || url.scheme() == "http" && url.host_str().is_some_and(is_loopback)
}

/// A host's address, or else its name.
fn parse(host: &str) -> Option<Result<IpAddr, String>> {
    const LONGEST: usize = 255;
    let address = match host.parse::<IpAddr>() {
        Ok(address) => address,
        Err(_) => match Host::parse(Some(host).filter(|host| host.len() <= LONGEST)?).ok()? {
            Host::Ipv4(address) => address.into(),
            Host::Ipv6(address) => address.into(),
            Host::Domain(name) => return Some(Err(name)),
        },
    };
    Some(Ok(address.to_canonical()))
}
