//! A remote server, from its URL, its headers and the stored login.

mod authority;
mod client_metadata;
pub mod login;
mod stored;
mod tokens;

use std::path::Path;
use std::sync::Arc;

use crate::Connection;
use crate::http::client::{self, Endpoint};
use anyhow::{anyhow, bail, ensure};
use http::{HeaderMap, HeaderName, HeaderValue};
use url::Url;

pub use client_metadata::ClientMetadataUrl;

/// A part of a URL's path that is this long may be a secret key. Shorter ones are taken for words.
const SHORTEST_KEY: usize = 16;

/// A remote server. Its connections share sockets and tokens.
pub struct Remote {
    endpoint: Arc<Endpoint>,
    secrets: Vec<(String, String)>,
}

impl Remote {
    /// `headers` are names and values; an empty value leaves its header out. Unless `Authorization`
    /// is among them, the tokens that `login` stored under `folder` are used. Nothing is sent yet.
    pub fn new(url: &Url, headers: Vec<(String, String)>, folder: &Path) -> anyhow::Result<Self> {
        let mut map = HeaderMap::new();
        for (header, value) in headers.iter().filter(|(_, value)| !value.is_empty()) {
            let name = HeaderName::try_from(header)
                .map_err(|_| anyhow!("a header's name has characters that HTTP does not allow"))?;
            let value = HeaderValue::try_from(value).map_err(|_| {
                anyhow!("the value for {header} has a line break or a control character")
            })?;
            ensure!(map.insert(name, value).is_none(), "the header {header} is given twice");
        }
        let secrets = [(String::new(), url.to_string())].into_iter().chain(headers).collect();
        let tokens = Arc::new(tokens::StoredTokens::new(url, folder));
        Ok(Self { endpoint: Arc::new(Endpoint::new(url.clone(), map, tokens)?), secrets })
    }

    /// The named values that the server is sent, for [`Secrets::new`](guardrails_gate::Secrets::new).
    pub fn secrets(&self) -> impl Iterator<Item = (String, String)> {
        self.secrets.iter().cloned()
    }

    /// Opens a connection, whose messages may have `limit` bytes.
    pub fn connect(&self, limit: impl Into<crate::Allowance>) -> Connection {
        client::connect(self.endpoint.clone(), limit)
    }
}

/// Parses a server's URL. The error does not repeat it, since it may hold a key.
pub fn parse_url(url: &str) -> anyhow::Result<Url> {
    Url::parse(url).map_err(|cause| {
        anyhow!("the URL is not valid ({cause}); it should look like https://example.com/mcp")
    })
}

/// The value of an environment variable. A name is repeated in errors only if it looks like one,
/// because people put the secret itself there by mistake.
pub fn secret_from(variable: &str) -> anyhow::Result<String> {
    let is_name = variable.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'));
    match std::env::var(variable) {
        Ok(value) => Ok(value.trim().into()),
        _ if is_name => {
            bail!("the environment variable {} is not set", variable)
        }
        _ => bail!("no such environment variable is set; give a variable's name, not its value"),
    }
}

/// Whether `login` has been run for `server`, with its state in `folder`.
pub fn has_login(server: &Url, folder: &Path) -> bool {
    stored::LoginFile::of(server, folder).0.is_file()
}

/// The command that signs in to `url`, with anything left out that could be a key.
pub fn login_command(url: &Url) -> String {
    let is_word = |part: &str| {
        part.len() < SHORTEST_KEY && part.chars().all(|c| c.is_alphanumeric() || "._-".contains(c))
    };
    if url.query().is_none() && url.fragment().is_none() && url.path().split('/').all(is_word) {
        format!("`mcp-guardrails-kit login {url}`")
    } else {
        let origin = url.origin().ascii_serialization();
        format!("`mcp-guardrails-kit login` with the full URL of the server at {origin}")
    }
}
