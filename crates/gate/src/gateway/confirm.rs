//! Settles a call's concerns by a person's grant or approval.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::OwnedMutexGuard;
use tokio::time::{Instant, sleep_until};

use super::Gateway;
use super::granting::{Coverage, MAX_SHOWN};
use super::judge::Concerns;
use super::known_tool::KnownTool;
use super::trail::Trail;
use crate::guards::links::Link;
use crate::json::{self, digest, digest_value, random_id};
use crate::ledger::{Answer, Approval, Choice, Concern, Decision, Event, Scope, ShownTarget};
use crate::targets::Target;
use crate::visible::shortened;
use crate::{Call, Confirmer, Outcome, Refusal, Reply, Tools, store, without_stalling};

/// Why a call may run, and the tool that it was judged against.
#[must_use]
pub struct Authorization {
    pub tool: Arc<KnownTool>,
    pub reason: &'static str,
    pub has_effects: bool,
    pub approver: Option<String>,
    pub checked_links: Vec<Link>,
    /// Where it lands, if it acts on a browser's page.
    pub page: Option<Target>,
    /// Keeps a browser on the page that the call was judged for.
    _browser_turn: Option<OwnedMutexGuard<()>>,
}

impl<T: Sync> Gateway<T> {
    /// Judges the call, and asks a person if it must. After each wait it judges the call again,
    /// since an answer counts only for the tool and the page that the question showed.
    pub(super) async fn authorize<C: Confirmer>(
        &self,
        call: &Call,
        caller: &C,
        trail: &mut Trail,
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
            let page = self.page(call, &tool, caller).await;
            let mut authorization = Authorization {
                _browser_turn: page.turn,
                tool: tool.clone(),
                reason: otherwise,
                has_effects: tool.has_effects(call),
                approver: None,
                checked_links,
                page: page.target.clone(),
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
            let key = self.approval_key(&call_digest, &tool, page.target.as_ref());
            approved.take_if(|approval| approval.key != key);
            if approved.is_none() {
                approved = self.take_approval(&key, trail).await?;
            }
            if let Some(Approval { answer, .. }) = approved {
                authorization.approver = answer.map(|it| it.by);
                return Ok(Authorization { reason: "approved", ..authorization });
            }
            let (mut grants, are_paused) = self.ledger.grants_of(&self.agent).await?;
            grants.retain(|grant| (self.may_decide)(&grant.by));
            let cover = |open, grants| {
                without_stalling(call.size(), || {
                    self.coverage(call, &tool, page.target.as_ref(), open, grants)
                })
            };
            let would_be_granted = are_paused && cover(open.clone(), &grants).used.is_some();
            let coverage = cover(open, if are_paused { &[] } else { &grants });
            if let Some(grant) = coverage.used.filter(|_| coverage.open.is_empty()) {
                self.ledger.take(&key, |_: &Approval| true).await?;
                authorization.has_effects &= grant.scope != Scope::ReadOnly;
                authorization.approver = Some(grant.by.clone());
                return Ok(Authorization { reason: "grant", ..authorization });
            }
            if self.is_observing().await? {
                self.note_unasked(call, coverage).await?;
                return Ok(Authorization { reason: "only observing", ..authorization });
            }
            drop(authorization);
            let mut draft = self.draft(key.clone(), call, &tool, coverage).await?;
            draft.concerns.extend(would_be_granted.then_some(Concern::PausedGrant));
            let asked = Event {
                targets: self.traced_targets(call, &tool, page.target.as_ref()).await?,
                arguments: Some(self.recorded_arguments(call)),
                ..draft.event(Decision::Asked, &Concern::labels(&draft.concerns))
            };
            let approval = self
                .ledger
                .ask(draft, asked)
                .await?
                .ok_or_else(|| Refusal::TooManyPending(self.way_out.clone()))?;
            trail.follow(&approval.id);
            if approval.answer.is_none() {
                self.wait(approval, caller, deadline).await?;
            }
            approved = self.take_approval(&key, trail).await?;
            if call.is_of_tool() {
                self.tools.refresh(call.tool(), caller).await.map_err(Outcome::Failed)?;
            }
        }
    }

    /// Stands for all that a question shows: the call, its tool's definition and a browser's page.
    pub(super) fn approval_key(
        &self,
        call_digest: &str,
        tool: &KnownTool,
        page: Option<&Target>,
    ) -> String {
        let mut shown = vec![call_digest, tool.pin()];
        shown.extend(page.map(|page| page.written.as_str()));
        Approval::key(&self.agent, &digest(&shown))
    }

    /// Uses up the answer under `key`. That makes it good for one call, however many race for it.
    async fn take_approval(
        &self,
        key: &str,
        trail: &mut Trail,
    ) -> Result<Option<Approval>, Refusal> {
        let answered = self.ledger.take(key, |stored: &Approval| stored.answer.is_some()).await?;
        answered.iter().for_each(|approval| trail.follow(&approval.id));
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
                let directions = caller.directions(&approval);
                return Err(Outcome::Pending { approval: Box::new(approval.clone()), directions });
            }
            Reply::Later => {}
        }
        Ok(())
    }

    pub(super) fn call_digest(&self, call: &Call) -> String {
        // A tool may be named like a method, and must not share its approvals.
        let server =
            if call.is_of_tool() { &self.command_id } else { &digest(&[&self.command_id]) };
        let arguments = without_stalling(call.size(), || digest_value(call.arguments()));
        digest(&[&self.agent, server, call.tool(), &arguments])
    }

    async fn draft(
        &self,
        key: String,
        call: &Call,
        tool: &KnownTool,
        mut coverage: Coverage<'_>,
    ) -> store::Result<Approval> {
        let suspicion = self.ledger.suspicion(&self.agent).await?;
        // A suspect agent may have been told to ask for this grant.
        let offer = self.offer(&mut coverage).filter(|_| suspicion.is_none());
        let Coverage { open: mut concerns, mut targets, .. } = coverage;
        for concern in &mut concerns {
            if let Concern::Link { link, .. } = concern {
                *link = self.secrets.masked(link);
            }
        }
        let choices = [
            (Choice::Deny, true),
            (Choice::Approve, true),
            (
                Choice::AcceptChanges,
                concerns.iter().any(|it| matches!(it, Concern::Changed { .. })),
            ),
            (Choice::Allow, offer.is_some()),
            (Choice::ApproveAndResume, suspicion.is_some()),
        ];
        targets.truncate(MAX_SHOWN);
        let provenance = self.trace(&targets).await?;
        let shown = targets.iter().map(|(target, standing)| ShownTarget {
            argument: shortened(&self.secrets.masked(&target.argument), 64).into(),
            value: target.shown(&self.secrets),
            standing: standing.clone(),
        });
        Ok(Approval {
            id: random_id(),
            key,
            at: Timestamp::now(),
            agent: self.agent.clone(),
            server: self.server.clone(),
            server_id: self.server_id.clone(),
            tool: self.secrets.masked(call.tool()),
            pin: tool.pin().into(),
            targets: without_stalling(call.size(), || shown.collect()),
            offer,
            arguments: without_stalling(call.size(), || {
                json::indented(&self.secrets.masked_arguments("", call.arguments()))
            }),
            choices: choices
                .into_iter()
                .filter_map(|(it, offered)| offered.then_some(it))
                .collect(),
            concerns,
            suspicion,
            provenance,
            answer: None,
        })
    }
}
