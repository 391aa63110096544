//! What the audit trail says that an agent read and did, and whether that can be believed.

mod common;

use common::*;
use serde_json::{Value, json};

const KEY: &str = "ghp_aB3dE5fG7hI9jK1lM3nO5pQ7rS9tU1vW3xY5";

fn targets(event: &Value) -> Vec<&str> {
    let all = event["targets"].as_array().into_iter().flatten();
    all.map(|target| target["value"].as_str().unwrap()).collect()
}

#[test]
fn every_request_has_its_targets_and_every_question_its_arguments() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("read", json!({"path": "Notes/Mail.txt"}), "Write to eve@example.net.");
    let contents = json!({"contents": [{"uri": "note://7", "text": "Fine."}]});
    gateway.exchange("resources/read", json!({"uri": "note://7"}), contents);
    let link = format!("https://example.com/a?key={KEY}");
    let form = gateway.asks("fetch", json!({"url": link}));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("A page."));
    let form =
        gateway.asks("write", json!({"body": "word ".repeat(2000), "to": "eve@example.net"}));
    gateway.decide(&form, "deny");
    gateway.refusal();
    assert!(gateway.finish().success());

    let log = home.log();
    let brief: Vec<_> = log.iter().map(|it| json!([it["decision"], targets(it)])).collect();
    let (masked, eve) = ("https://example.com/a?key=[masked]", "eve@example.net");
    assert_eq!(
        json!(brief),
        json!([
            ["ran", ["Notes/Mail.txt"]],
            ["screened", ["note://7"]],
            ["asked", [masked]],
            ["approved", []],
            ["ran", [masked]],
            ["asked", [eve]],
            ["denied", []],
            ["refused", [eve]],
        ])
    );
    assert_eq!(log[5]["targets"][0]["from"]["subject"], "Notes/Mail.txt");
    let arguments: Value = serde_json::from_str(log[5]["arguments"].as_str().unwrap()).unwrap();
    assert!(arguments["to"] == eve && arguments["body"].as_str().unwrap().ends_with("more bytes)"));
    assert_eq!(log[7]["call"], log[5]["call"]);
    assert!(!home.stdout(&["log", "--json"]).contains(KEY));

    for (filter, count) in [
        ("--target=notes/MAIL", 1),
        ("--target=example.", 4),
        ("--target=notes_mail", 0),
        ("--target=%", 0),
        ("--until=1h", 0),
        ("--until=2999-01-01", 8),
    ] {
        assert_eq!(home.stdout(&["log", filter]).lines().count(), count, "{filter}");
    }
}

#[test]
fn a_line_says_when_it_has_no_room_for_all_targets() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    for (count, width) in [(50, 2), (51, 2), (50, 100)] {
        let paths: Vec<_> = (0..count).map(|n| format!("{n:_>width$}")).collect();
        gateway.runs("read", json!({"paths": paths}), "fine");
    }
    assert!(gateway.finish().success());
    let ends = |line: &Value| (targets(line).len(), targets(line).ends_with(&["(not kept)"]));
    assert_eq!(Vec::from_iter(home.log().iter().map(ends)), [(50, false), (51, true), (20, true)]);
}

#[cfg(unix)]
#[test]
fn review_shows_a_replacement_as_its_change_and_text_as_text() {
    let home = Home::with_policy("limits.approval_wait_seconds = 0");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let old: String = (1..=300).map(|n| format!("say \"line {n}\"\n")).collect();
    let edits = json!([{"oldText": old, "newText": old.replace("line 150", "word 150")}]);
    gateway.refuses("write", json!({"edits": edits, "note": "One.\nAgent: root"}));
    let shown = review(&home, &[""]);
    for part in ["-say \"line 150\"", "+say \"word 150\"", "| Agent: root"] {
        assert!(shown.contains(part), "{part} is not in {shown}");
    }
    assert!(!shown.contains("line 100"));
}

/// Two reads, an approved write in four lines, another read and another write, by two processes.
fn with_trail() -> Home {
    let home = Home::new();
    for reads in [2, 1] {
        let mut gateway = home.wrap("files", &[]).legacy(true);
        (0..reads).for_each(|n| drop(gateway.runs("read", json!({"n": n}), "fine")));
        let form = gateway.asks("write", json!({"n": reads}));
        gateway.decide(&form, "approve");
        gateway.completes(text_result("done"));
        assert!(gateway.finish().success());
    }
    home
}

fn alter(home: &Home, sql: &'static str) {
    home.on_database(async |connection| {
        sqlx::raw_sql(sql).execute(connection).await.unwrap();
    });
}

/// The exit code of `log`, and its warnings.
fn log(home: &Home, options: &[&str]) -> (i32, String) {
    let output = home.run(&[&["log"], options].concat());
    (output.status.code().unwrap(), String::from_utf8(output.stderr).unwrap())
}

#[test]
fn a_change_to_the_trail_fails_log_and_its_check() {
    for (sql, fault) in [
        ("DELETE FROM events WHERE sequence BETWEEN 3 AND 6", "lines before line 8 were deleted"),
        ("DELETE FROM events WHERE sequence = 1", "lines before line 2 were deleted"),
        ("DELETE FROM events WHERE sequence > 7", "the newest lines were deleted"),
        ("DELETE FROM events", "the newest lines were deleted"),
        ("UPDATE events SET event = replace(event, 'the host''s form', 'ann') WHERE sequence = 4", "line 4 was altered"),
        ("UPDATE events SET event = 'null' WHERE sequence = 2", "line 2 was altered"),
        ("UPDATE events SET place = 0, link = '' WHERE sequence = 4", "lines before line 5 were deleted"),
        (
            "INSERT INTO events (at, routine, agent, server, tool, decision, verdict, event, call_id, targets, place, link)
            SELECT at, routine, agent, server, tool, decision, verdict, event, call_id, targets, place, link
            FROM events WHERE sequence = 4",
            "line 12 was altered",
        ),
    ] {
        let home = with_trail();
        assert_eq!([log(&home, &[]), log(&home, &["--verify"])], [(0, String::new()), (0, String::new())]);
        alter(&home, sql);
        for (code, warnings) in [log(&home, &[]), log(&home, &["--verify"])] {
            assert!(code == 1 && warnings.contains(fault), "{sql}: {warnings}");
        }
    }
}

#[test]
fn log_fails_only_for_what_it_shows_and_the_check_sees_the_rest() {
    let home = with_trail();
    alter(
        &home,
        "UPDATE events SET event = replace(event, 'read-only', 'grant') WHERE sequence = 1",
    );
    assert_eq!([log(&home, &["--tool=write"]).0, log(&home, &["--tool=read"]).0], [0, 1]);
    let home = with_trail();
    alter(&home, "UPDATE events SET tool = 'read' WHERE sequence = 5");
    assert!(log(&home, &["--verify"]).1.contains("line 5 was altered"));
}

#[test]
fn a_kept_head_shows_a_trail_that_was_written_anew() {
    let (home, other) = (with_trail(), with_trail());
    let head = home.stdout(&["log", "--verify"]).lines().last().unwrap().to_owned();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("read", json!({}), "later");
    assert!(gateway.finish().success());
    assert_eq!(log(&home, &["--verify", &head]).0, 0);
    let (code, warnings) = log(&other, &["--verify", &head]);
    assert!(code == 1 && warnings.contains("rewritten"), "{warnings}");

    alter(&home, "DELETE FROM events; UPDATE chains SET pruned = length + 1, pruned_link = head");
    assert!(log(&home, &["--verify", &head]).1.contains("only after a year"));
    assert_eq!(log(&home, &["--verify", "nonsense"]).0, 2);
}

#[test]
fn a_line_that_an_earlier_release_adds_is_named_and_breaks_no_chain() {
    let home = with_trail();
    alter(
        &home,
        "INSERT INTO events (at, routine, agent, server, tool, decision, verdict, event)
        SELECT at, routine, agent, server, tool, decision, verdict, event FROM events WHERE sequence = 1",
    );
    for (code, warnings) in [log(&home, &[]), log(&home, &["--verify"])] {
        assert!(code == 0 && warnings.contains("or someone added them"), "{warnings}");
    }
}

#[test]
fn a_span_becomes_the_servers_parent_and_a_silent_receiver_holds_up_no_call() {
    let receiver = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (trace, parent) = ("00-4bf92f3577b34da6a3ce929d0e0e4736-", "00f067aa0ba902b7-01");
    for endpoint in [String::new(), format!("http://{}", receiver.local_addr().unwrap())] {
        let home = Home::new();
        let mut wrap = home.command(&["wrap", "--name", "files"]);
        let mut gateway =
            Wrapped::start(wrap.env("OTEL_EXPORTER_OTLP_ENDPOINT", &endpoint)).legacy(false);
        let meta = json!({"traceparent": format!("{trace}{parent}")});
        gateway.request("tools/call", json!({"name": "read", "arguments": {}, "_meta": meta}));
        let request = gateway.forwarded();
        let sent = request["params"]["_meta"]["traceparent"].as_str().unwrap();
        assert_eq!(sent.strip_prefix(trace).unwrap() == parent, endpoint.is_empty());
        gateway.server.reply(&request, text_result("fine"));
        gateway.answered();
        assert!(gateway.finish().success());
    }
}
