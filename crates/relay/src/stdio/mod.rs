//! The stdio transport: one JSON message a line, toward a host or a server.

mod child;
mod host;
mod lines;
#[cfg(unix)]
mod watchdog;

pub use child::{Launch, connect, spawn, spawn_logged};
pub use host::{Ended, Streams, serve, standard_streams};
