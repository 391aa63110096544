//! The Streamable HTTP transport.

pub mod client;
pub mod headers;
pub mod server;
