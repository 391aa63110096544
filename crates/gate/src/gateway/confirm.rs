//! Settles a call's concerns by a person's grant or approval.

use std::pin::pin;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until, timeout};

use super::Gateway;
use super::catalog::Entry;
use super::judge::Concerns;
use crate::guards::links;
use crate::json::{self, digest, digest_value, random_id};
use crate::ledger::{Answer, Approval, Choice, Concern, Grant, Provenance, Scope};
use crate::policy::Reason;
use crate::{Call, Confirmer, Outcome, Refusal, Reply, store};

/// The most links and addresses of one call whose first appearance is looked up.
const MAX_TRACED: usize = 50;
/// An answer is stored just before its grant, which the agent's next call should find.
const ANSWERER_FINISHES: Duration = Duration::from_millis(150);

/// Why a call may run.
#[must_use]
pub struct Leave {
    pub reason: &'static str,
    pub has_effects: bool,
    pub approver: Option<String>,
    /// The id of the approval that it used up.
    pub approval: Option<String>,
}

impl<T: Sync> Gateway<T> {
    pub(super) async fn confirm(
        &self,
        call: &Call,
        tool: &Entry,
        concerns: Concerns,
        caller: &impl Confirmer,
    ) -> Result<Leave, Outcome> {
        let has_effects = tool.has_effects();
        let leave = |reason| Leave { reason, has_effects, approver: None, approval: None };
        if concerns.open.is_empty() {
            return Ok(leave(concerns.otherwise));
        }
        let call_digest = self.call_digest(call);
        if call.continuation().is_some_and(|round| round.take(&call_digest, tool.pin())) {
            return Ok(leave("a later round of an admitted call"));
        }
        let key = Approval::key(&self.agent, &digest(&[&call_digest, tool.pin()]));
        let deadline = Instant::now() + self.approval_wait;
        loop {
            // Taking the answer is what makes it good for one call, however many race for it.
            let answered = self.ledger.take(&key, |stored: &Approval| stored.answer.is_some());
            if let Some(Approval { id, answer: Some(Answer { choice, by }), .. }) = answered.await?
            {
                if choice == Choice::Deny {
                    return Err(Refusal::Declined.into());
                }
                return Ok(Leave { approver: Some(by), approval: Some(id), ..leave("approved") });
            }
            let grants = self.ledger.active_grants(&self.agent).await?;
            let (open, used) = self.without_granted(&concerns.open, &grants, call, tool);
            if let Some(grant) = used.filter(|_| open.is_empty()) {
                self.ledger.take(&key, |_: &Approval| true).await?;
                let has_effects = has_effects && grant.scope != Scope::ReadOnly;
                return Ok(Leave {
                    has_effects,
                    approver: Some(grant.by.clone()),
                    ..leave("grant")
                });
            }
            let draft = self.draft(key.clone(), call, tool, open).await?;
            let approval = self.ledger.ask(draft).await?.ok_or(Refusal::TooManyPending)?;
            if approval.answer.is_none() {
                self.wait(approval, caller, deadline).await?;
            }
        }
    }

    /// Returns once the approval is no longer pending, or with the outcome that ends the call.
    async fn wait(
        &self,
        approval: Approval,
        caller: &impl Confirmer,
        deadline: Instant,
    ) -> Result<(), Outcome> {
        let mut asking = pin!(caller.ask(&approval));
        let reply = tokio::select! {
            biased;
            reply = &mut asking => reply,
            settled = self.ledger.settled(&approval) => {
                let _ = timeout(ANSWERER_FINISHES, asking).await;
                return Ok(settled?);
            }
            () = sleep_until(deadline) => Reply::Later,
        };
        match reply {
            Reply::Chose { choice, by } => drop(self.ledger.answer(&approval, choice, &by).await?),
            Reply::Withdrawn => {
                self.ledger.withdraw(&approval).await?;
                return Err(Refusal::Withdrawn.into());
            }
            Reply::Later if self.ledger.is_pending(&approval).await? => {
                let (approval, directions) = (Box::new(approval.clone()), caller.directions());
                return Err(Outcome::Pending { approval, directions });
            }
            Reply::Later => {}
        }
        Ok(())
    }

    pub(super) fn call_digest(&self, call: &Call) -> String {
        digest(&[&self.agent, &self.server_id, call.tool(), &digest_value(call.arguments())])
    }

    /// The concerns that no grant covers, and the first grant that covered one.
    fn without_granted<'g>(
        &self,
        concerns: &[Concern],
        grants: &'g [Grant],
        call: &Call,
        tool: &Entry,
    ) -> (Vec<Concern>, Option<&'g Grant>) {
        let covers = |grant: &Grant, concern: &Concern| match (&grant.scope, concern) {
            (Scope::Tool | Scope::ReadOnly, Concern::Sensitive) => {
                (&grant.server_id, grant.tool.as_str(), grant.pin.as_str())
                    == (&self.server_id, call.tool(), tool.pin())
            }
            (Scope::Host(granted), Concern::Link { host, .. }) => host.as_ref() == Some(granted),
            _ => false,
        };
        let (mut open, mut used) = (Vec::new(), None);
        for concern in concerns {
            match grants.iter().find(|grant| covers(grant, concern)) {
                Some(grant) => used = used.or(Some(grant)),
                None => open.push(concern.clone()),
            }
        }
        (open, used)
    }

    async fn draft(
        &self,
        key: String,
        call: &Call,
        tool: &Entry,
        concerns: Vec<Concern>,
    ) -> store::Result<Approval> {
        let suspicion = self.ledger.suspicion(&self.agent).await?;
        Ok(Approval {
            id: random_id(),
            key,
            at: Timestamp::now(),
            agent: self.agent.clone(),
            server: self.server.clone(),
            server_id: self.server_id.clone(),
            tool: self.secrets.masked(call.tool()),
            pin: tool.pin().into(),
            arguments: format!("{:#}", self.masked_arguments(call)),
            choices: choices(&concerns, tool, suspicion.is_some()),
            concerns,
            suspicion,
            provenance: self.trace(call, tool).await?,
            answer: None,
        })
    }

    async fn trace(&self, call: &Call, tool: &Entry) -> store::Result<Vec<Provenance>> {
        let links = links::in_arguments(call.arguments(), &tool.definition["inputSchema"]);
        let addresses = json::strings(call.arguments()).into_iter().flat_map(links::addresses);
        let addresses = addresses.map(|address| (links::address_key(address), address));
        let mut items: Vec<_> = addresses.chain(links.iter().map(|l| (l.key(), l.0))).collect();
        items.sort_unstable();
        items.dedup_by(|a, b| a.0 == b.0);
        let mut traced = Vec::new();
        if !items.is_empty() {
            self.ledger.flush().await?;
        }
        for (key, shown) in items.into_iter().take(MAX_TRACED) {
            traced.extend(
                self.ledger.provenance(&self.agent, &key, &self.secrets.masked(shown)).await?,
            );
        }
        Ok(traced)
    }
}

/// Offers only what would spare the person this question next time.
fn choices(concerns: &[Concern], tool: &Entry, is_suspect: bool) -> Vec<Choice> {
    let any = |test: fn(&Concern) -> bool| concerns.iter().any(test);
    let changed = any(|concern| matches!(concern, Concern::Changed { .. }));
    // A grant made now would be paused at once, or lapse with the pin.
    let may_grant = !is_suspect && !changed && !any(|concern| *concern == Concern::Unlisted);
    let grants_tool = may_grant && any(|concern| *concern == Concern::Sensitive);
    let has_host = any(|concern| matches!(concern, Concern::Link { host: Some(_), .. }));
    let offered = [
        (Choice::Approve, true),
        (Choice::Deny, true),
        (Choice::ApproveAndResume, is_suspect),
        (Choice::AcceptChanges, changed),
        (Choice::AllowTool, grants_tool),
        (Choice::AllowHost, may_grant && has_host),
        (Choice::MarkReadOnly, grants_tool && tool.rules.ruling.reason == Reason::Unannotated),
    ];
    offered.into_iter().filter_map(|(choice, is_offered)| is_offered.then_some(choice)).collect()
}
