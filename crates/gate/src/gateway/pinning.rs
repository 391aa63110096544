//! The tools that a server lists, set against their pins.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, PoisonError, RwLock, RwLockWriteGuard};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;

use super::Gateway;
use super::known_tool::{KnownTool, PinStatus};
use crate::definition::are_equivalent;
use crate::guards::secrets::MASK;
use crate::json::{self, digest_value};
use crate::ledger::{Concern, Decision, Event, Listed, Offer, Pin, Pins, Upgrade};
use crate::store::Result;
use crate::{Call, Refusal, Tool};

/// How often the pins are read while a tool is held.
const POLL: Duration = Duration::from_secs(1);
/// How many marked lines of a definition are kept.
const MAX_MARKED: usize = 50;
/// No key of a schema is longer than this.
const MAX_KEY: usize = 20;

#[derive(Default)]
pub struct KnownTools {
    declared: Option<Vec<Tool>>,
    entries: RwLock<HashMap<String, Arc<KnownTool>>>,
    /// Whether the whole list has been fetched since a host last asked for its first page.
    pub was_fetched_for_listing: AtomicBool,
    listed: Notify,
    accepted: Notify,
}

impl KnownTools {
    pub fn declared(tools: Vec<Tool>) -> Self {
        Self { declared: Some(tools), ..Self::default() }
    }

    fn get(&self, name: &str) -> Option<Arc<KnownTool>> {
        self.entries.read().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// The offered definitions that nobody had accepted when they were last looked at.
    pub fn held(&self) -> Vec<Value> {
        let all = self.entries.read().unwrap_or_else(PoisonError::into_inner);
        all.values().filter(|tool| tool.is_held()).map(|tool| tool.offered().clone()).collect()
    }

    fn write(&self) -> RwLockWriteGuard<'_, HashMap<String, Arc<KnownTool>>> {
        self.entries.write().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T: Sync> Gateway<T> {
    /// Whether a call of `tool` can be judged without fetching the server's list.
    pub fn knows(&self, tool: &str) -> bool {
        self.has_declared_tools() || self.known.get(tool).is_some()
    }

    /// The definitions of the program's own tools, for a model. Those that the policy denies are left out.
    pub fn declared_tools(&self) -> Vec<Value> {
        let all = self.known.declared.iter().flatten();
        let mut shown: Vec<_> =
            all.filter_map(|tool| self.declared(tool.name()).ok()?.shown()).collect();
        shown.iter_mut().for_each(|definition| self.mask_definition(definition));
        shown
    }

    /// Whether the tools are fixed by the program, so that the server's list is never needed.
    pub(super) fn has_declared_tools(&self) -> bool {
        self.known.declared.is_some()
    }

    /// Drops what is known of the server's tools, for when it says that they changed.
    pub fn forget_tools(&self) {
        self.known.write().clear();
    }

    /// A tool that the server has listed, or the program declared.
    pub(super) fn listed(&self, name: &str) -> Option<Arc<KnownTool>> {
        if self.has_declared_tools() { self.declared(name).ok() } else { self.known.get(name) }
    }

    pub(super) async fn pin_whole_list(&self, mut definitions: Vec<Value>) -> Result<()> {
        definitions.iter_mut().for_each(|definition| self.mask_definition(definition));
        if self.command_id != self.server_id {
            self.ledger.move_pins(&self.command_id, &self.server_id).await?;
        }
        let tools = self.compare_with_pins(definitions, true).await?;
        *self.known.write() = tools;
        self.known.listed.notify_one();
        Ok(())
    }

    /// Looks at the pins again for `definitions`, which were held when they were listed.
    pub(super) async fn compare_again(&self, definitions: Vec<Value>) -> Result<()> {
        if !definitions.is_empty() {
            let tools = self.compare_with_pins(definitions, false).await?;
            let mut known = self.known.write();
            // What the server has withdrawn meanwhile stays forgotten.
            let still_listed: Vec<_> =
                tools.into_iter().filter(|(name, _)| known.contains_key(name)).collect();
            let was_held = |name| known.get(name).is_some_and(|tool| tool.is_held());
            if still_listed.iter().any(|(name, tool)| was_held(name) && !tool.is_held()) {
                self.known.accepted.notify_one();
            }
            known.extend(still_listed);
        }
        Ok(())
    }

    async fn compare_with_pins(
        &self,
        definitions: Vec<Value>,
        is_whole: bool,
    ) -> Result<HashMap<String, Arc<KnownTool>>> {
        let (offered, ambiguous) = by_name(definitions);
        let pins = self.set_against_pins(&offered, is_whole.then_some(&ambiguous)).await?;
        let has_poison = pins.tools.values().any(Pin::is_poisoned);
        let hides_poison = has_poison && !self.is_observing().await?;
        let tools = offered.into_iter().filter_map(|(name, offered)| {
            let tool = match ambiguous.contains(&name) {
                true => self.known_tool(&name, offered, PinStatus::Ambiguous, None),
                false => {
                    self.compared_with_pin(&name, offered, pins.tools.get(&name)?, hides_poison)
                }
            };
            Some((name, tool))
        });
        Ok(tools.collect())
    }

    /// Updates the stored pins, and records each definition that is newly held. If these are the
    /// server's whole list, `ambiguous` has the names that it gave to two tools.
    async fn set_against_pins(
        &self,
        offered: &[(String, Value)],
        ambiguous: Option<&HashSet<String>>,
    ) -> Result<Pins> {
        let mut held = Vec::new();
        let update = |pins: Option<Pins>| {
            let first_sight = pins.is_none() && ambiguous.is_some();
            let mut pins = pins.unwrap_or_else(|| Pins {
                server_id: self.server_id.clone(),
                server: self.server.clone(),
                ..Pins::default()
            });
            held.clear();
            pins.origin.clone_from(&self.origin);
            if ambiguous.is_some() {
                pins.tools.values_mut().for_each(|pin| pin.listed = Listed::Never);
            }
            let offered_names = offered.iter().map(|(name, _)| name);
            let siblings: HashSet<_> = pins.tools.keys().chain(offered_names).cloned().collect();
            for (name, definition) in offered {
                let old = pins.tools.remove(name);
                let old_offer =
                    old.as_ref().and_then(|old| Some(old.offer.as_ref()?.digest.clone()));
                let mut pin = self.updated_pin(name, definition, old, first_sight, &siblings);
                let is_ambiguous = ambiguous.is_some_and(|names| names.contains(name));
                pin.listed = if is_ambiguous { Listed::Twice } else { Listed::Once };
                if let Some(offer) =
                    pin.offer.as_ref().filter(|it| old_offer.as_ref() != Some(&it.digest))
                {
                    let (shown, state) = (pin.shown_name(name), pin.state().to_string());
                    let event =
                        Event::new(&self.agent, &self.server, shown, Decision::Held, &state);
                    let (verdict, categories) = (Some(offer.verdict), offer.categories);
                    held.push((name.as_str(), Event { verdict, categories, ..event }));
                }
                pins.tools.insert(name.clone(), pin);
            }
            pins
        };
        let pins = self.ledger.update(&self.server_id, update).await?;
        let (changed, events): (HashSet<_>, Vec<_>) = held.into_iter().unzip();
        events.into_iter().for_each(|event| self.ledger.record_later(event));
        if !changed.is_empty() {
            self.ledger.withdraw_about(&self.server_id, &changed).await?;
        }
        Ok(pins)
    }

    /// The tool that `call` is for. A person may have accepted its definition since it was listed.
    pub(super) async fn pinned(&self, call: &Call) -> std::result::Result<Arc<KnownTool>, Refusal> {
        let name = call.tool();
        if !call.is_of_tool() {
            let rules = self.server_rules.clone();
            return Ok(Arc::new(KnownTool::new(Value::Null, rules, PinStatus::Pinned, None)));
        }
        if self.has_declared_tools() {
            return self.declared(name);
        }
        let mut entry = self.known.get(name);
        if let Some(held) = entry.as_ref().filter(|entry| entry.is_held()) {
            self.compare_again(vec![held.offered().clone()]).await?;
            entry = self.known.get(name).or(entry);
            if entry.as_ref().is_some_and(|entry| !entry.is_held()) {
                // The others were most likely accepted along with it.
                self.compare_again(self.known.held()).await?;
            }
        }
        let entry =
            entry.unwrap_or_else(|| self.known_tool(name, Value::Null, PinStatus::Unlisted, None));
        match entry.status {
            PinStatus::Poisoned(_, found) => {
                Err(Refusal::Poisoned { found, way_out: self.way_out.clone() })
            }
            PinStatus::Declined(_) => Err(Refusal::DeclinedTool),
            PinStatus::Ambiguous => Err(Refusal::Ambiguous),
            _ => Ok(entry),
        }
    }

    /// The server's clean changes, for a person to accept together.
    pub(super) async fn changes(&self) -> Result<Concern> {
        let upgrade = Upgrade::clean(&self.ledger.get(&self.server_id).await?.unwrap_or_default());
        let (diff, summary, offers) = (upgrade.diff(), upgrade.summary(), upgrade.offers());
        Ok(Concern::Changed { diff, summary, offers })
    }

    /// Returns once a person has accepted a held tool, here or anywhere else. A host should then
    /// list the tools again, since it still has the old definitions.
    pub async fn tools_accepted(&self) {
        loop {
            let held = self.known.held();
            tokio::select! {
                () = self.known.accepted.notified() => return,
                () = self.known.listed.notified() => continue,
                () = tokio::time::sleep(POLL), if !held.is_empty() => {}
            }
            let Ok(Some(pins)) = self.ledger.get::<Pins>(&self.server_id).await else { continue };
            let is_settled = |tool: &Value| {
                name_of(tool)
                    .and_then(|it| pins.tools.get(it))
                    .is_some_and(|pin| pin.offer.is_none())
            };
            let _ = self.compare_again(held.into_iter().filter(is_settled).collect()).await;
        }
    }

    /// The tool's pin, now that the server offers `offered`.
    fn updated_pin(
        &self,
        name: &str,
        offered: &Value,
        old: Option<Pin>,
        first_sight: bool,
        siblings: &HashSet<String>,
    ) -> Pin {
        let text = offered.to_string();
        // Nearly always the text is the same, which spares parsing it.
        let is_offered = |stored: &String| {
            *stored == text || self.parse(stored).is_some_and(|it| are_equivalent(&it, offered))
        };
        let ruling = self.policy.rules(name, offered, self.entry).ruling;
        let mut pin = old.unwrap_or_else(|| Pin::new(ruling));
        if pin.pinned.as_ref().is_some_and(is_offered) {
            (pin.ruling, pin.offer) = (ruling, None);
            pin.accepted_by.remove(&self.agent);
            return pin;
        }
        if pin.accepted_by.get(&self.agent).is_some_and(is_offered) {
            pin.ruling = ruling;
            return pin;
        }
        let in_force = pin.pinned_for(&self.agent).and_then(|stored| self.parse(stored));
        let rules = self.policy.rules(name, in_force.as_ref().unwrap_or(offered), self.entry);
        let strings = if rules.scan { json::strings(offered) } else { Vec::new() };
        let in_schema: HashSet<_> = strings.iter().collect();
        let is_own_name = |name: &str| siblings.contains(name) || in_schema.contains(&name);
        let scanned = strings.join("\n");
        let report = guardrails_scan::scan_definition(&scanned, is_own_name);
        pin.ruling = rules.ruling;
        if first_sight && report.findings.is_empty() {
            pin.pinned = Some(text);
        } else {
            // An offer keeps its digest, by which a person accepts it, while its meaning stays.
            let same = pin.offer.take().filter(|offer| is_offered(&offer.definition));
            let (definition, digest, is_declined) = same.map_or_else(
                || (text.clone(), digest_value(offered), false),
                |it| (it.definition, it.digest, it.is_declined),
            );
            let marked = report.findings.iter().flat_map(|it| scanned[it.span.clone()].lines());
            // A finding may take in the key that stands next to its sentence.
            let marked =
                marked.map(str::trim).filter(|line| line.len() > MAX_KEY || line.contains(' '));
            let marked = marked.take(MAX_MARKED).map(String::from).collect();
            let (verdict, categories, ruling) = (report.verdict, report.categories, Some(ruling));
            pin.offer = Some(Offer {
                definition,
                digest,
                verdict,
                categories,
                marked,
                ruling,
                is_declined,
            });
        }
        pin
    }

    /// The tool as this agent's calls meet it.
    fn compared_with_pin(
        &self,
        name: &str,
        offered: Value,
        pin: &Pin,
        hides_poison: bool,
    ) -> Arc<KnownTool> {
        let stored = pin.pinned_for(&self.agent);
        if stored == Some(&offered.to_string()) {
            return self.known_tool(name, offered, PinStatus::Pinned, None);
        }
        let in_force = stored.and_then(|stored| self.parse(stored));
        let is_same = in_force.as_ref().is_some_and(|pinned| are_equivalent(pinned, &offered));
        let Some(offer) = pin.offer.as_ref().filter(|_| !is_same) else {
            // Grants name the digest of the definition as it was stored.
            let as_stored = stored.and_then(|stored| serde_json::from_str(stored).ok());
            let digest = as_stored.as_ref().map(digest_value);
            return self.known_tool(name, offered, PinStatus::Pinned, digest);
        };
        let definition = in_force.unwrap_or_else(|| offered.clone());
        let status = if offer.is_declined {
            PinStatus::Declined(offered)
        } else if pin.is_poisoned() && hides_poison {
            PinStatus::Poisoned(offered, offer.categories)
        } else {
            PinStatus::Unaccepted(offered)
        };
        self.known_tool(name, definition, status, Some(offer.digest.clone()))
    }

    fn known_tool(
        &self,
        name: &str,
        definition: Value,
        status: PinStatus,
        pin: Option<String>,
    ) -> Arc<KnownTool> {
        let rules = self.policy.rules(name, &definition, self.entry);
        Arc::new(KnownTool::new(definition, rules, status, pin))
    }

    pub(super) fn mask_definition(&self, definition: &mut Value) {
        self.secrets.mask_value(definition, false, &|| MASK.into());
    }

    /// A stored definition. It is masked again, since more may count as a secret by now.
    fn parse(&self, stored: &str) -> Option<Value> {
        let mut definition = serde_json::from_str(stored).ok()?;
        self.mask_definition(&mut definition);
        Some(definition)
    }

    /// Built at first use, since compiling a schema is the slowest part of starting.
    fn declared(&self, name: &str) -> std::result::Result<Arc<KnownTool>, Refusal> {
        if let Some(entry) = self.known.get(name) {
            return Ok(entry);
        }
        let tool = self.known.declared.iter().flatten().find(|tool| tool.name() == name);
        let definition = tool.ok_or(Refusal::UnknownTool)?.definition().clone();
        let validator = jsonschema::validator_for(&definition["inputSchema"]).map_err(|error| {
            Refusal::InvalidArguments(format!("its schema is invalid: {error}"))
        })?;
        let entry = self.known_tool(name, definition, PinStatus::Declared(validator), None);
        self.known.write().insert(name.into(), entry.clone());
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

fn name_of(definition: &Value) -> Option<&str> {
    definition["name"].as_str()
}
