//! Standing permissions, and the agents whose grants are paused.

use guardrails_gate::ledger::{Grant, GrantState, Item, Proposal, Suspicion};
use maud::html;

use super::document::Page;
use super::layout::View;
use super::parts::{self, Card};
use super::sections::GRANTS;
use super::text;

pub async fn page(view: View) -> Page {
    let View { visitor, inbox } = &view;
    let grants = inbox.grants.iter().map(|(grant, state)| grant_card(grant, *state));
    let empty = ["No grants", "When you are asked about a call, you can allow others like it."];
    let waiting =
        inbox.suspects.iter().map(suspect_card).chain(inbox.proposals.iter().map(proposal_card));
    let cards = parts::cards(visitor, waiting.chain(grants), empty);
    GRANTS.page(&view, html! {}, cards)
}

fn suspect_card(suspicion: &Suspicion) -> Card<'_> {
    Card {
        item: Item::Suspect(suspicion),
        title: html! { (parts::agent(&suspicion.agent)) " is suspect" },
        facts: html! { span.tag.paused { "grants paused" } },
        body: html! {
            @let reads = suspicion.reads.iter().map(|read| parts::raised_read(&suspicion.agent, read));
            (parts::list("evidence", "Evidence", reads.chain(suspicion.not_shown().map(|it| text::line(&it)))))
            @for ((read, passage), number) in suspicion.passages().into_iter().zip(1..) {
                (text::passage(&format!("Passage {number}"), &read.source, passage))
            }
            p.hint { "A stranger may have written this: do not act on it. Dismissing releases no blocked text." }
        },
    }
}

fn proposal_card(proposal: &Proposal) -> Card<'_> {
    Card {
        item: Item::Proposal(proposal),
        title: html! { "Allow " (text::line(&format!("{}: {}", proposal.server, proposal.allowance))) "?" },
        facts: html! { span.tag { "proposed" } },
        body: html! {
            p.facts {
                (parts::agent(&proposal.agent))
                span { "Calls that would have asked for it: " (proposal.calls) }
            }
            (parts::sentences("evidence", "Evidence", &proposal.evidence))
        },
    }
}

fn grant_card(grant: &Grant, state: GrantState) -> Card<'_> {
    let item = Item::Grant(grant);
    Card {
        item,
        title: html! { "Allows " (text::line(&grant.to_string())) },
        facts: html! {
            span id={ "state-" (item.key()) } data-live="copy" {
                span class={ "tag state " (state) } { (state) }
            }
        },
        body: html! {
            p.facts {
                (parts::agent(&grant.agent))
                span { "Given by " (text::line(&grant.by)) }
                span { "Ends " (parts::time(grant.expires)) }
            }
            p.hint id={ "why-" (item.key()) } data-live="copy" {
                @if state == GrantState::Lapsed { "It does not count while its tool has a change that nobody has accepted." }
            }
        },
    }
}
