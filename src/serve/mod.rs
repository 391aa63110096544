//! The team gateway: each of the policy's servers at `/mcp/NAME`, for callers who authenticate.

mod auth;
mod jwt;
mod listener;
mod metrics;
mod routes;
mod servers;
pub mod settings;
mod site;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use auth::Auth;
use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use futures_util::future::join_all;
use guardrails_gate::{CONSOLE_PATH, Ledger};
use guardrails_relay::Asking;
use guardrails_relay::http::server::Endpoint;
use metrics::{Counted, Metrics};
use routes::{App, Routes};
use settings::TokenDigest;
use site::Site;
use tokio::net::TcpListener;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::config::Config;
use crate::console::{self, Access};
use crate::runtime;
use crate::setup::Setup;

/// For the last responses to be written, and then for the last events.
const LAST_WRITES: Duration = Duration::from_secs(2);

/// Serves until the process is asked to end, and then drains.
pub async fn run(setup: Setup, address: SocketAddr, no_auth: bool) -> anyhow::Result<()> {
    let terminated = runtime::terminated()?;
    let setup = Arc::new(setup);
    let limits = &setup.config.limits;
    let app = Arc::new(app(&setup, no_auth).await?);
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("cannot listen on {address}; name another with --listen"))?;
    let address = listener.local_addr()?;
    // Through a tool that makes requests, an agent could act as a host and answer its own forms.
    app.ledger.open_console(address.port()).await?;
    let reminding = tokio::spawn(console::keep_calls_off(address.port(), app.ledger.clone()));

    let stop = CancellationToken::new();
    let routes = Routes::new(app.clone(), console(&setup.config, &app, address));
    let serving = tokio::spawn(listener::run(listener, routes, limits.read_time(), stop.clone()));
    let servers = app.endpoints.keys().map(|name| format!("/mcp/{name}")).collect::<Vec<_>>();
    let (url, servers) = (format!("http://{address}"), servers.join(" "));
    tracing::info!(url, servers, console = CONSOLE_PATH, "listening");
    if app.auth.admits_nobody() {
        tracing::warn!("{}", auth::HOW_TO_MAKE_A_TOKEN);
    }

    terminated.await;
    tracing::info!("draining");
    app.draining.cancel();
    reminding.abort();
    let drained = join_all(app.endpoints.values().map(Endpoint::drain));
    if timeout(limits.drain_time(), drained).await.is_err() {
        tracing::warn!("requests are still in flight after limits.drain_seconds; failing them");
    }
    stop.cancel();
    join_all(app.endpoints.values().map(Endpoint::close)).await;
    let _ = timeout(LAST_WRITES, serving).await;
    // Replicas tend to share a port's number, so it is forgotten only where there are none.
    if !setup.config.has_database_url() {
        let _ = timeout(LAST_WRITES, app.ledger.close_console(address.port())).await;
    }
    if !matches!(timeout(LAST_WRITES, app.ledger.flush()).await, Ok(Ok(()))) {
        tracing::error!("the last read-only calls could not be recorded");
    }
    tracing::info!("stopped");
    Ok(())
}

async fn app(setup: &Arc<Setup>, no_auth: bool) -> anyhow::Result<App> {
    let config = &setup.config;
    let (sources, secrets) = servers::resolve(setup)?;
    let auth = Auth::new(config, no_auth)?;
    let metrics = Arc::new(Metrics::new(sources.iter().map(|(name, _)| name)));
    let store = Counted(setup.store().await?, metrics.clone());
    let ledger = Ledger::open(Arc::new(store)).await.context("cannot read the database")?;
    // The database may also hold the records of `wrap`, whose forms count whatever this policy says.
    let is_served = |agent: &str, server: &str| {
        let is_listed = config.agents.keys().any(|name| name.0 == agent);
        config.servers.contains_key(server) && (is_listed || agent.starts_with("jwt:"))
    };
    ledger
        .end_decisions(|agent, server, by| is_served(agent, server) && !config.may_decide(by))
        .await?;
    let endpoints = sources.into_iter().map(|(name, source)| {
        let start = source.starter(name.clone(), setup.clone(), ledger.clone(), secrets.clone());
        let endpoint = Endpoint::new(&name.0, start, asking(config), config.limits.endpoint());
        (name.0, endpoint)
    });
    let (site, endpoints) = (Site::new(&config.serve), endpoints.collect());
    let (draining, database) = Default::default();
    Ok(App { site, auth, endpoints, metrics, ledger, draining, database })
}

/// For approvers only, also under `--no-auth`.
fn console(config: &Config, app: &App, address: SocketAddr) -> Router {
    let tokens = config.approvers.iter().flat_map(|(name, approver)| {
        approver.token_sha256.iter().map(|digest| (*digest, name.0.clone()))
    });
    let tokens: HashMap<_, _> = tokens.collect();
    let approver = move |token: &str| tokens.get(&TokenDigest::of(token)).cloned();
    let access = Access::team(approver, app.site.is_https());
    // Anyone can begin to post the sign-in form, and must not hold a connection by never ending it.
    let read_time = config.limits.read_time();
    let in_time = move |request: Request, next: Next| async move {
        timeout(read_time, next.run(request)).await.map_err(|_| StatusCode::REQUEST_TIMEOUT)
    };
    console::router(app.ledger.clone(), app.site.authorities(address), access)
        .route_layer(middleware::from_fn(in_time))
}

fn asking(config: &Config) -> Asking {
    let directions = if config.approvers.is_empty() {
        "Whoever runs the gateway can answer with `mcp-guardrails-kit review`."
    } else {
        "An approver can answer in the gateway's console."
    };
    Asking {
        avoid_forms: !config.trusts_forms(),
        directions: directions.into(),
        ..Asking::default()
    }
}
