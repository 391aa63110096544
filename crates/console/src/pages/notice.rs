//! A page of one message: what came of a form, or why a request was refused.

use std::error::Error;

use axum::extract::{FromRequestParts, Query};
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use guardrails_gate::store::StoreError;
use guardrails_gate::visible;
use maud::html;
use serde::de::DeserializeOwned;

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

    pub fn too_large() -> Self {
        let text = "This page takes up to 2 MiB of text. Scan more with `mcp-guardrails-kit scan`.";
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, text)
    }

    /// For an address whose query is wrong. `problem` may quote it.
    pub fn bad_address(problem: impl std::fmt::Display) -> Self {
        let problem = visible(&problem.to_string()).replace('`', "'");
        Self::new(StatusCode::BAD_REQUEST, format!("This address cannot be shown: {problem}."))
    }

    pub fn leading_back(self, visitor: &Visitor) -> Self {
        Self { back: Some(visitor.base.clone()), ..self }
    }
}

/// The query of a page's address. A wrong one gets a page that leads back.
pub struct Asked<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Asked<T> {
    type Rejection = Notice;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Notice> {
        Query::try_from_uri(&head.uri).map(|Query(asked)| Self(asked)).map_err(|error| {
            let notice = Notice::bad_address(error.source().unwrap_or(&error));
            head.extensions.get().into_iter().fold(notice, Notice::leading_back)
        })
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
