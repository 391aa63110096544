//! Calls that take several round trips, as in MCP 2026-07-28.
//!
//! The caller gets only a random handle. What it stands for stays in the ledger, which is what
//! binds it to the call, makes it expire and makes it good for one use, on any replica.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Gateway;
use super::known_tool::KnownTool;
use crate::call::{Call, Continuation};
use crate::json::{digest, random_id};
use crate::ledger::{Approval, Record};
use crate::store::Result;

/// What a paused call waits for.
#[derive(Debug)]
pub enum Paused {
    /// A person's answer to this question, if it is still open. It was put this long ago.
    ForApproval(Option<Box<Approval>>, Duration),
    /// Input that the server asked for, with the server's own state if it gave any.
    ForServer(Option<Value>),
}

#[derive(Serialize, Deserialize)]
struct Round {
    call: String,
    waits: Waits,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Waits {
    Approval {
        key: String,
        id: String,
        #[serde(default)]
        since: Timestamp,
    },
    Server {
        state: Option<Value>,
        pin: String,
    },
}

impl Record for Round {
    const KIND: &'static str = "round";
    const PERMITS: bool = true;

    fn lifetime(&self) -> Option<SignedDuration> {
        Some(SignedDuration::from_mins(15))
    }
}

impl<T: Sync> Gateway<T> {
    /// A handle for `call`, which came back pending `approval`.
    pub async fn pause_for_approval(&self, call: &Call, approval: &Approval) -> Result<String> {
        let (key, id) = (approval.key.clone(), approval.id.clone());
        self.pause(call, Waits::Approval { key, id, since: Timestamp::now() }).await
    }

    /// A handle for `call`, which ran as `tool` and asks for input. Its next round needs no new
    /// approval, so only the gate makes such a handle.
    pub(super) async fn pause_for_server(
        &self,
        call: &Call,
        tool: &KnownTool,
        state: Option<Value>,
    ) -> Result<String> {
        self.pause(call, Waits::Server { state, pin: tool.pin().into() }).await
    }

    /// Uses up a handle, and readies `call` for its next `invoke`. `None` if the handle is unknown,
    /// expired, used, or was given for another call.
    pub async fn resume(&self, call: &mut Call, handle: &str) -> Result<Option<Paused>> {
        let this_call = self.call_digest(call);
        let id = digest(&[handle]);
        let Some(round) = self.ledger.take(&id, |round: &Round| round.call == this_call).await?
        else {
            return Ok(None);
        };
        Ok(Some(match round.waits {
            Waits::Approval { key, id, since } => {
                let approval: Option<Approval> = self.ledger.get(&key).await?;
                let approval = approval.filter(|approval| approval.id == id).map(Box::new);
                Paused::ForApproval(approval, Timestamp::now().duration_since(since).unsigned_abs())
            }
            Waits::Server { state, pin } => {
                call.continue_with(Continuation { call: round.call, pin, unused: true.into() });
                Paused::ForServer(state)
            }
        }))
    }

    async fn pause(&self, call: &Call, waits: Waits) -> Result<String> {
        let handle = random_id();
        let mut transaction = self.ledger.begin();
        transaction.set(&digest(&[&handle]), &Round { call: self.call_digest(call), waits })?;
        transaction.commit().await.map(|_| handle)
    }
}
