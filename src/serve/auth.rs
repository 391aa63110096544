//! Who is calling: the holder of a token in the policy, or the subject of a JWT.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{bail, ensure};
use axum::http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use guardrails_relay::http::server::Rejection;
use serde_json::{Value, json};

use super::jwt::Verifier;
use super::settings::{Jwt, TokenDigest};
use crate::config::Config;

/// Where RFC 9728 puts a resource's metadata: between the host and the resource's path.
pub const METADATA_PATH: &str = "/.well-known/oauth-protected-resource";
pub const HOW_TO_MAKE_A_TOKEN: &str = "the policy has no [agents.NAME] and no [jwt], so every \
    call is refused; run `mcp-guardrails-kit token NAME`, add the lines that it prints to the \
    policy, and start the gateway again";

/// An authenticated agent.
pub struct Caller {
    pub agent: String,
    /// The servers that it may use, if not all.
    pub servers: Option<BTreeSet<String>>,
}

impl Caller {
    pub fn may_use(&self, server: &str) -> bool {
        self.servers.as_ref().is_none_or(|servers| servers.contains(server))
    }
}

/// Why a request has no [`Caller`]. None of these holds the caller's text.
#[derive(Debug)]
pub enum Denial {
    NoToken,
    BadToken(&'static str),
    LacksScope,
    /// The identity provider's keys have never been fetched.
    NoKeys,
}

pub struct Auth {
    /// Under `--no-auth`, the agent that everyone is.
    anyone: Option<Arc<Caller>>,
    tokens: HashMap<TokenDigest, Arc<Caller>>,
    jwt: Option<Arc<Verifier>>,
}

impl Auth {
    pub fn new(config: &Config, no_auth: bool) -> anyhow::Result<Self> {
        check(config)?;
        let mut tokens = HashMap::new();
        for (name, agent) in &config.agents {
            let caller = Arc::new(Caller { agent: name.0.clone(), servers: agent.servers.clone() });
            tokens.extend(agent.token_sha256.iter().map(|digest| (*digest, caller.clone())));
        }
        let jwt = config.jwt.clone().filter(|_| !no_auth);
        let jwt = jwt.map(|jwt| Verifier::start(jwt, config.serve.public_url.clone()));
        let anyone = no_auth.then(|| Arc::new(Caller { agent: "local".into(), servers: None }));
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

/// Each token has one holder, so that no agent is also an approver, and each server named exists.
fn check(config: &Config) -> anyhow::Result<()> {
    let agents = config.agents.iter().map(|(name, a)| ("agents", name, &a.token_sha256));
    let approvers = config.approvers.iter().map(|(name, a)| ("approvers", name, &a.token_sha256));
    let mut holders = HashMap::new();
    for (table, name, digests) in agents.chain(approvers) {
        let holder = format!("[{table}.{}]", name.0);
        for digest in digests {
            if let Some(other) = holders.insert(digest, holder.clone()).filter(|o| *o != holder) {
                bail!("{other} and {holder} have the same token; make one for each");
            }
        }
    }
    let lists = config.agents.values().map(|agent| &agent.servers);
    for server in lists.chain(config.jwt.iter().map(|jwt| &jwt.servers)).flatten().flatten() {
        ensure!(
            config.servers.contains_key(server),
            "a `servers` list names {server:?}, but the policy has no such server"
        );
    }
    Ok(())
}
