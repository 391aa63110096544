//! MCP on the wire, carrying out the gate's decisions.
//!
//! A session joins one host to one server, in whichever protocol era the host opens with. It works
//! on JSON values and forwards a re-serialisation of what was inspected, never the original bytes,
//! so nothing can be read one way here and another way there.
//!
//! A server is a [`Connection`], from [`stdio::spawn`] or [`http::client::connect`]. Hosts reach it
//! through [`stdio::serve`] or an [`http::server::Endpoint`].
//!
#![doc = include_str!("compile_errors.md")]

mod arrival;
mod budget;
mod connection;
mod dropped;
pub mod http;
mod incoming;
mod lenient;
mod malformed;
mod message;
mod protocol;
pub mod remote;
mod session;
pub mod spans;
pub mod stdio;
mod to_host;
mod to_server;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use arrival::{Address, Arrival, ServerReply};
pub use budget::{Allowance, Held};
pub use connection::Connection;
use incoming::Incoming;
use malformed::Malformed;
use message::{Message, Notification, Request, Response};
use session::Session;
pub use session::{Asking, Notifier, Upstream};
pub use to_host::{HostGone, Outbox, ToHost};
pub use to_server::ToServer;

/// The default limit on the size of one message.
pub const MAX_MESSAGE_BYTES: usize = 32 << 20;

/// A panic in one request's task must not fail every other request.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
