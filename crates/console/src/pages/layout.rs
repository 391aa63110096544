//! The frame around every page.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::Html;
use guardrails_gate::{CONSOLE_PATH, visible};
use maud::{DOCTYPE, Markup, html};

use super::live::Overview;
use super::{Notice, parts};
use crate::Console;
use crate::access::Visitor;

pub type Page = Html<String>;

/// What every page is drawn from: who is looking, and all that waits for them.
pub struct View {
    pub visitor: Visitor,
    pub all: Overview,
}

impl FromRequestParts<Arc<Console>> for View {
    type Rejection = Notice;

    async fn from_request_parts(head: &mut Parts, console: &Arc<Console>) -> Result<Self, Notice> {
        let visitor = head.extensions.get().cloned().ok_or_else(Notice::not_found)?;
        Ok(Self { visitor, all: Overview::read(&console.ledger).await? })
    }
}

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
    pub fn page(&self, view: &View, pager: Markup, content: Markup) -> Page {
        let body = html! {
            body.app data-section=(self.path) {
                a.skip href="#main" { "Skip to the content" }
                (self.sidebar(view))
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

    fn sidebar(&self, View { visitor, all }: &View) -> Markup {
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
