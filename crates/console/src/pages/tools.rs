//! Tool definitions that nobody has accepted, and the tier of every tool.

use guardrails_gate::ledger::{Inbox, Item, Pin, PinState, Pins, Upgrade};
use guardrails_gate::policy::{Reason, Tier};
use maud::{Markup, html};

use super::document::Page;
use super::layout::View;
use super::notice::Asked;
use super::parts::{self, Card, Paging};
use super::sections::TOOLS;
use super::text;

pub async fn page(view: View, Asked(paging): Asked<Paging>) -> Page {
    let View { visitor, inbox } = &view;
    let upgrades: Vec<_> = inbox.upgrades.iter().chain(&inbox.declined).collect();
    let empty = ["No tool has changed", "A new, changed or poisoned tool will appear here."];
    let content = html! {
        (parts::cards(visitor, paging.of(&upgrades).map(|it| card(it)), empty))
        div #pinned data-live="copy" { @for pins in &inbox.pins { (table(inbox, pins)) } }
    };
    TOOLS.page(&view, paging.pager(upgrades.len()), content)
}

fn card(upgrade: &Upgrade) -> Card<'_> {
    let (tool, state) = match &upgrade.tools[..] {
        [(name, pin)] => (name.as_str(), pin.state()),
        _ => ("", PinState::Changed),
    };
    let diff = text::definitions("Definition", &upgrade.diff(), &upgrade.marked());
    Card {
        item: Item::Upgrade(upgrade),
        title: parts::tool_name(&upgrade.server, tool),
        facts: html! { (origin(&upgrade.origin, &upgrade.server_id)) (state_tag(state)) },
        body: html! {
            @if let Some((verdict, categories)) = upgrade.poison() {
                p { (parts::verdict(verdict)) " " (parts::categories(categories)) }
                (diff)
                (text::decoded(upgrade.marked()))
            } @else {
                (parts::sentences("summary", "What changed", &upgrade.summary()))
                (diff)
            }
            p.hint {
                @match state {
                    PinState::Poisoned | PinState::Declined => "It is hidden from the agent and cannot be called.",
                    _ => "Until you accept, the agent sees a changed tool as it was, and calls ask first.",
                }
            }
        },
    }
}

/// What tells two servers of one name apart.
fn origin(origin: &str, server_id: &str) -> Markup {
    html! { span.hint { (text::line(origin)) " " code { (server_id.get(..8).unwrap_or_default()) } } }
}

fn table(inbox: &Inbox, pins: &Pins) -> Markup {
    html! {
        h2.subheading { (text::line(&pins.server)) " " (origin(&pins.origin, &pins.server_id)) }
        div.sheet {
            table.tools {
                thead { tr { th { "Tool" } th { "Tier" } th { "Pin" } } }
                tbody {
                    @for (name, pin) in &pins.tools {
                        @let (tier, why) = tier(pin, &inbox.read_only_marks(pins, name));
                        tr {
                            td.name { (text::name(name)) }
                            td { (tier) " " span.hint { (text::line(&why)) } }
                            td { (state_tag(pin.state())) }
                        }
                    }
                }
            }
        }
    }
}

/// What a call of the tool meets now, and why. `marks` are the agents for which it is marked read-only.
fn tier(pin: &Pin, marks: &[&str]) -> (&'static str, String) {
    let why = match (pin.state(), pin.ruling.reason) {
        _ if pin.tier() == Tier::Sensitive && !marks.is_empty() => {
            return ("read-only", format!("marked so for {}", marks.join(", ")));
        }
        (PinState::Changed | PinState::Added, _) => "until its definition is accepted",
        (PinState::Poisoned | PinState::Declined, _) => "unless its definition is accepted",
        (PinState::Ambiguous, _) => "two tools have this name",
        (PinState::Removed, _) => "the server no longer lists it",
        (_, Reason::Policy) => "by the policy",
        (_, Reason::Catalogue) => "by the catalogue",
        (_, Reason::Annotation) => "by its annotation",
        _ => "nothing says that it only reads",
    };
    let tier = match pin.tier() {
        Tier::ReadOnly => "read-only",
        Tier::Sensitive => "sensitive",
        Tier::Deny => "refused",
    };
    (tier, why.into())
}

fn state_tag(state: PinState) -> Markup {
    html! { span class={ "tag " (state) } { (state) } }
}
