//! What the audit trail learns about one call.

use std::time::Instant;

use super::Gateway;
use super::confirm::Authorization;
use crate::json::random_id;
use crate::ledger::{Decision, Event};
use crate::store::Result;
use crate::{Call, Outcome, without_stalling};

const MAX_ARGUMENT_BYTES: usize = 2048;

impl<T> Gateway<T> {
    /// Records a request that was stopped before [`invoke`](Self::invoke) could see it. `origin` is
    /// its tool or method.
    pub fn record_refusal(&self, origin: &str, reason: &'static str) {
        let event = Event::new(&self.agent, &self.server, origin, Decision::Refused, reason);
        self.ledger.record_later(event);
    }
}

pub struct Trail<'a, T> {
    gateway: &'a Gateway<T>,
    call: &'a Call,
    arrived: Instant,
    event: Event,
}

impl<'a, T: Sync> Trail<'a, T> {
    pub fn start(gateway: &'a Gateway<T>, call: &'a Call) -> Self {
        let event = Event::new(&gateway.agent, &gateway.server, call.tool(), Decision::Started, "");
        Self { gateway, call, arrived: Instant::now(), event }
    }

    /// A call with side effects is on disk before it runs. Any other waits on no write.
    pub async fn admit(&mut self, authorization: &Authorization) -> Result<()> {
        self.event.reason = authorization.reason.into();
        self.event.approver = authorization.approver.clone();
        self.event.call =
            authorization.approval.clone().or_else(|| authorization.has_effects.then(random_id));
        let ledger = &self.gateway.ledger;
        if !authorization.has_effects {
            return ledger.check_backlog();
        }
        ledger.record(Event { arguments: Some(self.arguments()), ..self.now() }, true).await
    }

    pub async fn close(self, outcome: &Outcome) {
        let mut event = self.now();
        match outcome {
            Outcome::Ran(screened) => {
                let is_plain_read = !self.call.is_of_tool() && event.is_routine();
                if is_plain_read && !self.call.route().is_recorded(screened.verdict()) {
                    return;
                }
                event.decision = if is_plain_read { Decision::Screened } else { Decision::Ran };
                event.verdict = Some(screened.verdict());
                event.categories = screened.categories();
            }
            Outcome::Refused(refusal) => {
                event.decision = Decision::Refused;
                event.reason = refusal.reason().into();
            }
            Outcome::Failed(_) if !self.call.is_of_tool() && event.is_routine() => return,
            Outcome::Failed(no_reply) => {
                event.decision = Decision::Failed;
                event.reason = no_reply.to_string();
            }
            // Asking was recorded when it began.
            Outcome::Pending { .. } => return,
        }
        if event.is_routine() {
            self.gateway.ledger.record_later(event);
        } else if let Err(error) = self.gateway.ledger.record(event.clone(), false).await {
            // The call has run, so its result goes out whatever becomes of this line.
            tracing::warn!(%error, "the end of a call is not yet recorded");
            self.gateway.ledger.record_later(event);
        }
    }

    fn now(&self) -> Event {
        let duration_us = self.arrived.elapsed().as_micros().try_into().ok();
        Event { at: jiff::Timestamp::now(), duration_us, ..self.event.clone() }
    }

    fn arguments(&self) -> String {
        let masked =
            || self.gateway.secrets.masked_arguments("", self.call.arguments()).to_string();
        let mut text = without_stalling(self.call.size(), masked);
        let kept = text.floor_char_boundary(MAX_ARGUMENT_BYTES);
        if kept < text.len() {
            text = format!("{}… ({} more bytes)", &text[..kept], text.len() - kept);
        }
        text
    }
}
