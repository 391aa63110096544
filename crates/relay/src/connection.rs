//! A server, as every transport presents it to a session.

use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Arrival, Held, ToServer};

/// How many messages may wait in each direction before the sender has to.
pub(crate) const QUEUE: usize = 4;
/// A transport's own notification that it may have missed a change of tools. No host sees it.
pub(crate) const TOOLS_IN_DOUBT: &str = "the tools may have changed";

/// The channels to and from one server, and the task that serves them.
pub struct Connection {
    /// Messages for the server. The ids of requests are numbers that are never reused.
    pub outgoing: mpsc::Sender<ToServer>,
    /// What came of them, in the server's order. It closes when the server is gone.
    pub incoming: mpsc::Receiver<(Arrival, Held)>,
    /// Tells the task to stop the server.
    pub(crate) stop: CancellationToken,
    /// Ends once the server has stopped.
    pub(crate) task: JoinHandle<()>,
}

impl Connection {
    /// Stops the server, and waits until it has stopped.
    pub async fn close(self) {
        self.stop.cancel();
        let _ = self.task.await;
    }
}
