//! The ways in: a one-time link, or an approver's token.

use std::sync::Arc;

use axum::extract::Path;
use axum::http::header::SET_COOKIE;
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use axum::{Form, Router};
use guardrails_gate::CONSOLE_PATH;
use maud::html;
use serde::Deserialize;

use super::pages::{Notice, lone_page};
use super::{Access, Console, State};

const NEEDS_LINK: &str = "The console opens by a link that works once, for five minutes. \
    Run `mcp-guardrails-kit console` in a terminal for a new one.";

#[derive(Deserialize)]
struct Credentials {
    token: String,
    /// The page that was asked for while signed out.
    #[serde(default)]
    next: String,
}

pub fn routes(access: &Access) -> Router<Arc<Console>> {
    let path = |rest| format!("{CONSOLE_PATH}{rest}");
    match access {
        Access::Local(_) => Router::new()
            .route(&path(""), get(needs_link()))
            .route(&path("/"), get(needs_link()))
            .route(&path("/enter/{secret}"), get(enter)),
        Access::Team(_) => Router::new()
            .route(&path("/sign-in"), get(Redirect::to(CONSOLE_PATH)).post(sign_in))
            .route(&path("/sign-out"), get(Redirect::to(CONSOLE_PATH)).post(sign_out)),
    }
}

/// What a browser without a session gets.
pub fn challenge(access: &Access, request: &Parts) -> Response {
    let is_link_from_elsewhere = request.method == Method::GET
        && request.headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site");
    match (access, request.uri.path_and_query()) {
        (Access::Local(_), _) => needs_link().into_response(),
        (Access::Team(_), Some(path)) if is_link_from_elsewhere => onward(path.as_str()),
        (Access::Team(_), path) => token_form("", path.map_or("", |it| it.as_str())),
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
        return Ok(token_form(
            "That is not an approver's token. An agent's token does not work.",
            &form.next,
        ));
    };
    let cookie = [(SET_COOKIE, console.access.set_cookie(&cookie))];
    let next =
        if is_own_page(&form.next) { form.next } else { format!("{CONSOLE_PATH}/approvals") };
    Ok((cookie, Redirect::to(&next)).into_response())
}

/// Anyone can post the form, so it must not lead off the console.
fn is_own_page(address: &str) -> bool {
    let page = address
        .strip_prefix(CONSOLE_PATH)
        .and_then(|rest| rest.strip_prefix('/')?.split('?').next());
    page.is_some_and(|page| page.chars().all(|c| c.is_ascii_lowercase() || c == '-'))
        && address.chars().all(|c| c.is_ascii_graphic())
}

/// Needs no CSRF token, so that it works from a tab of an earlier session. No other site can post it.
async fn sign_out(console: State, headers: HeaderMap) -> Result<Response, Notice> {
    if let Some(visitor) = console.access.visitor(&console.ledger, &headers).await? {
        visitor.sign_out(&console.ledger).await?;
    }
    let cookie = format!("{}; Max-Age=0", console.access.set_cookie(""));
    Ok(([(SET_COOKIE, cookie)], Redirect::to(CONSOLE_PATH)).into_response())
}

fn token_form(problem: &str, next: &str) -> Response {
    let page = lone_page(html! {
        form.stack method="post" action={ (CONSOLE_PATH) "/sign-in" } {
            label for="token" { "Approver's token" }
            input #token type="password" name="token" autocomplete="current-password"
                required autofocus;
            input type="hidden" name="next" value=(next);
            @if !problem.is_empty() { p.problem role="alert" { (problem) } }
            button.primary { "Sign in" }
        }
    });
    (StatusCode::UNAUTHORIZED, page).into_response()
}
