//! One module for each subcommand: its arguments and its `run`.

pub mod completions;
pub mod install;
pub mod triage;
pub mod uninstall;
