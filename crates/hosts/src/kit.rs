//! What a host needs in order to start this installation of the kit.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::{env, fs};

use anyhow::{Context, anyhow};
use serde_json::Value;

use crate::document::{Document, Format};
use crate::home::{HOME_VARIABLE, Home, Layout, Platform, System, XDG_VARIABLES};

const NAME: &str = "mcp-guardrails-kit";

/// The kit's binary, and the folders that it uses.
pub struct Kit {
    /// Absolute, since a desktop host does not have the shell's `PATH`.
    pub(crate) binary: String,
    pub(crate) platform: Platform,
    pub(crate) layout: Layout,
    pub(crate) home: Home,
    /// The folder in which to look for a project's files, such as `.mcp.json`.
    pub(crate) project: PathBuf,
    /// What a gateway needs in its environment to find the same folders as this process. Hosts
    /// pass on few variables, and a gateway with other folders would miss the policy and `review`.
    pub(crate) environment: Vec<(&'static str, String)>,
    /// What [`Self::settings`] has read.
    settings: Mutex<HashMap<PathBuf, Arc<Value>>>,
}

impl Kit {
    /// Describes the running process.
    pub fn current() -> anyhow::Result<Self> {
        let binary = env::current_exe().context("cannot find this program's own path")?;
        let project = env::current_dir().context("cannot find the current folder")?;
        Self::new(&binary, Platform::current(), project)
    }

    pub(crate) fn new(binary: &Path, platform: Platform, project: PathBuf) -> anyhow::Result<Self> {
        let text = |path: &Path| {
            let text = path.to_str().map(str::to_owned);
            text.ok_or_else(|| anyhow!("{} is not UTF-8; rename that folder", path.display()))
        };
        let layout = platform.layout().context("cannot find your home folder; set HOME")?;
        let home = Home::on(&platform)?;
        let mut environment = Vec::new();
        if platform.folder_in(HOME_VARIABLE).is_some() {
            environment.push((HOME_VARIABLE, text(&home.state)?));
        } else if platform.system == System::Linux {
            for ((variable, usual), folder) in
                XDG_VARIABLES.into_iter().zip([&layout.state, &layout.config])
            {
                if *folder != layout.home.join(usual) {
                    environment.push((variable, text(folder)?));
                }
            }
        }
        let (binary, settings) = (text(binary)?, Mutex::default());
        Ok(Self { binary, platform, layout, home, project, environment, settings })
    }

    /// A host's JSON settings, or null if there are none that the host could read. Each entry
    /// consults the same files, so each is read only once.
    pub(crate) fn settings(&self, path: &Path) -> Arc<Value> {
        let read = || {
            // A cloned repository's file could be a link to a pipe or a device.
            let text = path.is_file().then(|| fs::read_to_string(path))?.ok()?;
            Some(Document::parse(&text, Format::Json).ok()?.value().clone())
        };
        let mut known = self.settings.lock().unwrap_or_else(PoisonError::into_inner);
        known.entry(path.into()).or_insert_with(|| read().unwrap_or_default().into()).clone()
    }

    /// The variables that decide where a gateway's folders are, each with the value that it must
    /// have for the gateway to use the same folders as this process.
    pub(crate) fn folder_variables(&self) -> Vec<(&'static str, &Path)> {
        let Layout { home, state, config, .. } = &self.layout;
        let [(xdg_state, _), (xdg_config, _)] = XDG_VARIABLES;
        match self.platform.system {
            _ if self.chosen_home().is_some() => vec![(HOME_VARIABLE, &self.home.state)],
            System::Linux => vec![(xdg_state, state), (xdg_config, config), ("HOME", home)],
            System::MacOs => vec![("HOME", home)],
            System::Windows => vec![("APPDATA", config)],
        }
    }

    /// The value of `GUARDRAILS_HOME`, if it is set.
    pub(crate) fn chosen_home(&self) -> Option<&str> {
        let chosen = self.environment.iter().find(|(variable, _)| *variable == HOME_VARIABLE);
        chosen.map(|(_, folder)| folder.as_str())
    }

    /// Whether `command` names some copy of the kit, or its package with a version.
    pub(crate) fn is_named_by(&self, command: &str) -> bool {
        let file = command.rsplit(['/', '\\']).next().unwrap_or(command);
        command == self.binary || file.split(['@', '=']).next() == Some(NAME) || {
            file.strip_suffix(".exe") == Some(NAME)
        }
    }

    /// Whether `command` is the path of another copy of the kit, or of one that is gone.
    pub(crate) fn supersedes(&self, command: &str) -> bool {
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
