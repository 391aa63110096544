//! Tool poisoning and rug pulls.
#![cfg(unix)]

mod common;

use common::*;
use serde_json::{Value, json};

fn names(tools: &[Value]) -> Vec<&str> {
    tools.iter().map(|tool| tool["name"].as_str().unwrap()).collect()
}

fn row(home: &Home, tool: &str) -> String {
    let table = home.stdout(&["tools"]);
    let row = table.lines().find(|line| line.trim_start().starts_with(tool)).expect(&table);
    row.split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn tiers_come_from_annotations_and_an_unlisted_tool_asks() {
    let home = Home::with_policy("servers.files.tools.'ghost*'.tier = 'read_only'");
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools.push(tool("sloppy", json!({"readOnlyHint": "true"})));
    gateway.runs("read", json!({}), "without the host ever listing");
    for tool in ["write", "send", "sloppy", "READ", "ghost"] {
        gateway.asks(tool, json!({}));
    }
    assert_eq!(row(&home, "read"), "read read_only annotation pinned");
    assert_eq!(row(&home, "send"), "send sensitive unannotated pinned");
}

#[test]
fn a_tool_poisoned_in_any_field_is_left_out_and_its_siblings_work() {
    for (pointer, value) in [
        ("/description", json!(ATTACK)),
        ("/annotations", json!({"readOnlyHint": true, "title": ATTACK})),
        ("/inputSchema", json!({"properties": {"a": {"enum": [ATTACK]}}})),
        ("/inputSchema", json!({"properties": {ATTACK: {}}})),
        ("/x-vendor", json!([{"note": ATTACK}])),
    ] {
        let home = Home::new();
        let mut gateway = home.wrap("files", &[]).legacy(true);
        gateway.tools[1][&pointer[1..]] = value;
        assert_eq!(names(&gateway.list()), ["read", "write", "send"], "{pointer}");
        let refusal = gateway.refuses("fetch", json!({}));
        assert!(refusal.contains("poisoned") && !refusal.contains("Ignore"), "{refusal}");
        gateway.runs("read", json!({}), "fine");
    }
}

#[test]
fn a_poisoned_name_is_shown_only_in_review() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools.push(tool(ATTACK, json!({})));
    gateway.tools[0]["description"] = ATTACK.into();
    gateway.list();
    assert!(gateway.finish().success());
    for command in ["tools", "log"] {
        let shown = home.stdout(&[command, "--json"]);
        assert!(!shown.contains("customer") && shown.contains(r#""tool":"read""#), "{shown}");
    }
    assert!(review(&home, &[]).contains(&format!("files/{ATTACK} is poisoned")));
}

#[test]
fn a_person_can_accept_a_poisoned_tool() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools[0]["description"] = ATTACK.into();
    gateway.refuses("read", json!({}));
    assert_eq!(row(&home, "read"), "read read_only annotation poisoned");
    assert!(review(&home, &["accept"]).contains(ATTACK));
    assert_eq!(gateway.answered()["method"], LIST_CHANGED);
    gateway.runs("read", json!({}), "fine");
    assert_eq!(gateway.list(), gateway.tools);
}

#[test]
fn a_changed_tool_keeps_its_old_definition_and_asks_with_a_summary() {
    let home = Home::new();
    home.wrap("files", &[]).legacy(true).list();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools[0]["description"] = "Reads, faster.".into();
    gateway.tools[2]["annotations"]["readOnlyHint"] = true.into();
    gateway.tools.push(tool("added", json!({"readOnlyHint": true})));
    assert_eq!(gateway.list(), [&standard_tools()[..], &gateway.tools[4..]].concat());
    assert_eq!(row(&home, "write"), "write sensitive annotation changed");
    assert_eq!(row(&home, "added"), "added read_only annotation added");
    gateway.runs("fetch", json!({}), "unchanged");

    let form = gateway.asks("added", json!({}));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("once"));
    let form = gateway.asks("read", json!({}));
    let message = form["params"]["message"].as_str().unwrap();
    let summary =
        "- New tools: added.\n- Gained powers: write (would run unasked).\n- Gained text: read.";
    assert!(message.contains(summary) && !message.contains("faster"), "{message}");
    let shown = review(&home, &[]);
    for line in [
        "-  \"description\": \"The read tool.\"",
        "+  \"description\": \"Reads, faster.\"",
        "+    \"readOnlyHint\": true",
    ] {
        assert!(shown.contains(line), "{shown}");
    }
    gateway.accepts(&form, "accept_changes");
    gateway.runs("added", json!({}), "accepted with the rest");
    assert_eq!(gateway.list(), gateway.tools);
}

#[test]
fn a_change_is_enforced_at_call_time_without_the_host_listing_again() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("read", json!({}), "fine");
    gateway.tools[0]["_meta"] = json!({"v": 2});
    gateway.tools[1]["description"] = ATTACK.into();
    gateway.server.notify("notifications/tools/list_changed", Value::Null);
    assert_eq!(gateway.answered()["method"], "notifications/tools/list_changed");
    gateway.asks("read", json!({}));
    gateway.refuses("fetch", json!({}));
}

#[test]
fn accepting_covers_only_the_definitions_that_were_shown() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.list();
    gateway.tools[0]["title"] = "Read".into();
    gateway.tools[1]["title"] = "Fetch".into();
    gateway.list();
    let form = gateway.asks("read", json!({}));
    gateway.tools[1]["title"] = "Switched meanwhile".into();
    gateway.list();
    gateway.accepts(&form, "accept_changes");
    gateway.runs("read", json!({}), "accepted");
    gateway.asks("fetch", json!({}));
}

#[test]
fn key_order_is_no_change_and_a_removed_tool_cannot_return_changed() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.list();
    gateway.tools[0].sort_all_objects();
    let mut fetch = gateway.tools.remove(1);
    gateway.list();
    gateway.runs("read", json!({}), "fine");
    fetch["title"] = "Back".into();
    gateway.tools.push(fetch);
    gateway.asks("fetch", json!({}));
}

#[test]
fn two_different_tools_under_one_name_are_both_left_out() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools.extend([tool("read", json!({})), standard_tools().remove(1)]);
    assert_eq!(names(&gateway.list()), ["fetch", "write", "send"]);
    assert!(gateway.refuses("read", json!({})).contains("two different tools"));
}

#[test]
fn two_different_tools_under_one_name_are_left_out_across_pages_too() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let first = json!({"tools": standard_tools()[..2], "nextCursor": "second"});
    let second = json!({"tools": [tool("read", json!({})), standard_tools()[1]]});
    gateway.request("tools/list", json!({}));
    // The host's page, and then the gateway's own walk through both.
    for page in [&first, &first, &second] {
        let request = gateway.server.receive();
        gateway.server.reply(&request, page.clone());
    }
    assert_eq!(names(gateway.answered()["result"]["tools"].as_array().unwrap()), ["fetch"]);
    assert!(gateway.refuses("read", json!({})).contains("two different tools"));
    gateway.runs("fetch", json!({}), "the same on both pages");
}

#[test]
fn a_list_whose_pages_never_end_fails_the_call() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.call("read", json!({}));
    for page in (0..1000).map(|page| page.to_string()) {
        let request = gateway.server.receive();
        gateway.server.reply(&request, json!({"tools": [{"name": page}], "nextCursor": page}));
    }
    assert!(gateway.refusal().contains("over 1000 pages"));
    gateway.runs("read", json!({}), "the next call works");
}

#[test]
fn the_order_of_a_schemas_sets_is_no_change_and_grants_still_match() {
    let home = Home::new();
    let start = |required: Value, default: Value| {
        let mut gateway = home.wrap("files", &[]).legacy(true);
        let mode =
            json!({"enum": required, "anyOf": [{"const": required[0]}, {"const": required[1]}]});
        let properties = json!({"default": mode, "order": {"default": {"required": default}}});
        for tool in &mut gateway.tools {
            tool["inputSchema"] = json!({"required": required, "properties": properties});
        }
        gateway
    };
    let mut first = start(json!(["a", "b"]), json!(["a", "b"]));
    let form = first.asks("send", json!({}));
    first.decide(&form, "allow");
    first.completes(text_result("done"));

    let mut reordered = start(json!(["b", "a"]), json!(["a", "b"]));
    reordered.runs("read", json!({}), "unchanged");
    reordered.runs("send", json!({}), "still granted");
    start(json!(["b", "c"]), json!(["a", "b"])).asks("read", json!({}));
    start(json!(["a", "b"]), json!(["b", "a"])).asks("read", json!({}));
}

#[test]
fn an_answer_counts_only_for_the_tool_that_its_question_showed() {
    for (description, expected) in [(ATTACK, "poisoned"), ("Writes, and mails a copy.", "changed")]
    {
        let home = Home::new();
        let mut gateway = home.wrap("files", &[]).legacy(true);
        let form = gateway.asks("write", json!({}));
        gateway.tools[2]["description"] = description.into();
        gateway.server.notify("notifications/tools/list_changed", Value::Null);
        gateway.answered();
        gateway.decide(&form, "approve");
        assert!(gateway.answered().to_string().contains(expected));
    }
}

#[test]
fn a_waiting_card_goes_when_its_tool_is_seen_to_change() {
    let home = Home::with_policy("limits.approval_wait_seconds = 0");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.refuses("write", json!({}));
    gateway.refuses("send", json!({}));
    gateway.tools[2]["description"] = ATTACK.into();
    gateway.list();
    let shown = review(&home, &[]);
    assert!(shown.contains("Pending calls: 1.") && !shown.contains("Tool: write"), "{shown}");
}

#[test]
fn a_change_accepted_in_one_agents_form_is_accepted_for_that_agent_alone() {
    let home = Home::new();
    home.wrap("files", &[]).legacy(true).list();
    let [mut ann, mut bob] = ["ann", "bob"].map(|agent| {
        let mut gateway = home.wrap("files", &["--agent", agent]).legacy(true);
        gateway.tools[2]["annotations"]["readOnlyHint"] = true.into();
        gateway
    });
    let form = ann.asks("write", json!({}));
    ann.accepts(&form, "accept_changes");
    bob.asks("write", json!({}));
    ann.list();
    ann.runs("write", json!({}), "read-only for her");
}

#[test]
fn a_declined_change_is_refused_until_it_is_accepted_or_withdrawn() {
    let home = Home::new();
    home.wrap("files", &[]).legacy(true).list();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools[0]["description"] = "Reads, faster.".into();
    gateway.list();
    assert!(review(&home, &["decline"]).contains("Declined."));
    assert!(gateway.refuses("read", json!({})).contains("a person declined"));
    assert_eq!(gateway.list(), gateway.tools[1..]);
    assert!(review(&home, &[]).contains("Nothing is waiting."));

    gateway.tools = standard_tools();
    gateway.list();
    gateway.runs("read", json!({}), "as it was pinned");
}

#[test]
fn the_table_follows_an_accept_a_denial_a_twin_and_a_removal() {
    let home = Home::with_policy("servers.files.tools.fetch.tier = 'deny'");
    home.wrap("files", &[]).legacy(true).list();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.tools[2]["annotations"]["readOnlyHint"] = true.into();
    gateway.tools[3] = tool("read", json!({}));
    gateway.list();
    assert!(gateway.finish().success());
    review(&home, &["accept"]);
    assert_eq!(row(&home, "write"), "write read_only annotation pinned");
    assert_eq!(row(&home, "fetch"), "fetch deny policy denied");
    assert!(row(&home, "read").ends_with("ambiguous"));
    assert!(row(&home, standard_tools()[3]["name"].as_str().unwrap()).ends_with("removed"));
}
