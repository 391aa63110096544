//! The parts of the policy file that only `serve` reads. `docs/serve.md` describes each key.
#![allow(missing_docs)]

use std::collections::BTreeSet;

use anyhow::{Context, bail};
use guardrails_gate::network::is_confidential;
use jsonwebtoken::Algorithm;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use sha2::{Digest, Sha256};
use url::{Host, Url};

/// `[serve]`
#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Where callers reach the gateway, if that is through a proxy.
    pub public_url: Option<Origin>,
    pub allowed_hosts: Vec<HostName>,
    pub allowed_origins: Vec<Origin>,
    pub ask: Option<Ask>,
    pub threads: Option<std::num::NonZeroU8>,
}

/// Who answers approvals.
#[derive(Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ask {
    /// The calling host's form if it has them, and approvers.
    Auto,
    /// Approvers alone.
    Approvers,
}

/// `[agents.NAME]`
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Agent {
    #[serde(default, deserialize_with = "digests")]
    token_sha256: Vec<TokenDigest>,
    #[serde(default)]
    credentials: Vec<Credential>,
    /// The servers that it may use, if not all.
    pub servers: Option<BTreeSet<String>>,
}

/// `[approvers.NAME]`
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Approver {
    #[serde(default, deserialize_with = "digests")]
    token_sha256: Vec<TokenDigest>,
    #[serde(default)]
    credentials: Vec<Credential>,
}

/// `[[agents.NAME.credentials]]` or `[[approvers.NAME.credentials]]`, as `token` prints it.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Credential {
    sha256: TokenDigest,
}

impl Agent {
    pub fn digests(&self) -> Vec<TokenDigest> {
        joined(&self.token_sha256, &self.credentials)
    }
}

impl Approver {
    pub fn digests(&self) -> Vec<TokenDigest> {
        joined(&self.token_sha256, &self.credentials)
    }
}

fn joined(listed: &[TokenDigest], credentials: &[Credential]) -> Vec<TokenDigest> {
    listed.iter().copied().chain(credentials.iter().map(|it| it.sha256)).collect()
}

/// `[jwt]`
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Jwt {
    pub issuer: String,
    pub audience: String,
    pub jwks_url: TrustedUrl,
    #[serde(default = "usual_algorithms")]
    pub algorithms: Vec<PublicKeyAlgorithm>,
    /// The claim that names the agent.
    #[serde(default = "subject")]
    pub agent_claim: String,
    /// The scopes that a token must have.
    #[serde(default)]
    pub scopes: Vec<Scope>,
    /// The servers that its agents may use, if not all.
    pub servers: Option<BTreeSet<String>>,
}

fn usual_algorithms() -> Vec<PublicKeyAlgorithm> {
    [Algorithm::RS256, Algorithm::ES256].map(PublicKeyAlgorithm).into()
}

fn subject() -> String {
    "sub".into()
}

/// The name of an agent, an approver or a served server. It needs no escaping in a path, a header
/// or a metric's label, and has no colon, which marks the agents of JWTs.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Name(pub String);

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c));
        if is_plain && name.len() <= 64 && name.starts_with(|c: char| c.is_ascii_alphanumeric()) {
            return Ok(Self(name));
        }
        Err(format!(
            "{name:?} cannot be a name; use up to 64 letters, digits and `-_.@`, starting with a \
             letter or digit"
        ))
    }
}

/// A token's SHA-256. Digests are compared instead of tokens, so timing reveals no token.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct TokenDigest([u8; 32]);

impl TokenDigest {
    pub fn of(token: &str) -> Self {
        Self(Sha256::digest(token).into())
    }

    pub fn to_hex(self) -> String {
        blake3::Hash::from(self.0).to_string()
    }
}

impl TryFrom<String> for TokenDigest {
    type Error = &'static str;

    /// The text is not repeated, since it may be the token itself.
    fn try_from(hex: String) -> Result<Self, Self::Error> {
        let digest = blake3::Hash::from_hex(hex).map_err(
            |_| "a token's digest is 64 hex digits; `mcp-guardrails-kit token NAME` prints one",
        )?;
        // A script that hashes an unset variable gets this digest, which would admit an empty
        // token.
        if Self(digest.into()) == Self::of("") {
            return Err("that is the digest of an empty token");
        }
        Ok(Self(digest.into()))
    }
}

/// Reads a list of digests. Serde's own error would quote a wrong value, which may be a token.
fn digests<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<TokenDigest>, D::Error> {
    let listed = Vec::<String>::deserialize(from)
        .map_err(|_| D::Error::custom("write a list, as in token_sha256 = [\"DIGEST\"]"))?;
    listed.into_iter().map(|hex| hex.try_into().map_err(D::Error::custom)).collect()
}

/// A scheme, a host and perhaps a port, as a browser writes them.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Origin {
    pub text: String,
    pub host: String,
}

impl TryFrom<String> for Origin {
    type Error = String;

    fn try_from(given: String) -> Result<Self, String> {
        let origin = Url::parse(&given).ok().and_then(|url| {
            let (text, host) = (url.origin().ascii_serialization(), url.host_str()?.into());
            let is_bare = url.as_str().strip_suffix('/') == Some(&text);
            (is_bare && url.scheme().starts_with("http")).then_some(Self { text, host })
        });
        origin.ok_or("write a scheme and a host with no path, as in \"https://example.com\"".into())
    }
}

/// A host without a port.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct HostName(pub String);

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        let host = Host::parse(&name).ok().filter(|_| !name.contains('*'));
        host.map(|host| Self(host.to_string())).ok_or_else(|| {
            format!("{name:?} is not a host; write \"example.com\", with no scheme, port or `*`")
        })
    }
}

/// An `https` URL, or an `http` one on loopback, so that nobody on the way can change the answer.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct TrustedUrl(pub Url);

impl TryFrom<String> for TrustedUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&url).ok().filter(is_confidential);
        url.map(Self).ok_or("this must be an https:// URL, or an http:// one on loopback")
    }
}

/// A public-key algorithm. HMAC is refused, since whoever can check such a token can also make one.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicKeyAlgorithm(pub Algorithm);

impl TryFrom<String> for PublicKeyAlgorithm {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let algorithm = name.parse().ok().filter(|_| !name.starts_with("HS"));
        algorithm.map(Self).ok_or(
            "the algorithms are RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384 and EdDSA",
        )
    }
}

/// An OAuth scope, in the characters of RFC 6749, section 3.3.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Scope(pub String);

impl TryFrom<String> for Scope {
    type Error = &'static str;

    fn try_from(scope: String) -> Result<Self, Self::Error> {
        let is_allowed = |c: char| c.is_ascii_graphic() && !"\"\\".contains(c);
        let is_scope = !scope.is_empty() && scope.chars().all(is_allowed);
        is_scope.then_some(Self(scope)).ok_or("a scope is one word; list each by itself")
    }
}

/// Text in which `${NAME}` stands for an environment variable, and `$${` for `${`.
#[derive(Clone, Deserialize)]
pub struct Template(String);

impl Template {
    pub fn fill(&self) -> anyhow::Result<String> {
        self.fill_noting(|_, _| {})
    }

    /// Tells `note` each variable that is used, and its value.
    pub fn fill_noting(&self, mut note: impl FnMut(&str, &str)) -> anyhow::Result<String> {
        let (mut filled, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, after)) = rest.split_once("${") {
            filled += before;
            if before.ends_with('$') {
                filled.push('{');
                rest = after;
                continue;
            }
            let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            let (name, after) = after
                .split_once('}')
                .filter(|(name, _)| !name.is_empty() && is_name(name))
                .context("a `${` is not followed by a variable's name and `}`")?;
            let Some(value) = std::env::var(name).ok().filter(|value| !value.is_empty()) else {
                bail!("the environment variable {name} is unset, empty or not UTF-8");
            };
            note(name, &value);
            filled += &value;
            rest = after;
        }
        Ok(filled + rest)
    }
}
