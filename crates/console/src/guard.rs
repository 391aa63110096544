//! The checks that a request passes before any page sees it.

use axum::body::{Body, to_bytes};
use axum::extract::Request;
use axum::http::header::{HOST, ORIGIN};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use super::access::same;
use super::pages::{MAX_FORM_BYTES, Notice};
use super::{Access, Console, State, sign_in};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    // With `no-referrer`, browsers would send `Origin: null` with our own forms.
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

/// Refuses other names for this server, as in DNS rebinding, and other sites' forms.
pub async fn same_origin(console: State, request: Request, next: Next) -> Response {
    let mut response = match check_origin(&console, &request) {
        Ok(()) => next.run(request).await,
        Err(refusal) => refusal.into_response(),
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}

fn check_origin(console: &Console, request: &Request) -> Result<(), Notice> {
    let header = |name: &str| Some(request.headers().get(name)?.to_str().unwrap_or_default());
    let is_ours = |host: &str| console.hosts.iter().any(|ours| ours.eq_ignore_ascii_case(host));
    let host = header(HOST.as_str()).or(request.uri().authority().map(|host| host.as_str()));
    if !host.is_some_and(is_ours) {
        let text = match console.access {
            Access::Local(_) => {
                "The console does not answer under this host name or port. Use the address \
                it gave you, and forward a port under its own number."
            }
            Access::Team(_) => {
                "The console does not answer under this host name or port. If you come \
                through a proxy or a forwarded port, set `serve.public_url` to the address in your browser."
            }
        };
        return Err(Notice::new(StatusCode::FORBIDDEN, text));
    }
    // Another port of this host is the same site, so `SameSite` alone would let its forms in.
    let is_foreign = header("sec-fetch-site").is_some_and(|site| site != "same-origin")
        || header(ORIGIN.as_str())
            .is_some_and(|origin| !origin.split_once("://").is_some_and(|(_, host)| is_ours(host)));
    if is_foreign && !request.method().is_safe() {
        let text = "This form came from another site, so nothing was done.";
        return Err(Notice::new(StatusCode::FORBIDDEN, text));
    }
    Ok(())
}

/// Gives the pages a `Visitor`. Checks the CSRF token here, so that no page can forget to.
pub async fn signed_in(console: State, request: Request, next: Next) -> Result<Response, Notice> {
    let (mut head, mut body) = request.into_parts();
    let Some(visitor) = console.access.visitor(&console.ledger, &head.headers).await? else {
        return Ok(sign_in::challenge(&console.access, &head));
    };
    if !head.method.is_safe() {
        let form = to_bytes(body, MAX_FORM_BYTES).await;
        let form = form.map_err(|_| Notice::too_large().leading_back(&visitor))?;
        let token = url::form_urlencoded::parse(&form).find(|(name, _)| name == "csrf");
        if !token.is_some_and(|(_, token)| same(&token, &visitor.csrf)) {
            let text = "This form is out of date, so nothing was done. Reload the page.";
            return Err(Notice::new(StatusCode::FORBIDDEN, text).leading_back(&visitor));
        }
        body = Body::from(form);
    }
    head.extensions.insert(visitor);
    Ok(next.run(Request::from_parts(head, body)).await)
}
