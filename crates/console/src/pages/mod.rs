//! The pages. maud escapes whatever they show, and others' text also goes through `text`.

mod approvals;
mod document;
mod false_alarms;
mod filter;
mod grants;
mod layout;
mod live;
mod notice;
mod overview;
mod parts;
mod scanner;
mod sections;
mod steps;
mod text;
mod timeline;
mod tools;
mod withheld;

use std::sync::Arc;

use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::response::Redirect;
use axum::routing::get;
use axum::{Extension, Form, Router};
pub use document::lone_page;
use guardrails_gate::ledger::Decided;
pub use live::newest_event;
pub use notice::Notice;
pub use scanner::MAX_FORM_BYTES;
use serde::Deserialize;

use crate::access::Visitor;
use crate::{Console, State};

pub fn routes(base: &str) -> Router<Arc<Console>> {
    let home = get(Redirect::to(&format!("{base}/approvals")));
    let routes = [
        ("", home.clone()),
        ("/", home),
        ("/approvals", get(approvals::page).post(decide)),
        ("/withheld", get(withheld::page).post(decide)),
        ("/false-alarms", get(false_alarms::page).post(decide)),
        ("/tools", get(tools::page).post(decide)),
        ("/grants", get(grants::page).post(decide)),
        ("/overview", get(overview::page)),
        ("/timeline", get(timeline::page)),
        ("/scanner", get(scanner::page).post(scanner::scan).layer(DefaultBodyLimit::disable())),
        ("/live", get(live::poll)),
        ("/fate", get(live::fate)),
    ];
    let add = |router: Router<_>, (path, route)| router.route(&format!("{base}{path}"), route);
    routes.into_iter().fold(Router::new(), add)
}

/// What a card's form sends.
#[derive(Deserialize)]
struct Answer {
    key: String,
    choice: String,
}

async fn decide(
    console: State,
    visitor: Extension<Visitor>,
    Form(Answer { key, choice }): Form<Answer>,
) -> Result<Notice, Notice> {
    let decided = console.ledger.decide(&key, &choice, &visitor.name).await?;
    let status = match decided {
        Decided::Done(_) => StatusCode::OK,
        Decided::TooLate(_) => StatusCode::CONFLICT,
        Decided::Outdated => StatusCode::PRECONDITION_FAILED,
        Decided::NotOffered => StatusCode::BAD_REQUEST,
    };
    Ok(Notice::new(status, decided.to_string()).leading_back(&visitor))
}
