//! What the gate looks for in a call's arguments and masks in its results.

pub mod credentials;
pub mod links;
pub mod own_files;
pub mod secrets;
