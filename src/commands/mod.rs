//! One module for each subcommand: its arguments and its `run`.

pub mod completions;
pub mod console;
pub mod desk;
pub mod hook;
pub mod install;
pub mod log;
pub mod login;
pub mod logout;
pub mod review;
pub mod scan;
pub mod serve;
pub mod token;
pub mod tools;
pub mod triage;
pub mod uninstall;
pub mod wrap;
