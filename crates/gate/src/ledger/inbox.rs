//! All that waits for a person, with the possible answers. A terminal and the console only differ
//! in how they show it.

use serde::Serialize;

use super::Ledger;
use super::approval::Approval;
use super::false_alarm::FalseAlarm;
use super::grant::{Grant, GrantState, Scope};
use super::observation::{Observation, Proposal};
use super::pin::Pins;
use super::suspicion::Suspicion;
use super::upgrade::Upgrade;
use super::withheld::Withheld;
use crate::json::digest;
use crate::store::Result;

/// Nobody would go through more at one sitting. The next ones move up as these are settled.
const MAX_PROPOSED: usize = 20;

/// What a person can act on now.
#[derive(Debug)]
#[non_exhaustive]
pub struct Inbox {
    /// Calls that wait, oldest first.
    pub approvals: Vec<Approval>,
    /// Tool definitions that nobody has accepted.
    pub upgrades: Vec<Upgrade>,
    /// Blocked text, oldest first.
    pub withheld: Vec<Withheld>,
    /// Tool definitions that a person has said no to.
    pub declined: Vec<Upgrade>,
    /// Text that a person has chosen to keep blocked, oldest first.
    pub kept: Vec<Withheld>,
    /// Agents whose grants are paused.
    pub suspects: Vec<Suspicion>,
    /// Agents that are not yet protected.
    pub observations: Vec<Observation>,
    /// The grants that would have spared observed agents the most questions.
    pub proposals: Vec<Proposal>,
    /// Every grant, with its state.
    pub grants: Vec<(Grant, GrantState)>,
    /// Every dismissal and release, oldest first.
    pub false_alarms: Vec<FalseAlarm>,
    /// Every server's tools.
    pub pins: Vec<Pins>,
}

/// One thing in an [`Inbox`].
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each holds what it is named for")]
pub enum Item<'a> {
    Approval(&'a Approval),
    Upgrade(&'a Upgrade),
    Withheld(&'a Withheld),
    Suspect(&'a Suspicion),
    Proposal(&'a Proposal),
    Grant(&'a Grant),
    FalseAlarm(&'a FalseAlarm),
}

impl Inbox {
    /// Everything, in the order in which it is best answered.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (self.approvals.iter().map(Item::Approval))
            .chain(self.upgrades.iter().chain(&self.declined).map(Item::Upgrade))
            .chain(self.withheld.iter().chain(&self.kept).map(Item::Withheld))
            .chain(self.suspects.iter().map(Item::Suspect))
            .chain(self.proposals.iter().map(Item::Proposal))
            .chain(self.grants.iter().map(|(grant, _)| Item::Grant(grant)))
            .chain(self.false_alarms.iter().map(Item::FalseAlarm))
    }

    /// The agents for which a grant from stored format 1 marks this tool as read-only.
    pub fn read_only_marks(&self, pins: &Pins, tool: &str) -> Vec<&str> {
        let marks = self.grants.iter().filter(|(grant, state)| {
            (&grant.scope, *state, grant.tool.as_str())
                == (&Scope::ReadOnly, GrantState::Active, tool)
                && [&pins.server_id, &pins.command_id].contains(&&grant.server_id)
        });
        marks.map(|(grant, _)| grant.agent.as_str()).collect()
    }
}

impl Item<'_> {
    /// The start of its [`key`](Self::key), which stays the same while a call's evidence changes.
    pub fn id(self) -> String {
        identity(&self.key()).into()
    }

    /// Stands for just what is shown of it, so that an answer cannot fall on anything else.
    pub fn key(self) -> String {
        fn key_of(shown: impl Serialize) -> String {
            digest(&[&serde_json::to_string(&shown).unwrap_or_default()])
        }
        match self {
            Self::Approval(Approval { id, suspicion: None, .. }) => id.clone(),
            Self::Approval(Approval { id, suspicion, .. }) => format!("{id}/{}", key_of(suspicion)),
            Self::Upgrade(it) => key_of((&it.server_id, it.offers(), it.is_declined())),
            Self::Withheld(withheld) => key_of((&withheld.id, withheld.at, &withheld.kept_by)),
            Self::Suspect(suspicion) => key_of(suspicion),
            Self::Proposal(proposal) => key_of(proposal.key()),
            Self::Grant(grant) => key_of(grant),
            Self::FalseAlarm(alarm) => key_of(alarm),
        }
    }

    /// Whether a person has already answered it, and can only change their mind.
    pub fn is_answered(self) -> bool {
        match self {
            Self::Upgrade(upgrade) => upgrade.is_declined(),
            Self::Withheld(withheld) => withheld.kept_by.is_some(),
            Self::FalseAlarm(_) => true,
            _ => false,
        }
    }

    /// The word for each possible answer, and what it does. The safest comes first.
    pub fn options(self) -> Vec<(String, String)> {
        let fixed = |all: &[(&str, &str)]| all.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        match self {
            Self::Approval(it) => {
                it.choices.iter().map(|&c| (c.to_string(), it.describe(c))).collect()
            }
            Self::Upgrade(it) if it.is_declined() => fixed(&[("accept", "Accept it after all")]),
            Self::Upgrade(it) if it.tools.len() == 1 => fixed(&[
                ("decline", "Decline: switch this tool off"),
                ("accept", "Accept this definition"),
            ]),
            Self::Upgrade(_) => fixed(&[
                ("decline", "Decline: switch these tools off"),
                ("accept", "Accept these definitions"),
            ]),
            Self::Withheld(it) => {
                let release = match it.marked().count() {
                    0 | 1 => "Release: it is harmless".into(),
                    many => format!("Release all {many} passages: they are harmless"),
                };
                let keep =
                    it.kept_by.is_none().then(|| ("dismiss".into(), "Keep it blocked".into()));
                keep.into_iter().chain([("release".into(), release)]).collect()
            }
            Self::Suspect(it) => {
                let passages = it.passages();
                let all = match passages.len() {
                    0 => "It is harmless: resume its grants",
                    1 => "Dismiss this passage for good, and resume its grants",
                    _ => "Dismiss these passages for good, and resume its grants",
                };
                let each = passages.iter().zip(1..).filter(|_| passages.len() > 1);
                let each = each.map(|((_, it), n)| (it.id(), format!("Dismiss only passage {n}")));
                each.chain([("resume".into(), all.into())]).collect()
            }
            Self::FalseAlarm(_) => fixed(&[("undo", "Undo: let it count again")]),
            Self::Proposal(_) => {
                fixed(&[("dismiss", "No: let such calls ask"), ("allow", "Allow this for 30 days")])
            }
            Self::Grant(grant) => {
                let targets = grant.allowance().map(|it| &it.targets).filter(|all| all.len() > 1);
                let whole = if targets.is_some() { "Revoke all" } else { "Revoke" };
                let each =
                    targets.into_iter().flatten().map(|it| (it.id(), format!("Revoke only: {it}")));
                [("revoke".into(), whole.into())].into_iter().chain(each).collect()
            }
        }
    }
}

/// The [`id`](Item::id) in a key.
pub(super) fn identity(key: &str) -> &str {
    key.split('/').next().unwrap_or(key)
}

impl Ledger {
    /// All that a person can act on now.
    pub async fn inbox(&self) -> Result<Inbox> {
        let (pins, suspects) = (self.pins().await?, self.suspects().await?);
        let state = |grant: &Grant| match suspects.iter().any(|it| it.agent == grant.agent) {
            _ if grant.has_lapsed(&pins) => GrantState::Lapsed,
            true => GrantState::Paused,
            false => GrantState::Active,
        };
        let with_state = |grant| {
            let state = state(&grant);
            (grant, state)
        };
        let (withheld, kept) = self.waiting_and_kept().await?;
        Ok(Inbox {
            approvals: self.pending().await?,
            upgrades: pins.iter().flat_map(Upgrade::all).collect(),
            declined: pins.iter().flat_map(Upgrade::declined).collect(),
            withheld,
            kept,
            observations: self.observations().await?,
            proposals: self.proposals().await?.into_iter().take(MAX_PROPOSED).collect(),
            grants: self.grants().await?.into_iter().map(with_state).collect(),
            false_alarms: self.false_alarms().await?,
            suspects,
            pins,
        })
    }
}
