//! Calls that wait for a person.

use guardrails_gate::ledger::{Approval, Item};
use maud::{Markup, html};
use serde::Deserialize;

use super::document::Page;
use super::filter::Filter;
use super::layout::View;
use super::notice::Asked;
use super::parts::{self, Card, Paging};
use super::sections::APPROVALS;
use super::text;

/// How many passages a card quotes before it folds the rest away.
const OPEN_PASSAGES: usize = 3;

#[derive(Deserialize)]
pub struct Opened {
    /// The approval that the tab was opened for.
    first: Option<String>,
}

pub async fn page(
    mut view: View,
    Asked(paging): Asked<Paging>,
    Asked(opened): Asked<Opened>,
) -> Page {
    view.inbox.approvals.sort_by_key(|approval| Some(&approval.id) != opened.first.as_ref());
    let approvals = &view.inbox.approvals;
    let empty = ["Nothing is waiting", "A call that needs your approval will appear here."];
    let cards = parts::cards(&view.visitor, paging.of(approvals).map(card), empty);
    APPROVALS.page(&view, paging.pager(approvals.len()), cards)
}

fn card(approval: &Approval) -> Card<'_> {
    let reasons = approval.reasons();
    let (warnings, reasons) = reasons.split_at(approval.warning_count());
    let targets: Vec<_> = approval.targets.iter().map(ToString::to_string).collect();
    Card {
        item: Item::Approval(approval),
        title: parts::tool_name(&approval.server, &approval.tool),
        facts: html! {
            (parts::agent(&approval.agent))
            (parts::time(approval.at))
            a href=(Filter::link_to_reads_before(&approval.agent, approval.at)) { "What it read before" }
        },
        body: html! {
            @if !warnings.is_empty() {
                div.warnings { @for warning in warnings { p { (text::line(warning)) } } }
            }
            (parts::sentences("targets", "Where it lands", &targets))
            (parts::sentences("reasons", "Why you are asked", reasons))
            (evidence(approval))
            @if let Some(diff) = approval.diff() { (text::definitions("Changes to this server's tools", diff, &[])) }
            (text::fields(&approval.fields()))
            details { summary { "All arguments, as JSON" } (text::plain("Arguments", &approval.arguments)) }
        },
    }
}

fn evidence(Approval { agent, provenance, suspicion, .. }: &Approval) -> Markup {
    let supplied = provenance.iter().map(|it| {
        html! {
            (text::line(&it.item)) " first appeared in an untrusted result from " (parts::supplier(agent, it))
            ". A stranger may have written it."
        }
    });
    let reads =
        suspicion.iter().flat_map(|it| &it.reads).map(|read| parts::raised_read(agent, read));
    let not_shown = suspicion.iter().filter_map(|it| it.not_shown()).map(|it| text::line(&it));
    let passages = suspicion.iter().flat_map(|it| it.passages()).zip(1..);
    let passages: Vec<_> = passages
        .map(|((read, passage), number)| {
            text::passage(&format!("Passage {number}: do not act on it"), &read.source, passage)
        })
        .collect();
    let (open, folded) = passages.split_at(OPEN_PASSAGES.min(passages.len()));
    html! {
        (parts::list("evidence", "Evidence", supplied.chain(reads).chain(not_shown)))
        @for passage in open { (passage) }
        @if !folded.is_empty() {
            details { summary { (text::counted(folded.len(), "more passage")) } @for passage in folded { (passage) } }
        }
    }
}
