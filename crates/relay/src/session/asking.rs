//! Puts the gate's question to a person: in the host's form if it has them, else outside the host.

use std::sync::Arc;

use guardrails_gate::ledger::{Approval, Choice, HOST_FORM};
use guardrails_gate::{Confirmer, Reply};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::Session;
use super::exchange::Exchange;
use super::requests::Awaited;
use crate::protocol::{self, META_CAPABILITIES};
use crate::{Outbox, ToHost};

/// How a session reaches a person.
#[derive(Clone, Default)]
pub struct Asking {
    /// Never use the host's forms. One host declares them and shows nothing.
    pub avoid_forms: bool,
    /// For when no form is used.
    pub notifier: Option<Arc<dyn Notifier>>,
    /// Where a person can answer outside the host, for the result of a call that is pending.
    pub directions: String,
    /// Added to that when a form went unanswered.
    pub unanswered_form: String,
}

/// Tells a person about a question that the host cannot show.
pub trait Notifier: Send + Sync {
    /// Brings `approval` to a person's notice, as by opening a page. It must not block.
    fn notify(&self, approval: &Approval);

    /// What was done to that end, for the result of a call that is pending.
    fn directions(&self) -> &str;
}

/// The way that one call's question takes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AskVia {
    /// Legacy era: a request to the host, while the call waits.
    Request,
    /// Modern era: the call ends with the form, and the host repeats it with the answer.
    NextRound,
    /// In the console, or with `review`.
    Outside,
}

impl Exchange {
    pub fn ask_via(&self) -> AskVia {
        let params = &self.request.params;
        let (form, has_forms) = if protocol::is_modern(params) {
            let has_rounds =
                matches!(&*self.request.method, "tools/call" | "prompts/get" | "resources/read");
            (
                AskVia::NextRound,
                has_rounds && protocol::offers_forms(&params["_meta"][META_CAPABILITIES]),
            )
        } else {
            (AskVia::Request, self.session.requests().offers_forms)
        };
        if has_forms && !self.session.asking.avoid_forms { form } else { AskVia::Outside }
    }
}

impl Confirmer for Exchange {
    async fn ask(&self, approval: &Approval) -> Reply {
        let Exchange { session, outbox, cancel, .. } = self;
        self.end_host_turn();
        let asked = async {
            match (self.ask_via(), &session.asking.notifier) {
                (AskVia::NextRound, _) => {}
                // A task of its own, because the form outlives this call's wait.
                (AskVia::Request, _) => {
                    let _ =
                        tokio::spawn(show_form(session.clone(), approval.clone(), outbox.clone()))
                            .await;
                }
                (AskVia::Outside, None) if !session.gateway.ledger().is_shared() => {}
                (AskVia::Outside, notifier) => {
                    notifier.iter().for_each(|notifier| notifier.notify(approval));
                    std::future::pending::<()>().await;
                }
            }
        };
        tokio::select! {
            biased;
            () = cancel.token.cancelled() => Reply::Withdrawn,
            () = session.draining.cancelled() => Reply::Later,
            () = asked => Reply::Later,
        }
    }

    fn can_ask(&self) -> bool {
        self.ask_via() != AskVia::Outside || self.session.asking.avoid_forms
    }

    fn directions(&self) -> String {
        let Asking { notifier, directions, unanswered_form, .. } = &self.session.asking;
        match self.ask_via() {
            AskVia::Outside => {
                let done = notifier.as_ref().map_or("", |notifier| notifier.directions());
                format!("{done} {directions}").trim().into()
            }
            AskVia::Request | AskVia::NextRound => {
                format!("{directions} {unanswered_form}").trim().into()
            }
        }
    }
}

/// Shows a form and records its answer, however late. It is taken down when the approval is settled
/// another way, or when a repeated call shows it afresh.
async fn show_form(session: Arc<Session>, approval: Approval, outbox: Outbox) {
    let (answered, answer) = oneshot::channel();
    let replaced = Arc::new(CancellationToken::new());
    let id = {
        let mut requests = session.requests();
        if let Some(earlier) = requests.forms.insert(approval.id.clone(), replaced.clone()) {
            earlier.cancel();
        }
        let id = requests.next_id();
        requests.awaited_from_host.insert(id, Awaited::ByGateway(answered));
        id
    };
    let _ = outbox.send(ToHost::form(id, &approval)).await;
    let ledger = session.gateway.ledger();
    let answer = tokio::select! {
        biased;
        answer = answer => answer.ok(),
        () = replaced.cancelled() => None,
        () = session.draining.cancelled() => None,
        _ = ledger.settled(&approval) => None,
    };
    let later_outbox = {
        let mut requests = session.requests();
        requests.awaited_from_host.remove(&id);
        requests.forms.retain(|_, form| !Arc::ptr_eq(form, &replaced));
        requests.outbox(None, true)
    };
    match answer.map(|reply| reply.ok().as_ref().and_then(Choice::from_form)) {
        Some(Some(choice)) => {
            if let Err(error) = ledger.answer(&approval, choice, HOST_FORM).await {
                tracing::error!(%error, "cannot record the answer to a form");
            }
        }
        // Dismissed, or the host failed to show it: the approval stays pending.
        Some(None) => {}
        None => {
            let outbox = later_outbox.filter(|_| outbox.is_closed()).unwrap_or(outbox);
            let _ = outbox.send(ToHost::form_withdrawn(id)).await;
        }
    }
}
