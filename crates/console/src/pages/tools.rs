//! Tool definitions that nobody has accepted, and the tier of every tool.

use axum::extract::Query;
use guardrails_gate::ledger::{Item, PinState, Pins, Upgrade};
use maud::{Markup, html};

use super::document::Page;
use super::layout::View;
use super::parts::{self, Card, Paging};
use super::sections::TOOLS;

pub async fn page(view: View, paging: Query<Paging>) -> Page {
    let View { visitor, inbox } = &view;
    let empty = ["No tool has changed", "A new, changed or poisoned tool will appear here."];
    let content = html! {
        (parts::cards(visitor, paging.of(&inbox.upgrades).map(card), empty))
        div #pinned data-live="copy" { @if !inbox.pins.is_empty() { (table(&inbox.pins)) } }
    };
    TOOLS.page(&view, paging.pager(inbox.upgrades.len()), content)
}

fn card(upgrade: &Upgrade) -> Card<'_> {
    let (tool, state) = match &upgrade.tools[..] {
        [(name, pin)] => (name.as_str(), pin.state()),
        _ => ("", PinState::Changed),
    };
    let diff = parts::diff("Definition", &upgrade.diff());
    Card {
        item: Item::Upgrade(upgrade),
        title: parts::tool_name(&upgrade.server, tool),
        facts: state_tag(state),
        body: html! {
            @if let Some((verdict, categories)) = upgrade.poison() {
                p { (parts::verdict(verdict)) " " (parts::categories(categories)) }
                (diff)
                p.hint { "It is hidden from the agent and cannot be called." }
            } @else {
                (parts::list("summary", "What changed", upgrade.summary()))
                (diff)
                p.hint { "Until you accept, the agent sees a changed tool as it was, and calls ask first." }
            }
        },
    }
}

fn table(all: &[Pins]) -> Markup {
    html! {
        h2.subheading { "All tools" }
        div.sheet {
            table {
                thead { tr { th { "Tool" } th { "Tier" } th { "Pin" } } }
                tbody {
                    @for pins in all {
                        @for (name, pin) in &pins.tools {
                            tr {
                                td { (parts::tool_name(&pins.server, name)) }
                                td { (pin.ruling.tier) " " span.hint { (pin.ruling.reason) } }
                                td { (state_tag(pin.state())) }
                            }
                        }
                    }
                }
            }
        }
    }
}

fn state_tag(state: PinState) -> Markup {
    html! { span class={ "tag " (state) } { (state) } }
}
