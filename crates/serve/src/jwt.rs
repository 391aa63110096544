//! Checks JWTs against the keys that the team's identity provider publishes.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::time::Duration;

use anyhow::{Context, ensure};
use guardrails_relay::http::client::client_for;
use jsonwebtoken::errors::ErrorKind;
use jsonwebtoken::{DecodingKey, Header, Validation, get_current_timestamp};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::caller::{Caller, Denial};
use super::settings::{Jwt, Origin, TokenDigest};

/// No name in the policy has a colon, so a subject can never be taken for a token's agent.
pub const AGENT_PREFIX: &str = "jwt:";
/// How far the provider's clock may differ from ours.
const LEEWAY_SECONDS: u64 = 30;
/// How soon a key that the provider has withdrawn stops working.
const REFRESH: Duration = Duration::from_secs(300);
/// The least time between fetches of the keys. Anyone can cause one, by naming an unknown key.
const BETWEEN_FETCHES: Duration = Duration::from_secs(5);
const FETCH_TIME: Duration = Duration::from_secs(5);
const MAX_KEY_SET_BYTES: usize = 1 << 20;
const MAX_REMEMBERED: usize = 10_000;
const MAX_SUBJECT_BYTES: usize = 255;

pub struct Verifier {
    pub settings: Jwt,
    public_url: Option<Origin>,
    client: reqwest::Client,
    known: RwLock<Known>,
    /// When the last fetch ended. Held during a fetch.
    fetched: tokio::sync::Mutex<Option<Instant>>,
}

#[derive(Default)]
struct Known {
    /// JWKs, as published.
    keys: Vec<Value>,
    /// The tokens that those keys have verified, each with its expiry.
    verified: HashMap<TokenDigest, (Arc<Caller>, u64)>,
}

impl Verifier {
    /// Keeps the keys fresh from now on.
    pub fn start(settings: Jwt, public_url: Option<Origin>) -> anyhow::Result<Arc<Self>> {
        let Jwt { issuer, audience, algorithms, .. } = &settings;
        ensure!(
            !issuer.is_empty() && !audience.is_empty() && !algorithms.is_empty(),
            "in [jwt], none of `issuer`, `audience` and `algorithms` may be empty"
        );
        let client = client_for(&settings.jwks_url.0).timeout(FETCH_TIME);
        let client = client.build().context("cannot set up TLS")?;
        let (known, fetched) = Default::default();
        let verifier = Arc::new(Self { settings, public_url, client, known, fetched });
        let refreshed = verifier.clone();
        tokio::spawn(async move {
            loop {
                refreshed.refresh().await;
                tokio::time::sleep(REFRESH).await;
            }
        });
        Ok(verifier)
    }

    pub async fn verify(
        self: &Arc<Self>,
        token: &str,
        digest: TokenDigest,
    ) -> Result<Arc<Caller>, Denial> {
        if let Some((caller, expires)) = self.read().verified.get(&digest)
            && get_current_timestamp() < *expires
        {
            return Ok(caller.clone());
        }
        let header = jsonwebtoken::decode_header(token)
            .map_err(|_| Denial::BadToken("the token is no agent's, and is not a signed JWT"))?;
        if !self.settings.algorithms.iter().any(|allowed| allowed.0 == header.alg) {
            return Err(Denial::BadToken("the JWT's algorithm is not in jwt.algorithms"));
        }
        if !self.read().keys.iter().any(|key| fits(key, &header)) {
            // The fetch runs as a task of its own. Otherwise a caller could hang up to cancel it,
            // and so get around the pause between fetches.
            let verifier = self.clone();
            let _ = tokio::spawn(async move { verifier.refresh().await }).await;
        }
        // The token is verified and remembered under one lock, so that it cannot be remembered
        // after its key was withdrawn.
        let mut known = self.write();
        let claims = self.claims(token, &header, &known.keys)?;
        let expires = expiry(&claims)?;
        let caller = Arc::new(self.caller(&claims)?);
        if known.verified.len() >= MAX_REMEMBERED {
            known.verified.clear();
        }
        known.verified.insert(digest, (caller.clone(), expires));
        Ok(caller)
    }

    fn claims(&self, token: &str, header: &Header, keys: &[Value]) -> Result<Value, Denial> {
        if keys.is_empty() {
            return Err(Denial::NoKeys);
        }
        let mut validation = Validation::new(header.alg);
        validation.set_issuer(&[&self.settings.issuer]);
        validation.set_required_spec_claims(&["iss"]);
        // `expiry` and `servers` check these.
        (validation.validate_exp, validation.validate_aud) = (false, false);
        let keys = keys.iter().filter(|key| fits(key, header)).filter_map(decoding_key);
        for key in keys {
            match jsonwebtoken::decode(token, &key, &validation).map_err(|e| e.into_kind()) {
                Ok(verified) => return Ok(verified.claims),
                Err(ErrorKind::InvalidIssuer | ErrorKind::MissingRequiredClaim(_)) => {
                    return Err(Denial::BadToken("the JWT's issuer is not jwt.issuer"));
                }
                Err(_) => {}
            }
        }
        Err(Denial::BadToken("none of the identity provider's keys signed the JWT"))
    }

    fn caller(&self, claims: &Value) -> Result<Caller, Denial> {
        let servers = self.servers(&strings(&claims["aud"]))?;
        let subject = claims[&self.settings.agent_claim].as_str();
        let subject = subject
            .filter(|subject| (1..=MAX_SUBJECT_BYTES).contains(&subject.len()))
            .filter(|subject| !subject.contains(char::is_control))
            .ok_or(Denial::BadToken("the JWT's claim that names the agent is missing or unfit"))?;
        // RFC 9068 says `scope`; Entra ID and Okta write `scp`.
        let granted = [strings(&claims["scope"]), strings(&claims["scp"])].concat();
        let granted: Vec<_> = granted.iter().flat_map(|scopes| scopes.split(' ')).collect();
        if !self.settings.scopes.iter().all(|scope| granted.contains(&scope.0.as_str())) {
            return Err(Denial::LacksScope);
        }
        Ok(Caller { agent: format!("{AGENT_PREFIX}{subject}"), servers })
    }

    /// A token is for the whole gateway or, as MCP clients ask for it (RFC 8707), for one server's URL.
    fn servers(&self, audiences: &[&str]) -> Result<Option<BTreeSet<String>>, Denial> {
        let allowed = &self.settings.servers;
        if audiences.contains(&self.settings.audience.as_str()) {
            return Ok(allowed.clone());
        }
        let named = audiences.iter().filter_map(|audience| {
            audience.strip_prefix(&self.public_url.as_ref()?.text)?.strip_prefix("/mcp/")
        });
        let named = named.filter(|name| allowed.as_ref().is_none_or(|list| list.contains(*name)));
        let named: BTreeSet<_> = named.map(String::from).collect();
        if named.is_empty() {
            return Err(Denial::BadToken("the JWT's audience is not this gateway"));
        }
        Ok(Some(named))
    }

    /// While the provider is down, the keys that it last gave stay in use.
    async fn refresh(&self) {
        let mut fetched = self.fetched.lock().await;
        if fetched.is_some_and(|at| at.elapsed() < BETWEEN_FETCHES) {
            return;
        }
        match self.fetch().await {
            Ok(keys) if keys == self.read().keys => {}
            Ok(keys) => *self.write() = Known { keys, ..Known::default() },
            Err(cause) => {
                tracing::error!(cause = format!("{cause:#}"), "cannot fetch jwt.jwks_url")
            }
        }
        *fetched = Some(Instant::now());
    }

    async fn fetch(&self) -> anyhow::Result<Vec<Value>> {
        let mut response = self.client.get(self.settings.jwks_url.0.clone()).send().await?;
        ensure!(response.status().is_success(), "it answered {}", response.status());
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await? {
            ensure!(body.len() + chunk.len() <= MAX_KEY_SET_BYTES, "its answer is too large");
            body.extend(chunk);
        }
        let set: Value = serde_json::from_slice(&body).unwrap_or_default();
        set["keys"].as_array().cloned().context("its answer is not a JSON Web Key Set")
    }

    fn read(&self) -> RwLockReadGuard<'_, Known> {
        self.known.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn write(&self) -> RwLockWriteGuard<'_, Known> {
        self.known.write().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Checks `exp` and `nbf`, and returns when the token expires. RFC 7519 allows times with a
/// fraction, which `jsonwebtoken` cannot read while `serde_json` has `arbitrary_precision` on.
fn expiry(claims: &Value) -> Result<u64, Denial> {
    let (now, seconds) = (get_current_timestamp(), |time: &Value| Some(time.as_f64()? as u64));
    let expires = seconds(&claims["exp"]).ok_or(Denial::BadToken("the JWT has no `exp`"))?;
    let expires = expires.saturating_add(LEEWAY_SECONDS);
    if now >= expires {
        return Err(Denial::BadToken("the JWT has expired"));
    }
    let starts = claims.get("nbf").map_or(Some(0), seconds);
    if starts.is_none_or(|starts| starts > now + LEEWAY_SECONDS) {
        return Err(Denial::BadToken("the JWT is not valid yet"));
    }
    Ok(expires)
}

/// Whether the provider may have meant `key` for a token with this header.
fn fits(key: &Value, header: &Header) -> bool {
    header.kid.as_ref().is_none_or(|id| key["kid"] == *id)
        && key.get("use").is_none_or(|purpose| purpose == "sig")
        && key.get("alg").is_none_or(|algorithm| *algorithm == json!(header.alg))
}

fn decoding_key(key: &Value) -> Option<DecodingKey> {
    DecodingKey::from_jwk(&serde_json::from_value(key.clone()).ok()?).ok()
}

/// A claim that is one string or a list of them.
fn strings(claim: &Value) -> Vec<&str> {
    let list = claim.as_array().map_or(std::slice::from_ref(claim), Vec::as_slice);
    list.iter().filter_map(Value::as_str).collect()
}
