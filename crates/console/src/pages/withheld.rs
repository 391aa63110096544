//! Text that the scanner kept from an agent, and the way out of a false alarm.

use guardrails_gate::Verdict;
use guardrails_gate::ledger::{Item, Withheld};
use maud::html;

use super::document::Page;
use super::layout::View;
use super::notice::Asked;
use super::parts::{self, Card, Paging};
use super::sections::WITHHELD;
use super::text;

pub async fn page(view: View, Asked(paging): Asked<Paging>) -> Page {
    let (waiting, kept) = (view.inbox.withheld.iter().rev(), view.inbox.kept.iter().rev());
    let texts: Vec<_> = waiting.chain(kept).collect();
    let empty = ["Nothing is withheld", "Text that the scanner blocks is kept here for a week."];
    let cards = parts::cards(&view.visitor, paging.of(&texts).map(|it| card(it)), empty);
    WITHHELD.page(&view, paging.pager(texts.len()), cards)
}

fn card(withheld: &Withheld) -> Card<'_> {
    let Withheld { server, tool, agent, at, categories, reference, kept_by, .. } = withheld;
    let (excerpt, marks) = (withheld.excerpt(), withheld.marked().count());
    Card {
        item: Item::Withheld(withheld),
        title: html! {
            (parts::tool_name(server, tool))
            @if !withheld.subject().is_empty() { " " span.subject { (text::line(withheld.subject())) } }
        },
        facts: html! { (parts::agent(agent)) (parts::time(*at)) },
        body: html! {
            p {
                @if let Some(by) = kept_by { span.tag { "kept blocked by " (text::line(by)) } " " }
                (parts::verdict(Verdict::Block)) " " (parts::categories(*categories))
            }
            (parts::sentences("places", "Where", &withheld.places()))
            div.marks {
                (text::marked(&text::counted(marks, "marked passage"), &excerpt))
                @if marks > 1 {
                    p.stepper {
                        a href="#" data-step="-1" { "Previous" } span { "1 of " (marks) } a href="#" data-step="1" { "Next" }
                    }
                }
            }
            (text::decoded(withheld.marked()))
            @if excerpt != withheld.parts {
                details { summary { "All of the text" } (text::marked("Text", &withheld.parts)) }
            }
            @if !reference.is_empty() { p.hint { "Reference " code.whole { (reference) } } }
            p.hint {
                "Releasing lets what is marked pass from this server, fenced, and ends the suspicion that it caused."
            }
        },
    }
}
