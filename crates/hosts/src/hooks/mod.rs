//! Hosts' hooks: the settings that run `hook`, the events that it gets, and the answers it gives.

mod answer;
pub(crate) mod check;
mod event;
pub(crate) mod servers;
pub(crate) mod settings;
mod shell;
mod tools;

pub use answer::{Answer, Question, Screening};
pub use check::{HookCheck, HookCommand, check_hooks};
pub use event::{Event, Payload, Stage, ToolEvent};

use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, Role, known_files};

/// A host whose hooks can run the kit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum HookHost {
    #[default]
    ClaudeCode,
    Codex,
    Gemini,
    Copilot,
}

impl HookHost {
    /// `host`, if the kit has hooks for it.
    pub fn of(host: Host) -> Option<Self> {
        let all = [Self::ClaudeCode, Self::Codex, Self::Gemini, Self::Copilot];
        all.into_iter().find(|it| it.host() == host)
    }

    /// The host's name on the command line, which is also its name as an agent.
    pub fn name(self) -> &'static str {
        self.host().name()
    }

    pub(crate) fn host(self) -> Host {
        match self {
            Self::ClaudeCode => Host::ClaudeCode,
            Self::Codex => Host::Codex,
            Self::Gemini => Host::Gemini,
            Self::Copilot => Host::Copilot,
        }
    }

    /// The file with the user's own servers.
    pub(crate) fn personal_file(self, kit: &Kit) -> Option<ConfigFile> {
        known_files(kit, &kit.project).into_iter().find(|file| file.is(self.host(), Role::Personal))
    }

    /// Whether the user has run this host.
    pub(crate) fn is_in_use(self, kit: &Kit) -> bool {
        self.personal_file(kit).is_some_and(|file| match self {
            // Its file lies in the home folder itself.
            Self::ClaudeCode => file.path.exists(),
            _ => file.path.parent().is_some_and(|folder| folder.exists()),
        })
    }

    /// The host whose hooks `file` holds, if it holds any.
    pub(crate) fn configured_in(file: &ConfigFile) -> Option<Self> {
        let host = Self::of(file.host?)?;
        let role = if host == Self::Gemini { Role::Personal } else { Role::Hooks };
        (file.role == role).then_some(host)
    }
}

/// The name under which a host's own tools are listed for the user.
pub const BUILT_IN_TOOLS: &str = "built-in tools";
