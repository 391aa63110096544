//! What several pages are built from.

use guardrails_gate::ledger::{Item, Provenance, RaisedRead};
use guardrails_gate::{Categories, Verdict};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

use super::filter::Filter;
use super::text;
use crate::access::Visitor;

const CARDS_A_PAGE: usize = 20;

/// One thing that waits for a person, as a form that posts to its own page.
pub struct Card<'a> {
    pub item: Item<'a>,
    pub title: Markup,
    pub facts: Markup,
    pub body: Markup,
}

impl Card<'_> {
    fn render(self, visitor: &Visitor) -> Markup {
        let key = self.item.key();
        html! {
            form.card.answered[self.item.is_answered()] method="post" data-key=(self.item.id()) data-revision=(key) {
                header { h2 { (self.title) } p.facts { (self.facts) } }
                (self.body)
                (hidden("csrf", &visitor.csrf))
                (hidden("key", &key))
                footer { div.buttons { (buttons(self.item)) } p.outcome {} }
            }
        }
    }
}

fn buttons(item: Item) -> Markup {
    let is_poisoned = matches!(item, Item::Upgrade(upgrade) if upgrade.poison().is_some());
    let class_of = |word: &str| match word {
        "deny" | "revoke" => "danger",
        "accept" if is_poisoned => "danger",
        "decline" if is_poisoned => "primary",
        "approve" | "accept" | "dismiss" => "primary",
        "decline" | "release" | "resume" | "undo" => "",
        _ => "further",
    };
    html! {
        @for (word, meaning) in item.options() {
            @let class = class_of(&word);
            @let button = html! { button class=(class) name="choice" value=(word) { (text::line(&meaning)) } };
            // These have long labels, so each takes a row.
            @if class == "further" { div { (button) } } @else { (button) }
        }
    }
}

/// The cards, or `empty` (a headline and a sentence) while there are none.
pub fn cards<'a>(
    visitor: &Visitor,
    cards: impl Iterator<Item = Card<'a>>,
    empty: [&str; 2],
) -> Markup {
    html! {
        div #cards data-live="append" { @for card in cards { (card.render(visitor)) } }
        (self::empty(empty))
    }
}

/// Shown only while the list before it is empty.
pub fn empty([headline, sentence]: [&str; 2]) -> Markup {
    html! {
        div.empty {
            (icon("M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18M8.5 12.2l2.5 2.5l4.5-5"))
            h2 { (headline) }
            p { (with_code(sentence)) }
        }
    }
}

/// Which of a long list's cards to show.
#[derive(Deserialize)]
pub struct Paging {
    #[serde(default)]
    skip: usize,
}

impl Paging {
    /// A page that has been emptied gives way to the last one that has cards.
    fn start(&self, total: usize) -> usize {
        self.skip.min(total.saturating_sub(1) / CARDS_A_PAGE * CARDS_A_PAGE)
    }

    pub fn of<'a, T>(&self, all: &'a [T]) -> impl Iterator<Item = &'a T> {
        all[self.start(all.len())..].iter().take(CARDS_A_PAGE)
    }

    pub fn pager(&self, total: usize) -> Markup {
        let start = self.start(total);
        let (previous, next) = (start.saturating_sub(CARDS_A_PAGE), start + CARDS_A_PAGE);
        pager([
            ("Previous", (start > 0).then(|| format!("?skip={previous}"))),
            ("Next", (next < total).then(|| format!("?skip={next}"))),
        ])
    }
}

pub fn pager(links: [(&str, Option<String>); 2]) -> Markup {
    html! {
        nav.pager aria-label="Pages" {
            @for (label, href) in links {
                a id=(label.to_lowercase()) href=[href] data-live="copy" { (label) }
            }
        }
    }
}

pub fn hidden(name: &str, value: &str) -> Markup {
    html! { input type="hidden" name=(name) value=(value); }
}

pub fn icon(path: &str) -> Markup {
    html! { svg.icon viewBox="0 0 24 24" aria-hidden="true" { path d=(path) {} } }
}

/// Our own sentence, with what stands in backticks set as code.
pub fn with_code(sentence: &str) -> Markup {
    html! {
        @for (index, part) in sentence.split('`').enumerate() {
            @if index % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

pub fn tool_name(server: &str, tool: &str) -> Markup {
    html! {
        span.name {
            span.server { (text::line(server)) }
            @if !tool.is_empty() { span.slash { "/" } wbr; (text::name(tool)) }
        }
    }
}

/// A heading with a line for each item, or nothing if there are none.
pub fn list(class: &str, title: &str, lines: impl IntoIterator<Item = Markup>) -> Markup {
    let mut lines = lines.into_iter().peekable();
    html! {
        @if lines.peek().is_some() {
            section class=(class) { h3 { (title) } ul { @for line in lines { li { (line) } } } }
        }
    }
}

/// The same for lines of plain text.
pub fn sentences(class: &str, title: &str, lines: &[String]) -> Markup {
    list(class, title, lines.iter().map(|line| text::line(line)))
}

pub fn agent(name: &str) -> Markup {
    html! { span { "Agent " span.agent { (text::line(name)) } } }
}

/// A link to the line of `agent`'s read from `source`, whose result came `at` that time.
fn read(agent: &str, source: &str, at: Timestamp) -> Markup {
    html! { a href=(Filter::link_to_read(agent, source, at)) { (text::line(source)) } }
}

/// Which read supplied a value.
pub fn supplier(
    agent: &str,
    Provenance { source, subject, verdict, at, .. }: &Provenance,
) -> Markup {
    html! {
        (read(agent, source, *at))
        @if !subject.is_empty() { " for " (text::line(subject)) }
        " (" (verdict) ", " (time(*at)) ")"
    }
}

pub fn raised_read(
    agent: &str,
    RaisedRead { source, subject, verdict, categories, at, .. }: &RaisedRead,
) -> Markup {
    html! {
        "The agent's read from " (read(agent, source, *at))
        " was " (verdict) " (" (categories) ") at " (time(*at)) "."
        @if !subject.is_empty() { " It read " (text::line(subject)) "." }
    }
}

/// In UTC, until the script puts it in the reader's zone.
pub fn time(at: Timestamp) -> Markup {
    html! { time datetime=(at.strftime("%FT%TZ")) { (at.strftime("%F %T UTC")) } }
}

pub fn verdict(verdict: Verdict) -> Markup {
    html! { span class={ "tag " (verdict.label().to_lowercase()) } { (verdict) } }
}

pub fn categories(categories: Categories) -> Markup {
    html! { @for category in categories.iter() { span.tag.category { (category.label()) } " " } }
}
