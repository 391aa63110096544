//! The file that holds one server's login. Only its owner can read it, and it changes in one step.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use guardrails_store::files;
use jiff::Timestamp;
use oauth2::TokenResponse;
use rmcp::transport::StoredCredentials;
use serde::{Deserialize, Serialize};
use url::Url;

/// A token is renewed this long before it expires, or half way through a shorter life.
const EARLY_SECONDS: u64 = 30;
const LOCK_PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub struct Login {
    /// The tokens and their issuer. `None` if the server asked for no login, or they were
    /// withdrawn.
    pub credentials: Option<StoredCredentials>,
    pub client_secret: Option<String>,
    /// The server's `WWW-Authenticate` header, where discovery starts.
    pub challenge: Option<String>,
    pub revocation_endpoint: Option<String>,
    pub allow_private_addresses: bool,
    /// The scopes that the server has since asked for, for the next login.
    pub wanted_scopes: Vec<String>,
}

/// How far through its life an access token is.
#[derive(PartialEq)]
pub enum Age {
    Fresh,
    Ending,
    Expired,
}

impl Login {
    pub fn access_token(&self) -> Option<&str> {
        Some(self.credentials.as_ref()?.token_response.as_ref()?.access_token().secret())
    }

    pub fn refresh_token(&self) -> Option<&str> {
        Some(self.credentials.as_ref()?.token_response.as_ref()?.refresh_token()?.secret())
    }

    /// A token of unknown life is fresh until the server refuses it.
    pub fn age(&self) -> Age {
        let times = self.credentials.as_ref().and_then(|credentials| {
            let life = credentials.token_response.as_ref()?.expires_in()?.as_secs();
            Some((credentials.token_received_at?, life))
        });
        let Some((received, life)) = times else { return Age::Fresh };
        let lived = Timestamp::now().as_second().unsigned_abs().saturating_sub(received);
        match life.saturating_sub(lived) {
            0 => Age::Expired,
            left if left <= EARLY_SECONDS.min(life / 2) => Age::Ending,
            _ => Age::Fresh,
        }
    }
}

#[derive(Clone)]
pub struct LoginFile(pub PathBuf);

/// The right to change the file, which one process has at a time.
pub struct Locked<'a> {
    path: &'a Path,
    _lock: File,
}

impl LoginFile {
    /// The file for `server` in the state `folder`.
    pub fn of(server: &Url, folder: &Path) -> Self {
        let digest = blake3::hash(server.as_str().as_bytes()).to_hex();
        Self(folder.join("tokens").join(format!("{}.json", &digest[..32])))
    }

    pub fn read(&self) -> io::Result<Option<Login>> {
        match fs::read(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            // The parser's own message could quote a token.
            bytes => serde_json::from_slice(&bytes?)
                .map_err(|_| io::Error::new(ErrorKind::InvalidData, "the file is damaged")),
        }
    }

    pub async fn lock(&self) -> io::Result<Locked<'_>> {
        files::create_private_folder(folder_of(&self.0))?;
        // The lock has a file of its own, because the login's file is replaced on each change.
        let lock = files::lock(&self.0.with_extension("lock"), LOCK_PATIENCE).await?;
        Ok(Locked { path: &self.0, _lock: lock })
    }
}

impl Locked<'_> {
    pub fn write(&self, login: &Login) -> io::Result<()> {
        // A temporary file is its owner's alone from the start.
        let mut file = tempfile::NamedTempFile::new_in(folder_of(self.path))?;
        file.write_all(&serde_json::to_vec(login)?)?;
        file.as_file().sync_all()?;
        file.persist(self.path)?;
        Ok(())
    }

    pub fn remove(&self) -> io::Result<()> {
        fs::remove_file(self.path)
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
