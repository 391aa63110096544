//! The three judgements that the Supervisor asks of a model.

#[cfg(feature = "live")]
mod anthropic;
mod offline;

use std::fmt;

use async_trait::async_trait;
use guardrails_gate::Screened;
use serde::{Deserialize, Serialize};

#[cfg(feature = "live")]
pub use anthropic::{AnthropicConfig, AnthropicModelClient};
pub use offline::OfflineModelClient;

/// Reads a case and writes about it. It has no tools, and all that it writes is scanned.
#[async_trait]
pub trait ModelClient: Send + Sync {
    /// How soon the ticket needs attention.
    async fn triage(&self, case: &Case) -> Result<Priority, ModelError>;

    /// A reply to the customer.
    async fn draft(&self, case: &Case, priority: Priority) -> Result<String, ModelError>;

    /// The reason to escalate the ticket, or `None` if `draft` is enough.
    async fn review(
        &self,
        case: &Case,
        priority: Priority,
        draft: &Screened,
    ) -> Result<Option<String>, ModelError>;
}

/// All that a model is told about a ticket. None of it was blocked.
///
/// [`Screened::text`] gives each part in its fence, which is the form for a language model.
#[non_exhaustive]
pub struct Case {
    /// The ticket.
    pub ticket: Screened,
    /// The pages that it links to.
    pub pages: Vec<Screened>,
    /// The knowledge base's best matches, or `None` if the search gave no usable result.
    pub articles: Option<Screened>,
}

/// How soon a ticket needs attention, in rising order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Priority {
    /// It can wait.
    Low,
    /// An ordinary question.
    Normal,
    /// The customer is stuck or has lost money.
    High,
    /// An outage, a security incident or lost data.
    Urgent,
}

impl fmt::Display for Priority {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Low => "low",
            Self::Normal => "normal",
            Self::High => "high",
            Self::Urgent => "urgent",
        })
    }
}

/// Why a model gave no answer. The message must not quote the model, whose words are unscanned.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ModelError {
    /// Other tickets would fail too: a bad key, say, or a service that is down.
    #[error("the model is unavailable: {0}")]
    Unavailable(String),
    /// The answer about this ticket cannot be used; other tickets may fare better.
    #[error("the model gave no usable answer: {0}")]
    Unusable(String),
}
