//! What the gate looks for in a call's arguments, and what it masks.

pub mod credentials;
pub mod decode;
pub mod links;
pub mod local_ports;
pub mod own_files;
pub mod paths;
pub mod secrets;
mod shell;
