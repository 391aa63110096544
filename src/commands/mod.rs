//! One module for each subcommand: its arguments and its `run`.

pub mod completions;
