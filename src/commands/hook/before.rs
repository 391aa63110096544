//! Has a call refused, or the person asked, if there is a reason to.

use guardrails_gate::{HostRuling, Secrets};
use guardrails_hosts::hooks::{Answer, Question};
use guardrails_setup::directions::STOP;
use guardrails_setup::environment;

use super::{Hook, Keeps};

impl Hook {
    pub(super) async fn before(&self) -> Option<Answer> {
        // Its gateway judges it, and a second question would add nothing.
        if self.event.is_wrapped() {
            return None;
        }
        let (reasons, way_out) = match self.ruling().await {
            Ok(HostRuling::Pass) => return None,
            Ok(HostRuling::Refuse(why)) => {
                return Some(Answer::Refuse(format!("Guardrails Kit: {why}")));
            }
            Ok(HostRuling::Ask { reasons, is_only_suspicion: true }) => (
                reasons,
                "to run `mcp-guardrails-kit review` in a terminal, which shows that read and can \
                 resume you",
            ),
            Ok(HostRuling::Ask { reasons, .. }) => (reasons, "why"),
            Err(error) => (
                format!("This call could not be checked: {error:#}."),
                "to run `mcp-guardrails-kit doctor` in a terminal",
            ),
        };
        Some(Answer::Ask(Question {
            to_person: format!(
                "Guardrails Kit: {reasons} Allow it only if it is what you asked for."
            ),
            to_model: format!(
                "Guardrails Kit: this call needs a person. {reasons} {STOP} {way_out}."
            ),
        }))
    }

    async fn ruling(&self) -> anyhow::Result<HostRuling> {
        let arguments = self.event.payload(&self.input)?.arguments;
        let id = self.event.id_if_askable(&arguments);
        let mut gateway = self.gateway(Keeps::Nothing).await?;
        if self.event.sends() {
            gateway = gateway.with_secrets(Secrets::new(environment()));
        }
        let ruling = gateway.judge_host_call(&self.call(id.as_deref(), arguments)).await?;
        gateway.ledger().flush().await?;
        Ok(ruling)
    }
}
