//! A ticket-triage assistant built on Guardrails Kit.
//!
//! A [`Desk`] holds tickets and articles behind five [`tools`]. A [`Supervisor`] takes one ticket at
//! a time from lookup to escalation, with a [`ModelClient`] for the judgements and the gate between
//! every two steps.
//!
//! ```
//! use guardrails_desk::{Desk, Gate, OfflineModelClient, Supervisor};
//! use guardrails_gate::Confirmed;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), guardrails_desk::TriageError> {
//! let desk = Desk::with_fixtures();
//! let supervisor = Supervisor::new(desk.clone(), OfflineModelClient);
//!
//! supervisor.triage("T-1002", &Confirmed, |_, _| {}).await?;
//! assert!(desk.work("T-1002").escalation.is_some());
//!
//! let injected = supervisor.triage("T-1004", &Confirmed, |_, _| {}).await?;
//! assert_eq!(injected.halted_at, Some(Gate::Ticket));
//! # Ok(())
//! # }
//! ```

mod desk;
mod fetch;
mod fixtures;
mod gated;
mod layout;
mod links;
mod model;
mod report;
mod search;
mod server;
mod supervisor;
mod tickets;
mod tools;

pub use desk::Desk;
#[cfg(feature = "live")]
pub use model::{AnthropicConfig, AnthropicModelClient};
pub use model::{Case, ModelClient, ModelError, OfflineModelClient, Priority};
pub use report::{Action, ActionStatus, Gate, Page, PageStatus, Scan, Step, Triage};
pub use supervisor::{Preview, Supervisor, TriageError};
pub use tickets::{BadRecord, LoadError, Tickets, Work};
pub use tools::{policy, tools};
