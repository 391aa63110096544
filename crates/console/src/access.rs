//! Who may use the console, and the cookie that says so.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use axum::http::HeaderMap;
use axum::http::header::COOKIE;
use guardrails_gate::store::Result;
use guardrails_gate::{CONSOLE_PATH, Ledger};
use jiff::{SignedDuration, Timestamp};

const LINK_LIFETIME: SignedDuration = SignedDuration::from_mins(5);

/// How a browser gets in.
pub enum Access {
    /// By a one-time link from this process.
    Local(Arc<Local>),
    /// By an approver's token, typed into a form.
    Team(Team),
}

/// The secrets of a loopback console, which exist only in this process's memory.
pub struct Local {
    port: u16,
    /// Browsers send a cookie to every port of its host, but only under its path. So the path is a
    /// secret too, and is not in the link, which other users can see among a process's arguments.
    base: String,
    /// One for all links, so that a new tab does not sign out the others.
    cookie: String,
    /// By the digest of each unspent secret: when it ends, and the page that it leads to.
    links: Mutex<HashMap<blake3::Hash, (Timestamp, String)>>,
}

/// Sessions that live in the ledger, and so work on every replica. Each keeps its token under a key
/// that only the cookie gives. The token is checked on every request, so that removing an approver
/// ends their sessions.
pub struct Team {
    approver: Box<Approver>,
    is_https: bool,
}

type Approver = dyn Fn(&str) -> Option<String> + Send + Sync;

/// A signed-in browser.
#[derive(Clone)]
pub struct Visitor {
    /// The approver in the audit trail.
    pub name: String,
    /// What the path of each page starts with.
    pub base: String,
    /// What each of its forms must carry.
    pub csrf: String,
    /// The id of a team session's record.
    session: Option<String>,
}

impl Access {
    /// A sign-in form. `approver` gives the name of a token's holder, which goes in the audit trail.
    /// `is_https` says whether people reach the console by HTTPS, here or through a proxy.
    pub fn team(
        approver: impl Fn(&str) -> Option<String> + Send + Sync + 'static,
        is_https: bool,
    ) -> Self {
        Self::Team(Team { approver: Box::new(approver), is_https })
    }

    pub(crate) fn base(&self) -> String {
        match self {
            Self::Local(local) => local.base.clone(),
            Self::Team(_) => CONSOLE_PATH.into(),
        }
    }

    fn cookie_name(&self) -> String {
        match self {
            Self::Local(local) => format!("guardrails-{}", local.port),
            Self::Team(Team { is_https: true, .. }) => "__Secure-guardrails".into(),
            Self::Team(_) => "guardrails".into(),
        }
    }

    /// The `Set-Cookie` header that gives a browser `value`.
    pub(crate) fn set_cookie(&self, value: &str) -> String {
        let is_https = matches!(self, Self::Team(Team { is_https: true, .. }));
        let (name, base) = (self.cookie_name(), self.base());
        let secure = if is_https { "; Secure" } else { "" };
        format!("{name}={value}; Path={base}; HttpOnly; SameSite=Strict{secure}")
    }

    pub(crate) async fn visitor(
        &self,
        ledger: &Ledger,
        headers: &HeaderMap,
    ) -> Result<Option<Visitor>> {
        // Browsers put the longest path first, so another server's cookie cannot shadow ours.
        let prefix = format!("{}=", self.cookie_name());
        let lines = headers.get_all(COOKIE).into_iter().map(|line| line.as_bytes());
        let mut cookies = lines.flat_map(|line| line.split(|&byte| byte == b';'));
        let found =
            cookies.find_map(|pair| str::from_utf8(pair).ok()?.trim().strip_prefix(&prefix));
        let Some(cookie) = found else { return Ok(None) };
        let (name, session) = match self {
            Self::Local(local) => {
                (same(cookie, &local.cookie).then(|| local_approver("the console")), None)
            }
            Self::Team(team) => {
                let id = derive("session", cookie);
                let token =
                    ledger.signed_in(&id).await?.map(|sealed| xor_with_key(cookie, &sealed));
                (token.and_then(|token| (team.approver)(str::from_utf8(&token).ok()?)), Some(id))
            }
        };
        let csrf = derive("csrf", cookie);
        Ok(name.map(|name| Visitor { name, base: self.base(), csrf, session }))
    }
}

impl Local {
    pub(crate) fn new(port: u16) -> Self {
        let base = format!("{CONSOLE_PATH}/{}", secret());
        Self { port, base, cookie: secret(), links: Mutex::default() }
    }

    /// A link that signs one browser in and takes it to `page`.
    pub(crate) fn link(&self, page: &str) -> String {
        let (secret, now) = (secret(), Timestamp::now());
        let mut links = self.links();
        links.retain(|_, (ends, _)| *ends > now);
        links.insert(blake3::hash(secret.as_bytes()), (now + LINK_LIFETIME, page.into()));
        format!("http://127.0.0.1:{}{CONSOLE_PATH}/enter/{secret}", self.port)
    }

    /// Spends a link's secret, for the cookie and the path to go on to.
    pub(crate) fn enter(&self, secret: &str) -> Option<(&str, String)> {
        let (ends, page) = self.links().remove(&blake3::hash(secret.as_bytes()))?;
        (ends > Timestamp::now()).then(|| (self.cookie.as_str(), format!("{}/{page}", self.base)))
    }

    fn links(&self) -> MutexGuard<'_, HashMap<blake3::Hash, (Timestamp, String)>> {
        self.links.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Team {
    /// Starts a session if `token` is an approver's, and returns its cookie.
    pub(crate) async fn sign_in(&self, ledger: &Ledger, token: &str) -> Result<Option<String>> {
        if (self.approver)(token).is_none() {
            return Ok(None);
        }
        let cookie = secret();
        ledger
            .sign_in(&derive("session", &cookie), &xor_with_key(&cookie, token.as_bytes()))
            .await?;
        Ok(Some(cookie))
    }
}

impl Visitor {
    pub(crate) fn is_team(&self) -> bool {
        self.session.is_some()
    }

    pub(crate) async fn sign_out(&self, ledger: &Ledger) -> Result<()> {
        let Some(id) = &self.session else { return Ok(()) };
        ledger.sign_out(id).await
    }
}

/// Compares secrets in constant time, as `blake3::Hash` does.
pub fn same(a: &str, b: &str) -> bool {
    blake3::hash(a.as_bytes()) == blake3::hash(b.as_bytes())
}

fn secret() -> String {
    format!("{:032x}", rand::random::<u128>())
}

fn keyed(purpose: &str, cookie: &str) -> blake3::Hasher {
    let mut hasher = blake3::Hasher::new_derive_key(&format!("guardrails console {purpose}"));
    hasher.update(cookie.as_bytes());
    hasher
}

fn derive(purpose: &str, cookie: &str) -> String {
    keyed(purpose, cookie).finalize().to_string()
}

/// Seals and unseals. Each cookie is random and seals one token, so no key stream is used twice.
fn xor_with_key(cookie: &str, bytes: &[u8]) -> Vec<u8> {
    let mut stream = vec![0; bytes.len()];
    keyed("seal", cookie).finalize_xof().fill(&mut stream);
    bytes.iter().zip(stream).map(|(byte, key)| byte ^ key).collect()
}

/// The audit trail's name for whoever at this machine decides something in `place`.
pub fn local_approver(place: &str) -> String {
    let user = ["USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
    user.map_or_else(|| place.into(), |user| format!("{user} in {place}"))
}
