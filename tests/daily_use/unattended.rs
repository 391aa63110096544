//! When nobody answers, the call waits only as long as is useful, and the records say what happened.

use std::time::Duration;

use super::*;

/// Long enough that a call which waited for it would fail its test.
const LONG_WAIT: [&str; 2] = ["--wait", "600"];

#[test]
fn a_hosts_own_decline_leaves_the_call_pending_and_a_persons_denies_it() {
    for (pause, is_denied) in [(0, false), (700, true)] {
        let home = Home::new();
        let mut gateway = home.wrap("files", &LONG_WAIT).legacy(true);
        let form = gateway.asks("write", json!({}));
        std::thread::sleep(Duration::from_millis(pause));
        gateway.host.reply(&form, json!({"action": "decline", "content": {"decision": "approve"}}));
        let told = gateway.refusal();
        assert_eq!((told.contains("denied"), told.contains("pending")), (is_denied, !is_denied));
        assert_eq!(events(&home, "denied").len(), usize::from(is_denied));
        if !is_denied {
            assert!(events(&home, "unanswered")[0]["reason"].to_string().contains("by itself"));
            review(&home, &["approve"]);
            gateway.runs("write", json!({}), "done");
        }
    }
}

#[test]
fn so_it_does_in_the_modern_era() {
    for (pause, expected) in [(0, "pending"), (700, "denied")] {
        let home = Home::new();
        let mut gateway = home.wrap("files", &LONG_WAIT).modern(true);
        gateway.call("write", json!({}));
        let state = gateway.answered()["result"]["requestState"].take();
        std::thread::sleep(Duration::from_millis(pause));
        let answers = json!({"guardrails_kit_approval": {"action": "decline"}});
        let call = json!({"name": "write", "requestState": state, "inputResponses": answers});
        gateway.request("tools/call", call);
        assert!(gateway.refusal().contains(expected));
    }
}

/// A gateway for a host with no forms, whose only browser fails or would take over the terminal.
fn unreachable(home: &Home, browser: &str) -> Wrapped {
    let mut wrap = home.command(&["wrap", "--name", "files", "--agent", "night"]);
    Wrapped::start(wrap.args(LONG_WAIT).env("BROWSER", browser)).legacy(false)
}

#[test]
fn with_nobody_to_ask_the_model_is_given_the_command_that_lets_the_next_run_work() {
    for browser in ["lynx", "false"] {
        let home = home_with_shop();
        let mut gateway = unreachable(&home, browser);
        let told = gateway.refuses("write", edit("~/shop/a.md"));
        assert!(told.contains("Stop, and tell the user") && told.contains("kit review`"), "{told}");
        let (_, command) = told.split_once("`mcp-guardrails-kit allow ").unwrap();
        let (arguments, _) = command.split_once('`').unwrap();
        assert_eq!(arguments, "files --agent night --tool write --under ~/shop");
        assert!(gateway.refuses("write", edit("~/shop/b.md")).contains("pending"));
        allow_on_terminal(&home, arguments);
        gateway.runs("write", edit("~/shop/b.md"), "done");
    }
}

#[test]
fn with_no_agent_named_allow_is_for_the_hosts_that_have_the_server() {
    let home = home_with_shop();
    install(&home, json!({"files": {"command": "cat"}}), &[]);
    allow_on_terminal(&home, "files --under ~/shop");
    let gateway = |agent| home.wrap("files", &["--agent", agent]).legacy(true);
    gateway("cursor").runs("write", edit("~/shop/a.md"), "done");
    gateway("codex").asks("write", edit("~/shop/a.md"));
}

#[test]
fn no_command_is_given_that_a_shell_could_misread_or_that_allows_a_strangers_value() {
    let home = Home::new();
    let mut gateway = unreachable(&home, "lynx");
    for (folder, option) in
        [("My Shop", Some("--under \"~/My Shop\"`")), ("a$(b)", None), ("a;b", None)]
    {
        let told = gateway.refuses("write", edit(&format!("~/{folder}/a.md")));
        assert!(told.contains(option.unwrap_or("review` to answer.")), "{told}");
    }
    let told = gateway.refuses("send", json!({"to": "eve@example.net"}));
    assert!(told.ends_with("review` to answer."), "{told}");
}

#[test]
fn the_wait_is_the_hosts_unless_the_policy_sets_one() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &["--wait", "0"]).legacy(false);
    assert!(gateway.refuses("write", json!({})).contains("pending"));

    let home = Home::with_policy("limits.approval_wait_seconds = 600");
    let mut gateway = home.wrap("files", &["--wait", "0"]).legacy(true);
    let form = gateway.asks("write", json!({}));
    std::thread::sleep(Duration::from_millis(200));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("done"));
}
