//! Keeps a fetch on the public internet.
//!
//! If a URL's host is an IP address, it is checked directly. If it is a name, it is checked inside
//! the HTTP client's resolver. So the client connects to the very addresses that were checked, and
//! a DNS server cannot give it a different answer afterwards.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::{Host, Url};

use super::FetchError;

/// The blocks of IANA's special-purpose registry that are not public, with multicast.
const SPECIAL_V4: &[(Ipv4Addr, u32)] = &[
    (Ipv4Addr::new(0, 0, 0, 0), 8),        // this network
    (Ipv4Addr::new(10, 0, 0, 0), 8),       // private
    (Ipv4Addr::new(100, 64, 0, 0), 10),    // carrier-grade NAT
    (Ipv4Addr::new(127, 0, 0, 0), 8),      // loopback
    (Ipv4Addr::new(168, 63, 129, 16), 32), // not in the registry: Azure's host services
    (Ipv4Addr::new(169, 254, 0, 0), 16),   // link-local
    (Ipv4Addr::new(172, 16, 0, 0), 12),    // private
    (Ipv4Addr::new(192, 0, 0, 0), 24),     // protocol assignments
    (Ipv4Addr::new(192, 0, 2, 0), 24),     // documentation
    (Ipv4Addr::new(192, 88, 99, 0), 24),   // 6to4 relays
    (Ipv4Addr::new(192, 168, 0, 0), 16),   // private
    (Ipv4Addr::new(198, 18, 0, 0), 15),    // benchmarking
    (Ipv4Addr::new(198, 51, 100, 0), 24),  // documentation
    (Ipv4Addr::new(203, 0, 113, 0), 24),   // documentation
    (Ipv4Addr::new(224, 0, 0, 0), 3),      // multicast, reserved and broadcast
];

/// Refuses a URL that is not http(s) or whose host is an address that is not public.
///
/// `Url` has already turned octal, hexadecimal and shortened spellings into an address.
pub(super) fn check_url(url: &Url) -> Result<(), FetchError> {
    match url.host().filter(|_| matches!(url.scheme(), "http" | "https")) {
        None => Err(FetchError::Scheme),
        Some(Host::Ipv4(address)) if !is_public_v4(address) => Err(FetchError::NotPublic),
        Some(Host::Ipv6(address)) if !is_public_v6(address) => Err(FetchError::NotPublic),
        Some(_) => Ok(()),
    }
}

/// Fails a lookup unless every address in the answer is public.
pub(super) struct PublicOnly(pub Arc<dyn Resolve>);

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        let lookup = self.0.resolve(name);
        Box::pin(async move {
            let addresses: Vec<SocketAddr> =
                lookup.await.map_err(|_| FetchError::UnknownHost)?.collect();
            if !addresses.iter().all(|address| is_public(address.ip())) {
                return Err(FetchError::NotPublic.into());
            }
            Ok(Box::new(addresses.into_iter()) as Addrs)
        })
    }
}

/// The operating system's resolver.
pub(super) struct SystemDns;

impl Resolve for SystemDns {
    fn resolve(&self, name: Name) -> Resolving {
        let host = name.as_str().to_owned();
        Box::pin(async move { Ok(Box::new(tokio::net::lookup_host((host, 0)).await?) as Addrs) })
    }
}

fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(address: Ipv4Addr) -> bool {
    SPECIAL_V4
        .iter()
        .all(|(block, prefix)| (address.to_bits() ^ block.to_bits()) >> (32 - prefix) != 0)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    let inner = |high: u16, low: u16| is_public_v4((u32::from(high) << 16 | u32::from(low)).into());
    match address.segments() {
        // IPv4-mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => inner(high, low),
        // Protocol assignments (Teredo among them) and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        // Only 2000::/3 is global unicast.
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    // These tests only parse and compare addresses. They make no connection.
    fn check(url: &str) -> Result<(), FetchError> {
        check_url(&Url::parse(url).unwrap())
    }

    #[test]
    fn each_refused_address_has_an_allowed_neighbour() {
        for (refused, allowed) in [
            ("0.0.0.0", "1.0.0.0"),
            ("10.255.255.255", "11.0.0.0"),
            ("100.64.0.0", "100.63.255.255"),
            ("100.127.255.255", "100.128.0.0"),
            ("127.0.0.1", "128.0.0.1"),
            ("169.254.0.1", "169.255.0.1"),
            ("172.16.0.0", "172.15.255.255"),
            ("172.31.255.255", "172.32.0.0"),
            ("192.0.0.8", "192.0.1.8"),
            ("192.168.0.1", "192.169.0.1"),
            ("198.19.0.1", "198.20.0.1"),
            ("224.0.0.1", "223.0.0.1"),
            ("255.255.255.255", "223.255.255.255"),
            ("2130706433", "2147483649"),
            ("0x7f000001", "0x80000001"),
            ("0177.0.0.1", "0200.0.0.1"),
            ("127.1", "128.1"),
            ("127.0.0.1.", "128.0.0.1."),
            ("%31%32%37.0.0.1", "%31%32%38.0.0.1"),
            ("１２７。０。０。１", "１２８。０。０。１"),
            ("example.com@127.0.0.1", "127.0.0.1@example.com"),
            ("[::]", "[2600::]"),
            ("[::1]", "[2600::1]"),
            ("[::127.0.0.1]", "[2600::127.0.0.1]"),
            ("[::ffff:10.0.0.1]", "[::ffff:11.0.0.1]"),
            ("[::ffff:0:10.0.0.1]", "[::ffff:b00:1]"),
            ("[64:ff9b::10.0.0.1]", "[64:ff9b::11.0.0.1]"),
            ("[64:ff9b:1::11.0.0.1]", "[64:ff9b::b00:1]"),
            ("[2002:7f00:1::]", "[2002:8000:1::]"),
            ("[2001::1]", "[2001:200::1]"),
            ("[2001:db8::1]", "[2001:db9::1]"),
            ("[fd00::1]", "[2d00::1]"),
            ("[fe80::1]", "[2e80::1]"),
            ("[ff02::1]", "[2f02::1]"),
        ] {
            assert_eq!(
                check(&format!("http://{refused}/")),
                Err(FetchError::NotPublic),
                "{refused}"
            );
            assert_eq!(check(&format!("http://{allowed}/")), Ok(()), "{allowed}");
        }
    }

    #[test]
    fn only_http_and_https_are_allowed() {
        for url in ["file:///notes.txt", "ftp://example.com/", "ws://example.com/", "data:,x"] {
            assert_eq!(check(url), Err(FetchError::Scheme), "{url}");
        }
        assert_eq!(check("HTTPS://example.com/"), Ok(()));
    }

    struct Answer(&'static [&'static str]);

    impl Resolve for Answer {
        fn resolve(&self, _: Name) -> Resolving {
            let addresses = self.0.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 0));
            Box::pin(async move { Ok(Box::new(addresses) as Addrs) })
        }
    }

    #[tokio::test]
    async fn one_private_address_spoils_an_answer() {
        let resolve =
            |answer| PublicOnly(Arc::new(Answer(answer))).resolve("a.test".parse().unwrap());
        assert_eq!(resolve(&["11.0.0.1", "2600::1"]).await.unwrap().count(), 2);
        assert!(resolve(&["11.0.0.1", "fd00::1"]).await.is_err());
    }
}
