//! Which of the hosts' servers are guarded.

use std::collections::HashSet;
use std::fmt;
use std::path::{Path, PathBuf};

use guardrails_gate::visible;

use super::kit::Kit;
use super::locate::{ConfigFile, Host, Role, known_files};
use super::plan::{BUILT_IN_TOOLS, SHARED, wrap_all};
use super::{entry, hooks};

pub use entry::Launch;

/// A server that a host is set up to use. Its texts are safe to print.
#[derive(serde::Serialize)]
pub struct Configured {
    /// The host, as `install` names it.
    pub host: &'static str,
    /// The file that lists the server.
    pub file: PathBuf,
    /// The server's name. A row about built-in tools or a broken file says that here instead.
    pub name: String,
    /// Whether its calls go through the kit.
    #[serde(flatten)]
    pub status: Status,
    /// The agent whose records hold its calls.
    pub agent: String,
    /// Its name in the policy and in the records, if the entry gives one with `--name`.
    pub server: Option<String>,
    /// If the entry runs the kit, how the host would start it, or why that cannot be worked out.
    /// An entry that runs the kit but cannot work has this, and is not [`Status::Guarded`].
    #[serde(skip)]
    pub launch: Option<Result<Launch, String>>,
}

impl Configured {
    fn new(file: &ConfigFile, name: &str, status: Result<(), String>) -> Self {
        Self {
            host: file.agent(),
            file: file.path.clone(),
            name: visible(name).into(),
            status: match status {
                Ok(()) => Status::Guarded,
                Err(why) => Status::NotGuarded(visible(&why).into()),
            },
            agent: file.agent().into(),
            server: None,
            launch: None,
        }
    }

    /// Whether its calls go through the kit.
    pub fn is_guarded(&self) -> bool {
        self.status == Status::Guarded
    }
}

/// Whether a server's calls go through the kit.
#[derive(PartialEq, Eq, serde::Serialize)]
#[serde(tag = "status", content = "why", rename_all = "snake_case")]
pub enum Status {
    /// They do.
    Guarded,
    /// They do not. The text says why, and how to fix it.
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

/// Lists every server of every known host, including those configured in the current folder. A file
/// that cannot be read gets one row with the error.
pub fn survey() -> anyhow::Result<Vec<Configured>> {
    let kit = Kit::current()?;
    let files = known_files(&kit, &kit.project);
    let uses_claude_code =
        files.iter().any(|file| file.host == Some(Host::ClaudeCode) && file.path.exists());
    let mut rows = Vec::new();
    for file in files.iter().filter(|file| file.role != Role::Hooks || uses_claude_code) {
        rows.extend(rows_of(file, &kit).unwrap_or_else(|error| {
            vec![Configured::new(file, "the whole file", Err(format!("{error:#}")))]
        }));
    }
    Ok(rows)
}

/// Whether Claude Code, working in `folder`, reaches the MCP tool `tool` through the kit. `source`
/// is Claude Code's name for where the server was configured. When in doubt this returns `false`,
/// so that the hook scans the result.
pub fn claude_code_wraps(tool: &str, source: Option<&str>, folder: &Path) -> bool {
    // A server from a plugin or an online account is never wrapped, even if one in these files has
    // the same name.
    if !matches!(source, None | Some("user" | "local" | "project")) {
        return false;
    }
    let Ok(kit) = Kit::current() else { return false };
    let in_tool_name = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let mut files: Vec<_> =
        folder.ancestors().flat_map(|folder| known_files(&kit, folder)).collect();
    files.retain(|file| file.host == Some(Host::ClaudeCode) && file.role != Role::Hooks);
    let mut seen = HashSet::new();
    let mut are_wrapped = Vec::new();
    for file in files.iter().filter(|file| seen.insert(&file.path)) {
        let Ok(document) = file.read().and_then(|text| file.parse(text.as_deref())) else {
            return false;
        };
        for slot in file.slots(document.value()) {
            let name: String = slot.name.chars().map(in_tool_name).collect();
            if tool.starts_with(&format!("mcp__{name}__"))
                && slot.project.is_none_or(|project| folder.starts_with(project))
            {
                let entry = document.value().pointer(&slot.pointer);
                are_wrapped.push(entry.and_then(|entry| entry::kit_command(entry, &kit)).is_some());
            }
        }
    }
    !are_wrapped.is_empty() && !are_wrapped.contains(&false)
}

fn rows_of(file: &ConfigFile, kit: &Kit) -> anyhow::Result<Vec<Configured>> {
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
        return Ok(vec![Configured::new(file, BUILT_IN_TOOLS, status)]);
    }
    let mut rows = Vec::new();
    for (slot, wrapped) in wrap_all(file, &document, kit) {
        let Some(entry) = config.pointer(&slot.pointer) else { continue };
        let Some(command) = entry::kit_command(entry, kit) else {
            let status = wrapped.and_then(|_| match file.role {
                Role::Shared => Err(format!("{SHARED}; {install} --project`")),
                _ => Err(format!("{install}`")),
            });
            rows.push(Configured::new(file, &slot.label(), status));
            continue;
        };
        let folder = slot.project.as_ref().map_or(kit.project.as_path(), Path::new);
        let launch = Launch::of(entry, file.host, folder, kit);
        let missing = launch.as_ref().ok().and_then(|it| it.missing_server(kit.platform.system));
        let status = wrapped.and(starts(command)).and_then(|()| match missing {
            Some(program) => Err(format!(
                "it cannot start, since {program} is not found; install that, or correct the entry"
            )),
            None => Ok(()),
        });
        let option = |flag| entry::kit_option(entry, flag).map(|value| visible(value).into_owned());
        rows.push(Configured {
            agent: option("--agent").unwrap_or("local".into()),
            server: option("--name"),
            launch: Some(launch.map_err(|why| visible(&why).into())),
            ..Configured::new(file, &slot.label(), status)
        });
    }
    Ok(rows)
}
