//! A page of one message: what came of a form, or why a request was refused.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use guardrails_gate::store::StoreError;
use maud::html;

use super::document::lone_page;
use super::parts;
use crate::access::Visitor;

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
