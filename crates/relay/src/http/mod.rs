//! The Streamable HTTP transport.

pub mod headers;
