//! Wraps and unwraps one server's entry. An `Err` is the reason to leave the entry as it is.

mod conflicts;
mod launch;
mod placeholders;

use std::path::Path;

use serde_json::{Value, json};

use super::kit::Kit;
use super::locate::{ConfigFile, Host};
use super::{Entry, environment, remote};
use crate::home::{HOME_VARIABLE, System, XDG_VARIABLES};

pub use launch::Launch;

/// An entry's `command` and `args`.
struct CommandLine<'a> {
    command: &'a str,
    args: Vec<&'a str>,
}

impl<'a> CommandLine<'a> {
    fn of(entry: &'a Entry) -> Result<Self, String> {
        let command = entry.get("command").and_then(Value::as_str).filter(|text| !text.is_empty());
        let args = match entry.get("args") {
            None | Some(Value::Null) => Some(Vec::new()),
            Some(args) => args.as_array().and_then(|args| args.iter().map(Value::as_str).collect()),
        };
        Ok(Self {
            command: command.ok_or("it has neither a `command` string nor a URL")?,
            args: args.ok_or("its `args` is not a list of strings")?,
        })
    }

    /// Whether this runs the kit, directly or through a Python launcher.
    fn runs(&self, kit: &Kit) -> bool {
        let program = Path::new(self.command).file_stem().and_then(|stem| stem.to_str());
        kit.is_named_by(self.command)
            || matches!(program, Some("uvx" | "uv" | "pipx")) && self.launches(kit)
    }

    /// Whether the kit is the program that the launcher starts. A folder that is named after the
    /// kit, or an option's value, does not count.
    fn launches(&self, kit: &Kit) -> bool {
        let mut words = self.args.iter().filter(|word| !matches!(**word, "tool" | "run"));
        while let Some(word) = words.next() {
            if matches!(*word, "--from" | "--spec" | "--python" | "--with") {
                words.next();
            } else if !word.starts_with('-') {
                return !word.contains(['/', '\\']) && kit.is_named_by(word);
            }
        }
        false
    }

    /// Whether this looks like a `wrap` that `install` wrote for `file`, and not one written by
    /// hand.
    fn was_installed(&self, file: &ConfigFile, kit: &Kit) -> bool {
        kit.is_named_by(self.command)
            && self.args.first() == Some(&"wrap")
            && self.option("--agent").any(|agent| file.host.is_none() || agent == file.agent())
    }

    /// Each value given to `flag` before `--`.
    fn option(&self, flag: &'static str) -> impl Iterator<Item = &'a str> {
        let own = self.args.iter().take_while(|&&word| word != "--").enumerate();
        own.filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => self.args.get(index + 1).copied(),
            rest => rest.strip_prefix('='),
        })
    }
}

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
    let entry = entry.as_object().ok_or("it is not a table of settings")?;
    let mut wrapped = entry.clone();
    // Claude Desktop declares that it supports forms, but never shows them.
    let shows_no_forms = file.host == Some(Host::ClaudeDesktop);
    if let Some(line) = CommandLine::of(entry).ok().filter(|line| line.runs(kit)) {
        if kit.supersedes(line.command) {
            wrapped["command"] = json!(kit.binary);
        }
        if line.was_installed(file, kit) {
            conflicts::check_launch(entry).map_err(|reason| {
                format!("it is wrapped, but {reason} (`uninstall` unwraps it)")
            })?;
            pass_folders(&mut wrapped, kit)?;
        }
        let is_desk = kit.is_named_by(line.command) && matches!(line.args[..], [] | ["desk", ..]);
        if is_desk && shows_no_forms && line.option("--ask").next().is_none() {
            let args = ["desk", "--ask", "browser"].iter().chain(line.args.iter().skip(1));
            set_after(&mut wrapped, "command", "args", args.copied().collect());
        }
        return Ok(wrapped.into());
    }

    if name.is_empty() || name.contains(char::is_control) {
        return Err("its name is empty or has a control character; rename it".into());
    }
    conflicts::check_launch(entry)?;
    conflicts::check_folders(entry, kit)?;
    let mut args = vec!["wrap".to_owned()];
    push_option(&mut args, "--name", name);
    push_option(&mut args, "--agent", file.agent());
    if shows_no_forms {
        push_option(&mut args, "--ask", "browser");
    }
    if let Some(url_key) = remote::url_key(entry) {
        for (flag, value) in remote::to_stdio(&mut wrapped, url_key, file, kit)? {
            push_option(&mut args, flag, &value);
        }
    } else {
        let line = local_command(entry, kit)?;
        args.extend(["--", line.command].iter().chain(&line.args).map(|&word| word.to_owned()));
    }
    wrapped.insert("command".into(), json!(kit.binary));
    set_after(&mut wrapped, "command", "args", json!(args));
    pass_folders(&mut wrapped, kit)?;
    Ok(wrapped.into())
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
    let Some(settings) = entry.as_object() else { return Ok(entry.clone()) };
    let line = match CommandLine::of(settings) {
        Ok(line) if line.was_installed(file, kit) => line,
        Ok(line) if line.runs(kit) => return Err("it runs the kit, but not by `install`".into()),
        _ => return Ok(entry.clone()),
    };
    let mut plain = settings.clone();
    let url = line.option("--url").next();
    if let Some(url) = url {
        remote::from_stdio(&mut plain, url, line.option("--header-env"), original, file)?;
        plain["args"] = json!([]);
    } else {
        let mut words = line.args.iter().skip_while(|&&word| word != "--").skip(1);
        plain["command"] = json!(words.next().ok_or("it has no command after `--`")?);
        plain["args"] = words.copied().collect();
    }

    if let Some(variables) = plain.get_mut("env").and_then(Value::as_object_mut) {
        // A local server may have set an XDG variable itself. Only a backup can tell that from one
        // that `install` added, so without a backup the variable stays.
        let is_known = original.is_some() || url.is_some();
        let xdg = XDG_VARIABLES.iter().filter(|_| is_known).map(|(name, _)| *name);
        for variable in xdg.chain([HOME_VARIABLE]) {
            let was_set = original.and_then(|original| original.get("env")?.get(variable));
            if was_set.is_none() {
                variables.shift_remove(variable);
            }
        }
    }
    for key in ["args", "env", "env_vars"] {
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
    Ok(plain.into())
}

fn local_command<'a>(entry: &'a Entry, kit: &Kit) -> Result<CommandLine<'a>, String> {
    let line = CommandLine::of(entry)?;
    if entry.get("type").is_some_and(|kind| kind != "stdio") {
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

/// Adds the variables that lead the gateway to the kit's folders, unless the entry sets them.
fn pass_folders(entry: &mut Entry, kit: &Kit) -> Result<(), String> {
    for (variable, folder) in &kit.environment {
        environment(entry)?.entry(*variable).or_insert_with(|| json!(folder));
    }
    Ok(())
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
