//! Every request here, refused or not, is addressed to the test's own loopback server.

use std::convert::Infallible;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery};
use axum::response::{Html, Redirect};
use axum::routing::get;
use futures_util::{StreamExt, stream};
use reqwest::dns::{Addrs, Name, Resolving};

use super::*;

/// Resolves every name to loopback.
struct Loopback;

impl Resolve for Loopback {
    fn resolve(&self, _: Name) -> Resolving {
        let address = SocketAddr::from((Ipv4Addr::LOCALHOST, 0));
        Box::pin(async move { Ok(Box::new([address].into_iter()) as Addrs) })
    }
}

/// Lets `public.test` stand for a public host. Every other name meets the real guard.
struct OnePublicName;

impl Resolve for OnePublicName {
    fn resolve(&self, name: Name) -> Resolving {
        match name.as_str() {
            "public.test" => Loopback.resolve(name),
            _ => guard::PublicOnly(Arc::new(Loopback)).resolve(name),
        }
    }
}

struct Site {
    port: u16,
    page_hits: Arc<AtomicUsize>,
    fetcher: Fetcher,
}

impl Site {
    async fn start() -> Self {
        let page_hits = Arc::new(AtomicUsize::new(0));
        let hits = page_hits.clone();
        let page = move || async move {
            hits.fetch_add(1, Ordering::SeqCst);
            Html("<p>Hello <b>there</b></p><!-- aside -->")
        };
        let hops = |Path(left): Path<usize>| async move {
            Redirect::to(&if left == 1 { "/page".into() } else { (left - 1).to_string() })
        };
        let chunk = || Ok::<_, Infallible>("x".repeat(4096));
        let routes = Router::new()
            .route("/page", get(page))
            .route("/hops/{left}", get(hops))
            .route("/to", get(|RawQuery(to): RawQuery| async { Redirect::temporary(&to.unwrap()) }))
            .route("/nowhere", get(|| async { StatusCode::FOUND }))
            .route(
                "/bytes/{count}",
                get(|Path(count): Path<usize>| async move { "x".repeat(count) }),
            )
            .route(
                "/endless",
                get(move || async move { Body::from_stream(stream::repeat_with(chunk)) }),
            )
            .route(
                "/stalls",
                get(move || async move {
                    Body::from_stream(stream::iter([chunk()]).chain(stream::pending()))
                }),
            )
            .route(
                "/latin",
                get(|| async {
                    ([(CONTENT_TYPE, "Text/HTML; charset=ISO-8859-1")], &b"<p>caf\xe9"[..])
                }),
            )
            .route(
                "/json",
                get(|| async { ([(CONTENT_TYPE, "application/problem+json")], r#"["<p>"]"#) }),
            )
            .route("/image", get(|| async { ([(CONTENT_TYPE, "image/png")], "x") }))
            .route("/packed", get(|| async { ([(CONTENT_ENCODING, "gzip")], "x") }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async { axum::serve(listener, routes).await });
        let fetcher = Fetcher {
            resolver: Arc::new(OnePublicName),
            time_limit: Duration::from_secs(120),
            ..Fetcher::new()
        };
        Self { port, page_hits, fetcher }
    }

    fn url(&self, host: &str, path: &str) -> Url {
        Url::parse(&format!("http://{host}:{}{path}", self.port)).unwrap()
    }

    async fn get(&self, path: &str) -> Result<String, FetchError> {
        self.fetcher.text(&self.url("public.test", path)).await
    }
}

const PAGE: &str = "Hello there\n\n<!-- aside -->";

#[tokio::test]
async fn pages_come_back_as_text() {
    let site = Site::start().await;
    assert_eq!(site.get("/page").await.unwrap(), PAGE);
    assert_eq!(site.get("/latin").await.unwrap(), "café");
    assert_eq!(site.get("/json").await.unwrap(), r#"["<p>"]"#);
    assert_eq!(site.get("/image").await, Err(FetchError::NotText));
    assert_eq!(site.get("/packed").await, Err(FetchError::NotText));
    assert_eq!(site.get("/missing").await, Err(FetchError::Status(StatusCode::NOT_FOUND)));
}

#[tokio::test]
async fn a_private_host_is_never_dialled_directly_or_by_redirect() {
    let site = Site::start().await;
    for host in ["internal.test", "127.0.0.1", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
        let target = site.url(host, "/page");
        assert_eq!(site.fetcher.text(&target).await, Err(FetchError::NotPublic), "{host}");
        assert_eq!(site.get(&format!("/to?{target}")).await, Err(FetchError::NotPublic), "{host}");
    }
    assert_eq!(site.page_hits.load(Ordering::SeqCst), 0);

    let target = site.url("public.test", "/page");
    assert_eq!(site.get(&format!("/to?{target}")).await.unwrap(), PAGE);
    assert_eq!(site.page_hits.load(Ordering::SeqCst), 1);
}

#[tokio::test]
async fn the_default_fetcher_guards_the_systems_answers() {
    let site = Site::start().await;
    assert_eq!(
        Fetcher::new().text(&site.url("localhost", "/page")).await,
        Err(FetchError::NotPublic)
    );
    assert_eq!(site.page_hits.load(Ordering::SeqCst), 0);
}

#[tokio::test]
async fn redirects_are_limited_and_stay_on_http() {
    let site = Site::start().await;
    assert_eq!(site.get("/hops/5").await.unwrap(), PAGE);
    assert_eq!(site.get("/hops/6").await, Err(FetchError::TooManyRedirects));
    assert_eq!(site.get("/to?data:,hello").await, Err(FetchError::Scheme));
    assert_eq!(site.get("/nowhere").await, Err(FetchError::BadRedirect));
}

#[tokio::test]
async fn size_is_capped_whether_or_not_it_is_announced() {
    let site = Site::start().await;
    assert_eq!(site.get(&format!("/bytes/{MAX_BYTES}")).await.unwrap().len(), MAX_BYTES);
    assert_eq!(site.get(&format!("/bytes/{}", MAX_BYTES + 1)).await, Err(FetchError::TooLarge));
    assert_eq!(site.get("/endless").await, Err(FetchError::TooLarge));
}

#[tokio::test]
async fn the_time_limit_covers_the_body() {
    let mut site = Site::start().await;
    site.fetcher.time_limit = Duration::from_millis(500);
    assert_eq!(site.get("/stalls").await, Err(FetchError::TooSlow));
}
