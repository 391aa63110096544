//! Where the kit keeps its state and looks for its policy.

use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;
use url::Url;

const FOLDER: &str = "mcp-guardrails-kit";

/// The kit's folders. Naming them creates nothing.
#[derive(Clone)]
pub struct Home {
    /// Holds the database and the tokens.
    pub state: PathBuf,
    /// The default policy. Never in the working directory, since a cloned repository is untrusted.
    pub policy: PathBuf,
}

impl Home {
    /// `GUARDRAILS_HOME` if it is set, else the platform's usual folders.
    pub fn locate() -> anyhow::Result<Self> {
        if let Some(home) = std::env::var_os("GUARDRAILS_HOME").filter(|home| !home.is_empty()) {
            return Self::under(home.into());
        }
        let base = etcetera::base_strategy::choose_native_strategy()
            .context("cannot find your home folder; set GUARDRAILS_HOME")?;
        Ok(Self {
            state: base.state_dir().unwrap_or_else(|| base.data_dir()).join(FOLDER),
            policy: base.config_dir().join(FOLDER).join("policy.toml"),
        })
    }

    /// Everything in one folder.
    pub fn under(folder: PathBuf) -> anyhow::Result<Self> {
        let state = std::path::absolute(folder).context("cannot resolve GUARDRAILS_HOME")?;
        Ok(Self { policy: state.join("policy.toml"), state })
    }

    /// Where `login` keeps the OAuth tokens for a remote server.
    pub fn token_file(&self, server: &Url) -> PathBuf {
        let digest = blake3::hash(server.as_str().as_bytes()).to_hex();
        self.state.join("tokens").join(format!("{}.json", &digest[..32]))
    }
}

/// The audit trail's name for whoever at this machine decides something in `place`.
pub fn approver(place: &str) -> String {
    let user = ["USER", "USERNAME"].iter().find_map(|name| std::env::var(name).ok());
    user.map_or_else(|| place.into(), |user| format!("{user} in {place}"))
}
