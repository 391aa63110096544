//! Works out what `install` or `uninstall` would do, and changes nothing.

use anyhow::ensure;
use serde_json::Value;

use super::backup::Backups;
use super::document::Document;
use super::kit::Kit;
use super::locate::{ConfigFile, Role, Selection, Slot};
use super::{entry, hooks};

/// The name under which Claude Code's own tools are listed for the user.
pub const BUILT_IN_TOOLS: &str = "built-in tools";

/// Which way to change the files.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Wrap servers.
    Install {
        /// Whether to add Claude Code's hooks too.
        hooks: bool,
    },
    /// Unwrap servers, and remove the hooks.
    Uninstall,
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
}

impl Plan {
    /// Reads the selected files. One that is broken does not keep the others from being planned.
    pub fn new(direction: Direction, selection: &Selection, kit: &Kit) -> anyhow::Result<Self> {
        let plan = |file: ConfigFile| {
            let mut change = match direction {
                Direction::Install { hooks } => install(&file, hooks, selection, kit),
                Direction::Uninstall => uninstall(&file, kit),
            };
            if let Ok(change) = &mut change
                && file.role == Role::Shared
                && !selection.project
            {
                change.hold_back();
            }
            (file, change)
        };
        Ok(Self { direction, files: selection.files(kit)?.into_iter().map(plan).collect() })
    }
}

const WRAP: &str = "wrap";
const UNWRAP: &str = "unwrap";
const UPDATE: &str = "already guarded; update for this installation";

/// The reason given for leaving a project's file alone without `--project`.
pub const SHARED: &str = "a team may share this file, so it changes only with --project";

impl Change {
    /// The text before and after, empty where there is no file.
    pub fn texts(&self) -> [&str; 2] {
        [&self.before, &self.after].map(|text| text.as_deref().unwrap_or_default())
    }

    fn hold_back(&mut self) {
        self.after = self.before.clone();
        for (_, note) in &mut self.notes {
            if [WRAP, UNWRAP, UPDATE].contains(&note.as_str()) {
                *note = format!("left alone: {SHARED}");
            }
        }
    }
}

fn install(
    file: &ConfigFile,
    add_hooks: bool,
    selection: &Selection,
    kit: &Kit,
) -> anyhow::Result<Change> {
    let before = file.read()?;
    let document = file.parse(before.as_deref())?;
    let mut config = document.value().clone();
    let mut notes = Vec::new();

    if file.role == Role::Hooks {
        let had_hooks = hooks::command(&config, kit).is_some();
        hooks::refresh(&mut config, kit);
        if add_hooks {
            hooks::add(&mut config, kit)?;
        }
        let note = match (had_hooks, config != *document.value()) {
            (false, true) if add_hooks => Some("add hooks"),
            (_, true) => Some(UPDATE),
            (true, false) => Some("already guarded"),
            (false, false) => None,
        };
        notes.extend(note.map(|note| (BUILT_IN_TOOLS.to_owned(), note.to_owned())));
    } else {
        for (slot, wrapped) in wrap_all(file, &document, kit) {
            let Some(entry) = config.pointer_mut(&slot.pointer) else { continue };
            let was_guarded = entry::kit_command(entry, kit).is_some();
            let note = match wrapped {
                Ok(wrapped) if wrapped == *entry => "already guarded".to_owned(),
                Ok(wrapped) => {
                    *entry = wrapped;
                    if was_guarded { UPDATE } else { WRAP }.to_owned()
                }
                Err(reason) => format!("left alone: {reason}"),
            };
            notes.push((slot.label(), note));
        }
        ensure!(
            selection.config.is_none() || !notes.is_empty(),
            "it lists no server under `mcpServers`; check the path after --config"
        );
    }
    let after =
        if config == *document.value() { before.clone() } else { Some(document.edited(&config)?) };
    Ok(Change { before, after, notes })
}

/// Each server in `document`, with its wrapped entry or the reason why it cannot be wrapped.
pub fn wrap_all(
    file: &ConfigFile,
    document: &Document,
    kit: &Kit,
) -> Vec<(Slot, Result<Value, String>)> {
    let config = document.value();
    let wrap = |slot: Slot| {
        let wrapped = entry::wrap(&slot.name, config.pointer(&slot.pointer)?, file, kit);
        Some((slot, wrapped))
    };
    let mut servers: Vec<_> = file.slots(config).into_iter().filter_map(wrap).collect();
    keep_comments(document, &mut servers);
    servers
}

/// Refuses the entries whose wrapping would lose a comment. Each check edits the whole file, so
/// this finds them by halving the list instead of trying each entry.
fn keep_comments(document: &Document, servers: &mut [(Slot, Result<Value, String>)]) {
    let mut config = document.value().clone();
    for (slot, wrapped) in servers.iter() {
        if let (Some(entry), Ok(wrapped)) = (config.pointer_mut(&slot.pointer), wrapped) {
            entry.clone_from(wrapped);
        }
    }
    if !document.would_lose_comment(&config) {
        return;
    }
    if let [(_, wrapped)] = servers {
        *wrapped = Err("a comment in it would be lost; move the comment above the entry".into());
    } else {
        let (first, second) = servers.split_at_mut(servers.len() / 2);
        keep_comments(document, first);
        keep_comments(document, second);
    }
}

fn uninstall(file: &ConfigFile, kit: &Kit) -> anyhow::Result<Change> {
    let before = file.read()?;
    let current = file.parse(before.as_deref())?;
    let backups = Backups::of(file, &kit.home).installs();
    let originals = backups.iter().filter_map(|backup| file.parse(backup.before.as_deref()).ok());
    let originals: Vec<_> = originals.collect();

    let strip = |config: &Value| {
        let mut config = config.clone();
        let mut notes = Vec::new();
        if file.role == Role::Hooks {
            let with_hooks = config.clone();
            hooks::remove(&mut config, kit);
            if config != with_hooks {
                notes.push((BUILT_IN_TOOLS.to_owned(), "remove hooks".to_owned()));
            }
            return (config, notes);
        }
        for slot in file.slots(&config) {
            let Some(entry) = config.pointer_mut(&slot.pointer) else { continue };
            let original = originals
                .iter()
                .filter_map(|document| document.value().pointer(&slot.pointer))
                .find(|original| entry::kit_command(original, kit).is_none());
            match entry::unwrap(entry, original.and_then(Value::as_object), file, kit) {
                Ok(plain) if plain == *entry => {}
                Ok(plain) => {
                    *entry = plain;
                    notes.push((slot.label(), UNWRAP.to_owned()));
                }
                Err(reason) => notes.push((slot.label(), format!("left alone: {reason}"))),
            }
        }
        (config, notes)
    };

    // While the text is exactly what an `install` wrote, restore the backup from before that
    // `install`. Whatever is still wrapped after that is unwrapped by editing.
    let mut after = before.clone();
    for backup in &backups {
        if after.as_deref().is_some_and(|text| backup.led_to(text)) {
            after.clone_from(&backup.before);
        }
    }
    if let Some(text) = &mut after {
        let document = file.parse(Some(text))?;
        *text = document.edited(&strip(document.value()).0)?;
    }
    Ok(Change { before, after, notes: strip(current.value()).1 })
}
