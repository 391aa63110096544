//! When a host last started each of its gateways.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::{DAY, Ledger, Record};
use crate::json::digest;
use crate::store::Result;

/// The last start of one agent's gateway to one server.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Start {
    /// The agent.
    pub agent: String,
    /// The server's name.
    pub server: String,
    /// When.
    pub at: Timestamp,
}

impl Record for Start {
    const KIND: &'static str = "start";

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(365 * DAY)
    }
}

impl Ledger {
    /// Notes that a gateway has started. It does not wait for the disk, which would slow each start.
    pub async fn note_start(&self, agent: &str, server: &str) -> Result<()> {
        let (mut transaction, key) = (self.begin(), digest(&[agent, server]));
        transaction.get::<Start>(&key).await?;
        transaction.set(
            &key,
            &Start { agent: agent.into(), server: server.into(), at: Timestamp::now() },
        )?;
        // If another gateway got there first, its time does as well.
        transaction.commit_unsynced().await.map(drop)
    }

    /// The last start of each gateway that has run in the past year.
    pub async fn starts(&self) -> Result<Vec<Start>> {
        self.list("").await
    }
}
