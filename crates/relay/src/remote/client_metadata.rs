//! Client ID Metadata Documents. The client's id is the https address of a document that describes
//! it, so the authorization server needs no registration.

use std::str::FromStr;

use serde_json::{Value, json};
use url::Url;

use super::login::{CLIENT_NAME, redirect_uri};

/// The address at which the user has published the document, or will.
#[derive(Clone)]
pub struct ClientMetadataUrl(Url);

impl FromStr for ClientMetadataUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let url = Url::parse(text).ok().filter(|url| {
            url.scheme() == "https"
                && url.path() != "/"
                && url.fragment().is_none()
                && !url.authority().contains('@')
        });
        match url {
            // The authorization server compares ids letter by letter.
            Some(url) if url.as_str() == text => Ok(Self(url)),
            Some(url) => Err(format!("write it as {url}")),
            None => Err("it must be an https address with a path, and no user name or fragment, \
                         such as https://example.com/client.json"
                .into()),
        }
    }
}

impl ClientMetadataUrl {
    /// The client's id.
    pub fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// The document to publish. With no `port`, the provider is to accept any (RFC 8252).
    pub fn document(&self, port: Option<u16>) -> Value {
        json!({
            "client_id": self.as_str(),
            "client_name": CLIENT_NAME,
            "application_type": "native",
            "redirect_uris": [redirect_uri(port)],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": "none",
        })
    }
}
