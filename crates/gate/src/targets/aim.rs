//! Sorts a call's arguments into targets and content.

use std::collections::HashSet;

use serde_json::Value;

use super::roles::{self, ToolName};
use super::{Kind, Role, Target, folders, numbers};
use crate::guards::links;
use crate::json;
use crate::policy::{Confirm, ToolRules};

/// No grant covers a call with more targets than this, so that comparing them stays quick.
const MAX_TARGETS: usize = 1000;
/// Below this depth, an object counts as one exact value.
const MAX_DEPTH: usize = 4;

/// Where a call lands, and what it carries there.
#[derive(Default)]
pub struct Aim<'a> {
    pub targets: Vec<Target>,
    /// The arguments, and fields of arguments, that are content.
    pub content: Vec<(String, &'a Value)>,
}

/// What decides the roles of one tool's arguments: the policy, else the catalogue, else names.
pub struct Reading<'a> {
    name: ToolName,
    rules: &'a ToolRules,
    /// Whether to find out where each path leads, which takes calls to the file system.
    follows_paths: bool,
}

impl<'a> Reading<'a> {
    pub fn new(tool: &str, rules: &'a ToolRules) -> Self {
        Self { name: ToolName::new(tool), rules, follows_paths: true }
    }

    /// Takes paths as they are written. That is enough to name a target, but not to judge it.
    pub fn with_paths_as_written(self) -> Self {
        Self { follows_paths: false, ..self }
    }

    pub fn aim<'v>(&self, arguments: &'v Value, schema: &Value) -> Aim<'v> {
        let mut aim = Aim::default();
        let Some(fields) = arguments.as_object() else {
            aim.add(|| Target::value("arguments", &text_of(arguments)));
            return aim;
        };
        for (name, value) in fields {
            let schema = &schema["properties"][name];
            let is_our_flag = name == "confirmed" && self.rules.confirm == Confirm::Caller;
            if !is_our_flag && schema.get("default") != Some(value) {
                self.sort(&[name], value, schema, &mut aim);
            }
        }
        aim
    }

    /// Whether the tool has an argument that is content, which a call may well leave out.
    pub fn takes_content(&self, schema: &Value) -> bool {
        let mut aim = Aim::default();
        for (name, schema) in schema["properties"].as_object().into_iter().flatten() {
            self.sort(&[name], &Value::Null, schema, &mut aim);
        }
        !aim.content.is_empty()
    }

    /// `place` is the argument's name, followed by those of the fields that lead to `value`.
    fn sort<'v>(&self, place: &[&str], value: &'v Value, schema: &Value, aim: &mut Aim<'v>) {
        if aim.is_full() {
            return;
        }
        let (argument, name) = (place.join("."), place[place.len() - 1]);
        // A dot in a name would let it pass for a field of another argument.
        let stated = self.stated_role(&argument).filter(|_| !name.contains('.'));
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        let role = match stated {
            Some(role) => role,
            None if items.iter().any(Value::is_object) => {
                return self.sort_fields(place, value, schema, aim);
            }
            // The catalogue spells out all that is not exact.
            None if self.is_catalogued() => Role::Exact,
            None => self.name.role_of(name, schema),
        };
        match role {
            Role::Content => aim.content.push((argument, value)),
            Role::Exact if !roles::is_set(name) => {
                aim.add(|| Target::value(&argument, &text_of(value)));
            }
            _ => items.iter().for_each(|item| self.add_item(&argument, role, item, aim)),
        }
    }

    fn add_item(&self, argument: &str, role: Role, item: &Value, aim: &mut Aim) {
        match (role, item.as_str()) {
            (Role::Path, Some(path)) if self.follows_paths && !aim.is_full() => {
                let entry = self.rules.catalogued.as_ref().map(|tool| tool.entry);
                let from_working_folder = entry.is_some_and(|it| it.paths_from_working_folder);
                aim.targets.extend(folders::targets(argument, path, from_working_folder));
            }
            (Role::Link, Some(link)) => aim.add_link(argument, link),
            _ => aim.add(|| Target::value(argument, &text_of(item))),
        }
    }

    /// Sorts an object, or a list of them, by its fields. If they are all exact, so is the whole,
    /// or fields from different calls could be put together in a new way.
    fn sort_fields<'v>(&self, place: &[&str], value: &'v Value, schema: &Value, aim: &mut Aim<'v>) {
        let (items, schema) = match value {
            Value::Array(items) => (items.as_slice(), &schema["items"]),
            _ => (std::slice::from_ref(value), schema),
        };
        let mut inner = Aim::default();
        if place.len() < MAX_DEPTH && items.iter().all(Value::is_object) {
            for (name, field) in items.iter().filter_map(Value::as_object).flatten() {
                let place = [place, &[name]].concat();
                self.sort(&place, field, &schema["properties"][name], &mut inner);
            }
        }
        let is_exact = |target: &Target| matches!(target.kind, Kind::Value(_));
        if inner.content.is_empty() && inner.targets.iter().all(is_exact) {
            return aim.add(|| Target::value(&place.join("."), &text_of(value)));
        }
        aim.content.extend(inner.content);
        inner.targets.into_iter().for_each(|target| aim.add(|| target));
    }

    fn stated_role(&self, argument: &str) -> Option<Role> {
        let catalogued = || self.rules.catalogued.as_ref()?.role(argument);
        self.rules.roles.get(argument).copied().or_else(catalogued)
    }

    fn is_catalogued(&self) -> bool {
        self.rules.catalogued.as_ref().is_some_and(|tool| !tool.is_reader())
    }
}

impl Aim<'_> {
    fn is_full(&self) -> bool {
        self.targets.len() > MAX_TARGETS
    }

    fn add(&mut self, target: impl FnOnce() -> Target) {
        if !self.is_full() {
            self.targets.push(target());
        }
    }

    pub fn add_link(&mut self, argument: &str, link: &str) {
        self.add(|| Target::link(argument, link));
        // An allowed site may redirect to a link that is given in its query.
        for inner in links::inside(link) {
            self.add(|| Target::mentioned_link(argument, &inner));
        }
    }

    /// Makes a target of each link, address and account number in the content.
    pub fn add_mentions(&mut self) {
        for (argument, value) in self.content.clone() {
            for link in links::in_arguments(value, &Value::Null) {
                self.add(|| Target::mentioned_link(&argument, &link));
            }
            let texts = json::strings(value).into_iter();
            let found = texts.flat_map(|text| links::addresses(text).chain(numbers::in_text(text)));
            let mut seen = HashSet::new();
            for it in found.filter(|it| seen.insert(*it)).take(MAX_TARGETS + 1) {
                self.add(|| Target::new(&argument, it, Kind::Mention(it.into())));
            }
        }
    }

    /// A copy of the `arguments` that this was read from, with null for all content.
    pub fn without_content(&self, arguments: &Value) -> Value {
        fn copy(value: &Value, content: &HashSet<usize>) -> Value {
            match value {
                _ if content.contains(&place_of(value)) => Value::Null,
                Value::Array(items) => items.iter().map(|item| copy(item, content)).collect(),
                Value::Object(fields) => {
                    fields.iter().map(|(key, it)| (key.clone(), copy(it, content))).collect()
                }
                other => other.clone(),
            }
        }
        fn place_of(value: &Value) -> usize {
            std::ptr::from_ref(value).addr()
        }
        copy(arguments, &self.content.iter().map(|(_, value)| place_of(value)).collect())
    }

    /// The targets, with one that no grant covers if some were left out.
    pub fn into_targets(mut self) -> Vec<Target> {
        if self.is_full() {
            let why = Kind::Unsafe("there are too many targets for a grant");
            self.targets.insert(0, Target::new("arguments", "over 1,000 targets", why));
        }
        self.targets
    }
}

fn text_of(value: &Value) -> String {
    if let Value::String(text) = value {
        return text.clone();
    }
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    sorted.to_string()
}
