//! Where the kit keeps its state and looks for its policy.

mod platform;

use std::path::PathBuf;

use anyhow::Context;

pub use platform::{Layout, Platform, System, XDG_VARIABLES};

const FOLDER: &str = "mcp-guardrails-kit";

/// The variable that moves all of the kit's folders.
pub const HOME_VARIABLE: &str = "GUARDRAILS_HOME";

/// The paths of the kit's folders, which may not exist yet.
#[derive(Clone)]
pub struct Home {
    /// Holds the database and the tokens.
    pub state: PathBuf,
    /// The default policy. Never in the working directory, since a cloned repository is untrusted.
    pub policy: PathBuf,
}

impl Home {
    /// The folders of the running process.
    pub fn locate() -> anyhow::Result<Self> {
        Self::on(&Platform::current())
    }

    /// `GUARDRAILS_HOME` if it is set, else the platform's usual folders.
    pub fn on(platform: &Platform) -> anyhow::Result<Self> {
        if let Some(home) = platform.folder_in(HOME_VARIABLE) {
            return Self::under(home);
        }
        let usual =
            platform.layout().context("cannot find your home folder; set GUARDRAILS_HOME")?;
        Ok(Self {
            state: usual.state.join(FOLDER),
            policy: usual.config.join(FOLDER).join("policy.toml"),
        })
    }

    /// Everything in one folder.
    pub fn under(folder: PathBuf) -> anyhow::Result<Self> {
        let state = std::path::absolute(folder).context("cannot resolve GUARDRAILS_HOME")?;
        Ok(Self { policy: state.join("policy.toml"), state })
    }
}
