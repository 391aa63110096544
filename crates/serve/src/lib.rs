//! The team gateway: each of the policy's servers at `/mcp/NAME`, for callers who authenticate.

mod auth;
mod caller;
mod jwt;
mod listener;
mod metrics;
mod routes;
pub mod settings;
mod site;
mod strangers;

use std::collections::{BTreeMap, HashMap};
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
use guardrails_console::Access;
use guardrails_gate::ledger::{Approval, HOST_FORM};
use guardrails_gate::store::Store;
use guardrails_gate::{CONSOLE_PATH, Gateway, Ledger};
use guardrails_relay::http::server::{Endpoint, Limits, Memory};
use guardrails_relay::{Allowance, Asking, Connection, Upstream};
use metrics::{Counted, Metrics};
use routes::{App, Routes};
use settings::{Agent, Approver, Ask, Jwt, Name, Settings, TokenDigest};
use site::Site;
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

/// How long each last step of stopping may take: sending responses, then writing the audit trail.
const LAST_WRITES: Duration = Duration::from_secs(2);

/// Starts one of the policy's servers for an agent, with a gateway that has the server's rules.
pub type Starter =
    Arc<dyn Fn(&str, Allowance) -> std::io::Result<(Gateway<Upstream>, Connection)> + Send + Sync>;

/// All that the policy and the command line say about a team's gateway.
pub struct Team {
    /// By name.
    pub servers: BTreeMap<String, Starter>,
    /// The policy's `[serve]`.
    pub settings: Settings,
    /// Who may call with a token.
    pub agents: BTreeMap<Name, Agent>,
    /// Who may answer in the console.
    pub approvers: BTreeMap<Name, Approver>,
    /// Who may call with a JWT.
    pub jwt: Option<Jwt>,
    /// Whether every program on this machine may call, as the agent `local`.
    pub no_auth: bool,
    /// What each server's endpoint may use.
    pub limits: Limits,
    /// How many bytes of messages all endpoints together may hold.
    pub memory_bytes: usize,
    /// How long calls in flight get to finish when the gateway stops.
    pub drain_time: Duration,
    /// Whether other replicas may use the same database.
    pub has_replicas: bool,
}

impl Team {
    /// Serves until `shutdown` completes, and then drains.
    pub async fn serve(
        self,
        store: impl Store + 'static,
        address: SocketAddr,
        shutdown: impl Future<Output = ()>,
    ) -> anyhow::Result<()> {
        let team = Arc::new(self);
        let app = Arc::new(team.app(store).await?);
        let listener = listener::bind(address)
            .with_context(|| format!("cannot listen on {address}; name another with --listen"))?;
        let address = listener.local_addr()?;
        // Every gateway refuses calls that name a console's port. Otherwise an agent could use a
        // tool that makes HTTP requests to pose as a host here, and answer its own forms.
        app.ledger.open_console(address.port()).await?;
        let reminding =
            tokio::spawn(guardrails_console::keep_calls_off(address.port(), app.ledger.clone()));

        let stop = CancellationToken::new();
        let routes = Routes::new(app.clone(), team.console(&app, address));
        let serving =
            tokio::spawn(listener::run(listener, routes, team.limits.read_time, stop.clone()));
        let servers = app.endpoints.keys().map(|name| format!("/mcp/{name}")).collect::<Vec<_>>();
        let (url, servers) = (format!("http://{address}"), servers.join(" "));
        tracing::info!(url, servers, console = CONSOLE_PATH, "listening");
        if app.auth.admits_nobody() {
            tracing::warn!("{}", auth::HOW_TO_MAKE_A_TOKEN);
        }

        shutdown.await;
        tracing::info!("draining");
        app.draining.cancel();
        reminding.abort();
        let drained = join_all(app.endpoints.values().map(Endpoint::drain));
        if timeout(team.drain_time, drained).await.is_err() {
            tracing::warn!("requests are still in flight after limits.drain_seconds; failing them");
        }
        stop.cancel();
        join_all(app.endpoints.values().map(Endpoint::close)).await;
        let _ = timeout(LAST_WRITES, serving).await;
        // Other replicas probably listen on the same port number, so calls that name it stay
        // refused.
        if !team.has_replicas {
            let _ = timeout(LAST_WRITES, app.ledger.close_console(address.port())).await;
        }
        app.ledger.flush_at_exit().await;
        tracing::info!("stopped");
        Ok(())
    }

    async fn app(self: &Arc<Self>, store: impl Store + 'static) -> anyhow::Result<App> {
        let auth = Auth::new(self)?;
        let metrics = Arc::new(Metrics::new(self.servers.keys().cloned().collect())?);
        let store = Arc::new(Counted(store, metrics.clone()));
        let ledger = Ledger::open(store).await.context("cannot read the database")?;
        ledger
            .end_decisions(|agent, server, by| self.serves(agent, server) && !self.may_decide(by))
            .await?;

        let memory = Arc::new(Memory::new(self.memory_bytes, self.limits.message_bytes));
        let endpoints = self.servers.clone().into_iter().map(|(name, start)| {
            let (team, ledger) = (self.clone(), ledger.clone());
            let start = move |agent: &str, allowance| {
                let ((gateway, server), team) = (start(agent, allowance)?, team.clone());
                let gateway =
                    gateway.with_agent(agent).with_ledger(ledger.clone()).never_observing();
                Ok((gateway.with_deciders(move |by| team.may_decide(by)), server))
            };
            let endpoint =
                Endpoint::new(&name, Box::new(start), self.asking(), self.limits, memory.clone());
            (name, endpoint)
        });
        let (site, endpoints) = (Site::new(&self.settings), endpoints.collect());
        let (draining, database) = Default::default();
        Ok(App { site, auth, endpoints, metrics, ledger, draining, database })
    }

    /// Whether this policy covers the agent and the server. The database may also hold records from
    /// `wrap`, which must be left alone.
    fn serves(&self, agent: &str, server: &str) -> bool {
        let is_listed = self.agents.keys().any(|name| name.0 == agent);
        self.servers.contains_key(server) && (is_listed || agent.starts_with(jwt::AGENT_PREFIX))
    }

    /// Whether a calling host's form may answer. By default it may only while there are no
    /// approvers, since an agent that holds the token can fill in the form itself.
    fn trusts_forms(&self) -> bool {
        self.settings.ask.map_or(self.approvers.is_empty(), |ask| ask == Ask::Auto)
    }

    /// Whether an answer that was recorded under the name `by` still counts.
    fn may_decide(&self, by: &str) -> bool {
        match Name::try_from(by.to_owned()) {
            _ if by == HOST_FORM => self.trusts_forms(),
            Ok(approver) if by != "review" => self.approvers.contains_key(&approver),
            // Someone on the gateway's own machine, as in "ann in review".
            _ => true,
        }
    }

    fn asking(&self) -> Asking {
        let directions: fn(&Approval) -> String = match self.approvers.is_empty() {
            true => |_| {
                "Stop, and report that whoever runs the gateway can answer with `mcp-guardrails-kit review`.".into()
            },
            false => {
                |_| "Stop, and report that an approver can answer in the gateway's console.".into()
            }
        };
        Asking {
            avoid_forms: !self.trusts_forms(),
            directions: Some(directions),
            ..Asking::default()
        }
    }

    /// The console's pages. Only approvers can sign in, even under `--no-auth`.
    fn console(&self, app: &App, address: SocketAddr) -> Router {
        let tokens = self.approvers.iter().flat_map(|(name, approver)| {
            approver.digests().into_iter().map(|digest| (digest, name.0.clone()))
        });
        let tokens: HashMap<_, _> = tokens.collect();
        let approver = move |token: &str| tokens.get(&TokenDigest::of(token)).cloned();
        let access = Access::team(approver, app.site.is_https());
        // Anyone can post the sign-in form, so a body that never ends must not keep its connection.
        let read_time = self.limits.read_time;
        let in_time = move |request: Request, next: Next| async move {
            timeout(read_time, next.run(request)).await.map_err(|_| StatusCode::REQUEST_TIMEOUT)
        };
        guardrails_console::router(app.ledger.clone(), app.site.authorities(address), access)
            .route_layer(middleware::from_fn(in_time))
    }
}
