//! The connections that have shown no credentials. They are kept few, and the oldest gives way to
//! the newest, so that anyone who can reach the port cannot lock out the agents.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

pub struct Strangers {
    most: usize,
    /// In the order of their arrival, each with the way to end it.
    connections: Mutex<BTreeMap<u64, CancellationToken>>,
}

/// One connection's place among them.
pub struct Stranger {
    among: Arc<Strangers>,
    number: u64,
    /// Fires when it has to give way.
    pub evicted: CancellationToken,
}

impl Strangers {
    pub fn new(most: usize) -> Arc<Self> {
        Arc::new(Self { most, connections: Mutex::default() })
    }

    /// `number` rises with each connection.
    pub fn add(self: &Arc<Self>, number: u64) -> Stranger {
        let (mut connections, evicted) = (self.connections(), CancellationToken::new());
        if connections.len() >= self.most {
            connections.pop_first().inspect(|(_, oldest)| oldest.cancel());
        }
        connections.insert(number, evicted.clone());
        Stranger { among: self.clone(), number, evicted }
    }

    fn connections(&self) -> MutexGuard<'_, BTreeMap<u64, CancellationToken>> {
        self.connections.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Stranger {
    /// Its caller has authenticated, so it no longer gives way.
    pub fn admit(&self) {
        self.among.connections().remove(&self.number);
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.admit();
    }
}
