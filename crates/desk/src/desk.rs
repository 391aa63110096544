//! The desk's data and what its five tools do to it. Nothing here asks or scans: that is the gate's job.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use serde_json::Value;
use url::Url;

use crate::fetch::{FetchError, Fetcher, html};
use crate::search::KnowledgeBase;
use crate::tickets::{LoadError, Ticket, Tickets, Work};
use crate::tools::{DRAFT, ESCALATE, FETCH, LOOKUP, SEARCH};
use crate::{fixtures, layout, links};

/// How many ids are offered to a caller who named an unknown ticket.
const IDS_OFFERED: usize = 20;

/// Why a tool did nothing, worded for the model that called it.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("The desk has no such tool. The tool list has the valid names.")]
    UnknownTool,
    #[error("`{0}` must be text that is not blank. The call can be repeated with it filled in.")]
    Blank(&'static str),
    #[error(
        "No ticket has that id, which must match exactly. The desk holds {count}, such as: {ids}."
    )]
    UnknownTicket { count: usize, ids: String },
    #[error(
        "No ticket links to that URL, so it was not fetched. The link must be given exactly as a ticket has it."
    )]
    NotLinked,
    #[error("The page was not fetched: {0}. The customer can be asked for its text instead.")]
    Fetch(#[from] FetchError),
}

/// A support desk, all in memory. Clones share it.
#[derive(Clone)]
pub struct Desk(Arc<State>);

struct State {
    tickets: Tickets,
    work: Mutex<HashMap<String, Work>>,
    fetcher: Fetcher,
    // Both are built on first use, to keep start-up short.
    articles: OnceLock<KnowledgeBase>,
    links: OnceLock<HashSet<Url>>,
}

impl Desk {
    /// A desk with the given tickets and the sample articles.
    pub fn new(tickets: Tickets) -> Self {
        Self(Arc::new(State {
            tickets,
            work: Mutex::default(),
            fetcher: Fetcher::new(),
            articles: OnceLock::new(),
            links: OnceLock::new(),
        }))
    }

    /// A desk with the sample tickets and articles.
    pub fn with_fixtures() -> Self {
        Self::new(fixtures::tickets())
    }

    /// A desk with the tickets in `file`, or with the samples if there is none.
    pub fn open(file: Option<&Path>) -> Result<Self, LoadError> {
        file.map_or_else(|| Ok(Self::with_fixtures()), |file| Tickets::load(file).map(Self::new))
    }

    /// Every ticket's id, in order. These are unscanned, so show a person `Triage::ticket_id`
    /// instead.
    pub fn ticket_ids(&self) -> impl Iterator<Item = &str> {
        self.0.tickets.all().iter().map(|ticket| ticket.id.as_str())
    }

    /// Whether a ticket has this id.
    pub fn has_ticket(&self, id: &str) -> bool {
        self.0.tickets.get(id).is_some()
    }

    /// What the sensitive tools have done about a ticket.
    pub fn work(&self, ticket_id: &str) -> Work {
        self.all_work().get(ticket_id.trim()).cloned().unwrap_or_default()
    }

    pub(crate) async fn run(&self, tool: &str, arguments: &Value) -> Result<String, ToolError> {
        let text = |name| {
            let value = arguments.get(name).and_then(Value::as_str);
            value.filter(|text| !text.trim().is_empty()).ok_or(ToolError::Blank(name))
        };
        match tool {
            SEARCH => Ok(self.search(text("query")?)),
            LOOKUP => {
                let ticket = self.ticket(text("ticket_id")?)?;
                Ok(layout::ticket(ticket, &self.work(&ticket.id)))
            }
            FETCH => self.fetch(text("url")?).await,
            DRAFT => Ok(self.draft(self.ticket(text("ticket_id")?)?, text("body")?).into()),
            ESCALATE => Ok(self.escalate(self.ticket(text("ticket_id")?)?, text("reason")?).into()),
            _ => Err(ToolError::UnknownTool),
        }
    }

    pub(crate) fn ticket(&self, id: &str) -> Result<&Ticket, ToolError> {
        self.0.tickets.get(id).ok_or_else(|| {
            let all = self.0.tickets.all();
            let ids: Vec<_> =
                all.iter().take(IDS_OFFERED).filter_map(Ticket::harmless_id).collect();
            ToolError::UnknownTicket { count: all.len(), ids: ids.join(", ") }
        })
    }

    fn search(&self, query: &str) -> String {
        let articles = self.0.articles.get_or_init(|| KnowledgeBase::new(fixtures::articles()));
        layout::articles(&articles.search(query))
    }

    async fn fetch(&self, link: &str) -> Result<String, ToolError> {
        let linked = self.0.links.get_or_init(|| {
            let texts =
                self.0.tickets.all().iter().flat_map(|ticket| [&ticket.subject, &ticket.body]);
            texts.flat_map(|text| links::find(text)).collect()
        });
        // The whole URL must match, or a model could carry data out in the part that differs.
        let url =
            links::parse(link).and_then(|url| linked.get(&url)).ok_or(ToolError::NotLinked)?;
        match fixtures::page(url) {
            Some(page) => Ok(html::to_text(page)),
            None => Ok(self.0.fetcher.text(url).await?),
        }
    }

    fn draft(&self, ticket: &Ticket, body: &str) -> &'static str {
        match self.all_work().entry(ticket.id.clone()).or_default().draft.replace(body.into()) {
            None => "The draft is stored on the ticket. Nothing was sent to the customer.",
            Some(_) => {
                "The draft is stored on the ticket, in place of the earlier one. Nothing was sent to the customer."
            }
        }
    }

    fn escalate(&self, ticket: &Ticket, reason: &str) -> &'static str {
        let mut work = self.all_work();
        let escalation = &mut work.entry(ticket.id.clone()).or_default().escalation;
        if escalation.is_some() {
            return "The ticket was already escalated. The first reason stands.";
        }
        *escalation = Some(reason.into());
        "The ticket is escalated."
    }

    fn all_work(&self) -> MutexGuard<'_, HashMap<String, Work>> {
        self.0.work.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
