//! The frame around every page.

use axum::response::Html;
use guardrails_gate::{CONSOLE_PATH, visible};
use maud::{DOCTYPE, Markup, html};

use super::live::Overview;
use super::parts;
use crate::console::access::Visitor;

pub type Page = Html<String>;

/// An entry in the navigation.
pub struct Section {
    pub path: &'static str,
    pub title: &'static str,
    pub purpose: &'static str,
    /// An SVG path on a 24 by 24 grid.
    pub icon: &'static str,
}

const SECTIONS: [&Section; 6] = [
    &super::approvals::SECTION,
    &super::withheld::SECTION,
    &super::tools::SECTION,
    &super::grants::SECTION,
    &super::timeline::SECTION,
    &super::scanner::SECTION,
];

impl Section {
    /// `content` in the frame. `pager` stands above it, where no update can move it.
    pub fn page(&self, visitor: &Visitor, all: &Overview, pager: Markup, content: Markup) -> Page {
        let body = html! {
            body.app data-section=(self.path) {
                a.skip href="#main" { "Skip to the content" }
                (self.sidebar(visitor, all))
                main #main {
                    header.heading {
                        div { h1 { (self.title) } p { (self.purpose) } }
                        (pager)
                    }
                    (content)
                }
                p #trouble role="alert" {}
                p #announcer .unseen role="status" {}
                script src={ (CONSOLE_PATH) "/assets/console.js" } {}
            }
        };
        document(&format!("{} · Guardrails Kit", self.title), body)
    }

    fn sidebar(&self, visitor: &Visitor, all: &Overview) -> Markup {
        html! {
            aside {
                (brand())
                nav aria-label="Sections" {
                    @for Section { path, title, icon, .. } in SECTIONS {
                        @let count = all.keys(path).len();
                        a href=(path) aria-current=[(*path == self.path).then_some("page")] {
                            (parts::icon(icon))
                            span { (title) }
                            span.count data-count=(path) { @if count > 0 { (count) } }
                        }
                    }
                }
                footer {
                    span #pulse {}
                    @if visitor.is_team() {
                        form method="post" action="sign-out" {
                            (parts::hidden("csrf", &visitor.csrf))
                            span.who { (visible(&visitor.name)) }
                            button.quiet { "Sign out" }
                        }
                    }
                }
            }
        }
    }
}

/// A page without navigation, which gives away nothing of a session.
pub fn lone_page(content: Markup) -> Page {
    document("Guardrails Kit", html! { body.lone { main.card { (brand()) (content) } } })
}

fn brand() -> Markup {
    html! {
        p.brand {
            img src={ (CONSOLE_PATH) "/assets/icon.svg" } alt="" width="26" height="26";
            "Guardrails Kit"
        }
    }
}

fn document(title: &str, body: Markup) -> Page {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                link rel="icon" href={ (CONSOLE_PATH) "/assets/icon.svg" };
                link rel="stylesheet" href={ (CONSOLE_PATH) "/assets/console.css" };
            }
            (body)
        }
    };
    Html(page.into_string())
}
