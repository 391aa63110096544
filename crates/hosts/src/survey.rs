//! Which of the hosts' servers are guarded.

use std::fmt;
use std::path::{Path, PathBuf};

use guardrails_gate::visible;

use super::entry;
use super::hooks::check::check;
use super::hooks::settings::{Hooks, Purpose};
use super::hooks::{BUILT_IN_TOOLS, HookHost};
use super::kit::Kit;
use super::locate::{ConfigFile, Role, known_files};
use super::plan::{SHARED, wrap_all};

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
    /// Its name in the policy and in the records: the entry's `--name`, or the host's own for its
    /// built-in tools.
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
    let mut rows = Vec::new();
    for file in &known_files(&kit, &kit.project) {
        rows.extend(rows_of(file, &kit).unwrap_or_else(|error| {
            vec![Configured::new(file, "the whole file", Err(format!("{error:#}")))]
        }));
    }
    Ok(rows)
}

fn rows_of(file: &ConfigFile, kit: &Kit) -> anyhow::Result<Vec<Configured>> {
    let document = file.load()?;
    let config = document.value();
    let install = format!("run `mcp-guardrails-kit install {}", file.agent());
    let starts = |command: &str| match Path::new(command) {
        path if path.is_absolute() && !path.exists() => {
            Err(format!("{command} is gone; {install}`"))
        }
        _ => Ok(()),
    };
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
    if let Some(host) = HookHost::configured_in(file).filter(|host| host.is_in_use(kit)) {
        let checked = check(Hooks { host, kit }, Purpose::Guard, file, config);
        let status = checked.map_or(Err(format!("{install} --hooks`")), |it| it.map(drop));
        let server = Some(host.name().into());
        rows.push(Configured { server, ..Configured::new(file, BUILT_IN_TOOLS, status) });
    }
    Ok(rows)
}
