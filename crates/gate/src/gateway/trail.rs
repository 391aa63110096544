//! What the audit trail learns about one call.

use std::time::Instant;

use super::Gateway;
use super::confirm::Authorization;
use crate::json::random_id;
use crate::ledger::{Decision, Event};
use crate::store::Result;
use crate::{Call, Outcome, Refusal};

impl<T: Sync> Gateway<T> {
    /// Records a request that was stopped before [`invoke`](Self::invoke) could see it. `origin` is
    /// its tool or method.
    pub fn record_refusal(&self, origin: &str, reason: &'static str) {
        let event = Event::new(&self.agent, &self.server, origin, Decision::Refused, reason);
        self.ledger.record_later(event);
    }
}

pub struct Trail {
    arrived: Instant,
    event: Event,
}

impl Trail {
    pub fn start<T>(gateway: &Gateway<T>, call: &Call) -> Self {
        let event = Event::new(&gateway.agent, &gateway.server, call.tool(), Decision::Started, "");
        Self { arrived: Instant::now(), event }
    }

    /// Makes whatever becomes of the call a step of the question with this id.
    pub fn follow(&mut self, approval: &str) {
        self.event.call = Some(approval.into());
    }

    /// A call with side effects is on disk before it runs. Any other waits on no write.
    pub async fn admit<T: Sync>(
        &mut self,
        gateway: &Gateway<T>,
        call: &Call,
        authorization: &Authorization,
    ) -> Result<()> {
        let Authorization { tool, page, has_effects, .. } = authorization;
        let event = &mut self.event;
        event.reason = authorization.reason.into();
        event.approver = authorization.approver.clone();
        event.call = event.call.take().or_else(|| has_effects.then(random_id));
        if *has_effects {
            event.targets = gateway.traced_targets(call, tool, page.as_ref()).await?;
            let arguments = Some(gateway.recorded_arguments(call));
            gateway.ledger.record(Event { arguments, ..self.now() }, true).await?;
        } else {
            gateway.ledger.check_backlog()?;
            event.targets = gateway.plain_targets(call);
        }
        Ok(())
    }

    pub async fn close<T: Sync>(self, gateway: &Gateway<T>, call: &Call, outcome: &Outcome) {
        let mut event = self.now();
        // A completion comes with each key press.
        let names_something = !event.targets.is_empty() && call.tool() != "completion/complete";
        match outcome {
            Outcome::Ran(screened) => {
                let is_plain_read = !call.is_of_tool() && event.is_routine();
                if is_plain_read
                    && !names_something
                    && !call.route().is_recorded(screened.verdict())
                {
                    return;
                }
                event.decision = if is_plain_read { Decision::Screened } else { Decision::Ran };
                event.verdict = Some(screened.verdict());
                event.categories = screened.categories();
            }
            Outcome::Refused(refusal) => {
                event.decision = Decision::Refused;
                event.reason = refusal.reason().into();
                // While the store is down, lines pile up in memory.
                if *refusal != Refusal::StoreUnavailable {
                    event.targets = gateway.plain_targets(call);
                    event.arguments =
                        event.call.is_none().then(|| gateway.recorded_arguments(call));
                }
            }
            Outcome::Failed(_) if !call.is_of_tool() && event.is_routine() && !names_something => {
                return;
            }
            Outcome::Failed(no_reply) => {
                event.decision = Decision::Failed;
                event.reason = no_reply.to_string();
            }
            // Asking was recorded when it began.
            Outcome::Pending { .. } => return,
        }
        if event.is_routine() {
            gateway.ledger.record_later(event);
        } else if let Err(error) = gateway.ledger.record(event.clone(), false).await {
            // The call has run, so its result goes out whatever becomes of this line.
            tracing::warn!(%error, "the end of a call is not yet recorded");
            gateway.ledger.record_later(event);
        }
    }

    fn now(&self) -> Event {
        let duration_us = self.arrived.elapsed().as_micros().try_into().ok();
        Event { at: jiff::Timestamp::now(), duration_us, ..self.event.clone() }
    }
}
