//! The ways in: a one-time link, or an approver's token.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Extension, Form, Router};
use guardrails_gate::CONSOLE_PATH;
use maud::html;
use serde::Deserialize;

use super::access::Visitor;
use super::pages::{Notice, lone_page};
use super::{Access, Console, State};

const NEEDS_LINK: &str = "The console opens by a link that works once, for five minutes. \
    Run `mcp-guardrails-kit console` in a terminal for a new one.";

#[derive(Deserialize)]
struct Credentials {
    token: String,
}

pub fn routes(access: &Access) -> Router<Arc<Console>> {
    let path = |rest| format!("{CONSOLE_PATH}{rest}");
    match access {
        Access::Local(_) => Router::new()
            .route(&path(""), get(needs_link()))
            .route(&path("/"), get(needs_link()))
            .route(&path("/enter/{secret}"), get(enter)),
        Access::Team(_) => Router::new().route(&path("/sign-in"), post(sign_in)),
    }
}

/// What a browser without a session gets.
pub fn challenge(access: &Access, request: &Parts) -> Response {
    let is_link_from_elsewhere = request.method == Method::GET
        && request.headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site");
    match (access, request.uri.path_and_query()) {
        (Access::Local(_), _) => needs_link().into_response(),
        (Access::Team(_), Some(path)) if is_link_from_elsewhere => onward(path.as_str()),
        (Access::Team(_), _) => token_form(""),
    }
}

fn needs_link() -> Notice {
    Notice::new(StatusCode::UNAUTHORIZED, NEEDS_LINK)
}

async fn enter(console: State, Path(secret): Path<String>) -> Result<Response, Notice> {
    let Access::Local(local) = &console.access else { return Err(Notice::not_found()) };
    let (cookie, path) = local.enter(&secret).ok_or_else(needs_link)?;
    Ok(([(SET_COOKIE, console.access.set_cookie(cookie))], onward(&path)).into_response())
}

/// Goes to `path` from a page of our own. After a link on another site, a redirect would arrive
/// without the `SameSite=Strict` cookie.
fn onward(path: &str) -> Response {
    let page = lone_page(html! { p { a href=(path) { "Open the console" } } });
    ([("refresh", format!("0; url={path}"))], page).into_response()
}

async fn sign_in(console: State, Form(form): Form<Credentials>) -> Result<Response, Notice> {
    let Access::Team(team) = &console.access else { return Err(Notice::not_found()) };
    let Some(cookie) = team.sign_in(&console.ledger, form.token.trim()).await? else {
        tracing::warn!("a sign-in to the console was refused");
        return Ok(token_form("That is not an approver's token. An agent's token does not work."));
    };
    let cookie = [(SET_COOKIE, console.access.set_cookie(&cookie))];
    Ok((cookie, Redirect::to(&format!("{CONSOLE_PATH}/approvals"))).into_response())
}

pub async fn sign_out(console: State, visitor: Extension<Visitor>) -> Result<Response, Notice> {
    visitor.sign_out(&console.ledger).await?;
    let cookie = format!("{}; Max-Age=0", console.access.set_cookie(""));
    Ok(([(SET_COOKIE, cookie)], Redirect::to(CONSOLE_PATH)).into_response())
}

fn token_form(problem: &str) -> Response {
    let page = lone_page(html! {
        form.stack method="post" action={ (CONSOLE_PATH) "/sign-in" } {
            label for="token" { "Approver's token" }
            input #token type="password" name="token" autocomplete="current-password"
                required autofocus;
            @if !problem.is_empty() { p.problem role="alert" { (problem) } }
            button.primary { "Sign in" }
        }
    });
    (StatusCode::UNAUTHORIZED, page).into_response()
}
