//! Why a call did not run, in words for the model: the cause, then what to do next.

use crate::Categories;
use crate::guards::links::MAX_LINKS;
use crate::ledger::MAX_PENDING;
use crate::store::StoreError;

/// How a person reviews what the gate holds back, such as "with `tool review`". The embedding
/// program says, and by default there is no way.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct WayOut(pub(crate) Option<String>);

impl WayOut {
    /// A sentence that begins with `start`, after a space; or nothing if there is no way out.
    pub(crate) fn sentence(&self, start: &str) -> String {
        self.0.as_ref().map_or_else(String::new, |how| format!(" {start} {how}."))
    }
}

/// A call that did not run. No variant holds untrusted text.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum Refusal {
    /// No such tool is registered.
    #[error("This call did not run: there is no such tool. The tool list has the valid names.")]
    UnknownTool,
    /// The arguments do not fit the tool's schema.
    #[error("This call did not run: {0}. It can be repeated with corrected arguments.")]
    InvalidArguments(String),
    /// The policy denies the tool.
    #[error("This call did not run: the gateway's policy denies this tool.")]
    DeniedTool,
    /// A `deny_when` rule matched.
    #[error("This call did not run: the gateway's policy denies these arguments.")]
    DeniedArguments,
    /// A `deny_when` rule could not be evaluated.
    #[error(
        "This call did not run: a deny rule in the gateway's policy could not be evaluated on \
         these arguments. The policy's owner can test for optional arguments with has()."
    )]
    UndecidedRule,
    /// The tool's definition was raised by the scanner and nobody has accepted it.
    #[error(
        "This call did not run: the tool's definition looks poisoned ({found}).{}",
        .way_out.sentence("A person can inspect and accept it")
    )]
    Poisoned {
        /// What the scanner found.
        found: Categories,
        /// Where a person can accept it.
        way_out: WayOut,
    },
    /// A person said no to the tool's definition.
    #[error("This call did not run: a person declined the tool's present definition.")]
    DeclinedTool,
    /// The server lists two different tools under this name.
    #[error("This call did not run: the server lists two different tools under this name.")]
    Ambiguous,
    /// `confirm = "caller"`, and the call lacks `confirmed: true`.
    #[error(
        "Nothing was done, because this call is not confirmed. It would run {0}. If the user \
         agrees, it can be repeated with confirmed set to true."
    )]
    Unconfirmed(String),
    /// A person said no.
    #[error("This call did not run: a person denied it. It should not be repeated unasked.")]
    Declined,
    /// The caller gave up.
    #[error("This call did not run: it was cancelled.")]
    Withdrawn,
    /// A request that comes with each key press would have needed a question.
    #[error("No suggestions were fetched: the text could carry data to a stranger.")]
    NotWorthAsking,
    /// Too many approvals are waiting.
    #[error(
        "This call did not run: {MAX_PENDING} approvals, or 64 MiB of them, are already waiting.{}",
        .0.sentence("A person can clear them")
    )]
    TooManyPending(WayOut),
    /// The arguments hold too many links.
    #[error("This call did not run: it holds over {MAX_LINKS} links. It can be repeated in parts.")]
    TooManyLinks,
    /// The arguments hold a marker or placeholder that the gateway issued.
    #[error(
        "This call did not run: its arguments hold a fence marker or placeholder from the \
         gateway, which is not part of the real data and would be written over it. A fence \
         marker can be left out. Leaving out a placeholder would lose the text that it stands for, \
         so such a file needs edits of its other parts only."
    )]
    HoldsMarker,
    /// The arguments name the gateway's state, policy or console.
    #[error(
        "This call did not run: it names the gateway's own state folder, policy file or console, \
         which are for people only."
    )]
    NamesGateway,
    /// The state could not be read or written, so the gate fails closed.
    #[error(
        "This call did not run: the gateway could not read or write its records. Its log has the \
         cause, and the call can be repeated once that is fixed."
    )]
    StoreUnavailable,
}

impl Refusal {
    /// A few words for the audit trail.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::UnknownTool => "no such tool",
            Self::InvalidArguments(_) => "invalid arguments",
            Self::DeniedTool => "the policy denies the tool",
            Self::DeniedArguments => "the policy's deny_when matched",
            Self::UndecidedRule => "the policy's deny_when could not be evaluated",
            Self::Poisoned { .. } => "poisoned definition",
            Self::DeclinedTool => "declined definition",
            Self::Ambiguous => "two tools under one name",
            Self::Unconfirmed(_) => "no confirmed flag",
            Self::Declined => "denied by a person",
            Self::Withdrawn => "cancelled",
            Self::NotWorthAsking => "a completion that could leak",
            Self::TooManyLinks => "too many links",
            Self::TooManyPending(_) => "too many approvals waiting",
            Self::HoldsMarker => "arguments hold a marker or placeholder",
            Self::NamesGateway => "names the gateway's own files or console",
            Self::StoreUnavailable => "store unavailable",
        }
    }
}

impl From<StoreError> for Refusal {
    /// The cause goes to the log: it can name paths and hosts that the model should not learn.
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "failing closed");
        Self::StoreUnavailable
    }
}
