//! What the gateway answers at each path.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::{Path, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use guardrails_gate::{CONSOLE_PATH, Ledger};
use guardrails_relay::http::server::{Endpoint, Rejection};
use tokio_util::sync::CancellationToken;
use tower_service::Service;

use super::auth::{Auth, METADATA_PATH};
use super::metrics::Metrics;
use super::site::{self, Site};
use super::strangers::Stranger;

const HEALTH: &str = "/healthz";
const READINESS: &str = "/readyz";
/// Anyone may ask about readiness, so the database is asked at most this often.
const READINESS_LASTS: Duration = Duration::from_millis(500);
const READINESS_WAIT: Duration = Duration::from_secs(2);

pub struct App {
    pub site: Site,
    pub auth: Auth,
    pub endpoints: BTreeMap<String, Endpoint>,
    pub metrics: Arc<Metrics>,
    pub ledger: Ledger,
    pub draining: CancellationToken,
    /// When the database was last asked, and whether it answered.
    pub database: tokio::sync::Mutex<Option<(Instant, bool)>>,
}

/// The routes, behind the checks of `Host` and `Origin`.
#[derive(Clone)]
pub struct Routes {
    app: Arc<App>,
    router: Router,
}

impl Routes {
    pub fn new(app: Arc<App>, console: Router) -> Self {
        let router = Router::new()
            .route("/mcp/{server}", any(mcp))
            .route(HEALTH, get("ok\n"))
            .route(READINESS, get(readiness))
            .route("/metrics", get(metrics))
            .route(METADATA_PATH, get(metadata))
            .route(&format!("{METADATA_PATH}/mcp/{{server}}"), get(metadata))
            .with_state(app.clone())
            .merge(console)
            .fallback(async || not_found("there is nothing here; servers are at /mcp/NAME"));
        Self { app, router }
    }

    /// Answers a request that arrived at the address `local`.
    pub async fn answer(mut self, request: Request, local: IpAddr) -> Response {
        let path = request.uri().path();
        // Load balancers send any `Host` with their probes, whose answers hold nothing secret.
        let checked = match path {
            HEALTH | READINESS => Ok(None),
            _ => self.app.site.check(request.headers(), local),
        };
        match checked {
            Err(rejection) => {
                self.app.metrics.count_response("", StatusCode::FORBIDDEN, Duration::ZERO);
                rejection.into_response()
            }
            Ok(None) => self.router.call(request).await.into_response(),
            Ok(Some(_)) if path.starts_with(CONSOLE_PATH) => {
                Rejection::new(StatusCode::FORBIDDEN, "no other site may use the console")
                    .into_response()
            }
            Ok(Some(origin)) if request.method() == Method::OPTIONS => {
                site::share(site::preflight(request.headers()), origin)
            }
            Ok(Some(origin)) => {
                site::share(self.router.call(request).await.into_response(), origin)
            }
        }
    }
}

async fn mcp(
    State(app): State<Arc<App>>,
    Path(server): Path<String>,
    request: Request,
) -> Response {
    let arrived = Instant::now();
    let caller = app.auth.caller(request.headers()).await;
    if let Some(stranger) = request.extensions().get::<Arc<Stranger>>().filter(|_| caller.is_ok()) {
        stranger.admit();
    }
    let response = match (&caller, app.endpoints.get(&server)) {
        (Err(denial), _) => {
            app.auth.refuse(denial, &app.site.base(request.headers()), request.uri().path())
        }
        (Ok(caller), _) if !caller.may_use(&server) => {
            let why = "this token is not for this server";
            Rejection::new(StatusCode::FORBIDDEN, why).into_response()
        }
        (Ok(caller), Some(endpoint)) => endpoint.handle(&caller.agent, request).await,
        (Ok(_), None) => not_found("the policy has no server of this name"),
    };
    let (status, took) = (response.status(), arrived.elapsed());
    app.metrics.count_response(&server, status, took);
    tracing::debug!(
        server,
        agent = caller.as_ref().ok().map(|caller| &caller.agent),
        status = status.as_u16(),
        micros = took.as_micros() as u64,
        "answered a request"
    );
    response
}

async fn readiness(State(app): State<Arc<App>>) -> (StatusCode, &'static str) {
    if app.draining.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "shutting down\n");
    }
    let mut database = app.database.lock().await;
    if database.is_none_or(|(asked, _)| asked.elapsed() > READINESS_LASTS) {
        let answer = tokio::time::timeout(READINESS_WAIT, app.ledger.check()).await;
        *database = Some((Instant::now(), matches!(answer, Ok(Ok(())))));
    }
    match *database {
        Some((_, true)) => (StatusCode::OK, "ready\n"),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the database is unavailable\n"),
    }
}

async fn metrics(State(app): State<Arc<App>>, headers: HeaderMap) -> Response {
    if let Err(denial) = app.auth.caller(&headers).await {
        return app.auth.refuse(&denial, &app.site.base(&headers), "");
    }
    let sessions = app.endpoints.iter().map(|(name, at)| (name.as_str(), at.sessions()));
    let text = app.metrics.text(sessions);
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response()
}

/// Tells a client where to get a token. It answers for any server's name, so that a caller without
/// a token cannot learn which servers exist.
async fn metadata(State(app): State<Arc<App>>, uri: Uri, headers: HeaderMap) -> Response {
    let path = uri.path().strip_prefix(METADATA_PATH).unwrap_or_default();
    match app.auth.metadata(&(app.site.base(&headers) + path)) {
        Some(metadata) => Json(metadata).into_response(),
        None => not_found("the policy has no [jwt], so there is no authorization server"),
    }
}

fn not_found(why: &str) -> Response {
    Rejection::new(StatusCode::NOT_FOUND, why).into_response()
}
