//! What a person and a model see of the gateway from inside a host. `interop/hosts` does the same in
//! the real hosts.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod doctor;
mod form;
mod observing;
mod results;
mod status;
mod unattended;

use common::*;
use serde_json::{Value, json};

/// A home with the repository `~/shop`.
fn home_with_shop() -> Home {
    let home = Home::new();
    std::fs::create_dir_all(home.path().join("shop/.git")).unwrap();
    home
}

fn edit(path: &str) -> Value {
    json!({"path": path, "content": "Hello"})
}

/// The trail's events with this decision.
fn events(home: &Home, decision: &str) -> Vec<Value> {
    home.log().into_iter().filter(|event| event["decision"] == decision).collect()
}

/// Gives Cursor these servers, and runs `install` with `options`.
fn install(home: &Home, servers: Value, options: &[&str]) -> String {
    std::fs::create_dir_all(home.path().join(".cursor")).unwrap();
    std::fs::write(
        home.path().join(".cursor/mcp.json"),
        json!({"mcpServers": servers}).to_string(),
    )
    .unwrap();
    home.stdout(&[&["install", "cursor", "--yes"], options].concat())
}

fn status(home: &Home) -> Value {
    serde_json::from_str(&home.stdout(&["status", "--json"])).unwrap()
}
