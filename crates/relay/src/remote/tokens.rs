//! Access tokens for a running gateway, renewed so that many gateways can share one login.

use std::io;
use std::path::Path;
use std::sync::Arc;

use crate::http::client::{Refused, Tokens};
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{
    AuthError, CredentialStore, InMemoryCredentialStore, StoredCredentials, WWWAuthenticateParams,
};
use tokio::sync::Mutex;
use url::Url;

use super::authority::{Authority, unlogged};
use super::login_command;
use super::stored::{Age, Login, LoginFile};

/// The most scopes that are remembered. The server chooses them, and could name any number.
const MAX_WANTED_SCOPES: usize = 64;

/// Reads the file for each request, so a `login`, a `logout` or another's refresh counts at once.
#[derive(Clone)]
pub struct StoredTokens {
    server: Url,
    file: LoginFile,
    refreshing: Arc<Mutex<()>>,
}

#[async_trait::async_trait]
impl Tokens for StoredTokens {
    async fn current(&self) -> Result<Option<String>, String> {
        let login = self.read()?;
        let Some(token) = login.access_token() else { return Ok(None) };
        let age = login.age();
        if age == Age::Fresh || login.refresh_token().is_none() {
            return Ok(Some(token.into()));
        }
        match self.replace(Some(token.into())).await {
            Err(_) if age == Age::Ending => Ok(Some(token.into())),
            replaced => replaced.map(Some),
        }
    }

    async fn renew(&self, refused: Refused) -> Result<(), String> {
        if !refused.is_forbidden {
            return self.replace(refused.token).await.map(drop);
        }
        let challenge =
            unlogged(async { WWWAuthenticateParams::parse(&refused.challenge, &self.server) });
        let Some(scopes) = challenge.await.scope else {
            return Err(self.sign_in("the server does not allow this to the current login"));
        };
        let locked = self.file.lock().await.map_err(|error| self.unusable(&error))?;
        if let Ok(Some(mut login)) = self.file.read() {
            let scopes = scopes.split_whitespace().map(String::from);
            let new: Vec<_> = scopes.filter(|scope| !login.wanted_scopes.contains(scope)).collect();
            login.wanted_scopes.extend(new);
            login.wanted_scopes.truncate(MAX_WANTED_SCOPES);
            locked.write(&login).map_err(|error| self.unusable(&error))?;
        }
        Err(self.sign_in("the server wants more permissions for this"))
    }

    async fn settle(&self) {
        let _idle = self.refreshing.lock().await;
    }
}

impl StoredTokens {
    pub fn new(server: &Url, folder: &Path) -> Self {
        let file = LoginFile::of(server, folder);
        Self { server: server.clone(), file, refreshing: Arc::default() }
    }

    /// Gets a token other than `stale`. The work goes on even if the caller is cancelled, because
    /// the authorization server's answer may hold the only copy of a new refresh token.
    async fn replace(&self, stale: Option<String>) -> Result<String, String> {
        let (turn, tokens) = (self.refreshing.clone().lock_owned().await, self.clone());
        let replacing = tokio::spawn(async move {
            let _turn = turn;
            tokens.replace_in_turn(stale.as_deref()).await
        });
        replacing.await.map_err(|_| "the gateway is stopping")?
    }

    async fn replace_in_turn(&self, stale: Option<&str>) -> Result<String, String> {
        if self.read()?.access_token().is_none() {
            return Err(self.sign_in("the server wants a login"));
        }
        let locked = self.file.lock().await.map_err(|error| self.unusable(&error))?;
        // Read again: whoever held the lock may have spent the refresh token that we last saw.
        let mut login = self.read()?;
        if let Some(token) = login.access_token().filter(|&token| Some(token) != stale) {
            return Ok(token.into());
        }
        let authority = Authority::new(&self.server, login.allow_private_addresses);
        login.credentials = match unlogged(self.refresh(&login, &authority)).await {
            Ok(credentials) => credentials,
            Err(AuthError::TokenRefreshRejected(_)) => None,
            // The login has no refresh token, or is from another issuer. A temporary fault can look
            // the same.
            Err(AuthError::AuthorizationRequired) => {
                return Err(self.sign_in("the login has expired"));
            }
            Err(error) => {
                let why = authority.explain(&error);
                return Err(format!(
                    "the login could not be renewed: {why}. If that lasts, run {}",
                    login_command(&self.server)
                ));
            }
        };
        locked.write(&login).map_err(|error| self.unusable(&error))?;
        login.access_token().map(String::from).ok_or_else(|| self.sign_in("the login has expired"))
    }

    /// rmcp refuses to send the refresh token to any issuer but the one that it came from.
    async fn refresh(
        &self,
        login: &Login,
        authority: &Arc<Authority>,
    ) -> Result<Option<StoredCredentials>, AuthError> {
        let credentials = login.credentials.clone().filter(|_| login.refresh_token().is_some());
        let credentials = credentials.ok_or(AuthError::AuthorizationRequired)?;
        let mut client = OAuthClientConfig::new(&credentials.client_id, self.server.as_str());
        client.client_secret.clone_from(&login.client_secret);
        let store = InMemoryCredentialStore::new();
        store.save(credentials).await?;
        let mut manager = authority.manager(&self.server).await?;
        let found = manager.resolve_metadata_from_challenge(login.challenge.as_deref()).await?;
        manager.set_metadata(found.metadata);
        manager.set_credential_store(store.clone());
        manager.configure_client(client)?;
        manager.refresh_token().await?;
        store.load().await
    }

    fn read(&self) -> Result<Login, String> {
        self.file.read().map(Option::unwrap_or_default).map_err(|error| self.unusable(&error))
    }

    fn unusable(&self, error: &io::Error) -> String {
        self.sign_in(&format!("the stored login cannot be used ({error})"))
    }

    fn sign_in(&self, why: &str) -> String {
        format!("{why}. A person has to run {} in a terminal", login_command(&self.server))
    }
}
