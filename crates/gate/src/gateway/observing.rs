//! Notes what would have happened to an agent that is only observed.

use super::Gateway;
use super::granting::{Coverage, MAX_SHOWN};
use crate::Call;
use crate::ledger::{Concern, Decision, Event, Proposal, RaisedRead};
use crate::store::Result;

/// How the reason of a [`Decision::Observed`] begins if a call would have asked.
pub const WOULD_ASK: &str = "would have asked";
/// The reason of a [`Decision::Observed`] if text would have been withheld.
pub const WOULD_WITHHOLD: &str = "would have withheld text";

impl<T: Sync> Gateway<T> {
    /// Whether this agent is only observed now. Only what would ask or be withheld looks this up.
    pub async fn is_observing(&self) -> Result<bool> {
        Ok(self.may_observe && self.ledger.observing(&self.agent).await?.is_some())
    }

    pub(super) fn record_observed(&self, origin: &str, reason: &str) {
        let event = Event::new(&self.agent, &self.server, origin, Decision::Observed, reason);
        self.ledger.record_later(event);
    }

    /// Records the question that `call` would have raised, and proposes its grant.
    pub(super) async fn note_unasked(&self, call: &Call, mut coverage: Coverage<'_>) -> Result<()> {
        self.record_observed(
            call.tool(),
            &format!("{WOULD_ASK} ({})", Concern::labels(&coverage.open)),
        );
        // Nobody is asked to resume the agent, so one false alarm would end the week's proposals.
        coverage.open.retain(|concern| *concern != Concern::Suspect);
        let Some(allowance) = self.offer(&mut coverage) else { return Ok(()) };
        coverage.targets.truncate(MAX_SHOWN);
        let mut evidence: Vec<_> =
            self.trace(&coverage.targets).await?.iter().map(ToString::to_string).collect();
        let suspicion = self.ledger.suspicion(&self.agent).await?;
        let last_read = suspicion.as_ref().and_then(|it| it.reads.last());
        evidence.extend(last_read.into_iter().flat_map(RaisedRead::with_passages).take(2));
        let (agent, server, server_id) =
            (self.agent.clone(), self.server.clone(), self.server_id.clone());
        self.ledger
            .propose(Proposal { agent, server, server_id, allowance, calls: 1, evidence })
            .await
    }
}
