//! A box in which to try the scanner.

use axum::Form;
use axum::http::StatusCode;
use guardrails_gate::Verdict;
use guardrails_scan::{Report, Surface};
use maud::{Markup, html};
use serde::Deserialize;

use super::document::Page;
use super::layout::View;
use super::notice::Notice;
use super::parts;
use super::sections::SCANNER;
use super::text;
use crate::access::Visitor;

const MAX_TEXT_BYTES: usize = 2 << 20;
/// A form spends up to six bytes on one of its text's.
pub const MAX_FORM_BYTES: usize = 6 * MAX_TEXT_BYTES + 1024;

#[derive(Default, Deserialize)]
pub struct Trial {
    text: String,
    #[serde(default)]
    is_tool_description: bool,
}

pub async fn page(view: View) -> Page {
    SCANNER.page(&view, html! {}, form(&view.visitor, &Trial::default()))
}

pub async fn scan(view: View, Form(mut trial): Form<Trial>) -> Result<Page, Notice> {
    // Browsers send a text area's line ends as CRLF.
    trial.text = trial.text.replace("\r\n", "\n");
    if trial.text.len() > MAX_TEXT_BYTES {
        return Err(Notice::too_large().leading_back(&view.visitor));
    }
    let surface =
        if trial.is_tool_description { Surface::ToolDescription } else { Surface::Content };
    // On another thread, since this one may be relaying a gateway's messages.
    let scanned = tokio::task::spawn_blocking(move || {
        let report = guardrails_scan::scan(&trial.text, surface);
        (trial, report)
    });
    let failed = |_| Notice::new(StatusCode::INTERNAL_SERVER_ERROR, "The scan did not finish.");
    let (trial, report) = scanned.await.map_err(failed)?;
    let content = html! { (form(&view.visitor, &trial)) (result(&trial.text, &report)) };
    Ok(SCANNER.page(&view, html! {}, content))
}

fn form(visitor: &Visitor, trial: &Trial) -> Markup {
    html! {
        form.card.stack method="post" action="scanner#result" {
            (parts::hidden("csrf", &visitor.csrf))
            label for="text" { "Text to scan" }
            // The parser drops a first line feed, which would otherwise be the text's own.
            textarea #text name="text" rows="8" required spellcheck="false"
                placeholder="Paste a mail, a web page or a tool's description" { "\n" (trial.text) }
            div.buttons {
                button.primary { "Scan" }
                label.check {
                    input type="checkbox" name="is_tool_description" value="true"
                        checked[trial.is_tool_description];
                    "Judge it as a tool's description"
                }
            }
        }
    }
}

fn result(text: &str, report: &Report) -> Markup {
    let (mut pieces, mut end) = (Vec::new(), 0);
    for finding in &report.findings {
        pieces
            .extend([(&text[end..finding.span.start], false), (&text[finding.span.clone()], true)]);
        end = finding.span.end;
    }
    pieces.push((&text[end..], false));
    let meaning = match report.verdict {
        Verdict::Allow => "Nothing was found",
        Verdict::Flag => "This looks suspicious",
        Verdict::Block => "This would be withheld",
    };
    html! {
        section #result .card tabindex="-1" {
            header { h2 { (meaning) } p.facts { (format!("Score {:.2}", report.score)) } }
            p { (parts::verdict(report.verdict)) " " (parts::categories(report.categories)) }
            (text::marked("Text", &pieces))
            (text::decoded(pieces.iter().filter(|(_, is_marked)| *is_marked).map(|(it, _)| *it)))
        }
    }
}
