//! Calls, questions and blocks over time, and the tools that ask most.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Decision, Tally};
use jiff::{SignedDuration, Timestamp};
use maud::{Markup, html};
use serde::Deserialize;

use super::document::Page;
use super::filter::Filter;
use super::layout::View;
use super::notice::{Asked, Notice};
use super::parts;
use super::sections::OVERVIEW;
use crate::State;

const MOST_ASKING: usize = 10;
const HOUR: i64 = 3600;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Shown {
    last: Period,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Period {
    Day,
    #[default]
    Week,
    Month,
}

/// Each period, its word and label, how many bars it has, and how many hours one of them.
const PERIODS: [(Period, &str, &str, usize, i64); 3] = [
    (Period::Day, "day", "24 hours", 24, 1),
    (Period::Week, "week", "7 days", 28, 6),
    (Period::Month, "month", "30 days", 30, 24),
];

/// One of the three charts.
struct Series {
    title: &'static str,
    counts: fn(&Tally) -> bool,
    /// The timeline's decision and verdict for it.
    filter: [&'static str; 2],
}

const CALLS: Series = Series {
    title: "Calls",
    counts: |it| matches!(it.decision, Decision::Ran | Decision::Failed | Decision::Refused),
    filter: ["", ""],
};
const QUESTIONS: Series = Series {
    title: "Questions",
    counts: |it| it.decision == Decision::Asked,
    filter: ["asked", ""],
};
const BLOCKS: Series = Series {
    title: "Blocks",
    counts: |it| it.verdict == Some(Verdict::Block),
    filter: ["", "block"],
};

/// The bars of a chart, the last of which ends with the present hour.
struct Bars {
    start: Timestamp,
    width: SignedDuration,
    count: usize,
}

pub async fn page(console: State, view: View, Asked(shown): Asked<Shown>) -> Result<Page, Notice> {
    let (_, _, _, count, hours) = PERIODS[shown.last as usize];
    let end = (Timestamp::now().as_second() / HOUR + 1) * HOUR;
    let start = Timestamp::from_second(end - count as i64 * hours * HOUR).unwrap_or_default();
    let bars = Bars { start, width: SignedDuration::from_hours(hours), count };
    let tallies = console.ledger.tallies(start).await?;
    let content = html! {
        nav.chips aria-label="Periods" {
            @for (period, word, label, ..) in PERIODS {
                a href={ "?last=" (word) } aria-current=[(period == shown.last).then_some("true")] { (label) }
            }
        }
        div.charts { @for series in [CALLS, QUESTIONS, BLOCKS] { (series.chart(&bars, &tallies)) } }
        (most_asking(start, &tallies))
    };
    Ok(OVERVIEW.page(&view, html! {}, content))
}

impl Series {
    fn chart(&self, Bars { start, width, count }: &Bars, tallies: &[Tally]) -> Markup {
        let mut heights = vec![0; *count];
        for tally in tallies.iter().filter(|it| (self.counts)(it)) {
            let bar = tally.hour.duration_since(*start).as_secs() / width.as_secs();
            heights.get_mut(bar as usize).into_iter().for_each(|height| *height += tally.count);
        }
        let highest = heights.iter().copied().max().unwrap_or_default();
        let link = |from: i32, to: i32| {
            let [since, until] = [from, to].map(|bar| (*start + *width * bar).to_string());
            let [decision, verdict] = self.filter.map(String::from);
            Filter { since, until, decision, verdict, ..Filter::default() }.link(None)
        };
        html! {
            section class={ "card chart " (self.title.to_lowercase()) } aria-label=(self.title) {
                header {
                    h2 { a href=(link(0, *count as i32)) { (self.title) } }
                    strong { (heights.iter().sum::<u64>()) }
                }
                svg viewBox={ "0 0 " (10 * count) " 60" } preserveAspectRatio="none" aria-hidden="true" {
                    @for (height, bar) in heights.iter().zip(0..) {
                        // One event among thousands must still show.
                        @let drawn = if *height == 0 { 1 } else { (60 * height / highest).max(3) };
                        a href=(link(bar, bar + 1)) tabindex="-1" {
                            title { (height) }
                            rect.none[*height == 0] x=(10 * bar + 1) y=(60 - drawn) width="8" height=(drawn) {}
                        }
                    }
                }
                p.facts { (parts::time(*start)) span { "at most " (highest) " in " (width.as_hours()) " h" } }
            }
        }
    }
}

fn most_asking(start: Timestamp, tallies: &[Tally]) -> Markup {
    let mut tools = BTreeMap::<_, [u64; 2]>::new();
    for tally in tallies {
        let sums = tools.entry((&tally.server, &tally.tool)).or_default();
        for (sum, series) in sums.iter_mut().zip([QUESTIONS, CALLS]) {
            *sum += if (series.counts)(tally) { tally.count } else { 0 };
        }
    }
    let mut tools: Vec<_> =
        tools.into_iter().filter(|(_, [questions, _])| *questions > 0).collect();
    tools.sort_by_key(|(_, [questions, _])| Reverse(*questions));
    html! {
        h2.subheading { "Tools that ask most" }
        @if tools.is_empty() {
            p.hint { "No tool has asked in this time." }
        } @else {
            div.sheet {
                table.asking {
                    thead { tr { th { "Tool" } th { "Questions" } th { "Calls" } } }
                    tbody {
                        @for ((server, tool), [questions, calls]) in tools.into_iter().take(MOST_ASKING) {
                            @let asked = Filter {
                                server: server.clone(), tool: tool.clone(), decision: "asked".into(), since: start.to_string(), ..Filter::default()
                            };
                            tr { td { (parts::tool_name(server, tool)) } td { a href=(asked.link(None)) { (questions) } } td { (calls) } }
                        }
                    }
                }
            }
        }
    }
}
