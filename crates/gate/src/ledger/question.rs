//! How an approval is put to a person: the same words in a form, a terminal and the console.

use std::fmt::{self, Write};

use serde::Serialize;
use serde_json::{Value, json};

use super::{Approval, Choice, Concern, Provenance, RaisedRead};
use crate::{visible, visible_lines};

impl Approval {
    /// The whole question as plain text, safe for a terminal. Nothing is cut.
    pub fn question(&self) -> String {
        let mut text = format!(
            "Guardrails Kit: allow this call?\n\nServer: {}\nTool: {}\nAgent: {}\n\nWhy you are asked:\n",
            visible(&self.server),
            visible(&self.tool),
            visible(&self.agent),
        );
        for concern in &self.concerns {
            let _ = writeln!(text, "- {concern}");
        }
        let evidence = self.evidence();
        if !evidence.is_empty() {
            let _ = writeln!(text, "\nEvidence:\n- {}", evidence.join("\n- "));
        }
        if let Some(diff) = self.diff() {
            let _ = write!(text, "\nChanges to this server's tools:\n{}", visible_lines(diff));
        }
        // Last, so that a host which cuts a long message cannot cut the warnings.
        let _ = write!(text, "\nArguments:\n{}", visible_lines(&self.arguments));
        text
    }

    /// What suggests that a stranger is behind the call, a line each.
    pub fn evidence(&self) -> Vec<String> {
        let reads = self.suspicion.iter().flat_map(|suspicion| &suspicion.reads);
        let provenance = self.provenance.iter().map(Provenance::to_string);
        provenance.chain(reads.map(RaisedRead::to_string)).collect()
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
        match choice {
            Choice::Approve => "Approve this call, once".into(),
            Choice::Deny => "Deny".into(),
            Choice::ApproveAndResume => {
                "Approve, and treat the flagged reads as harmless: resume paused grants".into()
            }
            Choice::AcceptChanges => "Approve, and accept all of these changes".into(),
            Choice::AllowTool => "Approve, and allow this tool for an hour, with any arguments \
                (unknown links and credentials still ask)"
                .into(),
            Choice::AllowHost => {
                format!("Approve, and allow any link to {} for 30 days", self.hosts().join(", "))
            }
            Choice::MarkReadOnly => {
                "Approve, and mark this tool read-only: it will run unasked, with any arguments"
                    .into()
            }
        }
    }

    /// The `message` and `requestedSchema` of an MCP form.
    ///
    /// The one field is required and has no default, because some hosts accept an empty form
    /// without asking anyone. It uses `enum`, which every revision with forms understands.
    pub fn form(&self) -> Value {
        let titles: Vec<_> = self.choices.iter().map(|&choice| self.describe(choice)).collect();
        let legend: Vec<_> =
            self.choices.iter().zip(&titles).map(|(id, title)| format!("{id}: {title}")).collect();
        let decision = json!({
            "type": "string",
            "title": "Decision",
            "description": legend.join("\n"),
            "enum": self.choices,
            "enumNames": titles,
        });
        json!({
            "message": self.question(),
            "requestedSchema":
                {"type": "object", "properties": {"decision": decision}, "required": ["decision"]},
        })
    }

    pub(super) fn summary(&self) -> String {
        let mut labels: Vec<_> = self.concerns.iter().map(Concern::label).collect();
        labels.dedup();
        labels.join(", ")
    }
}

impl Choice {
    /// Reads a host's answer to [`Approval::form`]. Only an accepted, known value is a choice other
    /// than `Deny`; `cancel` is no answer at all.
    pub fn from_form(answer: &Value) -> Option<Self> {
        let decision = &answer["content"]["decision"];
        match answer["action"].as_str() {
            Some("cancel") => None,
            Some("accept") if decision.is_string() => {
                Some(serde_json::from_value(decision.clone()).unwrap_or(Self::Deny))
            }
            _ => Some(Self::Deny),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Concern {
    fn label(&self) -> &'static str {
        match self {
            Self::Sensitive => "sensitive",
            Self::Unlisted => "unlisted tool",
            Self::Changed { .. } => "new or changed tool",
            Self::Rule => "the policy's ask_when",
            Self::Link { .. } => "unknown link",
            Self::Credential => "credential",
            Self::Suspect => "suspect agent",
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
                visible(link)
            ),
            Self::Credential => f.write_str("The arguments seem to hold a credential."),
            Self::Suspect => f.write_str(
                "The agent has read suspicious text, and this call could carry data out.",
            ),
        }
    }
}
