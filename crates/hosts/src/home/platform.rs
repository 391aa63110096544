//! Where each operating system keeps a user's files. It is all plain data, so that the tests can
//! try every system's layout on any of them.

use std::env;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use etcetera::BaseStrategy;

/// The variables that move [`Layout::state`] and [`Layout::config`] on Linux, each with the usual
/// place under the home folder.
pub const XDG_VARIABLES: [(&str, &str); 2] =
    [("XDG_STATE_HOME", ".local/state"), ("XDG_CONFIG_HOME", ".config")];

/// An operating system. Any other Unix counts as Linux.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum System {
    Linux,
    MacOs,
    Windows,
}

impl System {
    /// Whether two names mean the same environment variable.
    pub fn is_same_variable(self, one: impl AsRef<OsStr>, other: &str) -> bool {
        one.as_ref() == other || self == Self::Windows && one.as_ref().eq_ignore_ascii_case(other)
    }
}

/// Everything that decides where a process finds its user's folders.
pub struct Platform {
    /// The operating system.
    pub system: System,
    /// The user's home folder, which a service's account may not have.
    pub home: Option<PathBuf>,
    /// The environment variables. If two have the same name, the first is used.
    pub variables: Vec<(OsString, OsString)>,
}

/// A user's folders.
pub struct Layout {
    /// The home folder.
    pub home: PathBuf,
    /// For what a program records.
    pub state: PathBuf,
    /// For a program's settings.
    pub config: PathBuf,
    /// Where desktop hosts keep their settings, which on macOS is not `config`.
    pub apps: PathBuf,
}

impl Platform {
    /// Describes the running process.
    pub fn current() -> Self {
        let system = match env::consts::OS {
            "macos" => System::MacOs,
            "windows" => System::Windows,
            _ => System::Linux,
        };
        let native = etcetera::base_strategy::choose_native_strategy().ok();
        let mut variables: Vec<_> = env::vars_os().collect();
        if let (System::Windows, Some(native)) = (system, &native) {
            // Ask Windows for this folder, since a host may not pass the variable on.
            variables.insert(0, ("APPDATA".into(), native.config_dir().into()));
        }
        Self { system, home: native.map(|native| native.home_dir().into()), variables }
    }

    /// The value of an environment variable.
    pub fn variable(&self, variable: &str) -> Option<&OsStr> {
        let is_it = |(name, _): &&(OsString, _)| self.system.is_same_variable(name, variable);
        self.variables.iter().find(is_it).map(|(_, value)| value.as_os_str())
    }

    /// The folder that `variable` names, unless it is unset or empty.
    pub fn folder_in(&self, variable: &str) -> Option<PathBuf> {
        self.variable(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
    }

    /// The user's folders, if there is a home folder.
    pub fn layout(&self) -> Option<Layout> {
        let home = self.home.clone()?;
        let [state, config] = match self.system {
            System::Linux => XDG_VARIABLES.map(|(variable, usual)| {
                let moved = self.folder_in(variable).filter(|folder| folder.is_absolute());
                moved.unwrap_or_else(|| home.join(usual))
            }),
            System::MacOs => {
                ["Application Support", "Preferences"].map(|name| home.join("Library").join(name))
            }
            System::Windows => {
                let roaming = self.folder_in("APPDATA")?;
                [roaming.clone(), roaming]
            }
        };
        let apps = if self.system == System::MacOs { state.clone() } else { config.clone() };
        Some(Layout { home, state, config, apps })
    }
}
