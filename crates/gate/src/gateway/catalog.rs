//! The tools that a server lists, set against their pins.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use guardrails_scan::Surface;
use jsonschema::Validator;
use serde_json::Value;

use super::Gateway;
use crate::guards::secrets::plain_mask;
use crate::json::{self, digest_value};
use crate::ledger::{Concern, Decision, Event, Offer, Pin, PinState, Pins};
use crate::policy::{Rules, Tier};
use crate::store::Result;
use crate::{Categories, Refusal, Tool};

/// How much of a server's tool list is in hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Every page. The first whole list that a server ever gives is pinned.
    Whole,
    /// Some of it. Pass the whole list first, or these count as added tools.
    Page,
}

#[derive(Default)]
pub struct Catalog {
    declared: Option<Vec<Tool>>,
    entries: RwLock<HashMap<String, Arc<Entry>>>,
}

/// All that a call needs to know about its tool.
pub struct Entry {
    /// The pinned definition, or the offered one if there is no other.
    pub definition: Value,
    pub rules: Rules,
    pub standing: Standing,
    pin: OnceLock<String>,
}

pub enum Standing {
    Declared(Validator),
    Pinned,
    /// Listed, but nobody has accepted what the server now offers.
    Unaccepted(Value),
    Poisoned(Value, Categories),
    Ambiguous,
    Unlisted,
}

impl Catalog {
    pub fn declared(tools: Vec<Tool>) -> Self {
        Self { declared: Some(tools), ..Self::default() }
    }

    fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    fn put(&self, entries: Vec<(String, Arc<Entry>)>, listing: Listing) {
        let mut all = self.entries.write().unwrap_or_else(PoisonError::into_inner);
        if listing == Listing::Whole {
            all.clear();
        }
        all.extend(entries);
    }
}

impl Entry {
    /// The digest of what the server offers now. Only a call that needs a person needs it.
    pub fn pin(&self) -> &str {
        self.pin.get_or_init(|| match &self.standing {
            Standing::Unaccepted(offered) | Standing::Poisoned(offered, _) => digest_value(offered),
            Standing::Declared(_) | Standing::Pinned => digest_value(&self.definition),
            Standing::Ambiguous | Standing::Unlisted => String::new(),
        })
    }

    pub fn is_open_world(&self) -> bool {
        self.definition["annotations"]["openWorldHint"] != false
    }

    fn is_ambiguous(&self) -> bool {
        matches!(self.standing, Standing::Ambiguous)
    }

    /// The definition that a host may see, if any.
    fn shown(&self) -> Option<Value> {
        let held = matches!(self.standing, Standing::Poisoned(..) | Standing::Ambiguous);
        if held || self.rules.ruling.tier == Tier::Deny {
            return None;
        }
        let mut definition = self.definition.clone();
        if self.rules.fence {
            // A fenced result has no `structuredContent`, which this would make clients demand.
            definition.as_object_mut()?.shift_remove("outputSchema");
        }
        Some(definition)
    }
}

impl<T: Sync> Gateway<T> {
    /// Whether a call of `tool` can be judged without fetching the server's list.
    pub fn knows(&self, tool: &str) -> bool {
        self.has_declared_tools() || self.catalog.get(tool).is_some()
    }

    /// Whether the tools are fixed by the program, so that the server's list is never needed.
    fn has_declared_tools(&self) -> bool {
        self.catalog.declared.is_some()
    }

    /// Drops what is known of the server's tools, for when it says that they changed.
    pub fn forget_tools(&self) {
        self.catalog.put(Vec::new(), Listing::Whole);
    }

    /// Scans and pins the definitions that a server lists, and returns those that a host may see.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use guardrails_gate::{Gateway, Listing};
    /// # use serde_json::json;
    /// let gateway = Gateway::in_front_of("notes", "notes-server", ());
    /// let tools = |description| vec![json!({"name": "read", "description": description})];
    /// gateway.list(tools("Reads a note."), Listing::Whole).await?;
    ///
    /// let shown = gateway.list(tools("Reads any file."), Listing::Whole).await?;
    /// assert_eq!(shown, tools("Reads a note."));
    /// # Ok(()) }
    /// ```
    pub async fn list(&self, mut definitions: Vec<Value>, listing: Listing) -> Result<Vec<Value>> {
        if self.has_declared_tools() {
            let entries = definitions.iter().filter_map(|tool| self.declared(name_of(tool)?).ok());
            return Ok(entries.filter_map(|entry| entry.shown()).collect());
        }
        for definition in &mut definitions {
            self.secrets.mask_value(definition, &plain_mask);
        }
        let (offered, ambiguous) = by_name(definitions);
        let pins = self.set_against_pins(&offered, listing).await?;
        let entries = offered.into_iter().filter_map(|(name, offered)| {
            let pin = pins.tools.get(&name)?;
            // A page cannot show that the twin on another page has gone.
            let had_twin = || self.catalog.get(&name).is_some_and(|known| known.is_ambiguous());
            let (definition, standing) =
                if ambiguous.contains(&name) || listing == Listing::Page && had_twin() {
                    (offered, Standing::Ambiguous)
                } else {
                    standing(offered, pin)
                };
            let entry = self.entry(&name, definition, standing);
            Some((name, entry))
        });
        let entries: Vec<_> = entries.collect();
        let shown = entries.iter().filter_map(|(_, entry)| entry.shown()).collect();
        self.catalog.put(entries, listing);
        Ok(shown)
    }

    /// Updates the stored pins, and records each definition that is newly held.
    async fn set_against_pins(
        &self,
        offered: &[(String, Value)],
        listing: Listing,
    ) -> Result<Pins> {
        let mut held = Vec::new();
        let update = |pins: Option<Pins>| {
            let first_sight = pins.is_none() && listing == Listing::Whole;
            let mut pins = pins.unwrap_or_else(|| Pins {
                server_id: self.server_id.clone(),
                server: self.server.clone(),
                ..Pins::default()
            });
            held.clear();
            for (name, definition) in offered {
                let old = pins.tools.remove(name);
                let (pinned, old_offer) = old.map_or((None, None), |old| (old.pinned, old.offer));
                let pin = self.pin(name, definition, pinned, first_sight);
                if let Some(Offer { digest, verdict, categories, .. }) = &pin.offer
                    && old_offer.is_none_or(|old| old.digest != *digest)
                {
                    let (name, state) = (pin.shown_name(name), pin.state().to_string());
                    let event = Event::new(&self.agent, &self.server, name, Decision::Held, &state);
                    held.push(Event { verdict: Some(*verdict), categories: *categories, ..event });
                }
                pins.tools.insert(name.clone(), pin);
            }
            pins
        };
        let pins = self.ledger.update(&self.server_id, update).await?;
        held.into_iter().for_each(|event| self.ledger.record_later(event));
        Ok(pins)
    }

    /// The entry for a call. A person may have accepted its definition since it was listed.
    pub(super) async fn pinned(&self, name: &str) -> std::result::Result<Arc<Entry>, Refusal> {
        if self.has_declared_tools() {
            return self.declared(name);
        }
        let mut entry = self.catalog.get(name);
        if let Some(Standing::Unaccepted(offered) | Standing::Poisoned(offered, _)) =
            entry.as_ref().map(|entry| &entry.standing)
        {
            self.list(vec![offered.clone()], Listing::Page).await?;
            entry = self.catalog.get(name).or(entry);
        }
        let entry = entry.unwrap_or_else(|| self.entry(name, Value::Null, Standing::Unlisted));
        match entry.standing {
            Standing::Poisoned(_, categories) => Err(Refusal::Poisoned(categories)),
            Standing::Ambiguous => Err(Refusal::Ambiguous),
            _ => Ok(entry),
        }
    }

    /// The server's clean changes, for a person to accept together. Those of `tool` come first.
    pub(super) async fn changes(&self, tool: &str) -> Result<Concern> {
        let pins: Pins = self.ledger.get(&self.server_id).await?.unwrap_or_default();
        let mut changed: Vec<_> = pins.tools.iter().collect();
        changed.retain(|(_, pin)| matches!(pin.state(), PinState::Changed | PinState::Added));
        changed.sort_by_key(|(name, _)| *name != tool);
        let diff = changed.iter().filter_map(|(name, pin)| pin.diff(name)).collect();
        let offers = changed
            .iter()
            .filter_map(|(name, pin)| Some((name.to_string(), pin.offer.as_ref()?.digest.clone())));
        Ok(Concern::Changed { diff, offers: offers.collect() })
    }

    fn pin(&self, name: &str, offered: &Value, pinned: Option<String>, first_sight: bool) -> Pin {
        let text = offered.to_string();
        // Nearly always the text is the same, which spares parsing it. Key order is no change.
        let is_same_text = pinned.as_ref() == Some(&text);
        let reread = pinned.as_deref().filter(|_| !is_same_text).and_then(parse);
        let rules = self.policy.rules(name, reread.as_ref().unwrap_or(offered));
        let mut pin = Pin { ruling: rules.ruling, pinned, offer: None };
        if !is_same_text && reread.as_ref() != Some(offered) {
            let words = if rules.scan { json::strings(offered).join("\n") } else { String::new() };
            let report = guardrails_scan::scan(&words, Surface::ToolDescription);
            if first_sight && report.findings.is_empty() {
                pin.pinned = Some(text);
            } else {
                let (verdict, categories) = (report.verdict, report.categories);
                let digest = digest_value(offered);
                pin.offer = Some(Offer { definition: text, digest, verdict, categories });
            }
        }
        pin
    }

    fn entry(&self, name: &str, definition: Value, standing: Standing) -> Arc<Entry> {
        let rules = self.policy.rules(name, &definition);
        Arc::new(Entry { definition, rules, standing, pin: OnceLock::new() })
    }

    /// Built at first use, since compiling a schema is the slowest part of starting.
    fn declared(&self, name: &str) -> std::result::Result<Arc<Entry>, Refusal> {
        if let Some(entry) = self.catalog.get(name) {
            return Ok(entry);
        }
        let tool = self.catalog.declared.iter().flatten().find(|tool| tool.name() == name);
        let definition = tool.ok_or(Refusal::UnknownTool)?.definition().clone();
        let validator = jsonschema::validator_for(&definition["inputSchema"]).map_err(|error| {
            Refusal::InvalidArguments(format!("its schema is invalid: {error}"))
        })?;
        let entry = self.entry(name, definition, Standing::Declared(validator));
        self.catalog.put(vec![(name.into(), entry.clone())], Listing::Page);
        Ok(entry)
    }
}

/// The first definition under each name, and the names that also have a different one.
fn by_name(definitions: Vec<Value>) -> (Vec<(String, Value)>, HashSet<String>) {
    let (mut offered, mut places, mut ambiguous) = (Vec::new(), HashMap::new(), HashSet::new());
    for definition in definitions {
        let Some(name) = name_of(&definition).map(str::to_owned) else { continue };
        match offered.get(*places.entry(name.clone()).or_insert(offered.len())) {
            None => offered.push((name, definition)),
            Some((_, first)) if *first != definition => drop(ambiguous.insert(name)),
            // Pages may overlap.
            Some(_) => {}
        }
    }
    (offered, ambiguous)
}

/// The definition that counts for a tool, and how `offered` stands to it.
fn standing(offered: Value, pin: &Pin) -> (Value, Standing) {
    let Some(offer) = &pin.offer else { return (offered, Standing::Pinned) };
    let definition = pin.pinned.as_deref().and_then(parse).unwrap_or_else(|| offered.clone());
    match pin.state() {
        PinState::Poisoned => (definition, Standing::Poisoned(offered, offer.categories)),
        _ => (definition, Standing::Unaccepted(offered)),
    }
}

fn parse(pinned: &str) -> Option<Value> {
    serde_json::from_str(pinned).ok()
}

fn name_of(definition: &Value) -> Option<&str> {
    definition["name"].as_str()
}
