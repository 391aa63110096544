//! The Streamable HTTP transport.

pub mod client;
pub(crate) mod headers;
pub mod server;
