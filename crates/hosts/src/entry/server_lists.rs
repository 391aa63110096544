//! Claude Code's `allowedMcpServers` and `deniedMcpServers`. They match an entry's command or URL,
//! and wrapping changes both, so it could let in a blocked server or shut out an allowed one.

mod url_pattern;

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::claude_settings;
use super::command_line::CommandLine;
use super::placeholders::Placeholders;
use crate::kit::Kit;
use crate::locate::{ConfigFile, Host};
use crate::{Entry, remote};

/// What the lists say of an entry.
#[derive(PartialEq)]
enum Verdict<'a> {
    /// There is no allow-list, or it has the entry's name.
    Runs,
    /// The allow-list has the entry's very command or URL.
    Listed,
    /// The allow-list in this file leaves it out.
    Unlisted(&'a Path),
    /// The deny-list in this file has it.
    Denied(&'a Path),
}

/// The merged lists that apply in one project. Each rule or list comes with its file.
struct Lists {
    allowed: Option<(PathBuf, Vec<Value>)>,
    denied: Vec<(PathBuf, Value)>,
}

/// The lists that apply to one server.
pub struct ServerLists<'a> {
    name: &'a str,
    /// For each project where the server may run. The first is its own, or the current folder.
    projects: Vec<Lists>,
    kit: &'a Kit,
}

impl<'a> ServerLists<'a> {
    pub fn of(name: &'a str, entry: &Value, file: &ConfigFile, kit: &'a Kit) -> Self {
        let projects = match file.host {
            Some(Host::ClaudeCode) => {
                let managed = claude_settings::managed(kit);
                let lists = |folder: &PathBuf| {
                    Lists::merge(&managed, &claude_settings::unmanaged(folder, kit), kit)
                };
                projects_of(name, entry, file, kit).iter().map(lists).collect()
            }
            // The desktop app obeys an administrator's lists too.
            Some(Host::ClaudeDesktop) => {
                vec![Lists::merge(&claude_settings::managed(kit), &[], kit)]
            }
            _ => Vec::new(),
        };
        Self { name, projects, kit }
    }

    /// Refuses `wrapped` if the lists treat it differently from `plain`, or if they deny `plain`.
    pub fn check(&self, plain: &Entry, wrapped: &Entry) -> Result<(), String> {
        use Verdict::{Denied, Listed, Runs, Unlisted};
        for (index, lists) in self.projects.iter().enumerate() {
            // Another project's lists matter only if wrapping would defeat them. Otherwise any
            // cloned repository could keep a server from being guarded everywhere.
            let is_main = index == 0;
            let reason = match (self.verdict(lists, plain), self.verdict(lists, wrapped)) {
                (Denied(file), Runs | Listed) => {
                    format!("`deniedMcpServers` in {} blocks it, but not wrapped", file.display())
                }
                (Unlisted(file), Runs) => format!(
                    "`allowedMcpServers` in {} leaves it out, but would let it in wrapped",
                    file.display()
                ),
                (Denied(file), _) | (_, Denied(file)) if is_main => {
                    format!("`deniedMcpServers` in {} blocks it", file.display())
                }
                (Runs | Listed, Unlisted(file)) if is_main => format!(
                    "`allowedMcpServers` in {} would drop it once wrapped; add {} there",
                    file.display(),
                    self.rule_to_allow(lists, wrapped)
                ),
                (Unlisted(file), Unlisted(_)) if is_main => {
                    format!("`allowedMcpServers` in {} leaves it out", file.display())
                }
                _ => continue,
            };
            return Err(reason);
        }
        Ok(())
    }

    /// Whether an allow-list has the exact command of `entry`, so that any change would drop it.
    pub fn have_command_of(&self, entry: &Entry) -> bool {
        self.projects.iter().any(|lists| self.verdict(lists, entry) == Verdict::Listed)
    }

    fn verdict<'l>(&self, lists: &'l Lists, entry: &Entry) -> Verdict<'l> {
        if lists.allowed.is_none() && lists.denied.is_empty() {
            return Verdict::Runs;
        }
        let placeholders = Placeholders::of(Some(Host::ClaudeCode), self.kit);
        let fill = |text: &str| placeholders.fill(text).unwrap_or_else(|_| text.into());
        let url = remote::url_key(entry).and_then(|key| entry[key].as_str()).map(fill);
        let command: Option<Vec<_>> =
            CommandLine::of(entry).ok().map(|line| line.words().map(fill).collect());
        let has_name = |rule: &Value| rule["serverName"] == self.name;
        let has_target = |rule: &Value, is_denial| match (&url, &rule["serverCommand"]) {
            (Some(url), _) => rule["serverUrl"]
                .as_str()
                .is_some_and(|pattern| url_pattern::matches(&fill(pattern), url, is_denial)),
            (None, Value::Array(words)) => {
                command == words.iter().map(|word| word.as_str().map(fill)).collect()
            }
            _ => false,
        };

        let mut denials = lists.denied.iter();
        if let Some((file, _)) = denials.find(|(_, rule)| has_name(rule) || has_target(rule, true))
        {
            return Verdict::Denied(file);
        }
        let Some((file, rules)) = &lists.allowed else { return Verdict::Runs };
        // A name counts only while no rule is of the entry's own kind.
        let kind = if url.is_some() { "serverUrl" } else { "serverCommand" };
        if rules.iter().any(|rule| has_target(rule, false)) {
            Verdict::Listed
        } else if !lists.allow_by(kind) && rules.iter().any(has_name) {
            Verdict::Runs
        } else {
            Verdict::Unlisted(file)
        }
    }

    fn rule_to_allow(&self, lists: &Lists, wrapped: &Entry) -> String {
        match CommandLine::of(wrapped) {
            Ok(line) if lists.allow_by("serverCommand") => {
                let words: Vec<_> = line.words().collect();
                crate::diff::masked(&json!({ "serverCommand": words }))
            }
            // The first rule with a command would shut out every server that is listed by name.
            _ => json!({ "serverName": self.name }).to_string(),
        }
    }
}

impl Lists {
    fn merge(managed: &[PathBuf], others: &[PathBuf], kit: &Kit) -> Self {
        let is_locked =
            managed.iter().any(|file| kit.settings(file)["allowManagedMcpServersOnly"] == true);
        let mut lists = Self { allowed: None, denied: Vec::new() };
        for file in managed.iter().chain(others) {
            let settings = kit.settings(file);
            let denied = settings["deniedMcpServers"].as_array().into_iter().flatten();
            lists.denied.extend(denied.map(|rule| (file.clone(), rule.clone())));
            if let Some(rules) = settings["allowedMcpServers"].as_array()
                && (!is_locked || managed.contains(file))
            {
                let (_, all) = lists.allowed.get_or_insert((file.clone(), Vec::new()));
                all.extend_from_slice(rules);
            }
        }
        lists
    }

    fn allow_by(&self, kind: &str) -> bool {
        self.allowed.iter().flat_map(|(_, rules)| rules).any(|rule| rule.get(kind).is_some())
    }
}

/// The folders where Claude Code may start `entry`. One of the user's own servers runs in the
/// current folder and in every project that Claude Code remembers.
fn projects_of(name: &str, entry: &Value, file: &ConfigFile, kit: &Kit) -> Vec<PathBuf> {
    let config = kit.settings(&file.path);
    let lists_it = |table: &Value| table["mcpServers"][name] == *entry;
    let projects = config["projects"].as_object().into_iter().flatten();
    let is_everywhere = lists_it(&config);
    let own = projects.filter(|(_, project)| is_everywhere || lists_it(project));
    let current = is_everywhere.then(|| kit.project.clone());
    current.into_iter().chain(own.map(|(folder, _)| folder.into())).collect()
}
