//! The frame around every page.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use guardrails_gate::CONSOLE_PATH;
use guardrails_gate::ledger::Inbox;
use maud::{Markup, html};

use super::document::{Page, brand, document};
use super::notice::Notice;
use super::sections::{SECTIONS, Section};
use super::{parts, text};
use crate::Console;
use crate::access::Visitor;

/// What every page is drawn from: who is looking, and all that waits for them.
pub struct View {
    pub visitor: Visitor,
    pub inbox: Inbox,
}

impl FromRequestParts<Arc<Console>> for View {
    type Rejection = Notice;

    async fn from_request_parts(head: &mut Parts, console: &Arc<Console>) -> Result<Self, Notice> {
        let visitor = head.extensions.get().cloned().ok_or_else(Notice::not_found)?;
        Ok(Self { visitor, inbox: console.ledger.inbox().await? })
    }
}

impl Section {
    /// `content` in the frame. `pager` stands above it, where no update can move it.
    pub fn page(&self, view: &View, pager: Markup, content: Markup) -> Page {
        let body = html! {
            body.app data-section=(self.path) data-team[view.visitor.is_team()] {
                a.skip href="#main" { "Skip to the content" }
                (self.sidebar(view))
                main #main {
                    header.heading {
                        div { h1 { (self.title) } p { (self.purpose) } }
                        (pager)
                    }
                    @for observation in &view.inbox.observations {
                        p.evidence.observing {
                            "Only observing " (text::line(&observation.agent)) ": nothing asks or is withheld until "
                            (parts::time(observation.until)) "."
                        }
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

    fn sidebar(&self, View { visitor, inbox }: &View) -> Markup {
        html! {
            aside {
                (brand())
                nav aria-label="Sections" {
                    @for section in SECTIONS {
                        @let Section { path, title, icon, .. } = section;
                        @let count = section.count(inbox);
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
                            span.who { (text::line(&visitor.name)) }
                            button.quiet { "Sign out" }
                        }
                    }
                }
            }
        }
    }
}
