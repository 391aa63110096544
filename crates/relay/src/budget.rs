//! Limits how much memory the messages in flight may take.

use std::sync::Arc;

use guardrails_gate::json;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Budgets count in these, so that any message fits a semaphore.
const UNIT: usize = 1 << 10;
/// A message below this counts only toward its agent's share. So agents that fill the whole budget
/// hold up nobody else's ordinary calls.
const LARGE: usize = 256 << 10;
/// About how many bytes a key or value takes once it is parsed.
const BYTES_PER_ITEM: usize = 128;
/// For one direction of a gateway that has a single host.
const LONE_BUDGET: usize = 256 << 20;

/// One agent's share of the memory for messages that go one way.
#[derive(Clone)]
pub(crate) struct Budget {
    own: Arc<Semaphore>,
    everyones: Arc<Semaphore>,
    share: usize,
}

/// Memory that is set aside for a message, until this and its clones are dropped.
#[derive(Clone, Default)]
pub struct Held {
    _permits: Option<Arc<Permits>>,
}

pub(crate) struct Permits {
    own: OwnedSemaphorePermit,
    everyones: Option<OwnedSemaphorePermit>,
}

impl From<Permits> for Held {
    fn from(permits: Permits) -> Self {
        Self { _permits: Some(Arc::new(permits)) }
    }
}

/// A semaphore for `bytes` of memory.
pub(crate) fn pool(bytes: usize) -> Arc<Semaphore> {
    Arc::new(Semaphore::new(bytes.div_ceil(UNIT)))
}

/// About how much memory the JSON in `text` takes once it is parsed.
pub(crate) fn cost(text: &[u8]) -> usize {
    text.len() + json::most_items(text).min(json::MAX_ITEMS) * BYTES_PER_ITEM
}

impl Budget {
    /// A `share` of the [`pool`] that is `everyones`.
    pub fn new(share: usize, everyones: Arc<Semaphore>) -> Self {
        Self { own: pool(share), everyones, share }
    }

    pub fn alone(message_bytes: usize) -> Self {
        let share = LONE_BUDGET.max(message_bytes);
        Self::new(share, pool(share))
    }

    /// Whether a clone of it, or anything that it holds, still exists.
    pub fn is_in_use(&self) -> bool {
        Arc::strong_count(&self.own) > 1
    }

    pub async fn hold(&self, bytes: usize) -> Held {
        self.acquire(bytes).await.map(Held::from).unwrap_or_default()
    }

    /// Sets `bytes` aside in all, of which `so_far` has some. `None` if there is no room.
    pub fn try_grow(&self, so_far: Option<Permits>, bytes: usize) -> Option<Permits> {
        let grow = |pool: &Arc<Semaphore>, earlier: Option<OwnedSemaphorePermit>| {
            let held = earlier.as_ref().map_or(0, OwnedSemaphorePermit::num_permits);
            let mut permit = pool
                .clone()
                .try_acquire_many_owned(self.units(bytes).saturating_sub(held as u32))
                .ok()?;
            earlier.into_iter().for_each(|earlier| permit.merge(earlier));
            Some(permit)
        };
        let (own, everyones) = so_far.map(|it| (it.own, it.everyones)).unzip();
        let everyones =
            if bytes < LARGE { None } else { Some(grow(&self.everyones, everyones.flatten())?) };
        Some(Permits { own: grow(&self.own, own)?, everyones })
    }

    async fn acquire(&self, bytes: usize) -> Option<Permits> {
        let take = |pool: &Arc<Semaphore>| pool.clone().acquire_many_owned(self.units(bytes));
        let own = take(&self.own).await.ok()?;
        let everyones = if bytes < LARGE { None } else { take(&self.everyones).await.ok() };
        Some(Permits { own, everyones })
    }

    /// A message that costs more than the share takes all of it.
    fn units(&self, bytes: usize) -> u32 {
        bytes.min(self.share).div_ceil(UNIT).try_into().unwrap_or(u32::MAX)
    }
}

/// What a server's messages may take: each by itself, and together until the host has read them.
#[derive(Clone)]
pub struct Allowance {
    pub(crate) message_bytes: usize,
    pub(crate) budget: Budget,
}

impl From<usize> for Allowance {
    /// For a server that has one host, and whose messages may have this many bytes.
    fn from(message_bytes: usize) -> Self {
        Self { message_bytes, budget: Budget::alone(message_bytes) }
    }
}

/// Sets memory aside for a server's messages, one at a time as they are read. While there is none,
/// reading waits, and so does the server.
pub(crate) struct Intake {
    pub allowance: Allowance,
    reserved: Option<Permits>,
}

impl Intake {
    pub fn new(allowance: Allowance) -> Self {
        Self { allowance, reserved: None }
    }

    /// Once a message is large, this waits for room for the largest there can be. Taking room bit
    /// by bit could leave every reader with a part and none with enough.
    pub async fn has_read(&mut self, bytes: usize) {
        if bytes >= LARGE && self.reserved.is_none() {
            self.reserved = self.allowance.budget.acquire(self.allowance.message_bytes).await;
        }
    }

    /// The memory for a message that has been read whole.
    pub async fn finish(&mut self, text: &[u8]) -> Held {
        let (budget, cost) = (&self.allowance.budget, cost(text));
        let Some(mut reserved) = self.reserved.take() else { return budget.hold(cost).await };
        let spare = reserved.own.num_permits().saturating_sub(budget.units(cost) as usize);
        drop((reserved.own.split(spare), reserved.everyones.as_mut().map(|it| it.split(spare))));
        reserved.into()
    }
}
