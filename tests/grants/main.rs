//! Grants: what one covers, how long it lasts, and what pauses it.
#![cfg(unix)]

#[path = "../common/mod.rs"]
mod common;

mod allow;
mod browsers;
mod folders;
mod lifetime;
mod rules;
mod sql;
mod suspicion;
mod upgrades;
mod values;

use std::path::Path;

use common::*;
use serde_json::{Value, json};

const FILESYSTEM: &str = "@modelcontextprotocol/server-filesystem";

/// The decisions that `form` offers. The way to the console is none.
fn choices(form: &Value) -> Value {
    let all = form["params"]["requestedSchema"]["properties"]["decision"]["enum"].as_array();
    all.unwrap().iter().filter(|choice| *choice != "show").cloned().collect()
}

fn question(form: &Value) -> &str {
    form["params"]["message"].as_str().unwrap()
}

/// The sentence of the grant that `form` offers.
fn offer(form: &Value) -> Option<&str> {
    let hint = form["params"]["requestedSchema"]["properties"]["decision"]["description"].as_str();
    hint?.strip_prefix("Allow: `")?.strip_suffix("`, for 30 days.")
}

/// Makes a call that must ask, and answers with `choice`. Returns the form.
#[track_caller]
fn answer(gateway: &mut Wrapped, tool: &str, arguments: Value, choice: &str) -> Value {
    let form = gateway.asks(tool, arguments);
    gateway.decide(&form, choice);
    gateway.completes(text_result("done"));
    form
}

/// Makes a call that must ask, and leaves no question behind to expire.
#[track_caller]
fn denied(gateway: &mut Wrapped, tool: &str, arguments: Value) {
    let form = gateway.asks(tool, arguments);
    gateway.decide(&form, "deny");
    gateway.refusal();
}

/// Takes the grant that a call's question offers, and returns its sentence.
#[track_caller]
fn allow(gateway: &mut Wrapped, tool: &str, arguments: Value) -> String {
    offer(&answer(gateway, tool, arguments, "allow")).unwrap().into()
}

fn grants(home: &Home) -> Value {
    serde_json::from_str::<Value>(&home.stdout(&["tools", "--json"])).unwrap()["grants"].take()
}

/// A home with the repository `~/shop`, and the folder `~/shop-old` beside it.
fn home_with_shop(policy: &str) -> Home {
    let home = Home::with_policy(policy);
    for folder in ["shop/.git/hooks", "shop/src", "shop-old"] {
        std::fs::create_dir_all(home.path().join(folder)).unwrap();
    }
    home
}

/// The arguments that write to `path`, from `folder`.
fn edit(folder: &Path, path: &str) -> Value {
    json!({"path": format!("{}/{path}", folder.display()), "content": "Hello"})
}

fn mail(to: impl Into<Value>, body: &str) -> Value {
    json!({"to": to.into(), "body": body})
}

/// Tools with these names that say nothing of themselves.
fn unannotated(names: &[&str]) -> Vec<Value> {
    names.iter().map(|name| tool(name, json!({}))).collect()
}
