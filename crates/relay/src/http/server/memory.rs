//! The memory for messages that all endpoints of a gateway share.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::Semaphore;

use crate::budget::{Budget, pool};
use crate::lock;

/// It takes this many agents to use up the memory for one direction.
const SHARES: usize = 4;

/// The budget for all messages in flight. Half is for requests and half for replies, so that
/// waiting requests cannot keep out the replies that would end them.
pub struct Memory {
    requests: Arc<Semaphore>,
    replies: Arc<Semaphore>,
    share: usize,
    agents: Mutex<HashMap<String, Shares>>,
}

/// One agent's part of each half.
#[derive(Clone)]
pub(super) struct Shares {
    pub requests: Budget,
    pub replies: Budget,
}

impl Memory {
    /// About `bytes` in all, but enough that every share has room for two of the largest messages.
    pub fn new(bytes: usize, message_bytes: usize) -> Self {
        let share = (bytes / 2 / SHARES).max(message_bytes.saturating_mul(2));
        let half = share.saturating_mul(SHARES);
        Self { requests: pool(half), replies: pool(half), share, agents: Mutex::default() }
    }

    pub(super) fn of(&self, agent: &str) -> Shares {
        let mut agents = lock(&self.agents);
        if let Some(shares) = agents.get(agent) {
            return shares.clone();
        }
        agents.retain(|_, shares| shares.requests.is_in_use() || shares.replies.is_in_use());
        let share_of = |half: &Arc<Semaphore>| Budget::new(self.share, half.clone());
        let shares =
            Shares { requests: share_of(&self.requests), replies: share_of(&self.replies) };
        agents.entry(agent.into()).or_insert(shares).clone()
    }
}
