//! Changes to a server's tools, gathered so that one answer settles them.

use std::collections::{BTreeMap, HashSet};

use serde_json::Value;

use super::pin::{Pin, PinState, Pins};
use crate::visible::plain_name;
use crate::{Categories, Verdict, definition};

/// How many tools a line of the summary names.
const MAX_NAMED: usize = 6;

/// Definitions that wait for a person: all of a server's clean changes, or one poisoned tool.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Upgrade {
    /// The server's name.
    pub server: String,
    /// A digest of its name and its package, command or URL.
    pub server_id: String,
    /// Its package, program or site.
    pub origin: String,
    /// Each tool's name, and its pin with the offer.
    pub tools: Vec<(String, Pin)>,
}

impl Upgrade {
    /// The server's changes that scan clean. It may have none.
    pub(crate) fn clean(pins: &Pins) -> Self {
        let is_clean = |pin: &Pin| matches!(pin.state(), PinState::Changed | PinState::Added);
        Self::of(pins, pins.tools.iter().filter(|(_, pin)| is_clean(pin)))
    }

    /// All that waits on one server.
    pub(super) fn all(pins: &Pins) -> impl Iterator<Item = Self> {
        let poisoned = pins.tools.iter().filter(|(_, pin)| pin.state() == PinState::Poisoned);
        let clean = Some(Self::clean(pins)).filter(|clean| !clean.tools.is_empty());
        clean.into_iter().chain(poisoned.map(|tool| Self::of(pins, [tool])))
    }

    /// Each definition on one server that a person has said no to.
    pub(super) fn declined(pins: &Pins) -> impl Iterator<Item = Self> {
        let declined = pins.tools.iter().filter(|(_, pin)| pin.state() == PinState::Declined);
        declined.map(|tool| Self::of(pins, [tool]))
    }

    /// Whether a person has said no to it, so that it waits for nobody.
    pub fn is_declined(&self) -> bool {
        self.tools.iter().all(|(_, pin)| pin.state() == PinState::Declined)
    }

    /// The lines of its definitions that the scanner marked.
    pub fn marked(&self) -> Vec<&str> {
        let offers = self.tools.iter().flat_map(|(_, pin)| &pin.offer);
        offers.flat_map(|offer| &offer.marked).map(String::as_str).collect()
    }

    fn of<'a>(pins: &Pins, tools: impl IntoIterator<Item = (&'a String, &'a Pin)>) -> Self {
        let tools = tools.into_iter().map(|(name, pin)| (name.clone(), pin.clone())).collect();
        Self {
            server: pins.server.clone(),
            server_id: pins.server_id.clone(),
            origin: pins.origin.clone(),
            tools,
        }
    }

    /// What the scanner found, if this is a poisoned tool.
    pub fn poison(&self) -> Option<(Verdict, Categories)> {
        let offer = self.tools.first()?.1.offer.as_ref()?;
        (offer.verdict != Verdict::Allow).then_some((offer.verdict, offer.categories))
    }

    /// A unified diff of each tool's definition.
    pub fn diff(&self) -> String {
        self.tools.iter().filter_map(|(name, pin)| pin.diff(name)).collect()
    }

    /// Which tools are new, which gained powers and which gained text, a line for each.
    pub fn summary(&self) -> Vec<String> {
        let [mut added, mut text, mut other] = [const { Vec::new() }; 3];
        let mut powers = BTreeMap::<_, Vec<_>>::new();
        for (name, pin) in &self.tools {
            let parse = |json: &String| serde_json::from_str(json).ok().map(definition::in_order);
            let new = pin.offer.as_ref().and_then(|it| parse(&it.definition)).unwrap_or_default();
            let name = plain_name(name);
            let Some(old) = pin.pinned.as_ref().and_then(parse) else {
                added.push(name);
                continue;
            };
            let (gained, has_new_text) = (powers_gained(&old, &new), has_new_text(&old, &new));
            if !gained.is_empty() {
                powers.entry(listed(&gained)).or_default().push(name.clone());
            }
            match (has_new_text, gained.is_empty()) {
                (true, _) => text.push(name),
                (false, true) => other.push(name),
                (false, false) => {}
            }
        }
        // Tools that gained the same are named together.
        let powers = powers.iter().map(|(gained, names)| format!("{} ({gained})", listed(names)));
        let lines = [
            ("New tools", added),
            ("Gained powers", powers.collect()),
            ("Gained text", text),
            ("Changed otherwise", other),
        ];
        let lines = lines.into_iter().filter(|(_, names)| !names.is_empty());
        lines.map(|(what, names)| format!("{what}: {}.", listed(&names))).collect()
    }

    pub(crate) fn offers(&self) -> Vec<(String, String)> {
        let offer =
            |(name, pin): &(String, Pin)| Some((name.clone(), pin.offer.as_ref()?.digest.clone()));
        self.tools.iter().filter_map(offer).collect()
    }
}

fn powers_gained(old: &Value, new: &Value) -> Vec<String> {
    let hints = [
        ("readOnlyHint", true, "would run unasked", "now writes"),
        ("destructiveHint", false, "", "may now destroy data"),
        ("openWorldHint", false, "would take any link unasked", "now reaches outside"),
    ];
    let hints = hints.into_iter().map(|(hint, mild, gained, lost)| {
        match [old, new].map(|tool| tool["annotations"][hint] == mild) {
            [false, true] => gained,
            [true, false] => lost,
            _ => "",
        }
    });
    let arguments = new["inputSchema"]["properties"].as_object().into_iter().flatten();
    let arguments =
        arguments.filter(|(name, _)| old["inputSchema"]["properties"].get(name).is_none());
    let arguments = arguments.map(|(name, _)| format!("takes {}", plain_name(name)));
    hints.filter(|it| !it.is_empty()).map(String::from).chain(arguments).collect()
}

/// Whether `new` has prose for the model that `old` lacks.
fn has_new_text(old: &Value, new: &Value) -> bool {
    let known: HashSet<_> = crate::json::strings(old).into_iter().collect();
    crate::json::strings(new).iter().any(|text| text.contains(' ') && !known.contains(text))
}

fn listed(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMED) {
        Some((named, rest)) if !rest.is_empty() => {
            format!("{} and {} more", named.join(", "), rest.len())
        }
        _ => names.join(", "),
    }
}
