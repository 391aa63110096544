//! Passes the gateway the environment variables that it needs, and that a host would hold back.

use serde_json::{Value, json};

use crate::home::{HOME_VARIABLE, System, XDG_VARIABLES};
use crate::kit::Kit;
use crate::locate::Host;
use crate::{Entry, environment};

const PROXY: &str = "HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY";
const LOWER_CASE_PROXY: &str = "https_proxy http_proxy all_proxy no_proxy";
/// What `xdg-open` needs in order to find a browser and show it.
const DESKTOP: &str = "DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_CURRENT_DESKTOP \
    XDG_DATA_DIRS DBUS_SESSION_BUS_ADDRESS";

/// Adds the variables to `entry`, and keeps any value that it gives them itself.
pub fn pass(entry: &mut Entry, host: Option<Host>, kit: &Kit) -> Result<(), String> {
    for (variable, folder) in &kit.environment {
        environment(entry)?.entry(*variable).or_insert_with(|| json!(folder));
    }
    match host {
        Some(Host::Codex) => {
            let names = entry.entry("env_vars").or_insert(json!([]));
            let names = names.as_array_mut().ok_or("its `env_vars` is not a list")?;
            let needed = for_codex(kit);
            // All are added, even one that is there, so that `uninstall` knows which are ours.
            if !needed.iter().all(|name| names.contains(name)) {
                names.extend(needed);
            }
        }
        Some(Host::Gemini) if kit.platform.system == System::Linux => {
            environment(entry)?.entry("XAUTHORITY").or_insert_with(|| x_authority(kit));
        }
        _ => {}
    }
    Ok(())
}

/// Undoes [`pass`]. `original` is the entry in a backup.
pub fn remove(
    entry: &mut Entry,
    original: Option<&Entry>,
    is_remote: bool,
    host: Option<Host>,
    kit: &Kit,
) {
    // A local server may have set a variable itself, and only a backup can tell. Without one, a
    // variable stays unless it is plainly ours.
    let is_known = original.is_some() || is_remote;
    let before = |key| original.and_then(|original| original.get(key)).unwrap_or(&Value::Null);
    if let Some(variables) = entry.get_mut("env").and_then(Value::as_object_mut) {
        variables.retain(|name, value| {
            let is_ours = name == HOME_VARIABLE
                || is_known && XDG_VARIABLES.iter().any(|(variable, _)| variable == name)
                || name == "XAUTHORITY" && *value == x_authority(kit);
            !is_ours || before("env").get(name).is_some()
        });
    }
    if let (Some(Host::Codex), Some(Value::Array(names))) = (host, entry.get_mut("env_vars")) {
        let needed = for_codex(kit);
        let own = before("env_vars").as_array().map_or(&[][..], Vec::as_slice);
        let find = |names: &[Value]| names.windows(needed.len()).rposition(|run| run == needed);
        match find(names) {
            Some(start) if find(own).is_none() => drop(names.drain(start..start + needed.len())),
            _ if is_known => names.retain(|name| !needed.contains(name) || own.contains(name)),
            _ => {}
        }
    }
}

/// The names for Codex's `env_vars`: those that lead to a proxy, and those that lead to a browser.
fn for_codex(kit: &Kit) -> Vec<Value> {
    let lists: &[_] = match kit.platform.system {
        System::Linux => &[PROXY, LOWER_CASE_PROXY, "BROWSER", DESKTOP],
        System::MacOs => &[PROXY, LOWER_CASE_PROXY, "BROWSER"],
        System::Windows => &[PROXY, "BROWSER"],
    };
    lists.iter().flat_map(|list| list.split(' ')).map(Value::from).collect()
}

/// Gemini CLI takes XAUTHORITY for a secret, but fills it in here. The default is X's own, since an
/// empty value would keep X from looking there.
fn x_authority(kit: &Kit) -> Value {
    json!(format!("${{XAUTHORITY:-{}}}", kit.layout.home.join(".Xauthority").display()))
}
