//! Puts the gate's question to a person: in the host's form if it has them, else outside the host.

use std::sync::Arc;
use std::time::{Duration, Instant};

use guardrails_gate::ledger::{Approval, FormAnswer, FormRoom};
use guardrails_gate::{Confirmer, Reply};
use tokio::sync::{oneshot, watch};
use tokio_util::sync::CancellationToken;

use super::Session;
use super::exchange::Exchange;
use super::requests::Awaited;
use crate::protocol::{self, META_CAPABILITIES};
use crate::{Outbox, ToHost};

/// How often a call checks that a console is still on screen, where no browser can be opened.
const WATCH_POLL: Duration = Duration::from_secs(1);

/// How a session reaches a person.
#[derive(Clone, Default)]
pub struct Asking {
    /// Never use the host's forms. One host declares them and shows nothing.
    pub avoid_forms: bool,
    /// For when no form is used.
    pub notifier: Option<Arc<dyn Notifier>>,
    /// Says where a person can answer outside the host, for the result of a call that is pending.
    pub directions: Option<fn(&Approval) -> String>,
    /// Comes before that when a form went unanswered.
    pub unanswered_form: String,
}

/// Tells a person about a question that the host cannot show.
pub trait Notifier: Send + Sync {
    /// Brings `approval` to a person's notice, as by opening a page. It must not block.
    fn notify(&self, approval: &Approval);

    /// Opens the page for `approval` at once, since the person asked for it.
    fn show(&self, approval: &Approval);

    /// Whether a page can be opened, as far as is known.
    fn has_browser(&self) -> watch::Receiver<bool>;
}

impl Asking {
    /// Returns whether there is a console to show `approval` in.
    pub(super) fn show(&self, approval: &Approval) -> bool {
        self.notifier.as_ref().inspect(|notifier| notifier.show(approval)).is_some()
    }

    fn has_browser(&self) -> bool {
        self.notifier.as_ref().is_some_and(|notifier| *notifier.has_browser().borrow())
    }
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
        let avoids_forms = self.session.asking.avoid_forms || self.is_in_console;
        if has_forms && !avoids_forms { form } else { AskVia::Outside }
    }

    pub fn form_room(&self) -> FormRoom {
        FormRoom { rows: self.form_rows(), has_console: self.session.asking.has_browser() }
    }

    /// Waits for an answer from the console or `review`, unless it is clear that nobody will see
    /// the question.
    async fn wait_outside(&self) {
        let ledger = self.session.gateway.ledger();
        if let Some(notifier) = &self.session.asking.notifier {
            let _ = notifier.has_browser().wait_for(|has_browser| !has_browser).await;
            while let Ok(Some(_)) = ledger.last_watched().await {
                tokio::time::sleep(WATCH_POLL).await;
            }
        } else if ledger.is_shared() {
            std::future::pending().await
        }
    }
}

impl Confirmer for Exchange {
    async fn ask(&self, approval: &Approval) -> Reply {
        let Exchange { session, outbox, cancel, .. } = self;
        self.end_host_turn();
        let asked = async {
            match self.ask_via() {
                AskVia::NextRound => {}
                AskVia::Request => {
                    let form = show_form(
                        session.clone(),
                        approval.clone(),
                        self.form_room(),
                        outbox.clone(),
                    );
                    // A task of its own, because the form outlives this call's wait.
                    if tokio::spawn(form).await.is_ok_and(|is_in_console| is_in_console) {
                        self.wait_outside().await;
                    }
                }
                AskVia::Outside => {
                    session.asking.notifier.iter().for_each(|notifier| notifier.notify(approval));
                    self.wait_outside().await;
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

    /// What was done to reach a person, and what the model should do now.
    fn directions(&self, approval: &Approval) -> String {
        let asking = &self.session.asking;
        let done = match self.ask_via() {
            AskVia::Request | AskVia::NextRound => &asking.unanswered_form,
            AskVia::Outside if asking.notifier.is_none() => "",
            AskVia::Outside if asking.has_browser() => {
                "A page was opened in the user's browser, where they can answer."
            }
            AskVia::Outside => "No browser could be opened to ask in.",
        };
        let next = asking.directions.map(|directions| directions(approval)).unwrap_or_default();
        format!("{done} {next}").trim().into()
    }
}

/// Shows a form and records its answer, however late. It is taken down when the approval is settled
/// another way, or when a repeated call shows it afresh. Returns whether the person went on to the
/// console.
async fn show_form(
    session: Arc<Session>,
    approval: Approval,
    room: FormRoom,
    outbox: Outbox,
) -> bool {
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
    let _ = outbox.send(ToHost::form(id, &approval, room)).await;
    let (ledger, shown) = (session.gateway.ledger(), Instant::now());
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
    match answer {
        Some(Ok(answer)) => match ledger.answer_form(&approval, &answer, shown.elapsed()).await {
            Ok(answer) => return answer == FormAnswer::Show && session.asking.show(&approval),
            Err(error) => tracing::error!(%error, "cannot record the answer to a form"),
        },
        // The host failed to show it, and the approval stays pending.
        Some(Err(_)) => {}
        None => {
            let outbox = later_outbox.filter(|_| outbox.is_closed()).unwrap_or(outbox);
            let _ = outbox.send(ToHost::form_withdrawn(id)).await;
        }
    }
    false
}
