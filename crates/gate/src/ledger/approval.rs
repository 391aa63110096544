//! An approval covers one call with exactly those arguments, once, and expires.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::allowance::Allowance;
use super::grant::{GRANT_TIME, Grant};
use super::{Decision, Event, Ledger, Provenance, Record, Suspicion, Transaction};
use crate::json::digest;
use crate::store::Result;

/// The most approvals that one agent may have waiting.
pub const MAX_PENDING: usize = 100;
const MAX_PENDING_BYTES: usize = 64 << 20;

/// The name in the records for an answer from a host's form. It proves that the host agreed, and
/// not who did, so it never changes what another agent may do.
pub const HOST_FORM: &str = "the host's form";

const POLL: Duration = Duration::from_millis(100);

/// A call that waits for a person, with all that they need to judge it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    /// Random. An answer to this question cannot settle a later one about the same call.
    pub id: String,
    /// The agent's digest, a slash, and the digest of the call.
    pub(crate) key: String,
    /// When it was first asked.
    pub at: Timestamp,
    /// Who is calling.
    pub agent: String,
    /// The server's name.
    pub server: String,
    pub(crate) server_id: String,
    /// The tool's name.
    pub tool: String,
    /// The digest of the tool's definition.
    pub(crate) pin: String,
    /// Where the call lands. What no grant covers yet comes first.
    #[serde(default)]
    pub targets: Vec<ShownTarget>,
    /// What [`Choice::Allow`] would grant.
    #[serde(default)]
    pub offer: Option<Allowance>,
    /// The exact arguments, as indented JSON, with the server's secrets masked.
    pub arguments: String,
    /// Why the call cannot run unasked.
    pub concerns: Vec<Concern>,
    /// The agent's raised reads, if it is suspect.
    pub suspicion: Option<Suspicion>,
    /// The earlier results that supplied its new targets.
    pub provenance: Vec<Provenance>,
    /// What the person may answer, from no to the widest yes.
    #[serde(deserialize_with = "in_order")]
    pub choices: Vec<Choice>,
    pub(crate) answer: Option<Answer>,
}

/// One of a call's targets, for a person.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ShownTarget {
    /// The argument that gives it.
    pub argument: String,
    /// Its start, with secrets masked. A path is shown where it really leads.
    pub value: String,
    /// How it stands to the agent's grants.
    pub standing: Standing,
}

/// How a target stands to an agent's grants.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// No grant can cover it, for this reason.
    AlwaysAsks(String),
    /// No grant covers it yet.
    New,
    /// A grant covers it.
    Allowed,
}

/// A reason to ask.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Concern {
    /// The tool can have side effects.
    Sensitive,
    /// The server does not list the tool.
    Unlisted,
    /// The tool is new or changed since it was pinned.
    Changed {
        /// A diff of all of the server's changes that scan clean.
        diff: String,
        /// Which tools gained powers or text, in a few lines.
        #[serde(default)]
        summary: Vec<String>,
        /// The names and digests of the definitions in the diff.
        offers: Vec<(String, String)>,
    },
    /// A rule in the policy asks for this call.
    Rule,
    /// A link is neither known nor to an allowed host.
    Link {
        /// As written.
        link: String,
        /// Its host, if it has one.
        host: Option<String>,
    },
    /// The arguments hold a credential, and the tool reaches the outside world.
    Credential,
    /// The content mentions the gateway's own files or console.
    MentionsGateway,
    /// The agent is suspect, and the tool reaches the outside world.
    Suspect,
    /// A grant would cover the call, but the agent's grants are paused.
    PausedGrant,
}

impl Concern {
    /// For the audit trail.
    pub(crate) fn labels(all: &[Self]) -> String {
        let mut labels: Vec<_> = all.iter().map(Self::label).collect();
        labels.dedup();
        labels.join(", ")
    }

    fn label(&self) -> &'static str {
        match self {
            Self::Sensitive => "sensitive",
            Self::Unlisted => "unlisted tool",
            Self::Changed { .. } => "new or changed tool",
            Self::Rule => "the policy's ask_when",
            Self::Link { .. } => "unknown link",
            Self::Credential => "credential",
            Self::MentionsGateway => "mentions the gateway's own files or console",
            Self::Suspect => "suspect agent",
            Self::PausedGrant => "paused grant",
        }
    }

    /// The gravest is the lowest.
    pub(super) fn rank(&self) -> u8 {
        match self {
            Self::Credential => 0,
            Self::MentionsGateway => 1,
            Self::Suspect => 2,
            Self::PausedGrant => 3,
            Self::Changed { .. } | Self::Unlisted | Self::Rule => 4,
            Self::Link { .. } => 5,
            Self::Sensitive => 6,
        }
    }
}

/// An answer. All but `Deny` also approve the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Choice {
    /// No.
    Deny,
    /// This call, once.
    // A question in stored format 1 may name grants that are no longer given.
    #[serde(alias = "allow_tool", alias = "allow_host", alias = "mark_read_only")]
    Approve,
    /// Accepts the changes to the server's tools.
    AcceptChanges,
    /// Grants what the approval [offers](Approval::offer), and accepts any changes too.
    Allow,
    /// Dismisses the suspicious passages for good, which resumes the agent's grants.
    ApproveAndResume,
}

fn in_order<'de, D: serde::Deserializer<'de>>(
    stored: D,
) -> std::result::Result<Vec<Choice>, D::Error> {
    Ok(BTreeSet::deserialize(stored)?.into_iter().collect())
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Answer {
    pub choice: Choice,
    pub by: String,
}

impl Record for Approval {
    const KIND: &'static str = "approval";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(SignedDuration::from_mins(15))
    }
}

impl Approval {
    pub(crate) fn key(agent: &str, call_digest: &str) -> String {
        format!("{}/{call_digest}", digest(&[agent]))
    }

    pub(crate) fn event(&self, decision: Decision, reason: &str) -> Event {
        let event = Event::new(&self.agent, &self.server, &self.tool, decision, reason);
        Event { call: Some(self.id.clone()), ..event }
    }

    /// Brings the question up to date with what its agent has read, or been cleared of, since.
    fn take_in(&mut self, suspicion: Option<&Suspicion>) {
        self.suspicion = suspicion.cloned();
        self.choices.retain(|&choice| choice != Choice::ApproveAndResume);
        if suspicion.is_some() {
            // A grant would be paused at once.
            self.offer = None;
            self.choices.retain(|&choice| choice != Choice::Allow);
            self.choices.push(Choice::ApproveAndResume);
        }
    }
}

impl Ledger {
    /// Every approval that waits for an answer, oldest first, with its agent's present suspicion.
    pub async fn pending(&self) -> Result<Vec<Approval>> {
        let mut approvals: Vec<Approval> = self.list("").await?;
        approvals.retain(|approval| approval.answer.is_none());
        approvals.sort_by_key(|approval| approval.at);
        let suspects = self.suspects().await?;
        for approval in &mut approvals {
            approval.take_in(suspects.iter().find(|it| it.agent == approval.agent));
        }
        Ok(approvals)
    }

    /// Records a person's answer. Returns `false` if it came too late: the first answer wins.
    /// A choice that was not offered counts as `Deny`.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use guardrails_gate::*;
    /// # use serde_json::json;
    /// # let mut tools = Registry::default();
    /// # let send = Tool::sensitive("send", "Sends a mail.", json!({}));
    /// # tools.register(send, |_| async { Untrusted::text("Sent.") })?;
    /// # let gateway = Gateway::new("mail", tools);
    /// use guardrails_gate::ledger::Choice;
    ///
    /// let send = || gateway.invoke(Call::new("send", json!({})), &Unconfirmed);
    /// let Outcome::Pending { approval, .. } = send().await else { panic!() };
    /// assert!(gateway.ledger().answer(&approval, Choice::Approve, "Ann").await?);
    ///
    /// assert!(matches!(send().await, Outcome::Ran(_)));
    /// assert!(matches!(send().await, Outcome::Pending { .. }));
    /// # Ok(()) }
    /// ```
    pub async fn answer(&self, asked: &Approval, choice: Choice, by: &str) -> Result<bool> {
        let choice = if asked.choices.contains(&choice) { choice } else { Choice::Deny };
        loop {
            let mut transaction = self.begin();
            let stored: Option<Approval> = transaction.get(&asked.key).await?;
            let Some(mut approval) = stored.filter(|it| it.id == asked.id && it.answer.is_none())
            else {
                return Ok(false);
            };
            approval.answer = Some(Answer { choice, by: by.into() });
            transaction.set(&asked.key, &approval)?;
            let (decision, what) = match (choice, &asked.offer) {
                (Choice::Deny, _) => (Decision::Denied, "denied".into()),
                (Choice::Allow, Some(offer)) => (Decision::Approved, format!("allowed {offer}")),
                (Choice::Approve | Choice::Allow, _) => {
                    (Decision::Approved, "this call, once".into())
                }
                (Choice::AcceptChanges, _) => (Decision::Approved, "with the changed tools".into()),
                (Choice::ApproveAndResume, _) => {
                    (Decision::Approved, "and resumed the agent".into())
                }
            };
            transaction.record(approval.event(decision, &what).by(by));
            // What the person was shown may be newer than what was stored.
            transaction.apply(asked, choice, by).await?;
            if transaction.commit().await? {
                return Ok(true);
            }
        }
    }

    /// Whether `asked` still waits for an answer.
    pub async fn is_pending(&self, asked: &Approval) -> Result<bool> {
        let stored: Option<Approval> = self.get(&asked.key).await?;
        Ok(stored.is_some_and(|stored| stored.id == asked.id && stored.answer.is_none()))
    }

    /// Returns once `asked` is answered, withdrawn or expired, by this process or any other.
    pub async fn settled(&self, asked: &Approval) -> Result<()> {
        loop {
            tokio::time::sleep(POLL).await;
            if !self.is_pending(asked).await? {
                return Ok(());
            }
        }
    }

    /// Takes back a question, along with any answer that no call has used yet.
    pub(crate) async fn withdraw(&self, asked: &Approval) -> Result<()> {
        self.take(&asked.key, |stored: &Approval| stored.id == asked.id).await.map(drop)
    }

    /// Takes back the questions and unused answers about `tools`, whose definitions have changed.
    pub(crate) async fn withdraw_about(
        &self,
        server_id: &str,
        tools: &HashSet<&str>,
    ) -> Result<()> {
        for approval in self.list::<Approval>("").await? {
            if approval.server_id == server_id && tools.contains(approval.tool.as_str()) {
                self.withdraw(&approval).await?;
            }
        }
        Ok(())
    }

    /// Ends the grants and unused approvals for which `is_void(agent, server, by)` holds.
    pub async fn end_decisions(&self, is_void: impl Fn(&str, &str, &str) -> bool) -> Result<()> {
        const BY: &str = "a change of approvers";
        for grant in self.grants().await? {
            if is_void(&grant.agent, &grant.server, &grant.by) {
                self.revoke(&grant, None, BY).await?;
            }
        }
        for approval in self.list::<Approval>("").await? {
            if let Some(Answer { choice, by }) = &approval.answer
                && *choice != Choice::Deny
                && is_void(&approval.agent, &approval.server, by)
            {
                self.withdraw(&approval).await?;
                self.record(approval.event(Decision::Revoked, "an unused approval").by(BY), true)
                    .await?;
            }
        }
        Ok(())
    }

    /// Stores `draft` and its line in the trail, or returns the question that is already there about
    /// the same call. Returns `None` if the agent has too many waiting.
    pub(crate) async fn ask(&self, draft: Approval, asked: Event) -> Result<Option<Approval>> {
        loop {
            let mut transaction = self.begin();
            if let Some(stored) = transaction.get(&draft.key).await? {
                return Ok(Some(stored));
            }
            let of_agent: Vec<Approval> = self.list(&Approval::key(&draft.agent, "")).await?;
            let waiting = || of_agent.iter().filter(|approval| approval.answer.is_none());
            let bytes: usize = waiting().map(|approval| approval.arguments.len()).sum();
            if waiting().count() >= MAX_PENDING || bytes >= MAX_PENDING_BYTES {
                return Ok(None);
            }
            transaction.set(&draft.key, &draft)?;
            transaction.record(asked.clone());
            if transaction.commit().await? {
                return Ok(Some(draft));
            }
        }
    }
}

impl Transaction<'_> {
    /// Carries out what a choice does beyond the call itself.
    async fn apply(&mut self, approval: &Approval, choice: Choice, by: &str) -> Result<()> {
        if let (Choice::ApproveAndResume, Some(suspicion)) = (choice, &approval.suspicion) {
            self.resume(suspicion, by).await?;
        }
        for concern in &approval.concerns {
            if let (Choice::AcceptChanges | Choice::Allow, Concern::Changed { offers, .. }) =
                (choice, concern)
            {
                let agent = (by == HOST_FORM).then_some(approval.agent.as_str());
                self.accept(agent, &approval.server_id, offers, by).await?;
            }
        }
        if let (Choice::Allow, Some(offer)) = (choice, &approval.offer) {
            let Approval { agent, server, server_id, tool, .. } = approval;
            let grant =
                Grant::for_server(agent, (server, server_id), offer.clone(), GRANT_TIME, by);
            self.grant(&Grant { tool: tool.clone(), ..grant }).await?;
        }
        Ok(())
    }
}
