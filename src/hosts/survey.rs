//! Which of the hosts' servers are guarded.

use std::fmt;
use std::path::{Path, PathBuf};

use super::kit::Kit;
use super::locate::{ConfigFile, Host, Role, known_files};
use super::plan::{BUILT_IN_TOOLS, SHARED, wrap_all};
use super::{entry, hooks, printable};

/// A server that a host is set up to use. Its texts are safe to print.
#[derive(serde::Serialize)]
pub struct Configured {
    /// The host, as `install` names it.
    pub host: &'static str,
    /// The file that lists the server.
    pub file: PathBuf,
    /// The server's name, or a few words for what else is meant.
    pub name: String,
    /// Whether its calls go through the kit.
    #[serde(flatten)]
    pub status: Status,
}

/// Whether a server's calls go through the kit.
#[derive(PartialEq, Eq, serde::Serialize)]
#[serde(tag = "status", content = "why", rename_all = "snake_case")]
pub enum Status {
    /// They do.
    Guarded,
    /// They do not, with the reason and the cure.
    NotGuarded(String),
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Guarded => f.write_str("guarded"),
            Self::NotGuarded(why) => write!(f, "not guarded: {why}"),
        }
    }
}

/// Every server of every known host, the current folder's included. A broken file is one row.
pub fn survey() -> anyhow::Result<Vec<Configured>> {
    let kit = Kit::current()?;
    let files = known_files(&std::env::current_dir()?)?;
    let uses_claude_code =
        files.iter().any(|file| file.host == Some(Host::ClaudeCode) && file.path.exists());
    let mut rows = Vec::new();
    for file in files.iter().filter(|file| file.role != Role::Hooks || uses_claude_code) {
        let statuses = statuses(file, &kit)
            .unwrap_or_else(|error| vec![("the whole file".into(), Err(format!("{error:#}")))]);
        rows.extend(statuses.into_iter().map(|(name, status)| Configured {
            host: file.agent(),
            file: file.path.clone(),
            name: printable(&name),
            status:
                status.map_or_else(|why| Status::NotGuarded(printable(&why)), |()| Status::Guarded),
        }));
    }
    Ok(rows)
}

fn statuses(file: &ConfigFile, kit: &Kit) -> anyhow::Result<Vec<(String, Result<(), String>)>> {
    let document = file.parse(file.read()?.as_deref())?;
    let config = document.value();
    let install = format!("run `mcp-guardrails-kit install {}", file.agent());
    let starts = |command: &str| match Path::new(command) {
        path if path.is_absolute() && !path.exists() => {
            Err(format!("{command} is gone; {install}`"))
        }
        _ => Ok(()),
    };
    if file.role == Role::Hooks {
        let status = match hooks::command(config, kit) {
            Some(_) if config["disableAllHooks"] == true => Err("`disableAllHooks` is set".into()),
            Some(command) => starts(command),
            None => Err(format!("{install} --hooks`")),
        };
        return Ok(vec![(BUILT_IN_TOOLS.into(), status)]);
    }
    let mut statuses = Vec::new();
    for (slot, wrapped) in wrap_all(file, &document, kit) {
        let Some(entry) = config.pointer(&slot.pointer) else { continue };
        let status = match entry::kit_command(entry, kit) {
            Some(command) => starts(command),
            None => wrapped.and_then(|_| match file.role {
                Role::Shared => Err(format!("{SHARED}; {install} --project`")),
                _ => Err(format!("{install}`")),
            }),
        };
        statuses.push((slot.label(), status));
    }
    Ok(statuses)
}
