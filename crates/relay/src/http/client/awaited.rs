//! The requests that wait for a reply. A server may send one on any of its streams.

use std::collections::HashMap;

use guardrails_gate::NoReply;
use tokio::sync::oneshot;

use super::MAX_UNDER_WAY;
use crate::Held;
use crate::message::RpcResult;

/// A reply with the memory that it holds, or why it cannot be read.
pub type Outcome = Result<(RpcResult, Held), NoReply>;

/// A cancelled request stays here for a while. Its late reply is then recognised, and is not
/// mistaken for another request's reply with a wrong id.
#[derive(Default)]
pub struct Awaited(HashMap<u64, oneshot::Sender<Outcome>>);

/// One request's wait for its reply.
pub struct Wait {
    pub id: u64,
    pub outcome: oneshot::Receiver<Outcome>,
}

impl Awaited {
    /// Call this before the request is posted, since the reply may overtake the POST's response.
    pub fn add(&mut self, id: u64) -> Wait {
        if self.0.len() >= 2 * MAX_UNDER_WAY {
            self.0.retain(|_, waiter| !waiter.is_closed());
        }
        let (waiter, outcome) = oneshot::channel();
        self.0.insert(id, waiter);
        Wait { id, outcome }
    }

    pub fn contains(&self, id: u64) -> bool {
        self.0.contains_key(&id)
    }

    pub fn take(&mut self, id: Option<u64>) -> Option<oneshot::Sender<Outcome>> {
        self.0.remove(&id?)
    }
}
