//! The HTML document that every page is set in.

use axum::response::Html;
use guardrails_gate::CONSOLE_PATH;
use maud::{DOCTYPE, Markup, html};

pub type Page = Html<String>;

/// A page without navigation, which gives away nothing of a session.
pub fn lone_page(content: Markup) -> Page {
    document("Guardrails Kit", html! { body.lone { main.card { (brand()) (content) } } })
}

pub fn brand() -> Markup {
    html! {
        p.brand {
            img src={ (CONSOLE_PATH) "/assets/icon.svg" } alt="" width="26" height="26";
            "Guardrails Kit"
        }
    }
}

pub fn document(title: &str, body: Markup) -> Page {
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
