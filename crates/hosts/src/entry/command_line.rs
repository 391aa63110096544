//! Reads the command that an entry starts.

use std::path::Path;

use serde_json::Value;

use crate::Entry;
use crate::kit::Kit;
use crate::locate::ConfigFile;

/// An entry's `command` and `args`.
pub struct CommandLine<'a> {
    pub command: &'a str,
    pub args: Vec<&'a str>,
}

impl<'a> CommandLine<'a> {
    pub fn of(entry: &'a Entry) -> Result<Self, String> {
        let (command, args) = match (entry.get("command"), entry.get("args")) {
            // OpenCode writes both as one list.
            (Some(Value::Array(words)), _) if entry.get("type").is_some_and(|it| it == "local") => {
                (words.first(), words.get(1..))
            }
            (command, None | Some(Value::Null)) => (command, Some(&[][..])),
            (command, Some(args)) => (command, args.as_array().map(Vec::as_slice)),
        };
        let command = command.and_then(Value::as_str).filter(|text| !text.is_empty());
        let args = args.and_then(|args| args.iter().map(Value::as_str).collect());
        Ok(Self {
            command: command.ok_or("it has neither a `command` string nor a URL")?,
            args: args.ok_or("its `args` is not a list of strings")?,
        })
    }

    /// The command, then its arguments.
    pub fn words(&self) -> impl Iterator<Item = &'a str> {
        [self.command].into_iter().chain(self.args.iter().copied())
    }

    /// Whether this runs the kit, directly or through a Python launcher.
    pub fn runs(&self, kit: &Kit) -> bool {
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
    pub fn was_installed(&self, file: &ConfigFile, kit: &Kit) -> bool {
        kit.is_named_by(self.command)
            && self.args.first() == Some(&"wrap")
            && self.option("--agent").any(|agent| file.host.is_none() || agent == file.agent())
    }

    /// Each value given to `flag` before `--`.
    pub fn option(&self, flag: &'static str) -> impl Iterator<Item = &'a str> {
        let own = self.args.iter().take_while(|&&word| word != "--").enumerate();
        own.filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => self.args.get(index + 1).copied(),
            rest => rest.strip_prefix('='),
        })
    }

    /// The arguments of a `wrap`, with `--wait` set to `seconds`.
    pub fn with_wait(&self, seconds: u16) -> Vec<String> {
        let mut args: Vec<_> = self.args.iter().map(|&word| word.to_owned()).collect();
        let find = |flag| {
            let mut own = self.args.iter().take_while(|&&word| word != "--");
            own.position(|word| word.split('=').next() == Some(flag))
        };
        let place = match find("--wait") {
            Some(index) if self.args[index].contains('=') => index..index + 1,
            Some(index) => index..args.len().min(index + 2),
            None => {
                let end = self.args.iter().position(|&word| word == "--").unwrap_or(args.len());
                let index = find("--url").unwrap_or(end);
                index..index
            }
        };
        args.splice(place, ["--wait".into(), seconds.to_string()]);
        args
    }
}
