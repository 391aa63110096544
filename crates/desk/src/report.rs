//! The record of one ticket's triage. It holds no blocked text, so all of it may be shown.

use std::fmt;

use guardrails_gate::{Categories, Screened, Verdict};
use serde::Serialize;

use crate::model::Priority;

/// What happened to a ticket. A part that was not reached is empty.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Triage {
    /// The ticket's id, or a placeholder if the ticket was blocked and its id could be part of the
    /// attack.
    pub ticket_id: String,
    /// The line of the ticket file on which the ticket starts.
    pub line: usize,
    /// The gate whose BLOCK ended the triage.
    pub halted_at: Option<Gate>,
    /// The scan of the id, subject and body.
    pub ticket: Option<Scan>,
    /// The subject, unless the ticket was blocked.
    pub subject: Option<String>,
    /// The ticket's links.
    pub pages: Vec<Page>,
    /// The ids of the articles that the model was given, best match first.
    pub articles: Vec<String>,
    /// The model's priority.
    pub priority: Option<Priority>,
    /// The reply.
    pub draft: Option<Action>,
    /// The escalation and its reason, if the model asked for one.
    pub escalation: Option<Action>,
    /// The error that ended the triage early, if any. A BLOCK is reported in `halted_at` instead.
    pub error: Option<String>,
}

/// The three places at which a BLOCK halts a triage.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    /// The subject and body, before the model reads them.
    Ticket,
    /// The reply, before it is stored or reviewed.
    Draft,
    /// The reason, before the ticket is escalated.
    Escalation,
}

/// The part of a [`Triage`] that has just been filled in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// The ticket was looked up and scanned.
    Lookup,
    /// Its links were followed and the knowledge base searched.
    Research,
    /// It has a priority.
    Triage,
    /// The reply is written and scanned, and not yet stored.
    Draft,
    /// `draft_reply` was called.
    Store,
    /// The model has decided on escalation, and any reason is scanned.
    Review,
    /// `escalate_ticket` was called.
    Escalate,
}

/// The result of scanning a text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Scan {
    /// The verdict.
    pub verdict: Verdict,
    /// Empty for ALLOW.
    pub categories: Categories,
}

impl From<&Screened> for Scan {
    fn from(screened: &Screened) -> Self {
        Self { verdict: screened.verdict(), categories: screened.categories() }
    }
}

impl fmt::Display for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.categories.is_empty() {
            write!(f, "{}", self.verdict)
        } else {
            write!(f, "{} ({})", self.verdict, self.categories)
        }
    }
}

/// A link in a ticket.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Page {
    /// The link.
    pub url: String,
    /// Whether its page was fetched.
    #[serde(flatten)]
    pub status: PageStatus,
}

/// Whether a link's page was fetched.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum PageStatus {
    /// The page was read. Unless it was blocked, the model was given it.
    Fetched(Scan),
    /// Fetching was not switched on.
    Skipped,
    /// The page could not be read, or the ticket had too many links before it.
    Failed {
        /// The reason, for a person to read.
        reason: String,
    },
}

/// A sensitive step: a text that the model wrote, and what was done with it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Action {
    /// Whether the tool ran.
    pub status: ActionStatus,
    /// The scan of the text.
    #[serde(flatten)]
    pub scan: Scan,
    /// The text, unless it was blocked.
    pub text: Option<String>,
}

/// Whether a sensitive tool ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionStatus {
    /// The text was blocked, and the tool was not called.
    Blocked,
    /// The tool is about to be called, or the call failed.
    Proposed,
    /// No one was there to confirm.
    Previewed,
    /// The call was refused.
    Declined,
    /// The tool ran.
    Done,
}
