//! Wraps and unwraps one server's entry. An `Err` is the reason to leave the entry as it is.

mod claude_settings;
mod command_line;
mod conflicts;
mod launch;
mod opencode;
mod placeholders;
mod server_lists;
mod time_limit;
mod variables;

use std::path::Path;

use serde_json::{Value, json};

use super::kit::Kit;
use super::locate::{ConfigFile, Host};
use super::{Entry, remote};
use crate::home::System;
use command_line::CommandLine;
use server_lists::ServerLists;

pub use launch::Launch;

/// The entry's `command`, if the entry runs the kit as a wrapped server or as the desk.
pub fn kit_command<'a>(entry: &'a Value, kit: &Kit) -> Option<&'a str> {
    let line = CommandLine::of(entry.as_object()?).ok()?;
    line.runs(kit).then_some(line.command)
}

/// The value that an entry which runs the kit gives to the kit's option `flag`.
pub fn kit_option<'a>(entry: &'a Value, flag: &'static str) -> Option<&'a str> {
    CommandLine::of(entry.as_object()?).ok()?.option(flag).next()
}

/// Returns `entry` rewritten so that its server runs behind the gateway.
pub fn wrap(name: &str, entry: &Value, file: &ConfigFile, kit: &Kit) -> Result<Value, String> {
    let lists = ServerLists::of(name, entry, file, kit);
    opencode::in_usual_shape(entry, |entry| {
        if let Some(line) = CommandLine::of(entry).ok().filter(|line| line.runs(kit)) {
            return update(name, entry, &line, &lists, file, kit);
        }
        let wrapped = wrap_plain(name, entry, file, kit)?;
        lists.check(entry, &wrapped)?;
        Ok(wrapped)
    })
}

fn wrap_plain(name: &str, entry: &Entry, file: &ConfigFile, kit: &Kit) -> Result<Entry, String> {
    if name.is_empty() || name.contains(char::is_control) {
        return Err("its name is empty or has a control character; rename it".into());
    }
    conflicts::check_launch(entry)?;
    conflicts::check_folders(entry, kit)?;
    conflicts::check_package(file, kit)?;
    let mut wrapped = entry.clone();
    let mut args = vec!["wrap".to_owned()];
    push_option(&mut args, "--name", name);
    push_option(&mut args, "--agent", file.agent());
    if shows_no_forms(file) {
        push_option(&mut args, "--ask", "browser");
    }
    if let Some(url_key) = remote::url_key(entry) {
        for (flag, value) in remote::to_stdio(&mut wrapped, url_key, file, kit)? {
            push_option(&mut args, flag, &value);
        }
    } else {
        let line = local_command(entry, file, kit)?;
        args.extend(["--"].into_iter().chain(line.words()).map(str::to_owned));
    }
    wrapped.insert("command".into(), json!(kit.binary));
    set_after(&mut wrapped, "command", "args", json!(args));
    suit_host(name, &mut wrapped, file, kit)?;
    Ok(wrapped)
}

/// Brings an entry that already runs the kit up to date.
fn update(
    name: &str,
    entry: &Entry,
    line: &CommandLine,
    lists: &ServerLists,
    file: &ConfigFile,
    kit: &Kit,
) -> Result<Entry, String> {
    conflicts::check_package(file, kit)?;
    let mut updated = entry.clone();
    if kit.supersedes(line.command) {
        updated["command"] = json!(kit.binary);
    }
    let is_desk = kit.is_named_by(line.command) && matches!(line.args[..], [] | ["desk", ..]);
    if is_desk && shows_no_forms(file) && line.option("--ask").next().is_none() {
        let args = ["desk", "--ask", "browser"].iter().chain(line.args.iter().skip(1));
        set_after(&mut updated, "command", "args", args.copied().collect());
    }
    if line.was_installed(file, kit) {
        let but = |reason| format!("it is wrapped, but {reason} (`uninstall` unwraps it)");
        conflicts::check_launch(entry).map_err(but)?;
        suit_host(name, &mut updated, file, kit)?;
        if lists.have_command_of(entry) && !lists.have_command_of(&updated) {
            updated.clone_from(entry);
        }
        if let Ok(plain) = unwrap_installed(entry, line, None, file, kit) {
            lists.check(&plain, &updated).map_err(but)?;
        }
    }
    Ok(updated)
}

/// Claude Desktop declares that it supports forms, but never shows them.
fn shows_no_forms(file: &ConfigFile) -> bool {
    file.host == Some(Host::ClaudeDesktop)
}

/// Gives a wrapped entry the variables and the time that the gateway needs in its host.
fn suit_host(name: &str, entry: &mut Entry, file: &ConfigFile, kit: &Kit) -> Result<(), String> {
    variables::pass(entry, file.host, kit)?;
    if let Some(seconds) = time_limit::raise(name, entry, file, kit) {
        entry["args"] = json!(CommandLine::of(entry)?.with_wait(seconds));
    }
    Ok(())
}

/// Returns `entry` rewritten so that its server runs without the gateway.
///
/// The command is taken from `entry` itself, so that edits made since `install` are kept.
/// `original` is the same entry in a backup. It is used only for details that wrapping lost, such
/// as whether `args` was `[]` or absent.
pub fn unwrap(
    entry: &Value,
    original: Option<&Entry>,
    file: &ConfigFile,
    kit: &Kit,
) -> Result<Value, String> {
    let Some(line) = entry.as_object().and_then(|settings| CommandLine::of(settings).ok()) else {
        return Ok(entry.clone());
    };
    if line.was_installed(file, kit) {
        let original = original.and_then(|it| opencode::to_usual(&it.clone().into()).ok());
        let unwrap = |entry: &Entry| unwrap_installed(entry, &line, original.as_ref(), file, kit);
        opencode::in_usual_shape(entry, unwrap)
    } else if line.runs(kit) {
        Err("it runs the kit, but not by `install`".into())
    } else {
        Ok(entry.clone())
    }
}

fn unwrap_installed(
    settings: &Entry,
    line: &CommandLine,
    original: Option<&Entry>,
    file: &ConfigFile,
    kit: &Kit,
) -> Result<Entry, String> {
    let mut plain = settings.clone();
    let url = line.option("--url").next();
    variables::remove(&mut plain, original, url.is_some(), file.host, kit);
    time_limit::restore(&mut plain, original, file.host);
    if let Some(url) = url {
        let (headers, bearer) = (line.option("--header-env"), line.option("--bearer-env").next());
        remote::from_stdio(&mut plain, url, headers, bearer, original, file)?;
        plain["args"] = json!([]);
    } else {
        let mut words = line.args.iter().skip_while(|&&word| word != "--").skip(1);
        plain["command"] = json!(words.next().ok_or("it has no command after `--`")?);
        plain["args"] = words.copied().collect();
    }

    // Zed refuses a local entry that has no `args`.
    let needs_args = file.host == Some(Host::Zed) && url.is_none() && original.is_none();
    for key in ["args", "env", "env_vars"].into_iter().filter(|&key| key != "args" || !needs_args) {
        if plain.get(key).is_some_and(is_empty) && plain.get(key) != settings.get(key) {
            match original.and_then(|original| original.get(key)).filter(|value| is_empty(value)) {
                Some(empty) => plain.insert(key.into(), empty.clone()),
                None => plain.shift_remove(key),
            };
        }
    }
    if url.is_some() {
        remote::check_restored(&plain, file)?;
    }
    Ok(plain)
}

fn local_command<'a>(
    entry: &'a Entry,
    file: &ConfigFile,
    kit: &Kit,
) -> Result<CommandLine<'a>, String> {
    if file.host == Some(Host::Zed) && !entry.contains_key("command") {
        return Err("a Zed extension starts it; to guard it, add it with a `command`".into());
    }
    let line = CommandLine::of(entry)?;
    if entry.get("type").is_some_and(|kind| kind != "stdio" && kind != "local") {
        return Err("it has a `command`, but its `type` is not \"stdio\"".into());
    }
    // Some hosts split a command at its spaces and others do not, so its meaning is unclear.
    let endings: &[_] =
        if kit.platform.system == System::Windows { &["", ".exe", ".cmd", ".bat"] } else { &[""] };
    let is_file = |ending| Path::new(&format!("{}{ending}", line.command)).is_file();
    if line.command.contains(char::is_whitespace) && !endings.iter().any(is_file) {
        return Err("its `command` has spaces and is not a file; put arguments in `args`".into());
    }
    Ok(line)
}

/// Sets `key`. If it is new, it goes right after `neighbour`.
fn set_after(entry: &mut Entry, neighbour: &str, key: &str, value: Value) {
    match entry.keys().position(|name| name == neighbour) {
        Some(index) if !entry.contains_key(key) => entry.shift_insert(index + 1, key.into(), value),
        _ => entry.insert(key.into(), value),
    };
}

fn push_option(args: &mut Vec<String>, flag: &str, value: &str) {
    if value.starts_with('-') {
        args.push(format!("{flag}={value}"));
    } else {
        args.extend([flag.to_owned(), value.to_owned()]);
    }
}

fn is_empty(value: &Value) -> bool {
    value.is_null() || *value == json!([]) || *value == json!({})
}
