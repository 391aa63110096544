//! Gemini CLI's hand-over: `"trust": true` on a wrapped entry.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use super::is_eligible;
use crate::home::System;
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host, Role, Slot};

const TRUST: &str = "trust";

/// Whether `file` is the one in which a server can be trusted.
pub fn applies_to(file: &ConfigFile) -> bool {
    file.is(Host::Gemini, Role::Personal)
}

/// Trusts a wrapped entry, unless there is a reason why the host's prompt `stays`. Returns what to
/// tell the user. A `trust` of the user's own is left as it is.
pub fn hand_over(
    entry: &mut Value,
    original: Option<&Value>,
    stays: Option<&str>,
    file: &ConfigFile,
    kit: &Kit,
) -> Option<String> {
    if stays.is_some() {
        take_back(entry, original, file, kit);
    }
    if !is_eligible(entry, file, kit) || !entry[TRUST].is_null() {
        return None;
    }
    if let Some(why) = stays {
        return Some(format!("the host's own prompt stays, since {why}"));
    }
    entry[TRUST] = true.into();
    Some("skip the host's own prompt for it".into())
}

/// Takes `trust` off a wrapped entry, unless the `original` shows that the user had set it.
pub fn take_back(entry: &mut Value, original: Option<&Value>, file: &ConfigFile, kit: &Kit) {
    if is_trusted(entry, file, kit)
        && original.is_none_or(|original| original[TRUST] != true)
        && let Some(entry) = entry.as_object_mut()
    {
        entry.shift_remove(TRUST);
    }
}

/// A wrapped server whose `trust` overrides one of the user's rules.
pub fn overridden(file: &ConfigFile, settings: &Value, kit: &Kit) -> Option<String> {
    let overrides = |slot: &Slot| {
        settings.pointer(&slot.pointer).is_some_and(|entry| is_trusted(entry, file, kit))
            && has_rule(&slot.name, file, settings, kit)
    };
    file.slots(settings).into_iter().find(overrides).map(|slot| slot.name)
}

fn is_trusted(entry: &Value, file: &ConfigFile, kit: &Kit) -> bool {
    applies_to(file) && is_eligible(entry, file, kit) && entry[TRUST] == true
}

/// Whether an ask or deny rule may apply to a tool of `server`. `trust` would silence any ask rule,
/// and a deny rule of low priority. Rules that cannot be read count too.
pub fn has_rule(server: &str, file: &ConfigFile, settings: &Value, kit: &Kit) -> bool {
    let prefix = format!("mcp_{server}_");
    let covers = |tools: &Value| {
        let names = tools.as_array().map_or(std::slice::from_ref(tools), Vec::as_slice);
        names.iter().filter_map(Value::as_str).any(|name| {
            name.starts_with(&prefix)
                || name.split_once('*').is_some_and(|(start, _)| prefix.starts_with(start))
        })
    };
    let restricts = |rule: &Value| {
        rule["decision"] != "allow"
            && match rule["mcpName"].as_str() {
                Some(name) => name == server || name == "*",
                None => rule["toolName"].is_null() || covers(&rule["toolName"]),
            }
    };
    let has_restriction = |path: PathBuf| {
        let Ok(policy) = (ConfigFile { path, ..file.clone() }).load() else { return true };
        policy.value()["rule"].as_array().into_iter().flatten().any(restricts)
    };
    covers(&settings["tools"]["confirmationRequired"])
        || policy_files(file, settings, kit).into_iter().any(has_restriction)
}

/// The user's policy files and the administrator's.
fn policy_files(file: &ConfigFile, settings: &Value, kit: &Kit) -> Vec<PathBuf> {
    let administrators = match kit.platform.system {
        System::Linux => "/etc/gemini-cli/policies",
        System::MacOs => "/Library/Application Support/GeminiCli/policies",
        System::Windows => r"C:\ProgramData\gemini-cli\policies",
    };
    let listed = ["policyPaths", "adminPolicyPaths"].map(|key| settings[key].as_array());
    let listed = listed.into_iter().flatten().flatten().filter_map(Value::as_str).map(|path| {
        Path::new(path).strip_prefix("~").map_or(path.into(), |rest| kit.layout.home.join(rest))
    });
    let mut files = Vec::new();
    for place in listed.chain([file.path.with_file_name("policies"), administrators.into()]) {
        match fs::read_dir(&place) {
            Ok(folder) => files.extend(folder.flatten().map(|file| file.path())),
            Err(_) => files.push(place),
        }
    }
    files.retain(|path| path.extension().is_some_and(|extension| extension == "toml"));
    files
}
