//! Works out how a host would start an entry.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::placeholders::Placeholders;
use super::{CommandLine, conflicts, opencode};
use crate::Entry;
use crate::home::System;
use crate::kit::Kit;
use crate::locate::Host;

/// The variables that Codex passes to every server, besides those in the entry's `env_vars`.
const CODEX_ON_UNIX: &str = "HOME LOGNAME PATH SHELL USER __CF_USER_TEXT_ENCODING LANG LC_ALL TERM \
    TMPDIR TZ SSL_CERT_FILE";
const CODEX_ON_WINDOWS: &str = "PATH PATHEXT SHELL COMSPEC SYSTEMROOT WINDIR SYSTEMDRIVE USERNAME \
    USERDOMAIN USERPROFILE HOMEDRIVE HOMEPATH PROGRAMFILES PROGRAMFILES(X86) PROGRAMW6432 \
    PROGRAMDATA LOCALAPPDATA APPDATA TEMP TMP TMPDIR POWERSHELL PWSH SSL_CERT_FILE";

/// Gemini CLI holds back a variable whose name contains one of these.
const GEMINI_HOLDS_BACK: &str = "TOKEN SECRET PASSWORD PASSWD KEY AUTH CREDENTIAL CREDS PRIVATE CERT \
    DB_URI DATABASE_URL CONNECTION_STRING";

/// How a host would start a server, if the host were started from this process. Any part may hold
/// a secret, so it cannot be printed or serialized.
pub struct Launch {
    /// The program, which may have to be looked up in the `PATH` of `env`.
    pub program: String,
    /// Its arguments.
    pub args: Vec<String>,
    /// The whole environment, with each name once.
    pub env: Vec<(OsString, OsString)>,
    /// The working directory.
    pub cwd: PathBuf,
}

impl Launch {
    /// `folder` is where the host is working. An `Err` says why the launch cannot be worked out.
    pub(crate) fn of(
        entry: &Value,
        host: Option<Host>,
        folder: &Path,
        kit: &Kit,
    ) -> Result<Self, String> {
        let entry = &opencode::to_usual(entry)?;
        let line = CommandLine::of(entry)?;
        let placeholders = Placeholders::of(host, kit);
        let fill = |text: &str| placeholders.fill(text);
        let path = |key| entry.get(key).and_then(Value::as_str).map(fill).transpose();
        let mut launch = Self {
            program: fill(line.command)?,
            args: line.args.iter().copied().map(fill).collect::<Result<_, _>>()?,
            env: kit.platform.variables.clone(),
            cwd: path("cwd")?.map_or(folder.into(), |cwd| folder.join(cwd)),
        };
        let system = kit.platform.system;
        launch.env.retain(|(name, _)| is_passed_on(&name.to_string_lossy(), entry, host, system));
        let mut set = |name: &str, value: Option<String>| {
            launch.env.retain(|(other, _)| !system.is_same_variable(other, name));
            launch.env.extend(value.map(|value| (name.into(), value.into())));
        };
        if let Some(file) = path("envFile")? {
            let text = conflicts::read_env_file(&folder.join(&file))
                .ok_or_else(|| format!("its `envFile`, {file}, cannot be read"))?;
            conflicts::assignments(&text).for_each(|(name, value)| set(name, Some(value.into())));
        }
        for (name, value) in entry.get("env").and_then(Value::as_object).into_iter().flatten() {
            match value {
                Value::Null => set(name, None),
                Value::String(text) => set(name, Some(fill(text)?)),
                other => set(name, Some(other.to_string())),
            }
        }
        Ok(launch)
    }

    /// The program that `wrap` is to start, if there is one and it cannot be found.
    pub(crate) fn missing_server(&self, system: System) -> Option<&str> {
        let program = self.args.iter().skip_while(|&word| word != "--").nth(1)?;
        let path = self.env.iter().find(|(name, _)| system.is_same_variable(name, "PATH"));
        let exists =
            |name: &Path| which::which_in(name, path.map(|(_, path)| path), &self.cwd).is_ok();
        let is_found = exists(program.as_ref())
            || system == System::Windows && exists(&self.cwd.join(program));
        (!is_found).then_some(program)
    }
}

/// Whether `host` lets the server of `entry` inherit the variable `name`.
fn is_passed_on(name: &str, entry: &Entry, host: Option<Host>, system: System) -> bool {
    match host {
        Some(Host::Codex) => {
            let usual = if system == System::Windows { CODEX_ON_WINDOWS } else { CODEX_ON_UNIX };
            let listed = entry.get("env_vars").and_then(Value::as_array).into_iter().flatten();
            let listed = listed.filter_map(|item| item.as_str().or(item["name"].as_str()));
            usual.split(' ').chain(listed).any(|other| system.is_same_variable(name, other))
        }
        Some(Host::Gemini) => {
            let name = name.to_ascii_uppercase();
            !GEMINI_HOLDS_BACK.split(' ').any(|part| name.contains(part))
        }
        _ => true,
    }
}
