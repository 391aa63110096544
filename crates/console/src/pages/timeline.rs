//! The audit trail, newest first, a page at a time.

use std::collections::BTreeSet;

use axum::extract::Query;
use guardrails_gate::ledger::{self, Decision, Event};
use guardrails_gate::{Verdict, visible};
use maud::{Markup, html};
use serde::Deserialize;

use super::document::Page;
use super::layout::View;
use super::notice::Notice;
use super::parts;
use super::sections::TIMELINE;
use crate::State;

const EVENTS_A_PAGE: usize = 50;
/// The agents of this many events, back from the page's first, are offered as filters.
const SEARCHED_FOR_AGENTS: usize = 1000;

const KINDS: [(&str, Option<Verdict>, Option<Decision>); 6] = [
    ("Everything", None, None),
    ("Blocked", Some(Verdict::Block), None),
    ("Flagged", Some(Verdict::Flag), None),
    ("Asked", None, Some(Decision::Asked)),
    ("Side effects", None, Some(Decision::Started)),
    ("Refused", None, Some(Decision::Refused)),
];

#[derive(Clone, Deserialize)]
pub struct Filter {
    agent: Option<String>,
    verdict: Option<Verdict>,
    decision: Option<Decision>,
    before: Option<i64>,
}

impl Filter {
    /// The page of this filter's events that ends `before`, or its newest.
    fn link(&self, before: Option<i64>) -> String {
        let pairs = [
            ("agent", self.agent.clone()),
            ("verdict", self.verdict.map(|verdict| verdict.to_string())),
            ("decision", self.decision.map(|decision| decision.to_string())),
            ("before", before.map(|sequence| sequence.to_string())),
        ];
        let pairs = pairs.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let query =
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        format!("timeline?{query}")
    }
}

pub async fn page(
    console: State,
    view: View,
    Query(filter): Query<Filter>,
) -> Result<Page, Notice> {
    let Filter { agent, verdict, decision, before } = filter.clone();
    let recent = ledger::Query { before, limit: Some(SEARCHED_FOR_AGENTS), ..Default::default() };
    let wanted = ledger::Query {
        agent,
        verdict,
        decision,
        limit: Some(EVENTS_A_PAGE + 1),
        ..recent.clone()
    };
    let events = console.ledger.events(&wanted).await?;
    let recent = console.ledger.events(&recent).await?;

    let agents = recent.iter().chain(&events).map(|(_, event)| &event.agent).chain(&filter.agent);
    let agents: BTreeSet<_> = agents.filter(|agent| !agent.is_empty()).collect();
    let (older, shown) = events.split_at(events.len().saturating_sub(EVENTS_A_PAGE));
    let pager = parts::pager([
        ("Newest", before.map(|_| filter.link(None))),
        ("Older", older.first().map(|_| filter.link(Some(shown[0].0)))),
    ]);
    let content = html! {
        (filters(&filter, agents))
        ol #events .sheet data-live="prepend" {
            @for (sequence, event) in shown.iter().rev() { (row(*sequence, event)) }
        }
        (parts::empty(["No events", "Each read and call through a gateway will appear here."]))
    };
    Ok(TIMELINE.page(&view, pager, content))
}

fn filters(filter: &Filter, agents: BTreeSet<&String>) -> Markup {
    let chip = |label: &str, target: Filter| {
        let href = target.link(None);
        let current = (href == filter.link(None)).then_some("true");
        html! { a href=(href) data-key=(href) aria-current=[current] { (visible(label)) } }
    };
    html! {
        nav #agents .chips aria-label="Agents" data-live="append" {
            (chip("All agents", Filter { agent: None, ..filter.clone() }))
            @for agent in agents {
                (chip(agent, Filter { agent: Some(agent.clone()), ..filter.clone() }))
            }
        }
        nav.chips aria-label="Kinds of event" {
            @for (label, verdict, decision) in KINDS {
                (chip(label, Filter { verdict, decision, ..filter.clone() }))
            }
        }
    }
}

fn row(sequence: i64, event: &Event) -> Markup {
    html! {
        li data-key=(sequence) {
            (parts::time(event.at))
            span class={ "decision " (event.decision) } { (event.decision) }
            div.what {
                p {
                    @if !event.server.is_empty() { (parts::tool_name(&event.server, &event.tool)) " " }
                    @if let Some(verdict) = event.verdict { (parts::verdict(verdict)) " " }
                    (parts::categories(event.categories))
                }
                p.facts {
                    @if !event.agent.is_empty() { bdi.agent { (visible(&event.agent)) } }
                    @if !event.reason.is_empty() { bdi { (visible(&event.reason)) } }
                    @if let Some(by) = &event.approver { span { "by " bdi { (visible(by)) } } }
                    @if let Some(micros) = event.duration_us { span { (duration(micros)) } }
                }
                @if let Some(arguments) = &event.arguments { code { (visible(arguments)) } }
            }
        }
    }
}

fn duration(micros: u64) -> String {
    match micros as f64 / 1000.0 {
        millis @ ..1000.0 => format!("{millis:.1} ms"),
        millis => format!("{:.1} s", millis / 1000.0),
    }
}
