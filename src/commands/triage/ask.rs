//! Asks the person at the terminal before a sensitive step.

use std::io::{self, Write};

use guardrails_gate::ledger::{Approval, Choice};
use guardrails_gate::{Confirmer, Reply};

pub struct Terminal {
    /// Whether the person has just read the text in question among the steps.
    pub steps_are_shown: bool,
}

impl Confirmer for Terminal {
    /// Blocks the thread, which has nothing else to do, so the gate's time limit never cuts a person off.
    async fn ask(&self, approval: &Approval) -> Reply {
        let question = match approval.tool.as_str() {
            "draft_reply" if self.steps_are_shown => "  Store this draft?".into(),
            "escalate_ticket" if self.steps_are_shown => "  Escalate this ticket?".into(),
            _ => format!("\n{}\n\nAllow it?", approval.question()),
        };
        let mut answer = String::new();
        let asked = write!(io::stderr(), "{question} [y/N] ")
            .and_then(|()| io::stdin().read_line(&mut answer));
        let agreed = asked.is_ok() && matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
        Reply::Chose {
            choice: if agreed { Choice::Approve } else { Choice::Deny },
            by: "the terminal".into(),
        }
    }
}
