//! How the gate reaches whoever approves a call.

use crate::ledger::{Approval, Choice};

/// Puts a question to a person, or decides it in code.
///
/// The gate also watches the [`Ledger`](crate::Ledger) while it waits, and the first answer wins.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # use guardrails_gate::*;
/// # use serde_json::json;
/// # let mut tools = Registry::default();
/// # let send = Tool::sensitive("send", "Sends a mail.", json!({}));
/// # tools.register(send, |_| async { Untrusted::text("Sent.") })?;
/// # let gateway = Gateway::new("mail", tools);
/// use guardrails_gate::ledger::{Approval, Choice};
///
/// struct Never;
///
/// impl Confirmer for Never {
///     async fn ask(&self, _: &Approval) -> Reply {
///         Reply::Chose { choice: Choice::Deny, by: "the night shift".into() }
///     }
/// }
///
/// let outcome = gateway.invoke(Call::new("send", json!({})), &Never).await;
/// assert!(matches!(outcome, Outcome::Refused(Refusal::Declined)));
/// # Ok(()) }
/// ```
pub trait Confirmer: Sync {
    /// Asks. The future is dropped if the answer comes another way, or the wait ends.
    fn ask(&self, approval: &Approval) -> impl Future<Output = Reply> + Send;

    /// Whether asking reaches anyone. If not, `confirm = "caller"` rests on the flag alone.
    fn can_ask(&self) -> bool {
        true
    }

    /// Where a person can answer this question later, for the result that says its call is pending.
    fn directions(&self, _: &Approval) -> String {
        String::new()
    }
}

/// What came of asking.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
#[non_exhaustive]
pub enum Reply {
    /// A decision.
    Chose {
        /// One of the approval's choices.
        choice: Choice,
        /// Who decided, for the audit trail.
        by: String,
    },
    /// No decision to pass on. Unless the ledger has one, the approval stays pending.
    Later,
    /// The caller no longer wants the call.
    Withdrawn,
}

/// The embedding program confirms this call.
pub struct Confirmed;

impl Confirmer for Confirmed {
    async fn ask(&self, _: &Approval) -> Reply {
        Reply::Chose { choice: Choice::Approve, by: "the embedding program".into() }
    }
}

/// Nobody has confirmed this call. If it needs that, it comes back pending.
pub struct Unconfirmed;

impl Confirmer for Unconfirmed {
    async fn ask(&self, _: &Approval) -> Reply {
        Reply::Later
    }
}
