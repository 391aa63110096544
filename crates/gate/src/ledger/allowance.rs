//! What a grant allows, and the sentence that says so.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::targets::Allowed;
use crate::visible;

/// How many targets a sentence names.
const MAX_NAMED: usize = 8;

/// Some tools, and where their calls may land.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Allowance {
    /// The tool's name, or the family's, such as "edits". Empty for all of a server's tools.
    pub name: String,
    /// The tools that go by that name.
    pub(crate) tools: Vec<String>,
    /// Whether it lets links through a call that needs no approval otherwise, and does no more.
    pub(crate) is_for_links: bool,
    /// Whether the calls have content, which stays free.
    pub(crate) has_content: bool,
    /// The arguments that each allowed call gave. Leaving one out may widen a call, as it does for a
    /// filter, so that asks.
    pub(crate) always_given: BTreeSet<String>,
    /// In the order in which they were allowed.
    pub targets: Vec<Allowed>,
}

impl Allowance {
    /// For one tool, or with `None` for each tool whose targets are all among these.
    pub fn new(tool: Option<&str>, targets: Vec<Allowed>) -> Self {
        let (name, tools) = (tool.unwrap_or_default().into(), tool.map(String::from));
        Self { name, tools: Vec::from_iter(tools), has_content: true, targets, ..Self::default() }
    }

    pub(super) fn join(&mut self, mut more: Self) {
        more.targets.retain(|target| !self.targets.contains(target));
        self.targets.append(&mut more.targets);
        self.has_content |= more.has_content;
    }

    pub(crate) fn is_for_all_tools(&self) -> bool {
        self.tools.is_empty()
    }

    pub(crate) fn is_for(&self, tool: &str) -> bool {
        self.is_for_all_tools() || self.tools.iter().any(|name| name == tool)
    }
}

/// "edits under ~/shop", or "send to ann@example.com, with any text".
impl fmt::Display for Allowance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&if self.is_for_all_tools() { "calls".into() } else { visible(&self.name) })?;
        let mut groups: Vec<(String, Vec<String>)> = Vec::new();
        for (lead, thing) in self.targets.iter().take(MAX_NAMED).map(Allowed::phrase) {
            match groups.iter_mut().find(|(earlier, _)| *earlier == lead) {
                Some((_, things)) => things.push(thing),
                None => groups.push((lead, vec![thing])),
            }
        }
        for (index, (lead, things)) in groups.iter().enumerate() {
            write!(f, "{} {lead} {}", if index == 0 { "" } else { "," }, things.join(" or "))?;
        }
        if self.targets.len() > MAX_NAMED {
            write!(f, ", and {} more", self.targets.len() - MAX_NAMED)?;
        }
        // Under a folder or on a site, it goes without saying that the rest is free.
        let is_place = |it: &Allowed| matches!(it, Allowed::Folder(_) | Allowed::Origin(_));
        match (self.has_content, self.targets.is_empty()) {
            (true, true) => f.write_str(" with any text"),
            (false, true) => f.write_str(" with no arguments"),
            (true, false) if !self.targets.iter().all(is_place) => f.write_str(", with any text"),
            _ => Ok(()),
        }
    }
}
