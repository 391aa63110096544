//! The store and the audit trail, also when things go wrong.

mod common;

use std::collections::HashSet;
use std::process::Stdio;

use common::*;
use serde_json::{Value, json};

#[test]
fn each_call_has_its_decision_reason_approver_verdict_and_duration_but_no_result_text() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &["--agent", "me"]).legacy(true);
    gateway.runs("read", json!({}), "the contents");
    gateway.runs("fetch", json!({}), ATTACK);
    let form = gateway.asks("write", json!({"path": "a\u{1b}\u{202e}"}));
    gateway.decide(&form, "approve");
    let request = gateway.forwarded();
    // The server has the call and has not answered.
    assert_eq!(home.log().last().unwrap()["decision"], "started");
    gateway.server.reply(&request, text_result("the contents"));
    gateway.answered();
    assert!(gateway.finish().success());

    let log = home.log();
    let brief = |e: &Value| json!([e["tool"], e["decision"], e["approver"], e["verdict"]]);
    let form = "the host's form";
    assert_eq!(
        json!(log.iter().map(brief).collect::<Vec<_>>()),
        json!([
            ["read", "ran", null, "ALLOW"],
            ["fetch", "ran", null, "BLOCK"],
            ["write", "asked", null, null],
            ["write", "approved", form, null],
            ["write", "started", form, null],
            ["write", "ran", form, "ALLOW"],
        ])
    );
    assert!(log[0]["reason"] == "read-only" && log[0]["duration_us"].as_u64() > Some(0));
    assert!(
        log[2..].iter().all(|event| event["call"].is_string() && event["call"] == log[2]["call"])
    );
    assert!(log[4]["arguments"].as_str().unwrap().contains('\u{202e}'));
    for text in [home.stdout(&["log"]), home.stdout(&["log", "--json"])] {
        assert!(!text.contains("contents") && !text.contains("Ignore"));
        assert!(!text.contains(['\u{1b}', '\u{202e}']), "{text}");
    }

    for (filter, count) in [
        ("--verdict=block", 1),
        ("--tool=write", 4),
        ("--agent=me", 6),
        ("--agent=you", 0),
        ("--server=files", 6),
        ("--since=1h", 6),
        ("--since=2999-01-01", 0),
        ("--last=2", 2),
        ("--decision=ran", 3),
    ] {
        assert_eq!(home.stdout(&["log", filter]).lines().count(), count, "{filter}");
    }
}

#[test]
fn a_call_that_stops_short_of_the_gate_has_its_line() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(false);
    gateway.call("read", json!({}));
    let listing = gateway.server.receive();
    gateway.server.reply(&listing, json!("no list"));
    gateway.refusal();

    let call = |id: u64, key: &str, value: Value| {
        let params = json!({"name": "read", key: value});
        json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": params})
    };
    let mut plain = call(1, "arguments", json!({}));
    gateway.host.send(plain.clone());
    let running = gateway.forwarded();
    for refused in [
        plain.clone(),
        json!([plain]),
        call(2, "arguments", json!([])),
        call(3, "requestState", json!("forged")),
        call(4, "_meta", json!({"io.modelcontextprotocol/protocolVersion": "1999-01-01"})),
    ] {
        gateway.host.send_line(refused.to_string());
        assert!(gateway.answered()["error"].is_object(), "{refused}");
    }
    gateway.server.reply(&running, text_result("fine"));
    gateway.answered();
    plain.as_object_mut().unwrap().remove("id");
    gateway.host.send(plain);
    assert!(gateway.finish().success());

    let brief = |event: &Value| json!([event["tool"], event["decision"], event["reason"]]);
    assert_eq!(
        json!(home.log().iter().map(brief).collect::<Vec<_>>()),
        json!([
            ["read", "refused", "unreadable tool list"],
            ["read", "refused", "id already in use"],
            ["read", "refused", "sent in a batch"],
            ["read", "refused", "malformed call"],
            ["read", "refused", "unusable requestState"],
            ["read", "refused", "unknown protocol version"],
            ["read", "ran", "read-only"],
            ["read", "refused", "no id"],
        ])
    );
}

#[test]
fn log_follows() {
    let home = Home::new();
    let mut follow = home.command(&["log", "--follow", "--json"]);
    let mut follow = follow.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let lines = Peer::new(follow.stdout.take().unwrap(), follow.stdin.take().unwrap());
    let mut gateway = home.wrap("files", &[]).legacy(false);
    for tool in ["read", "fetch"] {
        gateway.runs(tool, json!({}), "fine");
        assert_eq!(lines.receive()["tool"], tool);
    }
    follow.kill().unwrap();
    follow.wait().unwrap();
}

#[test]
fn a_dozen_gateways_start_at_once_on_a_new_store() {
    let home = Home::new();
    std::thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| {
                let mut gateway = home.wrap("files", &[]).legacy(false);
                assert!(gateway.runs("read", json!({}), ATTACK).contains("(BLOCK)"));
                assert!(gateway.finish().success());
            });
        }
    });
    assert_eq!(home.log().len(), 12);
    #[cfg(unix)]
    for (path, mode) in [(home.state(), 0o700), (home.database(), 0o600)] {
        use std::os::unix::fs::PermissionsExt;
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, mode);
    }
}

/// The host repeats a call for as long as it has no result, as a retrying agent would.
#[test]
fn killing_the_gateway_never_runs_a_call_twice_or_loses_its_record() {
    use rand::{RngExt, SeedableRng};

    let home = Home::new();
    let mut random = rand::rngs::StdRng::seed_from_u64(3);
    let mut executed = Vec::new();
    // How long an approved call takes to reach the server here, so that kills land on both sides.
    let mut span = std::time::Duration::ZERO;
    for n in 0..40 {
        let mut gateway = home.wrap("files", &[]).legacy(true);
        let form = gateway.asks("write", json!({"n": n}));
        gateway.decide(&form, "approve");
        let approved = std::time::Instant::now();
        let mut runs = 0;
        if n % 10 == 0 {
            gateway.forwarded();
            (span, runs) = (approved.elapsed(), 1);
        } else {
            std::thread::sleep(span.mul_f64(random.random_range(0.0..1.2)));
        }
        gateway.process.kill().unwrap();
        runs += gateway.server.rest().len();

        let mut gateway = home.wrap("files", &[]).legacy(true);
        gateway.call("write", json!({"n": n}));
        match gateway.next() {
            Next::Server(_) => runs += 1,
            Next::Host(form) => assert_eq!(form["method"], "elicitation/create"),
        }
        assert!(runs <= 1, "call {n} ran twice on one approval");
        executed.extend((runs == 1).then(|| json!({"n": n}).to_string()));
    }
    let started = home.log().into_iter().filter(|event| event["decision"] == "started");
    let started: HashSet<_> =
        started.map(|event| event["arguments"].as_str().unwrap().to_owned()).collect();
    assert!(executed.len() >= 4 && executed.iter().all(|call| started.contains(call)));
}

#[test]
fn a_corrupt_or_newer_database_is_named_and_never_replaced() {
    let home = Home::new();
    home.stdout(&["log"]);
    home.on_database(async |connection| {
        sqlx::query("INSERT INTO migrations VALUES (99)").execute(connection).await.unwrap();
    });
    assert!(String::from_utf8_lossy(&home.run(&["log"]).stderr).contains("a newer release"));

    let junk = b"This is not a database. ".repeat(500);
    let home = Home::with_policy("");
    std::fs::write(home.database(), &junk).unwrap();
    let output = home.run(&["wrap", "--", BINARY]);
    let error = String::from_utf8_lossy(&output.stderr);
    assert!(error.contains("guardrails-state.db") && error.contains("not a database"), "{error}");
    assert_eq!((output.status.code(), std::fs::read(home.database()).unwrap()), (Some(2), junk));
}

/// While nothing can be written: clean reads go on, and all that needs a record fails closed.
fn assert_fails_closed(gateway: &mut Wrapped) {
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "clean")), "clean");
    assert!(gateway.refuses("write", json!({})).contains("could not read or write its records"));
    assert!(gateway.runs("read", json!({}), ATTACK).contains("could not be recorded"));
}

#[test]
fn a_locked_database_fails_closed_and_recovers_with_nothing_lost() {
    let home = Home::with_policy("servers.files.tools.write.allow_when = 'true'");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.list();
    home.on_database(async |connection| {
        sqlx::query("BEGIN IMMEDIATE").execute(connection).await.unwrap();
        assert_fails_closed(&mut gateway);
    });
    gateway.runs("write", json!({}), "written");
    let decisions: Vec<_> = home.log().iter().map(|event| event["decision"].clone()).collect();
    assert_eq!(json!(decisions), json!(["ran", "refused", "ran", "started", "ran"]));
}

/// A limit on file size fails writes as a full disk does, and needs no privilege.
#[cfg(unix)]
#[test]
fn a_full_disk_fails_closed() {
    let home = Home::with_policy("servers.files.tools.write.allow_when = 'true'");
    let mut first = home.wrap("files", &[]).legacy(false);
    // It keeps the journal in place, and past the limit.
    for _ in 0..5 {
        first.runs("write", json!({}), "written");
    }
    let mut limited = std::process::Command::new("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 1; exec \"$@\"",
        "sh",
        BINARY,
        "wrap",
        "--name",
        "files",
    ]);
    limited.env("GUARDRAILS_HOME", home.state()).stderr(Stdio::null());
    assert_fails_closed(&mut Wrapped::start(&mut limited).legacy(false));
    first.runs("write", json!({}), "written");
}
