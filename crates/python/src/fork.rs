//! Makes `fork` safe. The child gets only the forking thread, so a lock that another thread held
//! would never open, and SQLite forbids carrying a connection across. So a fork waits until no
//! thread is at work, and closes the databases. Both processes open theirs again at the next call.

use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use pyo3::prelude::*;

// These are counters and not a lock, which could itself be held at the moment of the fork.
static BUSY: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

const POLL: Duration = Duration::from_millis(1);

/// Holds off forks while it lives. Its thread must not wait for the interpreter meanwhile.
pub struct Busy(());

impl Busy {
    pub fn start() -> Self {
        loop {
            BUSY.fetch_add(1, SeqCst);
            let busy = Self(());
            if FORKS.load(SeqCst) == 0 {
                return busy;
            }
            drop(busy);
            std::thread::sleep(POLL);
        }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        BUSY.fetch_sub(1, SeqCst);
    }
}

#[pyfunction]
pub fn before_fork() {
    FORKS.fetch_add(1, SeqCst);
    while BUSY.load(SeqCst) > 0 {
        std::thread::sleep(POLL);
    }
    crate::engine::close_all();
}

#[pyfunction]
pub fn after_fork_in_parent() {
    FORKS.fetch_sub(1, SeqCst);
}

#[pyfunction]
pub fn after_fork_in_child() -> PyResult<()> {
    BUSY.store(0, SeqCst);
    FORKS.store(0, SeqCst);
    // Otherwise each child would give its fences and questions the same random marks.
    Ok(rand::rng().reseed().map_err(std::io::Error::other)?)
}
