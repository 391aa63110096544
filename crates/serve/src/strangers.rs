//! The connections that have not authenticated yet, called strangers here. Past a limit the oldest
//! is closed, so that someone who merely reaches the port cannot lock out the agents.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio_util::sync::CancellationToken;

pub struct Strangers {
    most: usize,
    /// The token that closes each connection, in the order of arrival.
    connections: Mutex<BTreeMap<u64, CancellationToken>>,
}

/// One connection's entry in [`Strangers`], which is removed when this is dropped.
pub struct Stranger {
    among: Arc<Strangers>,
    number: u64,
    /// Fires when the connection must close to make room for a newer one.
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
    /// Notes that the caller has authenticated, so that the connection is never closed to make
    /// room.
    pub fn admit(&self) {
        self.among.connections().remove(&self.number);
    }
}

impl Drop for Stranger {
    fn drop(&mut self) {
        self.admit();
    }
}
