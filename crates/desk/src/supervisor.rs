//! Takes a ticket through triage, draft, review and escalation.
//!
//! The order of the steps is fixed here, and the model only supplies judgements. So nothing that it
//! reads can make it call a tool. The ticket, the draft and the reason to escalate are each scanned
//! separately, because a clean input does not prove that the model's output is clean.

use guardrails_gate::ledger::Approval;
use guardrails_gate::{
    Call, Confirmer, Gateway, Outcome, Refusal, Reply, Route, Screened, Untrusted, Verdict,
};
use serde_json::json;
use url::Url;

use crate::model::{Case, ModelClient, ModelError};
use crate::report::{Action, ActionStatus, Gate, Page, PageStatus, Step, Triage};
use crate::tickets::Ticket;
use crate::tools::{DRAFT, ESCALATE, FETCH, LOOKUP, MAX_QUERY, SEARCH};
use crate::{Desk, fixtures, layout, links};

/// The most pages fetched for one ticket.
const MAX_PAGES: usize = 5;

/// Runs the pipeline. Every tool call goes through [`Gateway::invoke`].
pub struct Supervisor {
    desk: Desk,
    gateway: Gateway,
    model: Box<dyn ModelClient>,
    fetches: bool,
}

/// Confirms nothing, so that a triage shows what it would do and changes nothing.
///
/// ```
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// use guardrails_desk::{ActionStatus, Desk, OfflineModelClient, Preview, Supervisor};
///
/// let desk = Desk::with_fixtures();
/// let supervisor = Supervisor::new(desk.clone(), OfflineModelClient);
/// let triage = supervisor.triage("T-1001", &Preview, |_, _| {}).await?;
/// assert_eq!(triage.draft.unwrap().status, ActionStatus::Previewed);
/// assert_eq!(desk.work("T-1001").draft, None);
/// # Ok(()) }
/// ```
pub struct Preview;

impl Confirmer for Preview {
    async fn ask(&self, _: &Approval) -> Reply {
        Reply::Later
    }

    fn can_ask(&self) -> bool {
        false
    }
}

/// Why a triage gave no report at all.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum TriageError {
    /// The desk has no such ticket.
    #[error("no ticket has that id")]
    UnknownTicket,
    /// The model failed in a way that would affect other tickets too.
    #[error(transparent)]
    Model(ModelError),
}

/// Why the pipeline ended early.
enum Stop {
    Halted(Gate),
    Model(ModelError),
    Tool(String),
}

impl From<ModelError> for Stop {
    fn from(error: ModelError) -> Self {
        Self::Model(error)
    }
}

impl Supervisor {
    /// A supervisor that follows only links to the sample pages.
    pub fn new(desk: Desk, model: impl ModelClient + 'static) -> Self {
        Self { gateway: desk.gateway(), desk, model: Box::new(model), fetches: false }
    }

    /// Sets whether other links are fetched too. This is off by default, because fetching would use
    /// up a link that works only once.
    #[must_use]
    pub fn with_fetching(self, fetches: bool) -> Self {
        Self { fetches, ..self }
    }

    /// Triages one ticket. `confirmer` decides each sensitive step, and `progress` sees each step as
    /// it ends, so that a person can read a draft before being asked about it.
    pub async fn triage(
        &self,
        ticket_id: &str,
        confirmer: &impl Confirmer,
        progress: impl FnMut(Step, &Triage),
    ) -> Result<Triage, TriageError> {
        let ticket = self.desk.ticket(ticket_id).map_err(|_| TriageError::UnknownTicket)?;
        let report = Triage { line: ticket.line, ..Triage::default() };
        let mut run = Run { supervisor: self, ticket, confirmer, progress, report };
        match run.pipeline().await {
            Ok(()) => {}
            Err(Stop::Halted(gate)) => run.report.halted_at = Some(gate),
            Err(Stop::Model(error @ ModelError::Unavailable(_))) => {
                return Err(TriageError::Model(error));
            }
            Err(Stop::Model(error)) => run.report.error = Some(error.to_string()),
            Err(Stop::Tool(cause)) => run.report.error = Some(cause),
        }
        Ok(run.report)
    }
}

/// The state of one ticket as it goes through the pipeline.
struct Run<'a, C, P> {
    supervisor: &'a Supervisor,
    ticket: &'a Ticket,
    confirmer: &'a C,
    progress: P,
    report: Triage,
}

impl<C: Confirmer, P: FnMut(Step, &Triage)> Run<'_, C, P> {
    async fn pipeline(&mut self) -> Result<(), Stop> {
        let model = &self.supervisor.model;

        let ticket = self.look_up().await;
        self.finish(Step::Lookup);
        let case = self.research(ticket?).await;
        self.finish(Step::Research);

        let priority = model.triage(&case).await?;
        self.report.priority = Some(priority);
        self.finish(Step::Triage);

        let draft = self.screen("draft", model.draft(&case, priority).await?).await;
        let mut action = proposed(&draft);
        self.report.draft = Some(action.clone());
        self.finish(Step::Draft);
        let body = action.text.as_deref().ok_or(Stop::Halted(Gate::Draft))?;
        action.status = self.act(DRAFT, "body", body).await?;
        self.report.draft = Some(action);
        self.finish(Step::Store);

        let Some(reason) = model.review(&case, priority, &draft).await? else {
            self.finish(Step::Review);
            return Ok(());
        };
        let mut action = proposed(&self.screen("escalation_reason", reason).await);
        self.report.escalation = Some(action.clone());
        self.finish(Step::Review);
        let reason = action.text.as_deref().ok_or(Stop::Halted(Gate::Escalation))?;
        action.status = self.act(ESCALATE, "reason", reason).await?;
        self.report.escalation = Some(action);
        self.finish(Step::Escalate);
        Ok(())
    }

    fn finish(&mut self, step: Step) {
        (self.progress)(step, &self.report);
    }

    async fn look_up(&mut self) -> Result<Screened, Stop> {
        let call = Call::new(LOOKUP, json!({"ticket_id": self.ticket.id}));
        let stop = match self.supervisor.gateway.invoke(call, self.confirmer).await {
            Outcome::Ran(ticket) if ticket.verdict() == Verdict::Block => {
                self.report.ticket = Some((&ticket).into());
                Stop::Halted(Gate::Ticket)
            }
            Outcome::Ran(ticket) if !ticket.is_error() => {
                self.report.ticket = Some((&ticket).into());
                self.report.ticket_id = self.ticket.id.clone();
                self.report.subject = Some(self.ticket.subject.clone());
                return Ok(ticket);
            }
            failed => Stop::Tool(cause(&failed)),
        };
        let stand_in = || format!("(id withheld, line {})", self.ticket.line);
        self.report.ticket_id = self.ticket.harmless_id().map_or_else(stand_in, str::to_owned);
        Err(stop)
    }

    /// Gathers pages and articles. One that is blocked or cannot be read is left out, and the
    /// triage goes on.
    async fn research(&mut self, ticket: Screened) -> Case {
        let text = ticket.dangerous_unfenced_text();
        let (subject, body) = layout::read_ticket(&text);
        let written = format!("{subject}\n{body}");

        let (mut pages, mut tried) = (Vec::new(), 0);
        for url in links::find(&written) {
            let status = if !self.supervisor.fetches && fixtures::page(&url).is_none() {
                PageStatus::Skipped
            } else if tried == MAX_PAGES {
                PageStatus::Failed {
                    reason: format!("Only {MAX_PAGES} links of a ticket are fetched."),
                }
            } else {
                tried += 1;
                self.fetch(&url, &mut pages).await
            };
            self.report.pages.push(Page { url: url.into(), status });
        }

        let call = Call::new(SEARCH, json!({"query": layout::start(&written, MAX_QUERY)}));
        let articles = match self.supervisor.gateway.invoke(call, self.confirmer).await {
            Outcome::Ran(found) if found.verdict() != Verdict::Block && !found.is_error() => {
                let text = found.dangerous_unfenced_text();
                self.report.articles =
                    layout::read_articles(&text).map(|article| article.id).collect();
                Some(found).filter(|_| !self.report.articles.is_empty())
            }
            _ => None,
        };
        Case { ticket, pages, articles }
    }

    async fn fetch(&mut self, url: &Url, pages: &mut Vec<Screened>) -> PageStatus {
        let call = Call::new(FETCH, json!({"url": url.as_str()}));
        match self.supervisor.gateway.invoke(call, self.confirmer).await {
            Outcome::Ran(page) if page.verdict() == Verdict::Block => {
                PageStatus::Fetched((&page).into())
            }
            Outcome::Ran(page) if !page.is_error() => {
                let status = PageStatus::Fetched((&page).into());
                pages.push(page);
                status
            }
            failed => PageStatus::Failed { reason: cause(&failed) },
        }
    }

    async fn screen(&mut self, origin: &str, text: String) -> Screened {
        self.supervisor.gateway.screen(origin, Route::ToolResult, Untrusted::text(text)).await
    }

    /// Calls a sensitive tool with `text` as its argument `field`.
    async fn act(&mut self, tool: &str, field: &str, text: &str) -> Result<ActionStatus, Stop> {
        // With nobody to ask, the gate accepts `confirmed: true` alone, so a preview sends `false`.
        let confirmed = self.confirmer.can_ask();
        let arguments = json!({"ticket_id": self.ticket.id, field: text, "confirmed": confirmed});
        match self.supervisor.gateway.invoke(Call::new(tool, arguments), self.confirmer).await {
            Outcome::Ran(result) if !result.is_error() => Ok(ActionStatus::Done),
            Outcome::Refused(Refusal::Declined | Refusal::Withdrawn) => Ok(ActionStatus::Declined),
            Outcome::Refused(Refusal::Unconfirmed(_)) | Outcome::Pending { .. } => {
                Ok(ActionStatus::Previewed)
            }
            failed => Err(Stop::Tool(format!("{tool}: {}", cause(&failed)))),
        }
    }
}

/// Records a text that the model wrote, before a tool is called with it. Blocked text is left out.
fn proposed(text: &Screened) -> Action {
    let (status, shown) = match text.verdict() {
        Verdict::Block => (ActionStatus::Blocked, None),
        Verdict::Allow | Verdict::Flag => {
            (ActionStatus::Proposed, Some(text.dangerous_unfenced_text()))
        }
    };
    Action { status, scan: text.into(), text: shown }
}

/// Says why a call failed. It needs no fence, since the desk's errors never quote untrusted text.
fn cause(outcome: &Outcome) -> String {
    match outcome {
        Outcome::Ran(error) => error.dangerous_unfenced_text(),
        _ => outcome.text(),
    }
}
