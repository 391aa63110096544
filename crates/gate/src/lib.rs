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
mod catalogue;
mod confirmer;
mod definition;
mod diff;
mod event;
mod gateway;
mod guards;
pub mod json;
pub mod ledger;
pub mod network;
mod outcome;
pub mod policy;
mod quarantine;
mod query;
mod refusal;
mod registry;
pub mod store;
pub mod surrogates;
pub mod targets;
mod tool;
mod visible;
mod words;
mod work;

pub use call::{Call, Permit};
pub use confirmer::{Confirmed, Confirmer, Reply, Unconfirmed};
pub use diff::unified_diff;
pub use gateway::{
    APPROVAL_WAIT, Admitted, CONSOLE_PATH, Gateway, HostCall, HostRuling, Paused, ScreenedTexts,
    ToolList, ToolListError, WOULD_ASK, WOULD_WITHHOLD,
};
pub use guardrails_scan::{Categories, Category, Verdict};
pub use guards::secrets::{Secrets, is_secret_name};
pub use ledger::Ledger;
pub use outcome::Outcome;
pub use quarantine::{HostResult, Route, RpcError, Screened, Untrusted};
pub use refusal::{Refusal, WayOut};
pub use registry::{Registry, RegistryError};
pub use tool::{NoReply, Tool, Tools};
pub use visible::{plain_name, visible, visible_lines};
pub use work::without_stalling;
