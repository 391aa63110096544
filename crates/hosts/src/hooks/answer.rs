//! Puts a hook's answer into its host's words.

use serde_json::{Value, json};

use super::HookHost::{self, ClaudeCode, Codex, Copilot, Gemini};
use super::ToolEvent;

/// What a hook has to say about a call.
pub enum Answer {
    /// The host need not ask, since the gateway will.
    HandOver,
    /// The call must not run. The text is for the model.
    Refuse(String),
    /// The call needs a person's approval.
    Ask(Question),
    /// The result does not pass as it is.
    Screened(Screening),
}

/// Why a call needs approval.
pub struct Question {
    /// For a person who can allow it.
    pub to_person: String,
    /// For the model, if the call is refused because nobody can be asked.
    pub to_model: String,
}

/// What becomes of a result.
pub struct Screening {
    /// The result with some of its strings changed.
    pub replacement: Option<Value>,
    /// What the model is told about it.
    pub to_model: String,
    /// What the person is told about it.
    pub to_person: Option<String>,
}

impl HookHost {
    /// Whether a hook can safely have the host ask. Codex would run the call, and Gemini CLI would
    /// offer to run one that the user's own rules deny.
    pub(super) fn can_ask(self) -> bool {
        matches!(self, ClaudeCode | Copilot)
    }
}

impl ToolEvent {
    /// The JSON that gives the host `answer`.
    pub fn reply(&self, answer: Answer) -> Value {
        match answer {
            Answer::HandOver if self.host == Codex => {
                self.specific(json!({ "decision": { "behavior": "allow" } }))
            }
            Answer::HandOver => self.decision("allow", "Guardrails Kit guards this server."),
            Answer::Refuse(reason) => self.decision("deny", &reason),
            Answer::Ask(question) => self.question(question),
            Answer::Screened(screening) => self.screening(screening),
        }
    }

    fn question(&self, Question { to_person, to_model }: Question) -> Value {
        let is_unattended =
            std::env::var_os("CLAUDE_CODE_SESSION_ATTENDED").is_some_and(|it| it == "0");
        match self.host {
            // With nobody to ask, Claude Code refuses the call and gives the model the reason.
            ClaudeCode if is_unattended => {
                self.telling(self.decision("ask", &to_model), Some(to_person))
            }
            ClaudeCode => self.decision("ask", &to_person),
            // Its one reason goes to the person, or to the model if nobody is there.
            Copilot => self.decision("ask", &to_model),
            Codex | Gemini => self.decision("deny", &to_model),
        }
    }

    fn screening(&self, Screening { replacement, to_model, to_person }: Screening) -> Value {
        let text = |result: Value| result.as_str().map_or_else(|| result.to_string(), String::from);
        let reply = match (self.host, replacement) {
            (ClaudeCode, Some(result)) => {
                self.specific(json!({ "updatedToolOutput": result, "additionalContext": to_model }))
            }
            // These two replace a result only by blocking it with a reason.
            (Codex | Gemini, Some(result)) => {
                json!({ "decision": "block", "reason": format!("{to_model}\n\n{}", text(result)) })
            }
            (Copilot, Some(result)) => json!({
                "modifiedResult": { "resultType": "success", "textResultForLlm": text(result) },
                "additionalContext": to_model,
            }),
            (_, None) => self.specific(json!({ "additionalContext": to_model })),
        };
        self.telling(reply, to_person)
    }

    fn decision(&self, decision: &str, reason: &str) -> Value {
        match self.host {
            Gemini => json!({ "decision": decision, "reason": reason }),
            _ => self.specific(
                json!({ "permissionDecision": decision, "permissionDecisionReason": reason }),
            ),
        }
    }

    /// A reply with `fields` where the host looks for those of this kind of event.
    fn specific(&self, mut fields: Value) -> Value {
        if self.host == Copilot {
            return fields;
        }
        fields["hookEventName"] = json!(self.name);
        json!({ "hookSpecificOutput": fields })
    }

    fn telling(&self, mut reply: Value, to_person: Option<String>) -> Value {
        if let Some(message) = to_person.filter(|_| self.host != Copilot) {
            reply["systemMessage"] = message.into();
        }
        reply
    }
}
