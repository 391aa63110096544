//! Checks the `Host` and `Origin` headers. This stops a web page from calling the gateway through
//! the browser of someone on the same network.

use std::net::{IpAddr, SocketAddr};

use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_METHODS, ACCESS_CONTROL_ALLOW_ORIGIN,
    ACCESS_CONTROL_EXPOSE_HEADERS, ACCESS_CONTROL_REQUEST_HEADERS, HOST, ORIGIN, VARY,
};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use guardrails_gate::network::is_loopback;
use guardrails_relay::http::server::Rejection;

use super::settings::Settings;

pub struct Site {
    public_url: Option<String>,
    hosts: Vec<String>,
    origins: Vec<String>,
}

impl Site {
    pub fn new(settings: &Settings) -> Self {
        let public = settings.public_url.as_ref();
        let hosts = settings.allowed_hosts.iter().map(|host| host.0.clone());
        Self {
            public_url: public.map(|url| url.text.clone()),
            hosts: hosts.chain(public.map(|url| url.host.clone())).collect(),
            origins: settings.allowed_origins.iter().map(|origin| origin.text.clone()).collect(),
        }
    }

    /// The URL by which the caller reached the gateway. The headers must have passed `check`.
    pub fn base(&self, headers: &HeaderMap) -> String {
        self.public_url.clone().unwrap_or_else(|| format!("http://{}", host(headers)))
    }

    pub fn is_https(&self) -> bool {
        self.public_url.as_ref().is_some_and(|url| url.starts_with("https:"))
    }

    /// Each `Host`, with its port, under which a browser may reach a gateway that is at `address`.
    pub fn authorities(&self, address: SocketAddr) -> Vec<String> {
        let names = ["localhost", "127.0.0.1", "[::1]"].into_iter();
        let names = names.chain(self.hosts.iter().map(String::as_str));
        let direct = names.flat_map(|name| [format!("{name}:{}", address.port()), name.into()]);
        let public = self.public_url.as_ref().and_then(|url| Some(url.split_once("://")?.1.into()));
        direct.chain(public).chain([address.to_string()]).collect()
    }

    /// Checks a request that arrived at the address `local`. Returns its origin if that is another
    /// site's, which the policy allows.
    pub fn check(
        &self,
        headers: &HeaderMap,
        local: IpAddr,
    ) -> Result<Option<HeaderValue>, Rejection> {
        let authority = host(headers);
        let is_ours = |name: &str| {
            is_loopback(name)
                || name.trim_matches(['[', ']']).parse() == Ok(local.to_canonical())
                || self.hosts.iter().any(|host| host.eq_ignore_ascii_case(name))
        };
        if authority.contains('@') || !authority.parse().is_ok_and(|a: Authority| is_ours(a.host()))
        {
            let why = "the Host header is not a name of this gateway; if it should be, set \
                serve.public_url or add it to serve.allowed_hosts";
            return Err(Rejection::new(StatusCode::FORBIDDEN, why));
        }
        let Some(origin) = headers.get(ORIGIN) else { return Ok(None) };
        let text = origin.to_str().unwrap_or_default();
        let site = text.strip_prefix("http://").or(text.strip_prefix("https://"));
        if site == Some(authority) || self.public_url.as_deref() == Some(text) {
            Ok(None)
        } else if self.origins.iter().any(|allowed| allowed == text) {
            Ok(Some(origin.clone()))
        } else {
            let why = "this Origin may not call the gateway; if it should, add it to \
                serve.allowed_origins";
            Err(Rejection::new(StatusCode::FORBIDDEN, why))
        }
    }
}

fn host(headers: &HeaderMap) -> &str {
    headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or_default()
}

/// Answers a browser that asks whether an allowed page may send a request.
pub fn preflight(asked: &HeaderMap) -> Response {
    let headers = asked.get(ACCESS_CONTROL_REQUEST_HEADERS).cloned();
    let headers = headers.map(|headers| [(ACCESS_CONTROL_ALLOW_HEADERS, headers)]);
    let methods = [(ACCESS_CONTROL_ALLOW_METHODS, "GET, POST, DELETE")];
    (StatusCode::NO_CONTENT, methods, headers, ()).into_response()
}

/// Lets the pages of `origin` read a response.
pub fn share(response: Response, origin: HeaderValue) -> Response {
    let exposed = (ACCESS_CONTROL_EXPOSE_HEADERS, "mcp-session-id, www-authenticate");
    ([(ACCESS_CONTROL_ALLOW_ORIGIN, origin)], [exposed, (VARY, "origin")], response).into_response()
}
