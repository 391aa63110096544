//! Settles a call's concerns by a person's grant or approval.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::time::{Instant, sleep_until};

use super::Gateway;
use super::judge::Concerns;
use super::known_tool::KnownTool;
use crate::guards::links::{self, Link};
use crate::json::{self, digest, digest_value, random_id};
use crate::ledger::{Answer, Approval, Choice, Concern, Grant, Provenance, Scope};
use crate::policy::Reason;
use crate::{Call, Confirmer, Outcome, Refusal, Reply, Tools, store, without_stalling};

/// The most links and addresses of one call whose first appearance is looked up.
const MAX_TRACED: usize = 50;

/// Why a call may run, and the tool that it was judged against.
#[must_use]
pub struct Authorization {
    pub tool: Arc<KnownTool>,
    pub reason: &'static str,
    pub has_effects: bool,
    pub approver: Option<String>,
    /// The id of the approval that it used up.
    pub approval: Option<String>,
    pub checked_links: Vec<Link>,
}

impl<T: Sync> Gateway<T> {
    /// Judges the call, and asks a person if it must. After each wait it judges the call again,
    /// since an answer counts only for the tool that the question showed.
    pub(super) async fn authorize<C: Confirmer>(
        &self,
        call: &Call,
        caller: &C,
    ) -> Result<Authorization, Outcome>
    where
        T: Tools<C>,
    {
        let deadline = Instant::now() + self.approval_wait;
        let mut approved: Option<Approval> = None;
        loop {
            let tool = self.pinned(call).await?;
            let Concerns { open, otherwise, checked_links } =
                self.judge(call, &tool, caller).await?;
            let mut authorization = Authorization {
                tool: tool.clone(),
                reason: otherwise,
                has_effects: tool.has_effects(call),
                approver: None,
                approval: None,
                checked_links,
            };
            approved.take_if(|approval| approval.pin != tool.pin());
            if open.is_empty() && approved.is_none() {
                return Ok(authorization);
            }
            let call_digest = self.call_digest(call);
            if call.continuation().is_some_and(|round| round.take(&call_digest, tool.pin())) {
                return Ok(Authorization {
                    reason: "a later round of an admitted call",
                    ..authorization
                });
            }
            let key = Approval::key(&self.agent, &digest(&[&call_digest, tool.pin()]));
            if approved.is_none() {
                approved = self.take_approval(&key).await?;
            }
            if let Some(Approval { id, answer, .. }) = approved {
                (authorization.approver, authorization.approval) =
                    (answer.map(|it| it.by), Some(id));
                return Ok(Authorization { reason: "approved", ..authorization });
            }
            let mut grants = self.ledger.active_grants(&self.agent).await?;
            grants.retain(|grant| (self.may_decide)(&grant.by));
            let (open, used) = self.without_granted(&open, &grants, call, &tool);
            if let Some(grant) = used.filter(|_| open.is_empty()) {
                self.ledger.take(&key, |_: &Approval| true).await?;
                authorization.has_effects &= grant.scope != Scope::ReadOnly;
                authorization.approver = Some(grant.by.clone());
                return Ok(Authorization { reason: "grant", ..authorization });
            }
            let draft = self.draft(key.clone(), call, &tool, open).await?;
            let approval = self
                .ledger
                .ask(draft)
                .await?
                .ok_or_else(|| Refusal::TooManyPending(self.way_out.clone()))?;
            if approval.answer.is_none() {
                self.wait(approval, caller, deadline).await?;
            }
            approved = self.take_approval(&key).await?;
            if call.is_of_tool() {
                self.tools.refresh(call.tool(), caller).await.map_err(Outcome::Failed)?;
            }
        }
    }

    /// Uses up the answer under `key`. That makes it good for one call, however many race for it.
    async fn take_approval(&self, key: &str) -> Result<Option<Approval>, Refusal> {
        let answered = self.ledger.take(key, |stored: &Approval| stored.answer.is_some()).await?;
        match answered.as_ref().and_then(|approval| approval.answer.as_ref()) {
            Some(Answer { choice: Choice::Deny, .. }) => Err(Refusal::Declined),
            Some(Answer { by, .. }) if (self.may_decide)(by) => Ok(answered),
            _ => Ok(None),
        }
    }

    /// Returns once the approval is no longer pending, or with the outcome that ends the call.
    async fn wait(
        &self,
        approval: Approval,
        caller: &impl Confirmer,
        deadline: Instant,
    ) -> Result<(), Outcome> {
        let reply = tokio::select! {
            biased;
            reply = caller.ask(&approval) => reply,
            settled = self.ledger.settled(&approval) => return Ok(settled?),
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
        // A tool may be named like a method, and must not share its approvals.
        let server = if call.is_of_tool() { &self.server_id } else { &digest(&[&self.server_id]) };
        let arguments = without_stalling(call.size(), || digest_value(call.arguments()));
        digest(&[&self.agent, server, call.tool(), &arguments])
    }

    /// The concerns that no grant covers, and the first grant that covered one.
    fn without_granted<'g>(
        &self,
        concerns: &[Concern],
        grants: &'g [Grant],
        call: &Call,
        tool: &KnownTool,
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
        tool: &KnownTool,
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
            arguments: without_stalling(call.size(), || {
                json::indented(&self.secrets.masked_arguments("", call.arguments()))
            }),
            choices: choices(&concerns, tool, suspicion.is_some()),
            concerns,
            suspicion,
            provenance: self.trace(call, tool).await?,
            answer: None,
        })
    }

    async fn trace(&self, call: &Call, tool: &KnownTool) -> store::Result<Vec<Provenance>> {
        let links = links::in_arguments(call.arguments(), tool.schema());
        let addresses = json::strings(call.arguments()).into_iter().flat_map(links::addresses);
        let addresses = addresses.map(|address| (links::address_key(address), address));
        let mut items: Vec<_> = addresses.chain(links.iter().map(|l| (l.key(), &*l.0))).collect();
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
fn choices(concerns: &[Concern], tool: &KnownTool, is_suspect: bool) -> Vec<Choice> {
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
