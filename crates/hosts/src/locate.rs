//! The hosts that the kit knows, and where each keeps its configuration.

#[cfg(test)]
mod tests;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, ensure};
use serde_json::Value;

use super::document::{Document, Format};
use super::kit::Kit;
use crate::home::{Layout, System};

const DESKTOP_FILE: &str = "Claude/claude_desktop_config.json";
const OPENCODE_FILES: [&str; 2] = ["opencode.json", "opencode.jsonc"];

/// A program that starts MCP servers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
#[allow(missing_docs)]
pub enum Host {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    Vscode,
    Codex,
    Gemini,
    Copilot,
    Opencode,
    Zed,
    Windsurf,
}

impl Host {
    /// The host's name on the command line, which is also its name as an agent.
    pub fn name(self) -> &'static str {
        match self {
            Self::ClaudeDesktop => "claude-desktop",
            Self::ClaudeCode => "claude-code",
            Self::Cursor => "cursor",
            Self::Vscode => "vscode",
            Self::Codex => "codex",
            Self::Gemini => "gemini",
            Self::Copilot => "copilot",
            Self::Opencode => "opencode",
            Self::Zed => "zed",
            Self::Windsurf => "windsurf",
        }
    }
}

/// What a file holds, and whose it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// The user's own servers.
    Personal,
    /// A project's servers, which a team shares.
    Shared,
    /// A host's hooks, where it keeps them apart from its servers.
    Hooks,
}

/// A configuration file, which need not exist.
#[derive(Clone)]
pub struct ConfigFile {
    /// `None` for a file of some other host.
    pub host: Option<Host>,
    pub role: Role,
    pub path: PathBuf,
}

/// The place in a file where one server is listed.
pub struct Slot {
    /// The entry's JSON pointer.
    pub pointer: String,
    pub name: String,
    /// The folder that the entry is limited to, in Claude Code's local scope.
    pub project: Option<String>,
}

impl Slot {
    /// The name, with the project if it has one.
    pub fn label(&self) -> String {
        match &self.project {
            Some(project) => format!("{} (in {project})", self.name),
            None => self.name.clone(),
        }
    }
}

impl ConfigFile {
    /// The agent that this file's servers work for.
    pub fn agent(&self) -> &'static str {
        self.host.map_or("local", Host::name)
    }

    /// Whether this is `host`'s file for `role`.
    pub fn is(&self, host: Host, role: Role) -> bool {
        (self.host, self.role) == (Some(host), role)
    }

    pub fn format(&self) -> Format {
        match self.path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("toml") => Format::Toml,
            _ => Format::Json,
        }
    }

    /// The path with symbolic links resolved. Writing there keeps a link into a dotfiles folder
    /// intact.
    pub fn real_path(&self) -> PathBuf {
        fs::canonicalize(&self.path).unwrap_or_else(|_| self.path.clone())
    }

    /// The file's text, or `None` if there is no such file.
    pub fn read(&self) -> anyhow::Result<Option<String>> {
        use io::ErrorKind::{InvalidData, NotADirectory, NotFound};
        match fs::read_to_string(&self.path) {
            Ok(text) => Ok(Some(text)),
            Err(error) if matches!(error.kind(), NotFound | NotADirectory) => Ok(None),
            Err(error) if error.kind() == InvalidData => {
                anyhow::bail!("it is not UTF-8; save it as UTF-8 and try again")
            }
            Err(error) => Err(error).context("cannot read it"),
        }
    }

    /// Parses what [`Self::read`] gave. A missing file counts as an empty one.
    pub fn parse(&self, text: Option<&str>) -> anyhow::Result<Document> {
        Document::parse(text.unwrap_or_default(), self.format())
    }

    /// Reads and parses it, for a caller that will not change it.
    pub fn load(&self) -> anyhow::Result<Document> {
        self.parse(self.read()?.as_deref())
    }

    /// Every server that `config` lists.
    pub fn slots(&self, config: &Value) -> Vec<Slot> {
        let keys: &[&str] = match self.host {
            _ if self.role == Role::Hooks => return Vec::new(),
            Some(Host::Vscode) => &["servers"],
            Some(Host::Codex) => &["mcp_servers"],
            Some(Host::Opencode) => &["mcp", "mcp/servers"],
            Some(Host::Zed) => &["context_servers"],
            Some(_) => &["mcpServers"],
            None => {
                &["mcpServers", "servers", "mcp_servers", "mcp", "mcp/servers", "context_servers"]
            }
        };
        let names = |pointer: &str| {
            let table = config.pointer(pointer).and_then(Value::as_object);
            table.into_iter().flat_map(|table| table.keys())
        };
        let step = |key: &str| key.replace('~', "~0").replace('/', "~1");
        let mut tables: Vec<_> = keys.iter().map(|key| (format!("/{key}"), None)).collect();
        for project in names("/projects") {
            tables.push((format!("/projects/{}/mcpServers", step(project)), Some(project)));
        }
        let mut slots = Vec::new();
        for (table, project) in tables {
            slots.extend(names(&table).map(|name| Slot {
                pointer: format!("{table}/{}", step(name)),
                name: name.clone(),
                project: project.cloned(),
            }));
        }
        // OpenCode's `mcp` also holds settings, and switches for servers that are listed elsewhere.
        let has_type =
            |slot: &Slot| config.pointer(&slot.pointer).is_some_and(|it| it["type"].is_string());
        slots.retain(|slot| !slot.pointer.starts_with("/mcp/") || has_type(slot));
        slots
    }
}

/// Which files a command works on.
#[derive(clap::Args)]
pub struct Selection {
    /// Only this host [default: every host that is found]
    pub host: Option<Host>,
    /// Only this file, such as another host's `mcpServers` file
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Also change the current folder's files that a team shares, such as .mcp.json
    #[arg(long)]
    pub project: bool,
}

impl Selection {
    pub(crate) fn files(&self, kit: &Kit) -> anyhow::Result<Vec<ConfigFile>> {
        let mut known = known_files(kit, &kit.project);
        known.retain(|file| self.host.is_none() || file.host == self.host);
        let Some(path) = &self.config else { return Ok(known) };
        ensure!(path.is_file(), "{} is not a file; check the path after --config", path.display());
        let named = ConfigFile { host: self.host, role: Role::Personal, path: path.clone() };
        let same = known.into_iter().find(|file| file.real_path() == named.real_path());
        Ok(vec![same.unwrap_or(named)])
    }
}

/// Every file that a known host would read when working in `project`.
pub fn known_files(kit: &Kit, project: &Path) -> Vec<ConfigFile> {
    use {Host::*, Role::*};

    let Layout { home, apps, .. } = &kit.layout;
    let moved = |variable, usual: &Path| kit.platform.folder_in(variable).unwrap_or(usual.into());
    // Some hosts follow Linux's layout on other systems too.
    let dot_config = moved("XDG_CONFIG_HOME", &home.join(".config"));
    let (zed, devin) = match kit.platform.system {
        System::Linux => (apps.join("zed"), apps.join("devin")),
        System::MacOs => (home.join(".config/zed"), dot_config.join("devin")),
        System::Windows => (apps.join("Zed"), apps.join("devin")),
    };

    let codex = moved("CODEX_HOME", &home.join(".codex"));
    let copilot = moved("COPILOT_HOME", &home.join(".copilot"));

    // A host's hooks come after its servers, since they depend on what is wrapped there.
    let mut files = vec![
        (ClaudeDesktop, Personal, apps.join(DESKTOP_FILE)),
        (ClaudeCode, Personal, moved("CLAUDE_CONFIG_DIR", home).join(".claude.json")),
        (ClaudeCode, Hooks, claude_folder(kit).join("settings.json")),
        (Cursor, Personal, home.join(".cursor/mcp.json")),
        (Codex, Personal, codex.join("config.toml")),
        (Codex, Hooks, codex.join("hooks.json")),
        (Gemini, Personal, moved("GEMINI_CLI_HOME", home).join(".gemini/settings.json")),
        (Copilot, Personal, copilot.join("mcp-config.json")),
        (Copilot, Hooks, copilot.join("hooks/mcp-guardrails-kit.json")),
        (Zed, Personal, zed.join("settings.json")),
        (Windsurf, Personal, home.join(".codeium/windsurf/mcp_config.json")),
        (Windsurf, Personal, devin.join("mcp_config.json")),
    ];
    let packages = claude_packages(kit).into_iter();
    files.extend(packages.map(|apps| (ClaudeDesktop, Personal, apps.join(DESKTOP_FILE))));
    let opencode = [dot_config.join("opencode"), home.join(".opencode")];
    let opencode = opencode.into_iter().chain(kit.platform.folder_in("OPENCODE_CONFIG_DIR"));
    let opencode = opencode
        .flat_map(|folder| OPENCODE_FILES.map(|name| folder.join(name)))
        .chain([dot_config.join("opencode/config.json")])
        .chain(kit.platform.folder_in("OPENCODE_CONFIG"));
    files.extend(opencode.map(|path| (Opencode, Personal, path)));
    for user in ["Code/User", "Code - Insiders/User"].map(|folder| apps.join(folder)) {
        let profiles = fs::read_dir(user.join("profiles")).into_iter().flatten().flatten();
        let mut folders: Vec<_> = profiles.map(|profile| profile.path()).chain([user]).collect();
        folders.sort();
        files.extend(folders.iter().map(|folder| (Vscode, Personal, folder.join("mcp.json"))));
    }
    files.extend([
        (ClaudeCode, Shared, project.join(".mcp.json")),
        (Cursor, Shared, project.join(".cursor/mcp.json")),
        (Vscode, Shared, project.join(".vscode/mcp.json")),
        (Codex, Shared, project.join(".codex/config.toml")),
        (Gemini, Shared, project.join(".gemini/settings.json")),
        (Copilot, Shared, project.join(".github/mcp.json")),
        (Zed, Shared, project.join(".zed/settings.json")),
        (Windsurf, Shared, project.join(".devin/mcp_config.json")),
    ]);
    for folder in [project.into(), project.join(".opencode")] {
        files.extend(OPENCODE_FILES.map(|name| (Opencode, Shared, folder.join(name))));
    }

    // When the project is the home folder, a project's file is also the personal one. List it once.
    let mut seen = HashSet::new();
    let files = files.into_iter().map(|(host, role, path)| ConfigFile {
        host: Some(host),
        role,
        // Rebuilding the path replaces each `/` with `\` on Windows.
        path: path.components().collect(),
    });
    files.filter(|file| seen.insert(file.real_path())).collect()
}

/// Where Claude Code keeps the user's settings.
pub fn claude_folder(kit: &Kit) -> PathBuf {
    kit.platform.folder_in("CLAUDE_CONFIG_DIR").unwrap_or(kit.layout.home.join(".claude"))
}

/// The folders that Claude Desktop sees as `%APPDATA%`, when it is installed as a Windows package.
pub fn claude_packages(kit: &Kit) -> Vec<PathBuf> {
    let local = kit.platform.folder_in("LOCALAPPDATA");
    let local = local.filter(|_| kit.platform.system == System::Windows);
    let packages = local.into_iter().flat_map(|local| fs::read_dir(local.join("Packages")));
    let mut folders: Vec<_> = (packages.flatten().flatten())
        .filter(|package| package.file_name().to_string_lossy().starts_with("Claude_"))
        .map(|package| package.path().join("LocalCache").join("Roaming"))
        .collect();
    folders.sort();
    folders
}
