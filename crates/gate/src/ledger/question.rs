//! The whole of a question, in the words that a terminal, the console and a roomy form share.

use std::fmt::{self, Write};

use serde::Serialize;

use super::{Approval, Choice, Concern, Provenance, RaisedRead, ShownTarget, Standing, Suspicion};
use crate::visible::shortened;
use crate::{visible, visible_lines};

/// How many links that are reasons to ask are named one by one.
const MAX_REASONS: usize = 20;

impl Approval {
    /// The question as plain text, safe for a terminal. The arguments are never cut. Of changes to
    /// the server's tools it gives a summary, and [`diff`](Self::diff) has the whole.
    pub fn question(&self) -> String {
        // Last, so that a host which cuts a long message cannot cut the warnings.
        format!("{}Arguments:\n{}", self.preamble(), visible_lines(&self.arguments))
    }

    /// The question up to its arguments, for a display that shows its [`fields`](Self::fields).
    pub fn preamble(&self) -> String {
        let (server, tool) = (visible(&self.server), visible(&self.tool));
        let mut text = format!("Guardrails Kit: allow {server}/{tool}?\n");
        for target in &self.targets {
            let _ = writeln!(text, "  {target}");
        }
        let _ = writeln!(text, "\nWhy you are asked:\n- {}", self.reasons().join("\n- "));
        let evidence = self.evidence();
        if !evidence.is_empty() {
            let _ = writeln!(text, "\nEvidence:\n- {}", evidence.join("\n- "));
        }
        text + &format!("\nAgent: {}\n", visible(&self.agent))
    }

    /// Why the call cannot run unasked, a line each, the gravest first.
    pub fn reasons(&self) -> Vec<String> {
        let mut concerns: Vec<_> = self.concerns.iter().collect();
        concerns.sort_by_key(|concern| concern.rank());
        let all_links = concerns.iter().filter(|it| matches!(it, Concern::Link { .. })).count();
        let (mut reasons, mut links) = (Vec::new(), 0);
        for concern in concerns {
            links += usize::from(matches!(concern, Concern::Link { .. }));
            match concern {
                Concern::Link { .. } if links == MAX_REASONS + 1 => {
                    reasons.push(format!(
                        "The same holds for {} more links.",
                        all_links - MAX_REASONS
                    ));
                }
                Concern::Link { .. } if links > MAX_REASONS => {}
                Concern::Changed { summary, .. } => {
                    reasons.push(concern.to_string());
                    reasons.extend_from_slice(summary);
                }
                _ => reasons.push(concern.to_string()),
            }
        }
        reasons
    }

    /// How many of the first [`reasons`](Self::reasons) say that something may be wrong, and so
    /// belong above all else.
    pub fn warning_count(&self) -> usize {
        self.concerns.iter().filter(|it| it.rank() <= Concern::PausedGrant.rank()).count()
    }

    /// What suggests that a stranger is behind the call, a line each.
    pub fn evidence(&self) -> Vec<String> {
        let reads = self.suspicion.iter().flat_map(|suspicion| &suspicion.reads);
        let provenance = self.provenance.iter().map(Provenance::to_string);
        let not_shown = self.suspicion.as_ref().and_then(Suspicion::not_shown);
        provenance.chain(reads.flat_map(RaisedRead::with_passages)).chain(not_shown).collect()
    }

    /// The changes to the server's tools, if this tool is among them.
    pub fn diff(&self) -> Option<&str> {
        self.concerns.iter().find_map(|concern| match concern {
            Concern::Changed { diff, .. } => Some(diff.as_str()),
            _ => None,
        })
    }

    /// What a choice does, in a person's words.
    pub fn describe(&self, choice: Choice) -> String {
        let offer = self.offer.as_ref().map(ToString::to_string).unwrap_or_default();
        match choice {
            Choice::Deny => "Deny".into(),
            Choice::Approve => "Approve this call, once".into(),
            Choice::AcceptChanges => "Approve, and accept the changed tools".into(),
            Choice::Allow if self.diff().is_some() => {
                format!("Accept the changed tools, and allow {offer} (30 days)")
            }
            Choice::Allow => format!("Allow {offer} (30 days)"),
            Choice::ApproveAndResume => match self.suspicion.as_ref().map(|it| it.passages().len())
            {
                None | Some(0) => "Approve, and resume the agent's grants".into(),
                Some(1) => "Approve, dismiss the passage for good, resume".into(),
                Some(many) => format!("Approve, dismiss {many} passages for good, resume"),
            },
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for ShownTarget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", visible(&self.argument), visible(&self.value))?;
        match &self.standing {
            Standing::AlwaysAsks(why) => write!(f, " (always asks: {why})"),
            Standing::New => Ok(()),
            Standing::Allowed => f.write_str(" (already allowed)"),
        }
    }
}

impl fmt::Display for Concern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sensitive => f.write_str("This tool is sensitive: it can change or send things."),
            Self::Unlisted => f.write_str("The server does not list this tool."),
            Self::Changed { .. } => f.write_str("This tool is new or changed since it was pinned."),
            Self::Rule => f.write_str("A rule in the policy asks about these arguments."),
            Self::Link { link, .. } => write!(
                f,
                "A link can carry data out, and this one did not come from a clean result: {}",
                visible(&shortened(link, 300))
            ),
            Self::Credential => f.write_str("The arguments seem to hold a credential."),
            Self::MentionsGateway => f.write_str(
                "The text mentions the gateway's own files or console, which are for people only.",
            ),
            Self::Suspect => f.write_str(
                "The agent has read suspicious text, and this call could carry data out.",
            ),
            Self::PausedGrant => f.write_str(
                "A grant covers this call, but was paused when the agent read suspicious text.",
            ),
        }
    }
}
