//! The Streamable HTTP transport.

pub mod headers;
pub mod server;
