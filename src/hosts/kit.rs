//! This installation of the kit, as a host has to start it.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, anyhow};

use crate::home::Home;

const NAME: &str = env!("CARGO_BIN_NAME");

/// The variable that moves all of the kit's folders.
pub const HOME_VARIABLE: &str = "GUARDRAILS_HOME";

/// The variables that move one of the kit's folders on Linux, each with its usual value.
pub const XDG_VARIABLES: [(&str, &str); 2] =
    [("XDG_STATE_HOME", ".local/state"), ("XDG_CONFIG_HOME", ".config")];

/// The running binary and its folders.
pub struct Kit {
    /// Absolute, since a desktop host does not have the shell's `PATH`.
    pub(super) binary: String,
    pub(super) home: Home,
    /// What a gateway needs in its environment to find the same folders as this process. Hosts
    /// pass on few variables, and a gateway with other folders would miss the policy and `review`.
    pub(super) environment: Vec<(&'static str, String)>,
}

impl Kit {
    /// Describes the running process.
    pub fn current() -> anyhow::Result<Self> {
        let text = |path: &Path| {
            let text = path.to_str().map(str::to_owned);
            text.ok_or_else(|| anyhow!("{} is not UTF-8; rename that folder", path.display()))
        };
        let binary = text(&env::current_exe().context("cannot find this program's own path")?)?;
        let home = Home::locate()?;
        let mut environment = Vec::new();
        if env::var_os(HOME_VARIABLE).is_some_and(|value| !value.is_empty()) {
            environment.push((HOME_VARIABLE, text(&home.state)?));
        } else if cfg!(not(any(windows, target_os = "macos"))) {
            for (variable, usual) in XDG_VARIABLES {
                let folder = PathBuf::from(env::var_os(variable).unwrap_or_default());
                if folder.is_absolute() && folder != etcetera::home_dir()?.join(usual) {
                    environment.push((variable, text(&folder)?));
                }
            }
        }
        Ok(Self { binary, home, environment })
    }

    /// The value of `GUARDRAILS_HOME`, if it is set.
    pub(super) fn chosen_home(&self) -> Option<&str> {
        let chosen = self.environment.iter().find(|(variable, _)| *variable == HOME_VARIABLE);
        chosen.map(|(_, folder)| folder.as_str())
    }

    /// Whether `command` names some copy of the kit, or its package with a version.
    pub(super) fn is_named_by(&self, command: &str) -> bool {
        let file = command.rsplit(['/', '\\']).next().unwrap_or(command);
        command == self.binary || file.split(['@', '=']).next() == Some(NAME) || {
            file.strip_suffix(".exe") == Some(NAME)
        }
    }

    /// Whether `command` is the path of another copy of the kit, or of one that is gone.
    pub(super) fn supersedes(&self, command: &str) -> bool {
        self.is_named_by(command)
            && Path::new(command).is_absolute()
            && fs::canonicalize(command).ok() != fs::canonicalize(&self.binary).ok()
    }

    /// Whether the binary lies in uv's cache, as it does under `uvx`.
    pub fn is_temporary(&self) -> bool {
        Path::new(&self.binary).iter().filter_map(|folder| folder.to_str()).any(|folder| {
            folder.split_once("-v").is_some_and(|(bucket, version)| {
                matches!(bucket, "archive" | "builds" | "environments")
                    && version.parse::<u32>().is_ok()
            })
        })
    }
}
