//! A server's address and credentials, and the rules for where those may go.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::error::Error;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use guardrails_gate::NoReply;
use guardrails_gate::network::{is_confidential, is_loopback};
use http::header::{ACCEPT_ENCODING, AUTHORIZATION, COOKIE, LOCATION, WWW_AUTHENTICATE};
use http::{HeaderMap, HeaderValue, Method, StatusCode};
use memchr::memmem;
use reqwest::redirect::Policy;
use reqwest::{Client, ClientBuilder, Response};
use tokio::sync::OnceCell;
use url::Url;

use crate::http::headers::SESSION;
use crate::lock;

const CONNECT_TIME: Duration = Duration::from_secs(20);
const MAX_REDIRECTS: usize = 5;
/// How many recent tokens are masked. A reply may echo the one from before the last refresh.
const TOKENS_MASKED: usize = 2;
/// Shorter tokens turn up in honest text.
const SHORTEST_MASKED: usize = 16;

/// A source of OAuth access tokens. Its errors are shown as they are, so they hold no peer's text.
#[async_trait::async_trait]
pub trait Tokens: Send + Sync {
    /// The token to send now, if there is one.
    async fn current(&self) -> Result<Option<String>, String>;

    /// Gets another token after a refusal, or says what a person has to do.
    async fn renew(&self, refused: Refused) -> Result<(), String>;

    /// Completes when ending the process would lose no token.
    async fn settle(&self) {}
}

/// A 401, or a 403 with a challenge.
pub struct Refused {
    /// The token that was sent.
    pub token: Option<String>,
    /// The server's `WWW-Authenticate` headers.
    pub challenge: String,
    /// Whether it was a 403: the token is good, but not for this.
    pub is_forbidden: bool,
}

/// Why an address is not used.
#[derive(Debug, thiserror::Error)]
pub enum Unsafe {
    /// It is of another kind.
    #[error("the URL must start with https:// or http://")]
    NotHttp,
    /// It has a user name or a password.
    #[error("the URL holds a user name or password; give them in an Authorization header instead")]
    Password,
    /// Anyone on the way could read the credentials.
    #[error("headers and tokens go over plain http only to this machine; use an https:// URL")]
    PlainHttp,
}

/// Where a remote server is and how to be let in. Connections that share one share its sockets.
pub struct Endpoint {
    url: Url,
    headers: HeaderMap,
    tokens: Option<Arc<dyn Tokens>>,
    /// Built on first use, since it reads the system's certificates.
    client: OnceCell<Client>,
    tokens_sent: Mutex<VecDeque<String>>,
}

/// What came of one HTTP request.
pub(super) enum Sent {
    Answered(Response),
    /// The server applied nothing (RFC 9110, 15.5.2), and there is now a new token.
    TokenRenewed,
}

impl Endpoint {
    /// An endpoint that sends `headers` with each request. `tokens` are asked only where
    /// [`is_confidential`] holds and `headers` have no `Authorization`.
    pub fn new(url: Url, mut headers: HeaderMap, tokens: Arc<dyn Tokens>) -> Result<Self, Unsafe> {
        if !matches!(url.scheme(), "http" | "https") {
            return Err(Unsafe::NotHttp);
        }
        if url.authority().contains('@') {
            return Err(Unsafe::Password);
        }
        if !headers.is_empty() && !is_confidential(&url) {
            return Err(Unsafe::PlainHttp);
        }
        headers.values_mut().for_each(|value| value.set_sensitive(true));
        let tokens =
            (is_confidential(&url) && !headers.contains_key(AUTHORIZATION)).then_some(tokens);
        Ok(Self { url, headers, tokens, client: OnceCell::new(), tokens_sent: Mutex::default() })
    }

    /// Sends one request. The protocol's `headers` replace any configured ones of the same name,
    /// but a configured `Cookie` stands.
    pub(super) async fn send(
        &self,
        method: Method,
        mut headers: HeaderMap,
        body: Option<Vec<u8>>,
    ) -> Result<Sent, NoReply> {
        let is_in_session = headers.contains_key(SESSION);
        if self.headers.contains_key(COOKIE) {
            headers.remove(COOKIE);
        }
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        let client = self.client.get_or_try_init(|| self.build_client()).await?;
        let mut request = reqwest::Request::new(method, self.url.clone());
        request.headers_mut().clone_from(&self.headers);
        request.headers_mut().extend(headers);
        *request.body_mut() = body.map(Into::into);
        let token = match &self.tokens {
            Some(tokens) => tokens.current().await.map_err(NoReply::NotSent)?,
            None => None,
        };
        if let Some(token) = &token {
            request.headers_mut().insert(AUTHORIZATION, self.bearer(token)?);
        }
        let response = follow_redirects(client, request).await.map_err(|error| {
            let why = why_failed(&error).into();
            if error.is_connect() { NoReply::NotSent(why) } else { NoReply::Unknown(why) }
        })?;

        let challenges = response.headers().get_all(WWW_AUTHENTICATE).iter();
        let challenge = challenges.filter_map(|c| c.to_str().ok()).collect::<Vec<_>>().join(", ");
        let is_forbidden = response.status() == StatusCode::FORBIDDEN && !challenge.is_empty();
        if response.status() != StatusCode::UNAUTHORIZED && !is_forbidden {
            return Ok(Sent::Answered(response));
        }
        // Some servers say this of a session that they do not know, whatever the credentials.
        let may_be_about_session = is_in_session && challenge.is_empty();
        let renewed = match &self.tokens {
            Some(tokens) => tokens.renew(Refused { token, challenge, is_forbidden }).await,
            None if is_confidential(&self.url) => Err("the server refused the gateway's \
                Authorization header; give it a valid value, or leave it out and run \
                `mcp-guardrails-kit login` with the server's URL"
                .into()),
            None => Err(format!("the server wants credentials, but {}", Unsafe::PlainHttp)),
        };
        match renewed {
            Ok(()) => Ok(Sent::TokenRenewed),
            Err(_) if may_be_about_session => Ok(Sent::Answered(response)),
            Err(why) => Err(NoReply::NotSent(why)),
        }
    }

    pub(super) async fn settle(&self) {
        if let Some(tokens) = &self.tokens {
            tokens.settle().await;
        }
    }

    /// A server's message without the access tokens that it was sent. They change while a gateway
    /// runs, so they cannot be among its secrets.
    pub(super) fn mask<'a>(&self, message: &'a [u8]) -> Cow<'a, [u8]> {
        let mut message = Cow::from(message);
        for token in lock(&self.tokens_sent).iter() {
            if memmem::find(&message, token.as_bytes()).is_some() {
                let masked = String::from_utf8_lossy(&message).replace(token, "[masked]");
                message = masked.into_bytes().into();
            }
        }
        message
    }

    fn bearer(&self, token: &str) -> Result<HeaderValue, NoReply> {
        let mut sent = lock(&self.tokens_sent);
        if token.len() >= SHORTEST_MASKED && !sent.iter().any(|sent| sent == token) {
            sent.push_front(token.into());
            sent.truncate(TOKENS_MASKED);
        }
        let mut value = HeaderValue::try_from(format!("Bearer {token}"))
            .map_err(|_| NoReply::NotSent("the access token cannot go in a header".into()))?;
        value.set_sensitive(true);
        Ok(value)
    }

    async fn build_client(&self) -> Result<Client, NoReply> {
        let builder = client_for(&self.url);
        let built = tokio::task::spawn_blocking(|| builder.build()).await;
        built.ok().and_then(Result::ok).ok_or_else(|| {
            NoReply::NotSent("TLS cannot start; check the system's root certificates".into())
        })
    }
}

/// Sends a request, and again wherever a redirect that is safe to follow points.
async fn follow_redirects(
    client: &Client,
    mut request: reqwest::Request,
) -> reqwest::Result<Response> {
    for _ in 0..MAX_REDIRECTS {
        let Some(mut next) = request.try_clone() else { break };
        let response = client.execute(request).await?;
        let is_repeated = match response.status().as_u16() {
            // Only these two keep the method and mean that nothing was done yet.
            307 | 308 => true,
            301..=303 => next.method() == Method::GET,
            _ => false,
        };
        let location = response.headers().get(LOCATION).filter(|_| is_repeated);
        let target = location.and_then(|location| next.url().join(location.to_str().ok()?).ok());
        match target.filter(|target| is_same_server(next.url(), target)) {
            Some(target) => *next.url_mut() = target,
            None => return Ok(response),
        }
        request = next;
    }
    client.execute(request).await
}

/// Whether a redirect stays in its origin, or only moves from `http` to `https` on the usual ports.
fn is_same_server(from: &Url, to: &Url) -> bool {
    let is_upgrade = (from.scheme(), to.scheme()) == ("http", "https")
        && from.host() == to.host()
        && (from.port(), to.port()) == (None, None);
    (from.origin() == to.origin() || is_upgrade) && !to.authority().contains('@')
}

/// A client for `url` that follows no redirect and repeats no request.
pub fn client_for(url: &Url) -> ClientBuilder {
    let builder = Client::builder()
        .user_agent(concat!("mcp-guardrails-kit/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIME)
        .retry(reqwest::retry::never())
        .redirect(Policy::none())
        .referer(false);
    match (url.host_str().is_some_and(is_loopback), url.scheme()) {
        // A proxy would take unencrypted text off this machine. Plain HTTP needs no root
        // certificates.
        (true, "http") => builder.no_proxy().tls_certs_only([]),
        (true, _) => builder.no_proxy(),
        (false, _) => builder,
    }
}

/// Why a request failed, in our words. The error's own may quote the URL or a certificate.
pub fn why_failed(error: &reqwest::Error) -> &'static str {
    let causes = std::iter::successors(error.source(), |&cause| cause.source());
    let causes = causes.map(|cause| cause.to_string().to_lowercase()).collect::<String>();
    match error.is_connect() {
        _ if error.is_timeout() => "the server did not answer in time",
        false => "the connection to the server broke",
        true if causes.contains("certificate") => "the server's certificate is not trusted",
        true if causes.contains("dns error") => "the server's name could not be resolved",
        true if causes.contains("refused") => "the server refused the connection",
        true => "no connection to the server could be made",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_redirect_may_add_tls_and_may_not_leave_the_server() {
        for (from, to, expected) in [
            ("http://example.com/a", "http://example.com/b", true),
            ("http://example.com/a", "https://example.com/a", true),
            ("https://example.com/a", "http://example.com/a", false),
            ("http://example.com/a", "https://example.com:8443/a", false),
            ("http://example.com/a", "https://www.example.com/a", false),
            ("https://example.com/a", "https://me@example.com/a", false),
        ] {
            assert_eq!(
                is_same_server(&from.parse().unwrap(), &to.parse().unwrap()),
                expected,
                "{to}"
            );
        }
    }
}
