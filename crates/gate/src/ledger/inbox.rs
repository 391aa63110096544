//! All that waits for a person, and the one way to decide on it. A terminal and the console only
//! differ in how they show it.

use serde::Serialize;

use super::Ledger;
use super::approval::{Approval, Choice};
use super::false_alarm::FalseAlarm;
use super::grant::{Grant, GrantState};
use super::observation::{Observation, Proposal};
use super::pin::Pins;
use super::suspicion::Suspicion;
use super::upgrade::Upgrade;
use super::withheld::Withheld;
use crate::json::digest;
use crate::store::Result;

/// Nobody would go through more at one sitting. The next ones move up as these are settled.
const MAX_PROPOSED: usize = 20;
const OTHERS_REMAIN: &str = "The agent stays suspect for other text that it read.";
const STILL_PAUSED: &str = "Its grants stay paused, as it has read more flagged text since.";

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

/// What came of a decision, with a sentence for the person.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Decided {
    /// It was carried out.
    Done(String),
    /// What the person was shown is no longer so, and nothing was done.
    TooLate,
    /// The item has no such option.
    NotOffered,
}

impl std::fmt::Display for Decided {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Done(outcome) => outcome,
            Self::TooLate => "Too late: it was already settled, or has changed since it was shown.",
            Self::NotOffered => "That answer was not offered.",
        })
    }
}

impl Inbox {
    /// Everything, in the order in which it is best answered.
    pub fn items(&self) -> impl Iterator<Item = Item<'_>> {
        (self.approvals.iter().map(Item::Approval))
            .chain(self.upgrades.iter().map(Item::Upgrade))
            .chain(self.withheld.iter().map(Item::Withheld))
            .chain(self.suspects.iter().map(Item::Suspect))
            .chain(self.proposals.iter().map(Item::Proposal))
            .chain(self.grants.iter().map(|(grant, _)| Item::Grant(grant)))
            .chain(self.false_alarms.iter().map(Item::FalseAlarm))
    }
}

impl Item<'_> {
    /// Stands for just what is shown of it, so that an answer cannot fall on anything else.
    pub fn key(self) -> String {
        fn key_of(shown: impl Serialize) -> String {
            digest(&[&serde_json::to_string(&shown).unwrap_or_default()])
        }
        match self {
            Self::Approval(approval) => approval.id.clone(),
            Self::Upgrade(upgrade) => key_of((&upgrade.server_id, upgrade.offers())),
            Self::Withheld(withheld) => key_of((&withheld.id, withheld.at)),
            Self::Suspect(suspicion) => key_of(suspicion),
            Self::Proposal(proposal) => key_of(proposal.key()),
            Self::Grant(grant) => key_of(grant),
            Self::FalseAlarm(alarm) => key_of(alarm),
        }
    }

    /// The word for each possible answer, and what it does. The safest comes first.
    pub fn options(self) -> Vec<(String, String)> {
        let fixed = |all: &[(&str, &str)]| all.iter().map(|&(a, b)| (a.into(), b.into())).collect();
        match self {
            Self::Approval(it) => {
                it.choices.iter().map(|&c| (c.to_string(), it.describe(c))).collect()
            }
            Self::Upgrade(it) if it.tools.len() == 1 => {
                fixed(&[("accept", "Accept this definition")])
            }
            Self::Upgrade(_) => fixed(&[("accept", "Accept these definitions")]),
            Self::Withheld(_) => {
                fixed(&[("dismiss", "Keep it blocked"), ("release", "Release: it is harmless")])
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
        Ok(Inbox {
            approvals: self.pending().await?,
            upgrades: pins.iter().flat_map(Upgrade::all).collect(),
            withheld: self.withheld().await?,
            observations: self.observations().await?,
            proposals: self.proposals().await?.into_iter().take(MAX_PROPOSED).collect(),
            grants: self.grants().await?.into_iter().map(with_state).collect(),
            false_alarms: self.false_alarms().await?,
            suspects,
            pins,
        })
    }

    /// Carries out the answer `word` on the item that has this [`key`](Item::key).
    pub async fn decide(&self, key: &str, word: &str, by: &str) -> Result<Decided> {
        let inbox = self.inbox().await?;
        let Some(item) = inbox.items().find(|item| item.key() == key) else {
            return Ok(Decided::TooLate);
        };
        let Some(chosen) = item.options().iter().position(|(offered, _)| offered == word) else {
            return Ok(Decided::NotOffered);
        };
        let outcome = match item {
            Item::Approval(approval) => {
                self.decide_call(approval, approval.choices[chosen], by).await?
            }
            Item::Upgrade(upgrade) => {
                let accepted = self.accept(&upgrade.server_id, &upgrade.offers(), by).await?;
                (accepted > 0).then(|| "Accepted. Hosts are told to list the tools again.".into())
            }
            Item::Withheld(withheld) if word == "release" => {
                self.release(withheld, by).await?;
                let released = "Released. Have the agent read it again.";
                Some(match self.suspicion(&withheld.agent).await? {
                    Some(_) => format!("{released} {OTHERS_REMAIN}"),
                    None => released.into(),
                })
            }
            Item::Withheld(withheld) => {
                self.dismiss(withheld).await?;
                Some("It stays blocked, and is off this list.".into())
            }
            Item::Suspect(seen) if word != "resume" => {
                Some(match self.dismiss_passage(&seen.agent, seen.passages()[chosen], by).await? {
                    true => "Dismissed, and resumed.".into(),
                    false => format!("Dismissed. {OTHERS_REMAIN}"),
                })
            }
            Item::Suspect(seen) => Some(match self.resume(seen, by).await? {
                true => "Resumed.".into(),
                false => STILL_PAUSED.into(),
            }),
            Item::Proposal(proposal) if word == "allow" => {
                self.settle(proposal, Some(by)).await?.then(|| "Allowed.".into())
            }
            Item::Proposal(proposal) => {
                self.settle(proposal, None).await?.then(|| "Dismissed.".into())
            }
            Item::FalseAlarm(alarm) => self
                .undo(alarm, by)
                .await?
                .then(|| "Undone. The passage counts again from its next read.".into()),
            Item::Grant(grant) => {
                let target = (word != "revoke").then_some(word);
                self.revoke(grant, target, by).await?.map(|ended| format!("Revoked {ended}."))
            }
        };
        Ok(outcome.map_or(Decided::TooLate, Decided::Done))
    }

    async fn decide_call(
        &self,
        approval: &Approval,
        choice: Choice,
        by: &str,
    ) -> Result<Option<String>> {
        if !self.answer(approval, choice, by).await? {
            return Ok(None);
        }
        Ok(Some(match choice {
            Choice::Deny => "Denied.".into(),
            Choice::ApproveAndResume if self.suspicion(&approval.agent).await?.is_some() => {
                format!("Approved. {STILL_PAUSED}")
            }
            _ => "Approved. If the agent has stopped waiting, have it repeat the call.".into(),
        }))
    }
}
