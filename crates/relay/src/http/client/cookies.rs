//! The cookies that a server sets, by which a load balancer keeps a session on one replica.
//!
//! They belong to one connection, which talks to one address and ends with its host. So their
//! domains, paths and lifetimes are not looked at.

use std::collections::BTreeMap;

use http::header::SET_COOKIE;
use http::{HeaderMap, HeaderValue};

/// The least that RFC 6265 (6.1) asks a client to keep.
const MAX_COOKIES: usize = 50;
const MAX_COOKIE_BYTES: usize = 4096;

#[derive(Default)]
pub struct Cookies(BTreeMap<String, String>);

impl Cookies {
    /// Keeps the cookies that a response sets.
    pub fn learn(&mut self, headers: &HeaderMap) {
        let cookies = headers.get_all(SET_COOKIE).iter();
        let cookies = cookies.filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
        let cookies = cookies.filter(|cookie| cookie.len() <= MAX_COOKIE_BYTES);
        for (name, value) in cookies.filter_map(|cookie| cookie.split_once('=')) {
            let (name, value) = (name.trim(), value.trim());
            self.0.remove(name);
            if !value.is_empty() && self.0.len() < MAX_COOKIES {
                self.0.insert(name.into(), value.into());
            }
        }
    }

    /// The value of a `Cookie` header, if there are any.
    pub fn header(&self) -> Option<HeaderValue> {
        let pairs: Vec<_> = self.0.iter().map(|(name, value)| format!("{name}={value}")).collect();
        HeaderValue::try_from(pairs.join("; ")).ok().filter(|header| !header.is_empty())
    }
}
