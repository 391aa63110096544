//! Sends requests to an authorization server. The MCP server chooses its addresses, so each is
//! checked first.

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::http::client::{client_for, is_stream, why_failed};
use guardrails_gate::network::is_confidential;
use http::{Request, Response};
use rmcp::transport::{
    AuthError, AuthorizationManager, OAuthAddressPolicy, OAuthHttpClient, OAuthHttpClientFuture,
    OAuthHttpRequest,
};
use tracing::instrument::WithSubscriber;
use tracing::subscriber::NoSubscriber;
use url::{Host, Url};

const PATIENCE: Duration = Duration::from_secs(15);
const MAX_BODY_BYTES: usize = 1 << 20;
const NOT_HTTPS: &str = "the server names an authorization address that is not https";
const PRIVATE: &str = "the server names an authorization address on a private network; if you \
                       trust it there, add --allow-private-addresses to `login`";

/// Makes the requests of rmcp's OAuth client. It follows no redirect; discovery follows those that
/// stay within an origin, each through here.
pub struct Authority {
    policy: OAuthAddressPolicy,
    /// What went wrong with the latest request, in our words.
    fault: Mutex<Option<&'static str>>,
}

impl Authority {
    pub fn new(server: &Url, allow_private_addresses: bool) -> Arc<Self> {
        let policy = OAuthAddressPolicy::new(server);
        let policy =
            if allow_private_addresses { policy.allowing_private_addresses() } else { policy };
        Arc::new(Self { policy, fault: Mutex::default() })
    }

    pub async fn manager(
        self: &Arc<Self>,
        server: &Url,
    ) -> Result<AuthorizationManager, AuthError> {
        AuthorizationManager::new_with_oauth_http_client(server.clone(), self.clone()).await
    }

    /// The addresses by which `url` may be reached.
    pub async fn admit(&self, url: &Url) -> Result<Vec<SocketAddr>, &'static str> {
        if !is_confidential(url) {
            return Err(NOT_HTTPS);
        }
        let Some(Host::Domain(name)) = url.host() else {
            return if self.policy.allows_url(url) { Ok(Vec::new()) } else { Err(PRIVATE) };
        };
        // A name that is unknown here has no addresses, and only a proxy can reach it.
        let found = tokio::net::lookup_host((name, 0)).await.into_iter().flatten();
        let (allowed, refused): (Vec<_>, Vec<_>) =
            found.partition(|address| self.policy.allows_resolved_ip(address.ip()));
        if allowed.is_empty() && !refused.is_empty() { Err(PRIVATE) } else { Ok(allowed) }
    }

    pub async fn send(&self, request: Request<Vec<u8>>) -> Result<Response<Vec<u8>>, &'static str> {
        let request = reqwest::Request::try_from(request).map_err(|_| NOT_HTTPS)?;
        let (url, failed) = (request.url(), |error| why_failed(&error));
        // The client gets the checked addresses, since a second look-up could give others.
        let addresses = self.admit(url).await?;
        let client = client_for(url).resolve_to_addrs(url.domain().unwrap_or_default(), &addresses);
        let client = tokio::task::spawn_blocking(|| client.timeout(PATIENCE).build()).await;
        let client = client.ok().and_then(Result::ok).ok_or("TLS cannot start")?;
        let mut received = client.execute(request).await.map_err(failed)?;
        let mut response = Response::new(Vec::new());
        *response.status_mut() = received.status();
        *response.headers_mut() = received.headers().clone();
        // Discovery asks the MCP server itself, which may answer with a stream that never ends.
        while !is_stream(&received)
            && let Some(chunk) = received.chunk().await.map_err(failed)?
        {
            if response.body().len() + chunk.len() > MAX_BODY_BYTES {
                return Err("the authorization server's answer is over 1 MiB");
            }
            response.body_mut().extend_from_slice(&chunk);
        }
        Ok(response)
    }

    /// Says what went wrong in our own words, since rmcp's errors quote the servers' text.
    pub fn explain(&self, error: &AuthError) -> &'static str {
        let fault = *self.fault.lock().unwrap_or_else(PoisonError::into_inner);
        fault.unwrap_or(match error {
            AuthError::RegistrationFailed(_) => {
                "the authorization server did not register this client; register one there and \
                 give its --client-id"
            }
            AuthError::PkceUnsupported => "the authorization server does not offer PKCE with S256",
            AuthError::AuthorizationServerMismatch { .. }
            | AuthError::AuthorizationServerMissingIssuer { .. } => {
                "the answer does not name the issuer that was expected"
            }
            AuthError::ProtectedResourceMetadataInvalid { .. } => {
                "the server's OAuth metadata is invalid, or is for another URL"
            }
            AuthError::AuthorizationServersUnavailable { .. } => {
                "the server names no authorization server that is both allowed and usable"
            }
            AuthError::TokenExchangeFailed(_) | AuthError::TokenRefreshFailed(_) => {
                "the authorization server gave no token"
            }
            _ => "the server's OAuth metadata is missing or unusable",
        })
    }
}

impl OAuthHttpClient for Authority {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async {
            let sent = self.send(request.request).await;
            *self.fault.lock().unwrap_or_else(PoisonError::into_inner) =
                sent.as_ref().err().copied();
            Ok(sent?)
        })
    }
}

/// Runs rmcp's OAuth client without its log, which quotes URLs, codes and the servers' text.
pub async fn unlogged<T>(work: impl Future<Output = T>) -> T {
    work.with_subscriber(NoSubscriber::new()).await
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Addresses are only judged here: nothing is looked up beyond `localhost`, and nothing is sent.
    #[tokio::test]
    async fn a_server_can_name_no_address_more_private_than_its_own() {
        let (public, local) = ("https://example.com/mcp", "http://127.0.0.1/mcp");
        for (server, allow_private, named, is_admitted) in [
            (public, false, "https://203.0.113.1/", true),
            (public, false, "http://203.0.113.1/", false),
            (public, false, "https://10.0.0.1/", false),
            (public, true, "https://10.0.0.1/", true),
            (public, true, "https://[fe80::1]/", false),
            (public, true, "http://127.0.0.1/", false),
            (public, true, "https://[::ffff:127.0.0.1]/", false),
            (public, true, "https://localhost/", false),
            (local, false, "http://localhost/", true),
            (local, false, "https://10.0.0.1/", false),
        ] {
            let authority = Authority::new(&server.parse().unwrap(), allow_private);
            let admitted = authority.admit(&named.parse().unwrap()).await;
            assert_eq!(admitted.is_ok(), is_admitted, "{server} names {named}");
        }
    }
}
