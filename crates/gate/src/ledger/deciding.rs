//! The one way to decide on an item of the inbox, and what the person is told of the outcome.

use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use super::inbox::identity;
use super::{Approval, Choice, Concern, Decision, Event, Inbox, Item, Ledger, Pins, Query, Record};
use crate::json::digest;
use crate::store::Result;
use crate::visible;

const OTHERS_REMAIN: &str = "The agent stays suspect for other text that it read.";
const STILL_PAUSED: &str = "Its grants stay paused, as it has read more flagged text since.";
const GONE: &str = "It has expired or changed since it was shown, or was settled elsewhere.";

/// What came of a decision, with a sentence for the person.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub enum Decided {
    /// It was carried out.
    Done(String),
    /// The item is gone, as this says, and nothing was done.
    TooLate(String),
    /// The call still waits, with evidence that the person has not seen. Nothing was done.
    Outdated,
    /// The item has no such option.
    NotOffered,
}

impl std::fmt::Display for Decided {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Done(outcome) => f.write_str(outcome),
            Self::TooLate(fate) => write!(f, "Too late. {fate}"),
            Self::Outdated => {
                f.write_str("Nothing was done: the evidence has changed. Look again.")
            }
            Self::NotOffered => f.write_str("That answer was not offered."),
        }
    }
}

/// Who answered an item and how, for whoever still has it on their screen.
#[derive(Serialize, Deserialize)]
struct Settled {
    by: String,
    answer: String,
}

impl Record for Settled {
    const KIND: &'static str = "settled";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(SignedDuration::from_hours(12))
    }
}

impl Ledger {
    /// Carries out the answer `word` on the item that has this [`key`](Item::key).
    pub async fn decide(&self, key: &str, word: &str, by: &str) -> Result<Decided> {
        let inbox = self.inbox().await?;
        let item = match (inbox.items().find(|item| item.key() == key), waiting_call(&inbox, key)) {
            (Some(item), _) => item,
            (None, Some(approval)) if word == "deny" => Item::Approval(approval),
            (None, Some(_)) => return Ok(Decided::Outdated),
            (None, None) => return Ok(Decided::TooLate(self.fate(key).await?)),
        };
        let mut options = item.options();
        let Some(chosen) = options.iter().position(|(offered, _)| offered == word) else {
            return Ok(Decided::NotOffered);
        };
        let Some(outcome) = self.carry_out(item, word, chosen, by).await? else {
            return Ok(Decided::TooLate(self.fate(key).await?));
        };
        let answer = options.swap_remove(chosen).1;
        let settled = |_| Settled { by: by.into(), answer: answer.clone() };
        if let Err(error) = self.update(&digest(&[key]), settled).await {
            tracing::warn!(%error, "cannot tell other screens who has answered");
        }
        Ok(Decided::Done(outcome))
    }

    /// What became of the item that had this key: who decided what, and whether its call ran.
    pub async fn fate(&self, key: &str) -> Result<String> {
        let steps =
            self.events(&Query { calls: vec![identity(key).into()], ..Query::default() }).await?;
        let step =
            |of: &[Decision]| steps.iter().map(|(_, it)| it).rfind(|it| of.contains(&it.decision));
        let by =
            |event: &Event| visible(event.approver.as_deref().unwrap_or_default()).into_owned();
        let ending = step(&[Decision::Started, Decision::Ran, Decision::Failed, Decision::Refused]);
        Ok(match (step(&[Decision::Approved, Decision::Denied]), ending) {
            (Some(answer), _) if answer.decision == Decision::Denied => {
                format!("Denied by {}. The call did not run.", by(answer))
            }
            (Some(answer), ending) => {
                let call = match ending.map(|it| it.decision) {
                    Some(Decision::Ran) => "The call has run.",
                    Some(Decision::Refused) => "The call was then refused.",
                    Some(_) => "The call was sent.",
                    None => "The call runs as soon as the agent takes that up.",
                };
                format!("Approved by {}. {call}", by(answer))
            }
            (None, Some(refused)) if refused.decision == Decision::Refused => {
                format!("The call did not run: {}.", refused.reason)
            }
            (None, Some(ran)) => format!("The call ran without this answer: {}.", ran.reason),
            (None, None) => match self.get(&digest(&[key])).await? {
                Some(Settled { by, answer }) => format!("{} chose “{answer}”.", visible(&by)),
                None => GONE.into(),
            },
        })
    }

    /// `None` if someone else got there first.
    async fn carry_out(
        &self,
        item: Item<'_>,
        word: &str,
        chosen: usize,
        by: &str,
    ) -> Result<Option<String>> {
        Ok(match item {
            Item::Approval(approval) => {
                self.decide_call(approval, approval.choices[chosen], by).await?
            }
            Item::Upgrade(upgrade) if word == "decline" => {
                let declined = self.decline(&upgrade.server_id, &upgrade.offers(), by).await?;
                (declined > 0).then(|| {
                    "Declined. Calls are refused until you accept it, or the server changes it."
                        .into()
                })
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
            Item::Withheld(withheld) => self
                .keep_blocked(withheld, by)
                .await?
                .then(|| "It stays blocked, and will not wait for you again.".into()),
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
        })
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
            Choice::AcceptChanges | Choice::Allow if self.has_changed_again(approval).await? => {
                "Approved, but a tool has changed again since, and that was not accepted. Look at the tools.".into()
            }
            _ => "Approved. If the agent has stopped waiting, have it repeat the call.".into(),
        }))
    }

    /// Whether any tool whose change the approval showed still has one that waits.
    async fn has_changed_again(&self, approval: &Approval) -> Result<bool> {
        let pins: Pins = self.get(&approval.server_id).await?.unwrap_or_default();
        let waits = |(name, _): &(String, String)| {
            pins.tools.get(name).is_some_and(|it| it.offer.is_some())
        };
        Ok(approval
            .concerns
            .iter()
            .any(|it| matches!(it, Concern::Changed { offers, .. } if offers.iter().any(waits))))
    }
}

fn waiting_call<'a>(inbox: &'a Inbox, key: &str) -> Option<&'a Approval> {
    inbox.approvals.iter().find(|approval| approval.id == identity(key))
}
