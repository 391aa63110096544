//! The tools that a server lists, set against their pins.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock};

use guardrails_scan::Surface;
use jsonschema::Validator;
use serde_json::Value;

use super::Gateway;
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
    /// The digest of what the server offers now.
    pub pin: String,
    pub rules: Rules,
    pub standing: Standing,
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
    pub fn has_declared_tools(&self) -> bool {
        self.catalog.declared.is_some()
    }

    /// Drops what is known of the server's tools, for when it says that they changed.
    pub fn forget_tools(&self) {
        self.catalog.put(Vec::new(), Listing::Whole);
    }

    /// Scans and pins the definitions that a server lists, and returns those that a host may see.
    pub async fn list(&self, mut definitions: Vec<Value>, listing: Listing) -> Result<Vec<Value>> {
        if self.has_declared_tools() {
            let entries = definitions.iter().filter_map(|tool| self.declared(name_of(tool)?).ok());
            return Ok(entries.filter_map(|entry| entry.shown()).collect());
        }
        for definition in &mut definitions {
            self.secrets.mask_value(definition, &|| "[masked]".into());
        }
        let mut first_of = HashMap::new();
        let mut ambiguous = HashSet::new();
        let mut offered = Vec::new();
        for (name, definition) in definitions.iter().filter_map(|tool| Some((name_of(tool)?, tool)))
        {
            match first_of.insert(name, definition) {
                None => offered.push((name, definition)),
                Some(other) if other != definition => drop(ambiguous.insert(name)),
                // Pages may overlap.
                Some(_) => {}
            }
        }

        let mut held = Vec::new();
        let set_against_pins = |pins: Option<Pins>| {
            let first_sight = pins.is_none() && listing == Listing::Whole;
            let mut pins = pins.unwrap_or_else(|| Pins {
                server_id: self.server_id.clone(),
                server: self.server.clone(),
                ..Pins::default()
            });
            held.clear();
            for &(name, definition) in &offered {
                let old = pins.tools.remove(name);
                let was_offered =
                    old.as_ref().and_then(|old| Some(old.offer.as_ref()?.digest.clone()));
                let pin = self.pin(name, definition, old, first_sight);
                if let Some(offer) =
                    pin.offer.as_ref().filter(|o| Some(&o.digest) != was_offered.as_ref())
                {
                    let (name, state) = (pin.shown_name(name), pin.state().to_string());
                    let event = Event::new(&self.agent, &self.server, name, Decision::Held, &state);
                    held.push(Event {
                        verdict: Some(offer.verdict),
                        categories: offer.categories,
                        ..event
                    });
                }
                pins.tools.insert(name.into(), pin);
            }
            pins
        };
        let pins = self.ledger.update(&self.server_id, set_against_pins).await?;
        held.into_iter().for_each(|event| self.ledger.record_later(event));

        let entries = offered.into_iter().filter_map(|(name, offered)| {
            let mut entry = self.entry(name, offered, pins.tools.get(name)?);
            // A page cannot show that the twin on another page has gone.
            let had_twin = || self.catalog.get(name).is_some_and(|known| known.is_ambiguous());
            if ambiguous.contains(name) || listing == Listing::Page && had_twin() {
                entry.standing = Standing::Ambiguous;
            }
            Some((name.to_owned(), Arc::new(entry)))
        });
        let entries: Vec<_> = entries.collect();
        let shown = entries.iter().filter_map(|(_, entry)| entry.shown()).collect();
        self.catalog.put(entries, listing);
        Ok(shown)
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
        let entry = entry.unwrap_or_else(|| {
            let (definition, standing) = (Value::Null, Standing::Unlisted);
            let rules = self.policy.rules(name, &definition);
            Arc::new(Entry { definition, pin: String::new(), rules, standing })
        });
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

    fn pin(&self, name: &str, offered: &Value, old: Option<Pin>, first_sight: bool) -> Pin {
        let accepted = old.as_ref().and_then(Pin::pinned);
        let rules = self.policy.rules(name, accepted.as_ref().unwrap_or(offered));
        let mut pin =
            Pin { ruling: rules.ruling, pinned: old.and_then(|old| old.pinned), offer: None };
        if accepted.as_ref() != Some(offered) {
            let text = if rules.scan { json::strings(offered).join("\n") } else { String::new() };
            let report = guardrails_scan::scan(&text, Surface::ToolDescription);
            if first_sight && report.findings.is_empty() {
                pin.pinned = Some(offered.to_string());
            } else {
                pin.offer = Some(Offer::new(offered, report.verdict, report.categories));
            }
        }
        pin
    }

    fn entry(&self, name: &str, offered: &Value, pin: &Pin) -> Entry {
        let old = pin.offer.as_ref().and_then(|_| pin.pinned());
        let definition = old.unwrap_or_else(|| offered.clone());
        let standing = match &pin.offer {
            None => Standing::Pinned,
            Some(offer) if pin.state() == PinState::Poisoned => {
                Standing::Poisoned(offered.clone(), offer.categories)
            }
            Some(_) => Standing::Unaccepted(offered.clone()),
        };
        let rules = self.policy.rules(name, &definition);
        Entry { definition, pin: digest_value(offered), rules, standing }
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
        let (pin, rules) = (digest_value(&definition), self.policy.rules(name, &definition));
        let entry =
            Arc::new(Entry { definition, pin, rules, standing: Standing::Declared(validator) });
        self.catalog.put(vec![(name.into(), entry.clone())], Listing::Page);
        Ok(entry)
    }
}

fn name_of(definition: &Value) -> Option<&str> {
    definition["name"].as_str()
}
