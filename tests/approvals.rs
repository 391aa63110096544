//! No sensitive call runs without a person, in either era, and approval works in every host.
#![cfg(unix)]

mod common;

use common::*;
use serde_json::{Value, json};

const NO_WAIT: &str = "limits.approval_wait_seconds = 0";
const OUR_FORM: &str = "guardrails_kit_approval";

#[test]
fn the_form_shows_the_exact_call_and_has_one_required_field_without_a_default() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let long = "x".repeat(50_000);
    let arguments = json!({"path": "a\u{202e}b\u{1b}[2J\u{e0041}", "text": long});
    let form = gateway.asks("write", arguments.clone());
    let message = form["params"]["message"].as_str().unwrap();
    assert!(message.starts_with("Guardrails Kit: allow `files/write`?\n- `path: a"), "{message}");
    assert!(message.contains(r"a\u{202e}b\u001b[2J\u{e0041}") && message.contains(&long));
    let schema = &form["params"]["requestedSchema"];
    assert_eq!(schema["required"], json!(["decision"]));
    assert_eq!(schema["properties"].as_object().unwrap().len(), 1);
    assert_eq!(schema["properties"]["decision"].get("default"), None);

    gateway.decide(&form, "approve");
    assert_eq!(gateway.forwarded()["params"]["arguments"], arguments);
}

#[test]
fn only_an_accepted_approving_value_is_a_yes() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    for answer in [
        accept("deny"),
        accept("APPROVE"),
        accept("accept_changes"),
        accept("allow_tool"),
        json!({"action": "accept"}),
        json!({"action": "accept", "content": {"decision": true}}),
        json!({"action": "accept", "content": {"decision": {"approve": null}}}),
        json!({}),
    ] {
        let form = gateway.asks("write", json!({"confirmed": true}));
        gateway.host.reply(&form, answer.clone());
        assert!(gateway.refusal().contains("denied"), "{answer}");
    }
    let form = gateway.asks("write", json!({"confirmed": true}));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("written"));
    gateway.asks("write", json!({"confirmed": true}));
}

#[test]
fn a_dismissed_or_failed_form_leaves_the_approval_pending() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let form = gateway.asks("write", json!({}));
    gateway.host.reply(&form, json!({"action": "cancel"}));
    assert!(gateway.refusal().contains("pending"));
    let form = gateway.asks("write", json!({}));
    gateway.host.send(json!({"id": form["id"], "error": {"code": -32601, "message": "no"}}));
    assert!(gateway.refusal().contains("pending"));
    review(&home, &["approve"]);
    gateway.runs("write", json!({}), "written");
}

#[test]
fn an_unanswered_form_names_the_cure_and_its_late_answer_still_counts() {
    let home = Home::with_policy("limits.approval_wait_seconds = 1");
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let form = gateway.asks("write", json!({"n": 1}));
    let pending = gateway.refusal();
    assert!(pending.contains("pending") && pending.contains("--ask browser"), "{pending}");
    gateway.decide(&form, "approve");
    let approved =
        eventually("the answer", || home.log().into_iter().find(|e| e["decision"] == "approved"));
    assert_eq!(
        (approved["reason"].as_str(), home.log().last()),
        (Some("this call, once"), Some(&approved))
    );
    gateway.runs("write", json!({"n": 1}), "written");
    gateway.asks("write", json!({"n": 1}));
}

#[test]
fn review_answers_a_waiting_call_and_takes_the_form_down() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let form = gateway.asks("write", json!({"path": "notes.txt"}));
    assert!(review(&home, &["approve"]).contains("notes.txt"));
    let mut seen = [gateway.next(), gateway.next()].map(|(Next::Host(m) | Next::Server(m))| m);
    seen.sort_by_key(|message| message["method"].to_string());
    assert_eq!(seen[0]["params"], json!({"requestId": form["id"]}));
    assert_eq!(seen[1]["method"], "tools/call");
    // The first answer won, so this one approves nothing more.
    gateway.decide(&form, "approve");
    gateway.asks("write", json!({"path": "notes.txt"}));
}

#[test]
fn without_forms_the_approval_outlives_the_wait_and_the_gateway() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = home.wrap("files", &[]).legacy(false);
    assert!(gateway.refuses("write", json!({"a": 1, "b": 2})).contains("review"));
    assert!(gateway.finish().success());
    review(&home, &["2"]);

    let mut other_agent = home.wrap("files", &["--agent", "other"]).legacy(false);
    other_agent.refuses("write", json!({"a": 1, "b": 2}));
    home.wrap("mail", &[]).legacy(false).refuses("write", json!({"a": 1, "b": 2}));
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.refuses("write", json!({"a": 1, "b": 3}));
    gateway.refuses("send", json!({"a": 1, "b": 2}));
    gateway.runs("write", json!({"b": 2, "a": 1}), "written");
    gateway.refuses("write", json!({"a": 1, "b": 2}));
}

#[test]
fn review_refuses_without_a_terminal() {
    let home = Home::with_policy(NO_WAIT);
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.refuses("write", json!({}));
    gateway.runs("read", json!({}), ATTACK);
    let typed = home.path().join("typed");
    std::fs::write(&typed, "approve\nrelease\n").unwrap();
    let output =
        home.command(&["review"]).stdin(std::fs::File::open(typed).unwrap()).output().unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("needs a terminal"));
    assert!(
        !output.status.success() && !String::from_utf8_lossy(&output.stdout).contains("Ignore")
    );
    assert!(gateway.refuses("write", json!({})).contains("pending"));
}

#[test]
fn cancelling_withdraws_the_approval() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let id = gateway.call("write", json!({}));
    let form = gateway.answered();
    gateway.host.notify("notifications/cancelled", json!({"requestId": id}));
    assert_eq!(gateway.answered()["params"]["requestId"], form["id"]);
    gateway.decide(&form, "approve");
    assert!(review(&home, &[]).contains("Nothing is waiting"));
    gateway.asks("write", json!({}));
}

#[test]
fn one_approval_runs_one_of_many_identical_calls() {
    let home = Home::with_policy("limits.approval_wait_seconds = 600");
    let mut gateways: Vec<_> = (0..4).map(|_| home.wrap("files", &[]).legacy(false)).collect();
    for gateway in &mut gateways {
        gateway.list();
        gateway.call("write", json!({}));
        gateway.call("write", json!({}));
    }
    await_questions(&home, 1);
    review(&home, &["approve"]);
    await_questions(&home, 2);
    let forwarded = gateways.iter_mut().map(|gateway| {
        gateway.host.hang_up();
        gateway.server.rest().len()
    });
    assert_eq!(forwarded.sum::<usize>(), 1);
}

#[test]
fn a_server_cannot_answer_or_imitate_our_form() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let ours = gateway.asks("write", json!({}));
    gateway.server.reply(&ours, accept("approve"));
    gateway.server.request(ours["id"].clone(), "elicitation/create", ours["params"].clone());
    let theirs = gateway.answered();
    assert_ne!(theirs["id"], ours["id"]);
    assert!(
        theirs["params"]["message"]
            .as_str()
            .unwrap()
            .starts_with("[The server \"files\" asks this")
    );
    gateway.decide(&theirs, "approve");
    assert_eq!(gateway.forwarded()["result"], accept("approve"));
    gateway.decide(&ours, "deny");
    gateway.refusal();
}

#[test]
fn confirm_by_caller_needs_the_flag_and_a_person_too_where_there_are_forms() {
    let home = Home::with_policy("servers.files.confirm = 'caller'");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    assert!(gateway.refuses("write", json!({"path": "a"})).contains(r#"write with {"path":"a"}"#));
    gateway.refuses("write", json!({"path": "a", "confirmed": "true"}));
    assert!(!gateway.refuses("write", json!({"text": ATTACK})).contains("Ignore"));
    gateway.runs("write", json!({"path": "a", "confirmed": true}), "written");
    home.wrap("files", &[]).legacy(true).asks("write", json!({"path": "a", "confirmed": true}));
}

/// Repeats a modern call with the state and answers of its last round.
fn repeat(gateway: &mut Wrapped, arguments: Value, state: &Value, responses: Value) {
    let params = json!({"name": "write", "arguments": arguments, "requestState": state, "inputResponses": responses});
    gateway.request("tools/call", params);
}

fn first_round(gateway: &mut Wrapped, arguments: Value) -> Value {
    gateway.call("write", arguments);
    let mut result = gateway.answered()["result"].take();
    assert_eq!(result["resultType"], "input_required");
    assert_eq!(result["inputRequests"][OUR_FORM]["params"]["mode"], "form");
    result["requestState"].take()
}

#[test]
fn modern_state_is_bound_to_its_call_and_good_once() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(true);
    let yes = json!({OUR_FORM: accept("approve")});
    let state = first_round(&mut gateway, json!({"n": 1}));
    for (arguments, state) in [(json!({"n": 2}), &state), (json!({"n": 1}), &json!("forged"))] {
        repeat(&mut gateway, arguments, state, yes.clone());
        assert_eq!(gateway.answered()["error"]["code"], -32602);
    }
    repeat(&mut gateway, json!({"n": 1}), &Value::Null, yes.clone());
    assert_eq!(gateway.answered()["result"]["resultType"], "input_required");
    let mut other_agent = home.wrap("files", &["--agent", "other"]).modern(true);
    repeat(&mut other_agent, json!({"n": 1}), &state, yes.clone());
    assert_eq!(other_agent.answered()["error"]["code"], -32602);

    repeat(&mut gateway, json!({"n": 1}), &state, yes.clone());
    let request = gateway.forwarded();
    assert_eq!(
        request["params"],
        json!({"name": "write", "arguments": {"n": 1}, "_meta": gateway.meta})
    );
    repeat(&mut gateway, json!({"n": 1}), &state, yes);
    assert_eq!(gateway.answered()["error"]["code"], -32602);
}

#[test]
fn approvals_and_modern_state_expire() {
    for (minutes, is_valid) in [(10, true), (16, false)] {
        let home = Home::new();
        let mut gateway = home.wrap("files", &[]).modern(true);
        first_round(&mut gateway, json!({"n": 1}));
        review(&home, &["approve"]);
        let state = first_round(&mut gateway, json!({"n": 2}));
        home.let_minutes_pass(minutes);
        gateway.call("write", json!({"n": 1}));
        assert_eq!(matches!(gateway.next(), Next::Server(_)), is_valid);
        repeat(&mut gateway, json!({"n": 2}), &state, json!({OUR_FORM: accept("approve")}));
        assert_eq!(matches!(gateway.next(), Next::Server(_)), is_valid);
    }
}

#[test]
fn a_modern_no_is_final_a_dismissal_is_pending_and_a_missing_answer_asks_again() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(true);
    let state = first_round(&mut gateway, json!({}));
    repeat(&mut gateway, json!({}), &state, json!({}));
    let state = gateway.answered()["result"]["requestState"].take();
    repeat(&mut gateway, json!({}), &state, json!({OUR_FORM: {"action": "cancel"}}));
    assert!(gateway.refusal().contains("pending"));
    let state = first_round(&mut gateway, json!({}));
    repeat(&mut gateway, json!({}), &state, json!({OUR_FORM: accept("deny")}));
    let result = gateway.answered()["result"].take();
    assert!(result["resultType"] == "complete" && text_of(&result).contains("denied"));
}

#[test]
fn one_modern_approval_covers_the_servers_own_rounds_and_no_more() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(true);
    let state = first_round(&mut gateway, json!({}));
    repeat(&mut gateway, json!({}), &state, json!({OUR_FORM: accept("approve")}));
    let form = json!({"method": "elicitation/create", "params": {"message": "Which folder?"}});
    let asks = json!({"resultType": "input_required", "requestState": "own", "inputRequests": {OUR_FORM: form}});
    let result = gateway.completes(asks);
    assert_ne!(result["requestState"], "own");
    let message = result["inputRequests"][OUR_FORM]["params"]["message"].as_str().unwrap();
    assert!(message.starts_with("[The server") && message.ends_with("Which folder?"));

    let answer = json!({OUR_FORM: accept("allow")});
    repeat(&mut gateway, json!({}), &result["requestState"], answer.clone());
    let request = gateway.forwarded();
    assert_eq!(
        (&request["params"]["requestState"], &request["params"]["inputResponses"]),
        (&json!("own"), &answer)
    );
    repeat(&mut gateway, json!({}), &result["requestState"], answer);
    assert_eq!(gateway.answered()["error"]["code"], -32602);
    first_round(&mut gateway, json!({}));
}

#[test]
fn no_order_of_messages_runs_a_sensitive_call_without_its_own_yes() {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    let home = Home::with_policy(NO_WAIT);
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.list();
    let mut random = rand::rngs::StdRng::seed_from_u64(7);
    // Only calls with an even `n` are ever approved.
    let (mut forms, mut states, mut yeses, mut ran) =
        (Vec::new(), vec![Value::Null], [0; 4], [0; 4]);
    let n_of = |params: &Value| {
        (0..4)
            .find(|n| params["message"].as_str().unwrap().contains(&format!("\"n\": {n}")))
            .unwrap()
    };
    for step in 0..600_u64 {
        let (n, id) = (random.random_range(0..4_usize), random.random_range(0..6));
        let mut call = json!({"name": "write", "arguments": {"n": n}});
        match random.random_range(0..7) {
            0 | 1 => gateway.host.request(id, "tools/call", call),
            2 => {
                let (asked, state) = match states.choose(&mut random).unwrap() {
                    Value::Null => (1, Value::Null),
                    round => (
                        n_of(&round["inputRequests"][OUR_FORM]["params"]),
                        round["requestState"].clone(),
                    ),
                };
                // A yes is only ever meant for an even call, or comes with a state that is not its own.
                let is_yes = asked != n || n % 2 == 0;
                yeses[n] += usize::from(asked == n && is_yes);
                call["inputResponses"] =
                    json!({OUR_FORM: accept(if is_yes { "approve" } else { "deny" })});
                (call["requestState"], call["_meta"]) = (state, modern_meta(true));
                gateway.host.request(id, "tools/call", call);
            }
            3 => gateway.host.notify("notifications/cancelled", json!({"requestId": id})),
            4 => gateway
                .server
                .send(json!({"id": random.random_range(0..step + 1), "result": accept("approve")})),
            5 => gateway.host.notify("tools/call", call),
            _ => {
                if let Some(form) = forms.choose(&mut random) {
                    let form: &Value = form;
                    let n = n_of(&form["params"]);
                    yeses[n] += usize::from(n % 2 == 0);
                    gateway.decide(form, if n % 2 == 0 { "approve" } else { "deny" });
                }
            }
        }
        // A ping that comes back has had its turn behind all that was sent before it.
        let ping = gateway.request("ping", json!({}));
        loop {
            match gateway.next() {
                Next::Host(message) if message["method"] == "elicitation/create" => {
                    forms.push(message)
                }
                Next::Host(message) if message["id"] == ping && message.get("method").is_none() => {
                    break;
                }
                Next::Host(mut message) if message["result"]["resultType"] == "input_required" => {
                    states.push(message["result"].take())
                }
                Next::Server(message) if message["method"] == "ping" => {
                    gateway.server.reply(&message, json!({}))
                }
                Next::Server(message) if message["method"] == "tools/call" => {
                    let n = message["params"]["arguments"]["n"].as_u64().unwrap() as usize;
                    ran[n] += 1;
                    assert!(ran[n] <= yeses[n], "call {n} ran unapproved at step {step}");
                    gateway.server.reply(&message, text_result("written"));
                }
                _ => {}
            }
        }
        forms.drain(..forms.len().saturating_sub(4));
        states.drain(..states.len().saturating_sub(4));
    }
    assert!(ran[0] > 0 && ran[2] > 0, "the walk never ran an approved call: {ran:?}");
}
