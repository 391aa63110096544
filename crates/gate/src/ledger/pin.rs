//! The tool definitions that were seen first or that a person accepted.

use std::collections::{BTreeMap, HashSet};
use std::fmt;

use guardrails_scan::Surface;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::{Decision, Event, Ledger, Record, Transaction};
use crate::policy::{Ruling, Tier};
use crate::store::Result;
use crate::{Categories, Verdict, definition, json, unified_diff};

/// One server's tools.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pins {
    /// A digest of the server's name and its package, or else its command or URL.
    pub server_id: String,
    /// The id that these pins had in stored format 1, which went by the whole command.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(crate) command_id: String,
    /// The server's name.
    pub server: String,
    /// Its package, program or site, which tells it from another of its name.
    #[serde(default)]
    pub origin: String,
    /// By name. A tool that the server no longer lists stays, so that it cannot return changed.
    pub tools: BTreeMap<String, Pin>,
}

/// One tool's pinned definition, and any other that the server offers now.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pin {
    /// The tier that it had when last listed, and why.
    pub ruling: Ruling,
    /// As JSON text, so that the depth of a definition never adds to the depth of the record.
    pub(crate) pinned: Option<String>,
    /// Definitions that were accepted in one agent's form, and so count for that agent alone.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) accepted_by: BTreeMap<String, String>,
    /// What the server offers instead.
    pub offer: Option<Offer>,
    #[serde(default)]
    pub(crate) listed: Listed,
}

/// How often a tool's name was in its server's latest whole list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Listed {
    Never,
    #[default]
    Once,
    /// With different definitions.
    Twice,
}

/// A definition that nobody has accepted.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Offer {
    pub(crate) definition: String,
    /// Names this very definition when accepting it.
    pub digest: String,
    /// The scanner's verdict on it.
    pub verdict: Verdict,
    /// What the scanner found.
    pub categories: Categories,
    /// The lines of text that it marked.
    #[serde(default)]
    pub marked: Vec<String>,
    /// The tier that the tool gets if this is accepted. Stored format 1 has none.
    #[serde(default)]
    pub(crate) ruling: Option<Ruling>,
    #[serde(default)]
    pub(crate) is_declined: bool,
}

/// How a tool's present definition stands to its pin.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum PinState {
    /// The same.
    Pinned,
    /// Different and clean: listed under its old definition, and asks first.
    Changed,
    /// New and clean: listed, and asks first.
    Added,
    /// Raised by the scanner: not listed, and cannot be called.
    Poisoned,
    /// A person said no to it: not listed, and cannot be called.
    Declined,
    /// The policy denies the tool, whatever its definition.
    Denied,
    /// The server lists two different tools under this name, so neither can be called.
    Ambiguous,
    /// The server no longer lists it.
    Removed,
}

impl fmt::Display for PinState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Record for Pins {
    const KIND: &'static str = "pins";

    fn lifetime(&self) -> Option<SignedDuration> {
        None
    }
}

impl Pin {
    pub(crate) fn new(ruling: Ruling) -> Self {
        Self {
            ruling,
            pinned: None,
            accepted_by: BTreeMap::new(),
            offer: None,
            listed: Listed::Once,
        }
    }

    pub(crate) fn pinned_for(&self, agent: &str) -> Option<&String> {
        self.accepted_by.get(agent).or(self.pinned.as_ref())
    }

    /// How the present definition stands to the pin.
    pub fn state(&self) -> PinState {
        match (self.listed, &self.offer) {
            (Listed::Never, _) => PinState::Removed,
            (Listed::Twice, _) => PinState::Ambiguous,
            _ if self.ruling.tier == Tier::Deny => PinState::Denied,
            (_, None) => PinState::Pinned,
            (_, Some(offer)) if offer.is_declined => PinState::Declined,
            _ if self.is_poisoned() => PinState::Poisoned,
            _ if self.pinned.is_some() => PinState::Changed,
            _ => PinState::Added,
        }
    }

    /// The tier that a call meets now. Until a change is accepted, even a read-only tool asks.
    pub fn tier(&self) -> Tier {
        match self.state() {
            PinState::Pinned => self.ruling.tier,
            PinState::Changed | PinState::Added | PinState::Removed => {
                self.ruling.tier.max(Tier::Sensitive)
            }
            PinState::Poisoned | PinState::Declined | PinState::Denied | PinState::Ambiguous => {
                Tier::Deny
            }
        }
    }

    /// Whether its server lists a definition that a person could accept, and has not.
    pub(crate) fn is_held(&self) -> bool {
        matches!(
            self.state(),
            PinState::Changed | PinState::Added | PinState::Poisoned | PinState::Declined
        )
    }

    pub(crate) fn is_poisoned(&self) -> bool {
        self.offer.as_ref().is_some_and(|offer| offer.verdict != Verdict::Allow)
    }

    /// The tool's `name`, for where an agent may read it. A poisoned tool's can be the poison.
    pub fn shown_name<'n>(&self, name: &'n str) -> &'n str {
        let is_raised = || {
            let words = name.replace(['_', '-', '.'], " ");
            let mut reports = [name, &words]
                .into_iter()
                .map(|text| guardrails_scan::scan(text, Surface::ToolDescription));
            reports.any(|report| report.verdict != Verdict::Allow)
        };
        if self.is_poisoned() && is_raised() { "name-withheld" } else { name }
    }

    /// A unified diff from the pinned definition to the offered one.
    pub fn diff(&self, name: &str) -> Option<String> {
        let lines = |definition: Option<&String>| {
            let definition = definition.and_then(|json| serde_json::from_str(json).ok());
            definition
                .map_or_else(String::new, |it| json::indented(&definition::in_order(it)) + "\n")
        };
        let (old, new) =
            (lines(self.pinned.as_ref()), lines(Some(&self.offer.as_ref()?.definition)));
        let name = crate::visible(name);
        Some(format!("--- {name} (pinned)\n+++ {name} (offered)\n{}", unified_diff(&old, &new)))
    }
}

impl Ledger {
    /// Every server's pins, by name.
    pub async fn pins(&self) -> Result<Vec<Pins>> {
        let mut all: Vec<Pins> = self.list("").await?;
        all.sort_by(|a, b| a.server.cmp(&b.server));
        Ok(all)
    }

    /// Moves pins that were stored under a server's whole command to `server_id`, unless it has some.
    pub(crate) async fn move_pins(&self, command_id: &str, server_id: &str) -> Result<()> {
        let mut transaction = self.begin();
        if let Some(pins) = transaction.get::<Pins>(command_id).await? {
            transaction.remove::<Pins>(command_id);
            let pins = Pins { server_id: server_id.into(), command_id: command_id.into(), ..pins };
            transaction.add(server_id, "", &pins)?;
        }
        transaction.commit().await.map(drop)
    }

    /// Pins offered definitions, each given by tool name and [`Offer::digest`]. An offer that has
    /// changed again is left. Returns how many were accepted.
    pub async fn accept(
        &self,
        server_id: &str,
        offers: &[(String, String)],
        by: &str,
    ) -> Result<usize> {
        loop {
            let mut transaction = self.begin();
            let accepted = transaction.accept(None, server_id, offers, by).await?;
            if transaction.commit().await? {
                return Ok(accepted);
            }
        }
    }

    /// Says no to definitions that are given as for [`accept`](Self::accept). Their tools cannot be
    /// called until a person accepts them, or the server offers something else.
    pub async fn decline(
        &self,
        server_id: &str,
        offers: &[(String, String)],
        by: &str,
    ) -> Result<usize> {
        loop {
            let (mut transaction, mut declined) = (self.begin(), HashSet::new());
            let Some(mut pins) = transaction.get::<Pins>(server_id).await? else { return Ok(0) };
            for (name, digest) in offers {
                if let Some(pin) = pins.tools.get_mut(name)
                    && let Some(offer) = pin.offer.as_mut().filter(|it| it.digest == *digest)
                {
                    offer.is_declined = true;
                    let (shown, what) = (pin.shown_name(name), "definition declined");
                    transaction
                        .record(Event::new("", &pins.server, shown, Decision::Denied, what).by(by));
                    declined.insert(name.as_str());
                }
            }
            transaction.set(server_id, &pins)?;
            if transaction.commit().await? {
                return self.withdraw_about(server_id, &declined).await.map(|()| declined.len());
            }
        }
    }
}

impl Transaction<'_> {
    /// [`Ledger::accept`] for one agent, or with `None` for all.
    pub(super) async fn accept(
        &mut self,
        agent: Option<&str>,
        server_id: &str,
        offers: &[(String, String)],
        by: &str,
    ) -> Result<usize> {
        let Some(mut pins) = self.get::<Pins>(server_id).await? else { return Ok(0) };
        let mut accepted = 0;
        for (name, digest) in offers {
            if let Some(pin) = pins.tools.get_mut(name)
                && let Some(offer) = pin
                    .offer
                    .take_if(|it| it.digest == *digest && (agent.is_none() || !it.is_declined))
            {
                pin.ruling = offer.ruling.unwrap_or(pin.ruling);
                match agent {
                    Some(agent) => drop(pin.accepted_by.insert(agent.into(), offer.definition)),
                    None => (pin.pinned, pin.accepted_by) = (Some(offer.definition), [].into()),
                }
                let (agent, what) = (agent.unwrap_or_default(), "definition pinned");
                self.record(Event::new(agent, &pins.server, name, Decision::Accepted, what).by(by));
                accepted += 1;
            }
        }
        self.set(server_id, &pins)?;
        Ok(accepted)
    }
}
