//! The pages. maud escapes whatever they show, and others' text also goes through `visible`.

mod approvals;
mod grants;
mod layout;
mod live;
mod parts;
mod scanner;
mod timeline;
mod tools;
mod withheld;

use std::sync::Arc;

use axum::Router;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use guardrails_gate::store::StoreError;
pub use layout::lone_page;
pub use live::newest_event;
use maud::html;

use super::Console;
use super::access::Visitor;

pub fn routes(base: &str) -> Router<Arc<Console>> {
    let home = get(Redirect::to(&format!("{base}/approvals")));
    let routes = [
        ("", home.clone()),
        ("/", home),
        ("/approvals", get(approvals::page).post(approvals::answer)),
        ("/withheld", get(withheld::page).post(withheld::decide)),
        ("/tools", get(tools::page).post(tools::accept)),
        ("/grants", get(grants::page).post(grants::change)),
        ("/timeline", get(timeline::page)),
        ("/scanner", get(scanner::page).post(scanner::scan)),
        ("/live", get(live::poll)),
    ];
    let add = |router: Router<_>, (path, route)| router.route(&format!("{base}{path}"), route);
    routes.into_iter().fold(Router::new(), add)
}

/// A page of one message: what came of a form, or why a request was refused.
#[derive(Clone)]
pub struct Notice {
    status: StatusCode,
    text: String,
    back: Option<String>,
}

impl Notice {
    pub fn new(status: StatusCode, text: impl Into<String>) -> Self {
        Self { status, text: text.into(), back: None }
    }

    pub fn not_found() -> Self {
        Self::new(StatusCode::NOT_FOUND, "There is no such page. Check the address.")
    }

    fn done(visitor: &Visitor, text: &str) -> Self {
        Self::new(StatusCode::OK, text).leading_back(visitor)
    }

    /// What the form showed is no longer so, and nothing was done.
    fn stale(visitor: &Visitor, text: &str) -> Self {
        Self::new(StatusCode::CONFLICT, text).leading_back(visitor)
    }

    pub fn leading_back(self, visitor: &Visitor) -> Self {
        Self { back: Some(visitor.base.clone()), ..self }
    }
}

impl From<StoreError> for Notice {
    fn from(error: StoreError) -> Self {
        tracing::error!(%error, "the console cannot use the database");
        let text = "The database did not answer. Try again; the gateway's log has the cause.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, text)
    }
}

impl IntoResponse for Notice {
    fn into_response(self) -> Response {
        let page = lone_page(html! {
            p #outcome { (parts::with_code(&self.text)) }
            @if let Some(back) = self.back { p { a href=(back) { "Back to the console" } } }
        });
        (self.status, page).into_response()
    }
}
