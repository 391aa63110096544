//! What several pages are built from.

use guardrails_gate::ledger::{Item, Passage};
use guardrails_gate::{Categories, Verdict, visible, visible_lines};
use jiff::Timestamp;
use maud::{Markup, html};
use serde::Deserialize;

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
            form.card method="post" data-key=(key) {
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
        "approve" | "accept" | "dismiss" => "primary",
        "release" | "resume" | "undo" => "",
        _ => "further",
    };
    html! {
        @for (word, meaning) in item.options() {
            @let class = class_of(&word);
            @let button = html! { button class=(class) name="choice" value=(word) { (visible(&meaning)) } };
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
    pub fn of<T>(&self, all: impl IntoIterator<Item = T>) -> impl Iterator<Item = T> {
        all.into_iter().skip(self.skip).take(CARDS_A_PAGE)
    }

    pub fn pager(&self, total: usize) -> Markup {
        let next = self.skip.saturating_add(CARDS_A_PAGE);
        let previous = self.skip.saturating_sub(CARDS_A_PAGE);
        pager([
            ("Previous", (self.skip > 0).then(|| format!("?skip={previous}"))),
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
            bdi.server { (visible(server)) }
            @if !tool.is_empty() { span.slash { "/" } bdi { (visible(tool)) } }
        }
    }
}

/// A heading with a line for each item, or nothing if there are none.
pub fn list(class: &str, title: &str, lines: impl IntoIterator<Item = String>) -> Markup {
    let mut lines = lines.into_iter().peekable();
    html! {
        @if lines.peek().is_some() {
            section class=(class) { h3 { (title) } ul { @for line in lines { li { (visible(&line)) } } } }
        }
    }
}

pub fn agent(name: &str) -> Markup {
    html! { span { "Agent " bdi.agent { (visible(name)) } } }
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

/// A box for all of `text`. It states its size, since the end may be scrolled out of sight.
fn text_box(title: &str, text: &str, content: Markup) -> Markup {
    let counted = |n: usize, unit: &str| format!("{n} {unit}{}", if n == 1 { "" } else { "s" });
    html! {
        section {
            h3 {
                (title)
                small {
                    (counted(text.lines().count(), "line")) ", "
                    (counted(text.chars().count(), "character"))
                }
            }
            // The parser drops a line feed that comes straight after `<pre>`.
            pre tabindex="0" role="group" aria-label=(title) { code { (content) } }
        }
    }
}

pub fn plain_text(title: &str, text: &str) -> Markup {
    text_box(title, text, html! { (visible_lines(text)) })
}

/// Text in parts, each with whether it is suspicious.
pub fn marked_text(title: &str, parts: &[(impl AsRef<str>, bool)]) -> Markup {
    let content = html! {
        @for (text, is_marked) in parts {
            @let text = visible_lines(text.as_ref());
            @if *is_marked { mark { (text) } } @else { (text) }
        }
    };
    text_box(title, &parts.iter().map(|(text, _)| text.as_ref()).collect::<String>(), content)
}

/// A passage that was read from `source`, and where it was.
pub fn passage(title: &str, source: &str, passage: &Passage) -> Markup {
    html! {
        (marked_text(title, &passage.parts()))
        p.place { (verdict(passage.verdict)) " From " bdi { (visible(source)) } ", at " bdi { (passage.place()) } }
    }
}

/// A unified diff of JSON, where no line of the content starts with a sign of its own.
pub fn diff(title: &str, diff: &str) -> Markup {
    let content = html! {
        @for line in visible_lines(diff).lines() {
            @if ["--- ", "+++ ", "@@"].iter().any(|start| line.starts_with(start)) {
                span.line.hunk { (line) }
            } @else if line.starts_with('+') {
                ins.line { (line) }
            } @else if line.starts_with('-') {
                del.line { (line) }
            } @else {
                span.line { (line) }
            }
        }
    };
    text_box(title, diff, content)
}
