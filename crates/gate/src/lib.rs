//! Permission tiers, confirmation and quarantine for an agent's tools.
//!
//! Register each tool as read-only or sensitive, and call it through [`Gateway::invoke`]:
//!
//! ```text
//! Call -> pin -> tier and policy -> confirm -> audit -> Permit -> tool
//! Screened <- fence <- scan <- Untrusted <----------------------- tool
//! ```
//!
//! A tool runs only by consuming a [`Permit`], which only the gate can make. What it returns is
//! [`Untrusted`], which cannot be read until the gate has turned it into [`Screened`].
//!
//! ```
#![doc = include_str!("../examples/notes.rs")]
//! ```
//!
#![doc = include_str!("compile_errors.md")]

mod call;
mod confirmer;
mod definition;
mod diff;
mod gateway;
mod guards;
mod json;
pub mod ledger;
mod outcome;
pub mod policy;
mod quarantine;
mod refusal;
mod registry;
pub mod store;
pub mod surrogates;
mod tool;
mod visible;

pub use call::{Call, Permit};
pub use confirmer::{Confirmed, Confirmer, Reply, Unconfirmed};
pub use diff::unified_diff;
pub use gateway::{
    APPROVAL_WAIT, CONSOLE_PATH, Gateway, HostCall, HostRuling, Listing, Paused, ScreenedTexts,
};
pub use guardrails_scan::{Categories, Category, Verdict};
pub use guards::secrets::{Secrets, is_secret_name};
pub use ledger::Ledger;
pub use outcome::Outcome;
pub use quarantine::{HostResult, Route, Screened, Untrusted};
pub use refusal::Refusal;
pub use registry::{Registry, RegistryError};
pub use tool::{NoReply, Tool, Tools};
pub use visible::{visible, visible_lines};
