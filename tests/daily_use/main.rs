//! What a person and a model see of the gateway from inside a host. `interop/hosts` does the same in
//! the real hosts.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod form;
mod results;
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
