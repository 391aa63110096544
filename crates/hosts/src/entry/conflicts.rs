//! Finds settings that prevent wrapping. They are meant for the server, but once the entry is
//! wrapped the host would apply them to the gateway.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::Entry;
use crate::home::HOME_VARIABLE;
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, claude_packages};

/// Refuses an entry that the host starts in a debugger, in a sandbox or on another machine.
pub fn check_launch(entry: &Entry) -> Result<(), String> {
    // When debugging, VS Code starts only `node` or `python`, and adds the debugger's arguments.
    if entry.get("dev").is_some_and(|dev| dev["debug"].is_object()) {
        return Err("VS Code's debugger cannot start a server through the gateway; \
                    remove `dev.debug` to guard it"
            .into());
    }
    if entry.get("sandboxEnabled").is_some_and(|enabled| enabled == true) {
        return Err("it runs in the host's sandbox, where the gateway could keep no record".into());
    }
    if entry.get("remote").is_some_and(|remote| remote == true) {
        return Err("`remote` lets Zed start it on another machine; install the kit there".into());
    }
    for key in ["experimental_environment", "environment_id"] {
        if entry.get(key).is_some_and(|place| place != "local") {
            return Err(format!("`{key}` starts it on another machine; install the kit there"));
        }
    }
    Ok(())
}

/// Refuses Claude Desktop's entries while its Windows package has its own copy of the state folder.
///
/// Windows puts a folder that a packaged app makes in `%APPDATA%` inside the package, where it hides
/// the real one. A folder that is already there is shared, and `install` makes it for its backups.
pub fn check_package(file: &ConfigFile, kit: &Kit) -> Result<(), String> {
    let (Some(Host::ClaudeDesktop), Ok(state)) =
        (file.host, kit.home.state.strip_prefix(&kit.layout.apps))
    else {
        return Ok(());
    };
    let mut copies = claude_packages(kit).into_iter().map(|roaming| roaming.join(state));
    match copies.find(|copy| copy.exists()) {
        Some(copy) => Err(format!(
            "Claude Desktop has its own copy of the kit's state, which `review` cannot see; \
             quit it, rename {}, and run `install`",
            copy.display()
        )),
        None => Ok(()),
    }
}

/// Refuses an entry whose environment would move the kit's folders. The gateway runs with the same
/// environment as the server, so it would not find the user's policy.
pub fn check_folders(entry: &Entry, kit: &Kit) -> Result<(), String> {
    let is_same = |name: &str, variable| kit.platform.system.is_same_variable(name, variable);
    let in_env = |variable| {
        let (_, value) =
            entry.get("env")?.as_object()?.iter().find(|(k, _)| is_same(k, variable))?;
        Some(value)
    };
    if in_env(HOME_VARIABLE).is_some_and(Value::is_string) {
        return Ok(());
    }
    let file = env_file(entry, kit).unwrap_or_default();
    let in_file = |variable| assignments(&file).filter(|(name, _)| is_same(name, variable)).last();
    // `install` adds these to `env`, which overrides the file.
    let is_passed = |variable| kit.environment.iter().any(|(name, _)| *name == variable);
    let moved = |key, variable| {
        Err(format!(
            "its `{key}` sets {variable}, so the gateway would not find your policy; \
             remove that, or set {HOME_VARIABLE} and run `install` again"
        ))
    };
    if in_file(HOME_VARIABLE).is_some() && !is_passed(HOME_VARIABLE) {
        return moved("envFile", HOME_VARIABLE);
    }
    for (variable, ours) in kit.folder_variables() {
        let differs =
            |value: &str| Path::new(&expand(&fill_in(value, variable, ours), kit)) != ours;
        match (in_env(variable), in_file(variable)) {
            (Some(Value::String(value)), _) if differs(value) => return moved("env", variable),
            // To VS Code, null means unset.
            (Some(Value::Null), _) if is_passed(variable) => return moved("env", variable),
            (None, Some((_, value))) if !is_passed(variable) && Path::new(value) != ours => {
                return moved("envFile", variable);
            }
            _ => {}
        }
    }
    Ok(())
}

/// The text of the entry's `envFile`, if it can be found from here.
fn env_file(entry: &Entry, kit: &Kit) -> Option<String> {
    read_env_file(&kit.project.join(expand(entry.get("envFile")?.as_str()?, kit)))
}

pub fn read_env_file(path: &Path) -> Option<String> {
    // Some password managers supply the file as a named pipe, and reading that could wait for ever.
    let bytes = path.is_file().then(|| fs::read(path))?.ok()?;
    Some(String::from_utf8_lossy(&bytes).into())
}

/// The names and values in the text of a `.env` file.
pub fn assignments(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let (name, value) =
            line.split_once(['=', ':']).filter(|_| !line.trim().starts_with('#'))?;
        let value = value.split(" #").next()?.trim().trim_matches(['"', '\'']);
        Some((name.trim().trim_start_matches("export ").trim(), value))
    })
}

/// Fills in the hosts' placeholders for the home folder and the project.
fn expand(text: &str, kit: &Kit) -> String {
    let home = &kit.layout.home;
    let folders = [("HOME", home), ("userHome", home), ("workspaceFolder", &kit.project)];
    folders.into_iter().fold(text.into(), |text, (name, folder)| fill_in(&text, name, folder))
}

fn fill_in(text: &str, name: &str, folder: &Path) -> String {
    let spellings = [
        format!("${{{name}}}"),
        format!("${{env:{name}}}"),
        format!("{{env:{name}}}"),
        format!("${name}"),
    ];
    let folder = folder.to_string_lossy();
    spellings.iter().fold(text.into(), |text, spelling| text.replace(spelling, &folder))
}
