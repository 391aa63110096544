//! One call in the timeline: a row that says how it ended, and opens to how it got there.

use guardrails_gate::ledger::{Decision, Event, NamedTarget};
use maud::{Markup, html};

use super::filter::Filter;
use super::{parts, text};

/// How many targets a closed row names.
const IN_SUMMARY: usize = 3;

/// The lines of one call, oldest first. There is at least one.
pub struct Steps(Vec<(i64, Event)>);

impl Steps {
    pub fn new(lines: Vec<(i64, Event)>) -> Option<Self> {
        (!lines.is_empty()).then_some(Self(lines))
    }

    fn events(&self) -> impl DoubleEndedIterator<Item = &Event> {
        self.0.iter().map(|(_, event)| event)
    }

    /// The step that stands for all. The refusal that follows a denial says less than the denial.
    fn outcome(&self) -> &Event {
        self.events()
            .find(|it| it.decision == Decision::Denied)
            .unwrap_or(&self.0[self.0.len() - 1].1)
    }

    pub fn row(&self, is_open: bool) -> Markup {
        let ((key, first), outcome) = (&self.0[0], self.outcome());
        let targets =
            self.events().map(|it| &it.targets[..]).find(|it| !it.is_empty()).unwrap_or_default();
        let arguments = self.events().find_map(|it| it.arguments.as_ref());
        html! {
            li data-key=(key) data-revision=(self.0.len()) {
                details open[is_open] {
                    summary {
                        (parts::time(outcome.at))
                        (decision(outcome))
                        span.what {
                            @if !first.server.is_empty() { (parts::tool_name(&first.server, &first.tool)) " " }
                            @for target in targets.iter().take(IN_SUMMARY) { span.target { (text::line(&target.value)) } " " }
                            @if targets.len() > IN_SUMMARY { "and " (targets.len() - IN_SUMMARY) " more " }
                            @if let Some(verdict) = outcome.verdict { (parts::verdict(verdict)) " " }
                            (parts::categories(outcome.categories))
                            span.facts {
                                @if !first.agent.is_empty() { span.agent { (text::line(&first.agent)) } }
                                (circumstances(outcome))
                            }
                        }
                    }
                    div.steps {
                        ol { @for (sequence, event) in &self.0 { (step(*sequence, event)) } }
                        @if !targets.is_empty() {
                            dl.fields { @for it in targets { (target(&first.agent, it)) } }
                        }
                        @if let Some(arguments) = arguments { code.arguments { (text::line(arguments)) } }
                        @if !first.agent.is_empty() {
                            a href=(Filter::link_to_reads_before(&first.agent, first.at)) { "What the agent read before this" }
                        }
                    }
                }
            }
        }
    }
}

fn decision(event: &Event) -> Markup {
    html! { span class={ "decision " (event.decision) } { (event.decision) } }
}

fn circumstances(event: &Event) -> Markup {
    // Stored format 1 says this of every approval, also once the call has run.
    let says_something = !event.reason.starts_with("approved but not yet run")
        && event.reason != event.decision.to_string();
    html! {
        @if says_something && !event.reason.is_empty() { span { (text::line(&event.reason)) } }
        @if let Some(by) = &event.approver { span { "by " (text::line(by)) } }
    }
}

fn step(sequence: i64, event: &Event) -> Markup {
    html! {
        li.facts {
            (parts::time(event.at))
            (decision(event))
            (circumstances(event))
            @if let Some(micros) = event.duration_us { span { "after " (duration(micros)) } }
            span { "line " (sequence) }
        }
    }
}

fn target(agent: &str, NamedTarget { argument, value, from }: &NamedTarget) -> Markup {
    html! {
        dt { (text::line(argument)) }
        dd {
            a href=(Filter { target: value.trim_end_matches('…').into(), ..Filter::default() }.link(None)) { (text::line(value)) }
            @if let Some(from) = from { span.hint.from { "First seen in " (parts::supplier(agent, from)) } }
        }
    }
}

fn duration(micros: u64) -> String {
    match micros as f64 / 1000.0 {
        millis @ ..1000.0 => format!("{millis:.1} ms"),
        millis => format!("{:.1} s", millis / 1000.0),
    }
}
