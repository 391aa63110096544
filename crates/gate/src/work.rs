//! Keeps one large message from holding up everybody else's.

use tokio::runtime::{Handle, RuntimeFlavor};

/// Work on this many bytes takes about a millisecond.
const LARGE: usize = 128 << 10;

/// Does `work` on a message of about `bytes`. If that is large and the runtime has a pool of
/// threads, another of them takes over this one's tasks meanwhile.
pub fn without_stalling<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    let has_pool =
        || Handle::try_current().is_ok_and(|it| it.runtime_flavor() == RuntimeFlavor::MultiThread);
    if bytes >= LARGE && has_pool() { tokio::task::block_in_place(work) } else { work() }
}
