//! Who is calling: the holder of a token in the policy, or the subject of a JWT.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::{bail, ensure};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use guardrails_relay::http::server::Rejection;
use serde_json::{Value, json};

use super::Team;
use super::caller::{Caller, Denial};
use super::jwt::Verifier;
use super::settings::{Jwt, TokenDigest};

/// Where RFC 9728 puts a resource's metadata: between the host and the resource's path.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
pub const HOW_TO_MAKE_A_TOKEN: &str = "the policy has no [agents.NAME] and no [jwt], so every \
    call is refused; run `mcp-guardrails-kit token NAME`, add the lines that it prints to the \
    policy, and start the gateway again";

pub struct Auth {
    /// Under `--no-auth`, the agent that every caller counts as.
    anyone: Option<Arc<Caller>>,
    tokens: HashMap<TokenDigest, Arc<Caller>>,
    jwt: Option<Arc<Verifier>>,
}

impl Auth {
    pub fn new(team: &Team) -> anyhow::Result<Self> {
        check(team)?;
        let mut tokens = HashMap::new();
        for (name, agent) in &team.agents {
            let caller = Arc::new(Caller { agent: name.0.clone(), servers: agent.servers.clone() });
            tokens.extend(agent.digests().into_iter().map(|digest| (digest, caller.clone())));
        }
        let jwt = team.jwt.clone().filter(|_| !team.no_auth);
        let jwt = jwt.map(|jwt| Verifier::start(jwt, team.settings.public_url.clone()));
        let anyone =
            team.no_auth.then(|| Arc::new(Caller { agent: "local".into(), servers: None }));
        Ok(Self { anyone, tokens, jwt: jwt.transpose()? })
    }

    pub fn admits_nobody(&self) -> bool {
        self.anyone.is_none() && self.tokens.is_empty() && self.jwt.is_none()
    }

    pub async fn caller(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Denial> {
        if let Some(anyone) = &self.anyone {
            return Ok(anyone.clone());
        }
        let credentials = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let (_, token) = credentials
            .and_then(|credentials| credentials.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .ok_or(Denial::NoToken)?;
        let (token, digest) = (token.trim(), TokenDigest::of(token.trim()));
        match (self.tokens.get(&digest), &self.jwt) {
            (Some(caller), _) => Ok(caller.clone()),
            (None, Some(jwt)) => jwt.verify(token, digest).await,
            (None, None) => Err(Denial::BadToken("the token is no agent's")),
        }
    }

    /// The answer to a request for `path` under `base`, with the challenge of RFC 6750.
    pub fn refuse(&self, denial: &Denial, base: &str, path: &str) -> Response {
        let (status, error, why) = match denial {
            Denial::NoKeys => {
                let why = "the identity provider's keys cannot be fetched; the log has the cause";
                return Rejection::unavailable(why).into_response();
            }
            _ if self.admits_nobody() => (StatusCode::UNAUTHORIZED, None, HOW_TO_MAKE_A_TOKEN),
            Denial::NoToken => {
                (StatusCode::UNAUTHORIZED, None, "send the header `Authorization: Bearer TOKEN`")
            }
            Denial::BadToken(why) => (StatusCode::UNAUTHORIZED, Some("invalid_token"), *why),
            Denial::LacksScope => {
                (StatusCode::FORBIDDEN, Some("insufficient_scope"), "the token lacks a scope")
            }
        };
        let jwt = self.jwt.as_ref().map(|jwt| &jwt.settings);
        let fields = [
            ("realm", Some("mcp-guardrails-kit".into())),
            ("error", error.map(String::from)),
            ("scope", jwt.map(|jwt| scopes(jwt).join(" ")).filter(|scopes| !scopes.is_empty())),
            ("resource_metadata", jwt.map(|_| format!("{base}{METADATA_PATH}{path}"))),
        ];
        let fields = fields.iter().filter_map(|(k, v)| Some(format!("{k}={:?}", v.as_ref()?)));
        let challenge = format!("Bearer {}", fields.collect::<Vec<_>>().join(", "));
        ([(WWW_AUTHENTICATE, challenge)], Rejection::new(status, why)).into_response()
    }

    /// What tells an MCP client where to get a token for `resource`, if there is such a place.
    pub fn metadata(&self, resource: &str) -> Option<Value> {
        let jwt = &self.jwt.as_ref()?.settings;
        let mut metadata = json!({
            "resource": resource,
            "authorization_servers": [jwt.issuer],
            "bearer_methods_supported": ["header"],
        });
        if !jwt.scopes.is_empty() {
            metadata["scopes_supported"] = scopes(jwt).into();
        }
        Some(metadata)
    }
}

fn scopes(jwt: &Jwt) -> Vec<&str> {
    jwt.scopes.iter().map(|scope| scope.0.as_str()).collect()
}

/// Checks that each token has one holder, so that no agent is also an approver, and that every
/// server in a `servers` list exists.
fn check(team: &Team) -> anyhow::Result<()> {
    let agents = team.agents.iter().map(|(name, a)| ("agents", name, a.digests()));
    let approvers = team.approvers.iter().map(|(name, a)| ("approvers", name, a.digests()));
    let mut holders = HashMap::new();
    for (table, name, digests) in agents.chain(approvers) {
        let holder = format!("[{table}.{}]", name.0);
        for digest in digests {
            if let Some(other) = holders.insert(digest, holder.clone()).filter(|o| *o != holder) {
                bail!("{other} and {holder} have the same token; make one for each");
            }
        }
    }
    let lists = team.agents.values().map(|agent| &agent.servers);
    for server in lists.chain(team.jwt.iter().map(|jwt| &jwt.servers)).flatten().flatten() {
        ensure!(
            team.servers.contains_key(server.as_str()),
            "a `servers` list names {server:?}, but the policy has no such server"
        );
    }
    Ok(())
}
