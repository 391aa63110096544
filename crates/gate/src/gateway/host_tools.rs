//! Guards the tools that a host runs itself and reports through hooks, such as its shell.
//!
//! The host does the asking, and its results get no fence, since it edits files by their lines.

use serde_json::Value;

use super::Gateway;
use super::leaks::Arguments;
use super::observing::WOULD_ASK;
use super::screen::Read;
use crate::ledger::{Decision, Event};
use crate::quarantine::{Handling, HostResult, Screening};
use crate::store::Result;
use crate::{Categories, Refusal, Route, Verdict, json};

const CREDENTIAL: &str = "This call would send a credential to another machine.";
const PLACEHOLDER: &str = "This call holds a placeholder for withheld or masked text, and may write \
    it over the real text.";

/// A call of one of the host's own tools.
pub struct HostCall<'a> {
    /// The host's id for the conversation.
    pub conversation: &'a str,
    /// What tells this call from others, if the host can ask the person about it.
    pub id: Option<&'a str>,
    /// The tool's name.
    pub tool: &'a str,
    /// Whether the tool changes or sends anything.
    pub acts: bool,
    /// Whether its targets go to another machine, as with a fetch or a search.
    pub sends: bool,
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
    /// Ask the person.
    Ask {
        /// Why, in whole sentences.
        reasons: String,
        /// Whether the same call would pass once a person has resumed the agent.
        is_only_suspicion: bool,
    },
    /// Refuse it.
    Refuse(Refusal),
}

/// What may be shown of a [`HostResult`].
pub struct ScreenedTexts {
    /// One for each text of the result.
    pub texts: Vec<String>,
    /// The worst verdict on any of them, or `Allow` if the agent is only observed.
    pub verdict: Verdict,
    /// What the scanner found.
    pub categories: Categories,
    /// Whether a text passes with placeholders for its blocked parts.
    pub has_gaps: bool,
}

impl<T: Sync> Gateway<T> {
    /// Rules on a call before the host runs it.
    pub async fn judge_host_call(&self, call: &HostCall<'_>) -> Result<HostRuling> {
        let targets = Arguments::of(&call.targets, &Value::Null);
        if self.names_gateway(&targets).await? {
            self.ledger.record_later(self.host_event(
                call,
                Decision::Refused,
                Refusal::NamesGateway.reason(),
            ));
            return Ok(HostRuling::Refuse(Refusal::NamesGateway));
        }
        let mut concerns = Vec::new();
        if call.sends && self.holds_credential(&targets).await? {
            concerns.push(("credential", CREDENTIAL.into()));
        }
        let mut strings = targets.texts().into_iter().chain(json::strings(&call.content));
        if call.acts && strings.any(|text| self.ledger.markers.occur_in(text)) {
            concerns.push(("placeholder", PLACEHOLDER.into()));
        }
        let is_only_suspicion = concerns.is_empty();
        if call.acts {
            let alarm = self.ledger.ask_in_conversation(&self.agent, call.conversation, call.id);
            concerns.extend(alarm.await?.map(|reason| ("suspect agent", reason)));
        }
        if concerns.is_empty() {
            return Ok(HostRuling::Pass);
        }
        let (labels, reasons): (Vec<_>, Vec<String>) = concerns.into_iter().unzip();
        let labels = labels.join(", ");
        if self.is_observing().await? {
            self.record_observed(call.tool, &format!("{WOULD_ASK} ({labels})"));
            return Ok(HostRuling::Pass);
        }
        self.ledger.record_later(self.host_event(call, Decision::Asked, &labels));
        Ok(HostRuling::Ask { reasons: reasons.join(" "), is_only_suspicion })
    }

    /// Notes that a call ran. If the person was asked about it, their conversation stops asking.
    pub async fn host_call_ran(&self, call: &HostCall<'_>) -> Result<()> {
        let Some(id) = call.id else { return Ok(()) };
        self.ledger.calm_conversation(&self.agent, call.conversation, id).await
    }

    /// Has the calls that act in a conversation ask from now on, with `reason`.
    pub async fn alarm_conversation(&self, conversation: &str, reason: String) -> Result<()> {
        self.ledger.alarm_conversation(&self.agent, conversation, reason, None).await
    }

    /// Masks and withholds what it must of a call's result, and records what was found.
    pub async fn screen_host_result(
        &self,
        call: &HostCall<'_>,
        result: HostResult,
    ) -> Result<ScreenedTexts> {
        let handling =
            Handling { fence: false, ..Handling::new(Route::ToolResult, &self.server_rules) };
        let read = Read { origin: call.tool, arguments: &call.targets, checked_links: &[] };
        let source = self.source(call.tool);
        let message = Screening::of_texts(result, &source, handling, self.means());
        let findings = self.inspect(&message, &read).await?;
        let (agent, conversation) = (&self.agent, call.conversation);
        if let Some(raised) = self.record(&message, &findings, &read).await?
            && !self.ledger.is_excused(agent, conversation, &raised).await?
        {
            // A host may hand this to the model, so it says where the passage is and quotes nothing.
            let mut reason = raised.with_subject();
            if let Some(first) = raised.passages.first() {
                reason += &format!(" The passage is at line {} of the result.", first.line);
                reason += &self.way_out.sentence("A person can see it and dismiss it for good");
            }
            self.ledger.alarm_conversation(agent, conversation, reason, Some(&raised)).await?;
        }
        let (verdict, categories) = (findings.tally.verdict, findings.tally.categories);
        if verdict != Verdict::Allow {
            let event = self.host_event(call, Decision::Screened, "read");
            self.ledger.record_later(Event { verdict: Some(verdict), categories, ..event });
        }
        let verdict = if findings.is_observed { Verdict::Allow } else { verdict };
        let has_gaps = verdict == Verdict::Block && findings.has_gaps();
        Ok(ScreenedTexts { texts: message.into_texts(findings), verdict, categories, has_gaps })
    }

    fn host_event(&self, call: &HostCall<'_>, decision: Decision, reason: &str) -> Event {
        let event = Event::new(&self.agent, &self.server, call.tool, decision, reason);
        Event { targets: self.host_targets(&call.targets), ..event }
    }
}
