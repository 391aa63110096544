//! The console: what waits for a person, the audit trail and the scanner, as web pages.
//!
//! [`router`] serves them to whoever [`Access`] lets in. [`Loopback`] is the console of one person's
//! own machine, and [`Tabs`] opens it for a gateway whose host cannot ask.

mod access;
mod browser;
mod guard;
mod loopback;
mod pages;
mod sign_in;
mod tabs;

use std::sync::Arc;

pub use access::{Access, local_approver};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{any, get};
use axum::{Router, extract};
pub use browser::Browser;
use guardrails_gate::{CONSOLE_PATH, Ledger};
pub use loopback::{Loopback, keep_calls_off};
pub use tabs::{Opener, Tabs};

const ASSETS: [(&str, &str, &str); 3] = [
    ("console.css", "text/css; charset=utf-8", include_str!("assets/console.css")),
    ("console.js", "text/javascript; charset=utf-8", include_str!("assets/console.js")),
    ("icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

struct Console {
    ledger: Ledger,
    hosts: Vec<String>,
    access: Access,
}

type State = extract::State<Arc<Console>>;

/// The console's routes, all under [`CONSOLE_PATH`], to serve or to merge into another router.
///
/// `hosts` are the `Host` values to answer, each as a browser sends it: with its port, unless that
/// is the scheme's default.
pub fn router(ledger: Ledger, hosts: Vec<String>, access: Access) -> Router {
    let base = access.base();
    let console = Arc::new(Console { ledger, hosts, access });
    let mut router = pages::routes(&base)
        .route_layer(from_fn_with_state(console.clone(), guard::signed_in))
        .merge(sign_in::routes(&console.access))
        .route(&format!("{CONSOLE_PATH}/{{*unknown}}"), any(pages::Notice::not_found()));
    for (name, media_type, text) in ASSETS {
        let path = format!("{CONSOLE_PATH}/assets/{name}");
        router = router.route(&path, get(([(CONTENT_TYPE, media_type)], text)));
    }
    router.route_layer(from_fn_with_state(console.clone(), guard::same_origin)).with_state(console)
}
