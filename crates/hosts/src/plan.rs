//! Works out what `install` or `uninstall` would do, and changes nothing.

mod install;
mod uninstall;

use std::collections::BTreeSet;

use super::kit::Kit;
use super::locate::{ConfigFile, Role, Selection};

pub use install::wrap_all;

/// Which way to change the files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Wrap servers, and have the gateway alone ask about them.
    Install(Extras),
    /// Undo all of that.
    Uninstall,
}

/// What `install` can do besides.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::Args)]
pub struct Extras {
    /// Also guard the host's own tools, such as its shell
    #[arg(long, conflicts_with = "config")]
    pub hooks: bool,
    /// For a week only record: nothing asks or is withheld
    #[arg(long)]
    pub observe: bool,
}

/// What would happen to each selected file.
pub struct Plan {
    pub(super) direction: Direction,
    pub(super) files: Vec<(ConfigFile, anyhow::Result<Change>)>,
}

/// What would happen to one file. A text is `None` where there is no file.
pub struct Change {
    pub before: Option<String>,
    pub after: Option<String>,
    /// For each server concerned, its name and what becomes of it.
    pub notes: Vec<(String, String)>,
    /// Whether the file has a wrapped server or a hook of the kit's, before or after.
    pub involves_kit: bool,
}

impl Plan {
    /// Reads the selected files. One that is broken does not keep the others from being planned.
    pub fn new(direction: Direction, selection: &Selection, kit: &Kit) -> anyhow::Result<Self> {
        let mut plan = Self { direction, files: Vec::new() };
        for file in selection.files(kit)? {
            let mut change = match direction {
                Direction::Install(extras) => {
                    let has_gateway = plan.agents().contains(file.agent());
                    install::plan(&file, extras, has_gateway, selection, kit)
                }
                Direction::Uninstall => uninstall::plan(&file, kit),
            };
            if let Ok(change) = &mut change
                && file.role == Role::Shared
                && !selection.project
            {
                change.hold_back();
            }
            plan.files.push((file, change));
        }
        Ok(plan)
    }

    /// The agents that the kit guards in these files, or has guarded until now.
    pub fn agents(&self) -> BTreeSet<&'static str> {
        let files = self.files.iter();
        let involved = files.filter(|(_, change)| change.as_ref().is_ok_and(|it| it.involves_kit));
        involved.map(|(file, _)| file.agent()).collect()
    }

    /// Whether those agents are to be only observed.
    pub(super) fn starts_observing(&self) -> bool {
        matches!(self.direction, Direction::Install(Extras { observe: true, .. }))
            && !self.agents().is_empty()
    }
}

const WRAP: &str = "wrap";
const UNWRAP: &str = "unwrap";
const GUARDED: &str = "already guarded";
const UPDATE: &str = "already guarded; update for this installation";
/// The name under which a hand-over is listed for the user.
const OWN_PROMPT: &str = "the host's own prompt";

/// The reason given for leaving a project's file alone without `--project`.
pub const SHARED: &str = "a team may share this file, so it changes only with --project";

impl Change {
    /// The text before and after, empty where there is no file.
    pub fn texts(&self) -> [&str; 2] {
        [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default())
    }

    fn hold_back(&mut self) {
        self.after = self.before.clone();
        self.involves_kit = self.notes.iter().any(|(_, note)| [GUARDED, UPDATE].contains(&&**note));
        self.notes.retain(|(name, _)| name != OWN_PROMPT);
        for (_, note) in &mut self.notes {
            if [WRAP, UNWRAP, UPDATE].contains(&note.as_str()) {
                *note = format!("left alone: {SHARED}");
            }
        }
    }
}
