//! Tool definitions that nobody has accepted, and the tier of every tool.

use axum::extract::Query;
use axum::{Extension, Form};
use guardrails_gate::ledger::{Offer, Pin, PinState, Pins};
use maud::{Markup, html};
use serde::Deserialize;

use super::Notice;
use super::layout::{Page, Section, View};
use super::parts::{self, Card, Paging};
use crate::State;
use crate::access::Visitor;

pub const SECTION: Section = Section {
    path: "tools",
    title: "Tools",
    purpose: "Each tool is pinned at first sight. A change waits here until you accept it.",
    icon: "M9 3v5M15 3v5M6 8h12v4a6 6 0 0 1-12 0zM12 18v3",
};

pub struct Change<'a> {
    pins: &'a Pins,
    name: &'a str,
    pin: &'a Pin,
    offer: &'a Offer,
}

pub fn changes(all: &[Pins]) -> Vec<Change<'_>> {
    let tools = all.iter().flat_map(|pins| pins.tools.iter().map(move |tool| (pins, tool)));
    tools
        .filter_map(|(pins, (name, pin))| {
            Some(Change { pins, name, pin, offer: pin.offer.as_ref()? })
        })
        .collect()
}

impl Change<'_> {
    pub fn key(&self) -> String {
        parts::key_of((&self.pins.server_id, self.name, &self.offer.digest))
    }

    fn card(&self) -> Card {
        let state = self.pin.state();
        let meanwhile = match state {
            PinState::Poisoned => "It is hidden from the agent and cannot be called.",
            PinState::Changed => "The agent sees the old definition, and each call asks first.",
            PinState::Added | PinState::Pinned => "It is listed, and each call asks first.",
        };
        let is_poisoned = state == PinState::Poisoned;
        Card {
            key: self.key(),
            title: parts::tool_name(&self.pins.server, self.name),
            facts: state_tag(state),
            body: html! {
                @if is_poisoned {
                    p {
                        (parts::verdict(self.offer.verdict)) " "
                        (parts::categories(self.offer.categories))
                    }
                }
                (parts::diff("Definition", &self.pin.diff(self.name).unwrap_or_default()))
                p.hint { (meanwhile) }
            },
            buttons: html! {
                button class=(if is_poisoned { "danger" } else { "primary" }) {
                    "Accept this definition"
                }
            },
        }
    }
}

pub async fn page(view: View, paging: Query<Paging>) -> Page {
    let View { visitor, all } = &view;
    let changes = changes(&all.pins);
    let empty = ["No tool has changed", "A new, changed or poisoned tool will appear here."];
    let content = html! {
        (parts::cards(visitor, paging.of(&changes).map(Change::card), empty))
        div #pinned data-live="copy" { @if !all.pins.is_empty() { (table(&all.pins)) } }
    };
    SECTION.page(&view, paging.pager(changes.len()), content)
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

#[derive(Deserialize)]
pub struct Answer {
    key: String,
}

pub async fn accept(
    console: State,
    visitor: Extension<Visitor>,
    Form(answer): Form<Answer>,
) -> Result<Notice, Notice> {
    let all = console.ledger.pins().await?;
    if let Some(change) = changes(&all).iter().find(|change| change.key() == answer.key) {
        let offers = [(change.name.to_owned(), change.offer.digest.clone())];
        if console.ledger.accept(&change.pins.server_id, &offers, &visitor.name).await? > 0 {
            let outcome = "Accepted. A host sees it when it next lists the tools.";
            return Ok(Notice::done(&visitor, outcome));
        }
    }
    Err(Notice::stale(&visitor, "Nothing was done: it has changed again, or was already accepted."))
}
