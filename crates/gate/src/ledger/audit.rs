//! The audit trail: an append-only list of events.

use jiff::Timestamp;

use super::{Caller, Event, Ledger, Query, Tally};
use crate::store::{Batch, Result};

impl Ledger {
    /// The events that match, oldest first, each with its sequence number.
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
    /// use guardrails_gate::ledger::{Decision, Query};
    ///
    /// let _ = gateway.invoke(Call::new("send", json!({})), &Confirmed).await;
    /// let events = gateway.ledger().events(&Query::default()).await?;
    /// let trail: Vec<_> = events.iter().map(|(_, event)| event.decision).collect();
    /// assert_eq!(trail, [Decision::Asked, Decision::Approved, Decision::Started, Decision::Ran]);
    /// # Ok(()) }
    /// ```
    pub async fn events(&self, query: &Query) -> Result<Vec<(i64, Event)>> {
        self.store.events(query).await
    }

    /// Each agent, server and tool that have had an event together, in order.
    pub async fn callers(&self) -> Result<Vec<Caller>> {
        self.store.callers().await
    }

    /// Counts of the events from the hour that `since` is in.
    pub async fn tallies(&self, since: Timestamp) -> Result<Vec<Tally>> {
        self.store.tallies(since).await
    }

    /// Appends `event` and returns once it is written: with `needs_sync`, to the disk itself.
    pub(crate) async fn record(&self, event: Event, needs_sync: bool) -> Result<()> {
        self.store
            .write(Batch { events: vec![event], needs_sync, ..Batch::default() })
            .await
            .map(drop)
    }

    /// Appends `event` without waiting.
    pub(crate) fn record_later(&self, event: Event) {
        self.store.append_later(event);
    }
}
