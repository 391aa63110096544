//! Fetches a public web page as text, within limits of size, time and redirects.

mod guard;
pub(crate) mod html;
#[cfg(test)]
mod tests;

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use encoding_rs::{Encoding, UTF_8};
use mime::Mime;
use reqwest::dns::Resolve;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use reqwest::{Client, Response, StatusCode, redirect};
use url::Url;

const MAX_MIB: usize = 2;
const MAX_BYTES: usize = MAX_MIB << 20;
const MAX_REDIRECTS: usize = 5;
const TIME_LIMIT: Duration = Duration::from_secs(15);

/// Why a page was not fetched. No message quotes the remote server, whose text is unscanned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum FetchError {
    #[error("only http and https links are fetched")]
    Scheme,
    #[error(
        "the link leads to a private, loopback, link-local or reserved address, which is refused"
    )]
    NotPublic,
    #[error("the host's name could not be resolved")]
    UnknownHost,
    #[error("the connection failed, or the server's certificate is not trusted")]
    Connection,
    #[error("the server answered with HTTP status {0}")]
    Status(StatusCode),
    #[error("the server redirected more than {MAX_REDIRECTS} times")]
    TooManyRedirects,
    #[error("the server redirected without a valid address")]
    BadRedirect,
    #[error("the page is not text")]
    NotText,
    #[error("the page is larger than {MAX_MIB} MiB")]
    TooLarge,
    #[error("the page did not arrive within {} seconds", TIME_LIMIT.as_secs())]
    TooSlow,
    #[error("the HTTP client could not start; check that this system has CA certificates")]
    NoClient,
}

impl From<reqwest::Error> for FetchError {
    /// Finds the resolver's refusal, if there is one, inside the errors that the HTTP client wraps
    /// it in.
    fn from(error: reqwest::Error) -> Self {
        std::iter::successors(error.source(), |&cause| cause.source())
            .find_map(|cause| cause.downcast_ref().cloned())
            .unwrap_or(Self::Connection)
    }
}

pub(crate) struct Fetcher {
    resolver: Arc<dyn Resolve>,
    time_limit: Duration,
    /// Built on first use: loading the system's certificates takes longer than the rest of start-up.
    client: OnceLock<Option<Client>>,
}

impl Fetcher {
    pub fn new() -> Self {
        let resolver = Arc::new(guard::PublicOnly(Arc::new(guard::SystemDns)));
        Self { resolver, time_limit: TIME_LIMIT, client: OnceLock::new() }
    }

    pub async fn text(&self, url: &Url) -> Result<String, FetchError> {
        let fetch = async { read(self.follow(url.clone()).await?).await };
        tokio::time::timeout(self.time_limit, fetch).await.map_err(|_| FetchError::TooSlow)?
    }

    async fn follow(&self, mut url: Url) -> Result<Response, FetchError> {
        for _ in 0..=MAX_REDIRECTS {
            guard::check_url(&url)?;
            let request =
                self.client()?.get(url.clone()).header(ACCEPT, "text/html, text/*, */*;q=0.5");
            let response = request.header(ACCEPT_ENCODING, "identity").send().await?;
            match response.status().as_u16() {
                200..=299 => return Ok(response),
                301..=303 | 307 | 308 => {
                    let location = response.headers().get(LOCATION);
                    url = location
                        .and_then(|value| url.join(str::from_utf8(value.as_bytes()).ok()?).ok())
                        .ok_or(FetchError::BadRedirect)?;
                }
                _ => return Err(FetchError::Status(response.status())),
            }
        }
        Err(FetchError::TooManyRedirects)
    }

    fn client(&self) -> Result<&Client, FetchError> {
        let client = self.client.get_or_init(|| {
            Client::builder()
                // A proxy would resolve the name itself, so the address could not be checked.
                .no_proxy()
                .dns_resolver(self.resolver.clone())
                .redirect(redirect::Policy::none())
                .user_agent(concat!("mcp-guardrails-kit/", env!("CARGO_PKG_VERSION")))
                .build()
                .ok()
        });
        client.as_ref().ok_or(FetchError::NoClient)
    }
}

async fn read(mut response: Response) -> Result<String, FetchError> {
    let headers = response.headers();
    let media_type: Mime = headers
        .get(CONTENT_TYPE)
        .and_then(|value| value.to_str().ok()?.parse().ok())
        .unwrap_or(mime::TEXT_PLAIN);
    let format = media_type.suffix().unwrap_or(media_type.subtype());
    let is_text = media_type.type_() == mime::TEXT || format == mime::JSON || format == mime::XML;
    if !is_text || headers.get(CONTENT_ENCODING).is_some_and(|value| value != "identity") {
        return Err(FetchError::NotText);
    }
    if response.content_length().is_some_and(|length| length > MAX_BYTES as u64) {
        return Err(FetchError::TooLarge);
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_BYTES {
            return Err(FetchError::TooLarge);
        }
        bytes.extend_from_slice(&chunk);
    }
    let charset = media_type.get_param(mime::CHARSET);
    let encoding = charset.and_then(|name| Encoding::for_label(name.as_str().as_bytes()));
    let (text, ..) = encoding.unwrap_or(UTF_8).decode(&bytes);
    Ok(match media_type.subtype().as_str() {
        "html" | "xhtml" => html::to_text(&text),
        _ => text.into_owned(),
    })
}
