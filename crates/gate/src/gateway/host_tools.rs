//! Guards the tools that a host runs itself and reports through hooks, such as its shell.
//!
//! The host does the asking, and its results get no fence, since it edits files by their lines.

use serde_json::Value;

use super::Gateway;
use super::leaks::Arguments;
use super::screen::Read;
use crate::quarantine::{Handling, HostResult, Screening};
use crate::store::Result;
use crate::{Categories, Refusal, Route, Verdict, json};

/// A call of one of the host's own tools.
pub struct HostCall<'a> {
    /// The host's id for the conversation.
    pub conversation: &'a str,
    /// The host's id for this call.
    pub id: &'a str,
    /// The tool's name.
    pub tool: &'a str,
    /// Whether the tool changes or sends anything.
    pub acts: bool,
    /// The arguments that say where the call lands, such as a path, a link or a command.
    pub targets: Value,
    /// Its other arguments.
    pub content: Value,
}

/// What the host should do with a call.
#[derive(Debug)]
#[must_use]
pub enum HostRuling {
    /// Whatever its own rules say.
    Pass,
    /// Ask the person, for these reasons.
    Ask(String),
    /// Refuse it.
    Refuse(Refusal),
}

/// What may be shown of a [`HostResult`].
pub struct ScreenedTexts {
    /// One for each text of the result.
    pub texts: Vec<String>,
    /// The worst verdict on any of them.
    pub verdict: Verdict,
    /// What the scanner found.
    pub categories: Categories,
}

impl<T: Sync> Gateway<T> {
    /// Rules on a call before the host runs it.
    pub async fn judge_host_call(&self, call: &HostCall<'_>) -> Result<HostRuling> {
        if self.names_gateway(&Arguments::of(&call.targets, &Value::Null)).await? {
            self.record_refusal(call.tool, Refusal::NamesGateway.reason());
            return Ok(HostRuling::Refuse(Refusal::NamesGateway));
        }
        if !call.acts {
            return Ok(HostRuling::Pass);
        }
        let alarm =
            self.ledger.ask_in_conversation(&self.agent, call.conversation, call.id).await?;
        let mut strings = [&call.targets, &call.content].into_iter().flat_map(json::strings);
        let placeholder = strings.any(|text| self.ledger.markers.occur_in(text)).then(|| {
            "This call holds a placeholder for withheld or masked text, and may write it over the \
             real text."
                .into()
        });
        let reasons: Vec<String> = alarm.into_iter().chain(placeholder).collect();
        Ok(if reasons.is_empty() { HostRuling::Pass } else { HostRuling::Ask(reasons.join(" ")) })
    }

    /// Notes that a call ran. If the person was asked about it, their conversation stops asking.
    pub async fn host_call_ran(&self, call: &HostCall<'_>) -> Result<()> {
        self.ledger.calm_conversation(&self.agent, call.conversation, call.id).await
    }

    /// Has the calls that act in a conversation ask from now on, with `reason`.
    pub async fn alarm_conversation(&self, conversation: &str, reason: String) -> Result<()> {
        self.ledger.alarm_conversation(&self.agent, conversation, reason).await
    }

    /// Masks and withholds what it must of a call's result, and records what was found.
    pub async fn screen_host_result(
        &self,
        call: &HostCall<'_>,
        result: HostResult,
    ) -> Result<ScreenedTexts> {
        let handling =
            Handling { fence: false, ..Handling::new(Route::ToolResult, &self.server_rules) };
        let read = Read { origin: call.tool, arguments: &Value::Null, checked_links: &[] };
        let source = self.source(call.tool);
        let message = Screening::of_texts(result, &source, handling, self.means());
        let findings = self.inspect(&message).await?;
        if let Some(raised) = self.record(&message, &findings, &read).await? {
            self.alarm_conversation(call.conversation, raised.to_string()).await?;
        }
        let (verdict, categories) = (findings.tally.verdict, findings.tally.categories);
        self.record_read(call.tool, Route::ToolResult, verdict, categories);
        Ok(ScreenedTexts { texts: message.into_texts(findings), verdict, categories })
    }
}
