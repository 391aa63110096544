//! The audit trail, newest first, with one row for each call.

use std::collections::{HashMap, HashSet};

use guardrails_gate::Ledger;
use guardrails_gate::ledger::{Event, Query};
use guardrails_gate::store::Result;
use maud::html;

use super::document::Page;
use super::filter::Filter;
use super::layout::View;
use super::notice::{Asked, Notice};
use super::parts;
use super::sections::TIMELINE;
use super::steps::Steps;
use crate::State;

const LINES_A_PAGE: usize = 50;

pub async fn page(
    console: State,
    view: View,
    Asked(filter): Asked<Filter>,
) -> std::result::Result<Page, Notice> {
    let query = filter.query().map_err(|notice| notice.leading_back(&view.visitor))?;
    let page =
        Query { after: filter.read.map(|_| 0), limit: Some(LINES_A_PAGE + 1), ..query.clone() };
    let mut lines = console.ledger.events(&page).await?;
    if let Some(at) = filter.read {
        lines.retain(|(_, event)| event.at >= at && event.verdict.is_some());
        lines.truncate(1);
    }
    let (older, shown) = lines.split_at(lines.len().saturating_sub(LINES_A_PAGE));
    let older = older.first().map(|_| filter.link(Some(shown[0].0)));
    let rows = rows(&console.ledger, &query, shown).await?;
    let empty = match filter.is_empty() {
        true => ["No events", "Each read and call through a gateway will appear here."],
        false => {
            ["Nothing matches", "No line of the trail fits this filter. Old lines are pruned."]
        }
    };
    let content = html! {
        (filter.form(&console.ledger.callers().await?))
        ol #events .sheet data-live="prepend" data-older=[&older] { @for steps in &rows { (steps.row(filter.read.is_some())) } }
        (parts::empty(empty))
    };
    let pager =
        parts::pager([("Newest", filter.before.map(|_| filter.link(None))), ("Older", older)]);
    Ok(TIMELINE.page(&view, pager, content))
}

/// The calls that `lines` belong to, newest first, each with all of its steps.
async fn rows(ledger: &Ledger, query: &Query, lines: &[(i64, Event)]) -> Result<Vec<Steps>> {
    let calls: HashSet<_> = lines.iter().filter_map(|(_, event)| event.call.clone()).collect();
    let mut by_call = HashMap::<_, Vec<_>>::new();
    if !calls.is_empty() {
        for line in
            ledger.events(&Query { calls: calls.into_iter().collect(), ..Query::default() }).await?
        {
            by_call.entry(line.1.call.clone()).or_default().push(line);
        }
    }
    let is_on_newer_page = |(sequence, event): &(i64, Event)| {
        query.before.is_some_and(|before| *sequence >= before) && query.matches(event)
    };
    let row = |line: &(i64, Event)| match line.1.call {
        None => Some(vec![line.clone()]),
        Some(_) => by_call.remove(&line.1.call).filter(|steps| !steps.iter().any(is_on_newer_page)),
    };
    Ok(lines.iter().rev().filter_map(row).filter_map(Steps::new).collect())
}
