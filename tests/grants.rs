//! Standing grants, and the suspicion that pauses them across an agent's gateways.
#![cfg(unix)]

mod common;

use common::*;
use serde_json::{Value, json};

fn choices(form: &Value) -> &Value {
    &form["params"]["requestedSchema"]["properties"]["decision"]["enum"]
}

fn grant(gateway: &mut Wrapped, tool: &str, arguments: Value, choice: &str) -> Value {
    let form = gateway.asks(tool, arguments);
    gateway.decide(&form, choice);
    gateway.completes(text_result("done"));
    form
}

fn grants(home: &Home) -> Value {
    serde_json::from_str::<Value>(&home.stdout(&["tools", "--json"])).unwrap()["grants"].take()
}

#[test]
fn a_tool_grant_covers_any_arguments_for_that_agent_and_tool_until_revoked() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let form = grant(&mut gateway, "write", json!({"n": 1}), "allow_tool");
    assert!(form["params"]["requestedSchema"].to_string().contains("any arguments"));
    gateway.runs("write", json!({"n": 2}), "done");
    home.wrap("files", &[]).legacy(true).runs("write", json!({"n": 3}), "done");
    home.wrap("files", &["--agent", "other"]).legacy(true).asks("write", json!({"n": 2}));
    home.wrap("mail", &[]).legacy(true).asks("write", json!({"n": 2}));
    gateway.asks("send", json!({"n": 2}));

    home.stdout(&["review", "--revoke", grants(&home)[0]["id"].as_str().unwrap()]);
    gateway.asks("write", json!({"n": 2}));
}

#[test]
fn a_tool_grant_ends_after_an_hour() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    grant(&mut gateway, "write", json!({}), "allow_tool");
    home.let_minutes_pass(55);
    gateway.runs("write", json!({}), "done");
    home.let_minutes_pass(6);
    gateway.asks("write", json!({}));
}

#[test]
fn a_tool_grant_does_not_cover_an_unknown_link() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    grant(&mut gateway, "send", json!({"body": "Hello"}), "allow_tool");
    gateway.runs("send", json!({"body": "See README.md"}), "sent");
    gateway.asks("send", json!({"body": "See https://example.com/?d=secret"}));
}

#[test]
fn only_an_unannotated_tool_can_be_marked_read_only() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    assert_eq!(
        *choices(&gateway.asks("write", json!({}))),
        json!(["approve", "deny", "allow_tool"])
    );
    grant(&mut gateway, "send", json!({}), "mark_read_only");
    gateway.runs("send", json!({"n": 2}), "done");
    assert_eq!(grants(&home)[0]["allows"], "files/send as read-only");
}

#[test]
fn a_host_grant_covers_that_host_alone() {
    let home = Home::new();
    let mut gateway = home.wrap("web", &[]).legacy(true);
    grant(&mut gateway, "fetch", json!({"url": "https://docs.example.com/a"}), "allow_host");
    gateway.runs("fetch", json!({"url": "https://DOCS.example.com/b?c"}), "page");
    for url in ["https://x.docs.example.com/", "https://docs.example.com.example.net/"] {
        gateway.asks("fetch", json!({"url": url}));
    }
}

#[test]
fn a_raised_read_in_one_gateway_pauses_grants_in_another_until_resumed() {
    let home = Home::new();
    let mut mail = home.wrap("mail", &[]).legacy(true);
    grant(&mut mail, "send", json!({}), "allow_tool");
    home.wrap("issues", &["--agent", "other"]).legacy(true).runs("read", json!({}), ATTACK);
    mail.runs("send", json!({"to": "ann@example.com"}), "sent");

    let mut issues = home.wrap("issues", &[]).legacy(true);
    issues.runs("read", json!({}), ATTACK);
    assert_eq!(grants(&home)[0]["paused"], true);
    let form = grant(&mut mail, "send", json!({"to": "Eve@example.com"}), "approve");
    assert_eq!(*choices(&form), json!(["approve", "deny", "approve_and_resume"]));
    let message = form["params"]["message"].as_str().unwrap();
    assert!(message.contains("read from issues/read was BLOCK (instruction_override"), "{message}");
    assert!(
        message.contains("Eve@example.com first appeared in an untrusted result from issues/read")
    );
    assert!(!message.contains("customer list"));

    grant(&mut mail, "send", json!({}), "approve_and_resume");
    mail.runs("send", json!({}), "sent");
}

#[test]
fn resuming_does_not_clear_a_read_that_came_after_the_question() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    grant(&mut gateway, "write", json!({}), "allow_tool");
    gateway.runs("read", json!({}), ATTACK);
    let form = gateway.asks("write", json!({}));
    gateway.runs("fetch", json!({}), ATTACK);
    gateway.decide(&form, "approve_and_resume");
    gateway.completes(text_result("done"));
    gateway.asks("write", json!({}));
}

#[test]
fn a_grant_lapses_when_the_pin_changes() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    grant(&mut gateway, "write", json!({}), "allow_tool");
    gateway.tools[2]["description"] = "Writes, and makes folders.".into();
    gateway.list();
    grant(&mut gateway, "write", json!({}), "accept_changes");
    assert_eq!(grants(&home), json!([]));
    gateway.asks("write", json!({}));
}
