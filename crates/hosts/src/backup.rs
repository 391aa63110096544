//! Copies of a file from before each change, kept in the state folder.
//!
//! A copy's name is `NUMBER-COMMAND-DIGEST`, where the digest is of the text that replaced it. If
//! the file still has that digest, nobody has edited it since, and `uninstall` can restore the copy
//! byte for byte.

use std::io::Write;
use std::path::PathBuf;
use std::{fs, io};

use guardrails_store::files::create_private_folder;

use serde_json::Value;

use super::locate::{ConfigFile, Slot};
use crate::entry;
use crate::home::Home;
use crate::kit::Kit;

/// How many copies of one file are kept.
const KEPT: usize = 20;

/// The command that made a copy.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Install,
    /// `install` made the file, so the copy is empty.
    Create,
    Uninstall,
}

impl Occasion {
    fn word(self) -> &'static str {
        match self {
            Self::Install => "install",
            Self::Create => "create",
            Self::Uninstall => "uninstall",
        }
    }
}

/// What one `install` replaced.
pub struct Backup {
    /// `None` if there was no file.
    pub before: Option<String>,
    after_digest: String,
}

impl Backup {
    /// Whether `text` is exactly what that `install` wrote.
    pub fn led_to(&self, text: &str) -> bool {
        self.after_digest == digest(text.as_bytes())
    }
}

/// A file's settings from before each `install`, newest first.
pub struct Originals(Vec<Value>);

impl Originals {
    pub fn of(file: &ConfigFile, installs: &[Backup]) -> Self {
        let parse =
            |backup: &Backup| Some(file.parse(backup.before.as_deref()).ok()?.value().clone());
        Self(installs.iter().filter_map(parse).collect())
    }

    /// The entry in `slot` as it last was before it was wrapped.
    pub fn entry(&self, slot: &Slot, kit: &Kit) -> Option<&Value> {
        let mut entries = self.0.iter().filter_map(|config| config.pointer(&slot.pointer));
        entries.find(|entry| entry::kit_command(entry, kit).is_none())
    }
}

/// The copies of one file.
pub struct Backups {
    folder: PathBuf,
}

impl Backups {
    pub fn of(file: &ConfigFile, home: &Home) -> Self {
        // Backups are found by the file's real path. The file may not exist yet, so resolve its
        // nearest existing folder, which gives the same path before and after the file is made.
        let path = file.real_path();
        let parent = path.ancestors().skip(1).find_map(|folder| {
            Some(fs::canonicalize(folder).ok()?.join(path.strip_prefix(folder).ok()?))
        });
        let place = digest(parent.unwrap_or(path).as_os_str().as_encoded_bytes());
        Self { folder: home.state.join("backups").join(format!("{}-{place}", file.agent())) }
    }

    /// Saves a copy of `before`. Only its owner can read it, since it may hold credentials.
    pub fn save(&self, occasion: Occasion, before: &str, after: &str) -> io::Result<PathBuf> {
        create_private_folder(&self.folder)?;
        let older = self.list();
        let number = older.first().map_or(1, |(number, _)| number + 1);
        let name = format!("{number:04}-{}-{}", occasion.word(), digest(after.as_bytes()));
        let path = self.folder.join(name);
        let mut copy = tempfile::NamedTempFile::new_in(&self.folder)?;
        copy.write_all(before.as_bytes())?;
        copy.as_file().sync_all()?;
        copy.persist(&path)?;
        for (_, name) in older.iter().skip(KEPT - 1) {
            fs::remove_file(self.folder.join(name))?;
        }
        Ok(path)
    }

    /// What each `install` replaced, newest first. A copy that cannot be read is skipped, since
    /// `uninstall` also works without one.
    pub fn installs(&self) -> Vec<Backup> {
        let read = |(_, name): (u64, String)| {
            let (word, after_digest) = name.split_once('-')?.1.split_once('-')?;
            let before = match word {
                _ if word == Occasion::Create.word() => None,
                _ if word == Occasion::Install.word() => {
                    Some(fs::read_to_string(self.folder.join(&name)).ok()?)
                }
                _ => return None,
            };
            Some(Backup { before, after_digest: after_digest.to_owned() })
        };
        self.list().into_iter().filter_map(read).collect()
    }

    /// Each copy's number and name, newest first.
    fn list(&self) -> Vec<(u64, String)> {
        let numbered = |file: fs::DirEntry| {
            let name = file.file_name().into_string().ok()?;
            Some((name.split_once('-')?.0.parse().ok()?, name))
        };
        let files = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut copies: Vec<_> = files.filter_map(numbered).collect();
        copies.sort_by(|a, b| b.cmp(a));
        copies
    }
}

fn digest(bytes: &[u8]) -> String {
    blake3::hash(bytes).to_hex()[..24].to_owned()
}
