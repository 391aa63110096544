//! Streamable HTTP, in both eras.

use std::io::{Read, Write};
use std::net::TcpStream;

use serde_json::{Value, json};

use crate::Team;
use crate::common::{ATTACK, PATIENCE, accept, modern_meta, text_result, unfenced};
use crate::team;

const META: &str = "io.modelcontextprotocol";

fn log(level: &str) -> Value {
    json!({"method": "notifications/message", "params": {"level": level, "data": "working"}})
}

#[test]
fn a_reply_is_json_unless_something_precedes_it() {
    let team = Team::start("");
    let ann = team.served.client("ann").legacy(false);
    assert_eq!(ann.call("read", json!({})).header("content-type"), "application/json");
    let mut stream = ann.call("read", json!({"before": [log("info")], "say": "two\n\nlines"}));
    assert_eq!(stream.header("content-type"), "text/event-stream");
    assert_eq!(stream.header("x-accel-buffering"), "no");
    assert_eq!(stream.message()["params"]["data"], "working");
    assert_eq!(unfenced(&stream.result_text()), "two\n\nlines");
    assert_eq!(stream.next(), None);
}

#[test]
fn a_slow_reply_comes_on_a_stream_that_is_kept_alive() {
    let Team { served, backend, .. } = &Team::start("");
    let slow = served.client("ann").call("read", json!({"hold": true}));
    backend.send(
        0,
        json!({"id": backend.await_nth(1, "tools/call")["id"], "result": text_result("late")}),
    );
    let body = slow.text();
    assert!(body.starts_with(": keep-alive\n\n") && body.contains("late"), "{body}");
}

#[test]
fn results_are_screened_in_both_eras() {
    let team = Team::start("");
    let ann = team.served.client("ann");
    for host in [ann.legacy(false), ann] {
        let refusal = host.refuses("read", json!({"say": ATTACK}));
        assert!(refusal.contains("withheld") && !refusal.contains("eve@"), "{refusal}");
    }
}

#[test]
fn a_legacy_session_has_a_stream_for_news_and_ends_with_delete() {
    let Team { served, backend, .. } = &Team::start("");
    let ann = served.client("ann").legacy(false);
    assert_eq!(ann.without("mcp-session-id").status(), 400);
    assert_eq!(ann.with("mcp-session-id", "").status(), 404);
    assert_eq!(ann.with("mcp-protocol-version", "1999-01-01").status(), 400);
    assert_eq!(ann.without("mcp-protocol-version").status(), 200);

    let mut news = ann.send("GET", "");
    backend.send(0, json!({"method": "notifications/tools/list_changed"}));
    assert_eq!(news.message()["method"], "notifications/tools/list_changed");
    assert_eq!(ann.send("DELETE", "").status, 204);
    assert_eq!(ann.status(), 404);
    assert_eq!(news.next(), None);
    backend.await_running(0);
}

#[test]
fn a_legacy_host_answers_forms_and_the_servers_requests_by_post() {
    let Team { served, backend, .. } = &Team::start("serve.ask = 'auto'");
    let ann = served.client("ann").legacy(true);
    let mut stream = ann.call("write", json!({"before": [{"id": "s1", "method": "roots/list"}]}));
    let form = stream.message();
    assert_eq!(form["method"], "elicitation/create");
    assert!(backend.received("tools/call").is_empty());
    assert_eq!(ann.post(json!({"id": form["id"], "result": accept("approve")})).status, 202);

    let request = stream.message();
    assert_eq!(request["method"], "roots/list");
    ann.post(json!({"id": request["id"], "result": {"roots": []}}));
    assert_eq!(backend.await_nth(1, Value::Null)["id"], "s1");
    assert_eq!(unfenced(&stream.result_text()), "done");
}

#[test]
fn hanging_up_cancels_only_in_the_modern_era() {
    let Team { served, backend, .. } = &Team::start("");
    let mut meta = modern_meta(false);
    meta[format!("{META}/logLevel")] = "info".into();
    let modern = served.client("ann").with_meta(meta);
    let legacy = modern.legacy(false);
    let held = json!({"name": "read", "arguments": {"before": [log("info")], "hold": true}});
    drop(legacy.post(json!({"id": "mine", "method": "tools/call", "params": held})));
    drop(modern.request("tools/call", held));

    let cancelled = backend.await_nth(1, "notifications/cancelled");
    assert_eq!(cancelled["params"]["requestId"], backend.await_nth(2, "tools/call")["id"]);
    assert_eq!(legacy.status(), 200);
    assert_eq!(backend.received("notifications/cancelled").len(), 1);
    legacy.post(json!({"method": "notifications/cancelled", "params": {"requestId": "mine"}}));
    backend.await_nth(2, "notifications/cancelled");
}

#[test]
fn a_modern_stream_carries_only_what_its_request_asked_for() {
    let team = Team::start("");
    let news = json!({"method": "notifications/prompts/list_changed"});
    let before = json!([log("debug"), news, {"id": 1, "method": "roots/list"}, log("error")]);
    for (level, expected) in
        [(None, &[][..]), (Some("info"), &["error"]), (Some("debug"), &["debug", "error"])]
    {
        let mut meta = modern_meta(false);
        level.inspect(|&level| meta[format!("{META}/logLevel")] = level.into());
        let mut reply =
            team.served.client("ann").with_meta(meta).call("read", json!({"before": before}));
        for level in expected {
            assert_eq!(reply.message()["params"]["level"], *level);
        }
        assert_eq!(unfenced(&reply.result_text()), "done");
    }
}

#[test]
fn modern_faults_have_their_status_and_code() {
    let Team { served, backend, .. } = &Team::start("");
    let ann = served.client("ann");
    let (version, capabilities) =
        (format!("{META}/protocolVersion"), format!("{META}/clientCapabilities"));
    let future = ann.with_meta(json!({&version: "2099-01-01", &capabilities: {}}));
    for (client, outcome) in [
        (ann.with_meta(json!({})), (400, -32602)),
        (ann.with_meta(json!({&version: "2026-07-28"})), (400, -32602)),
        (ann.without("mcp-protocol-version"), (400, -32020)),
        (ann.with("mcp-protocol-version", "2025-11-25"), (400, -32020)),
        (ann.with("mcp-method", "tools/list"), (400, -32020)),
        (ann.without("mcp-name"), (400, -32020)),
        (ann.with("mcp-name", "write"), (400, -32020)),
        (future.with("mcp-protocol-version", "2099-01-01"), (400, -32022)),
    ] {
        assert_eq!(client.call("read", json!({})).outcome(), outcome);
    }
    assert_eq!(ann.request("initialize", json!({})).outcome(), (404, -32601));
    assert_eq!((ann.send("GET", "").status, ann.send("DELETE", "").status), (405, 405));
    assert_eq!(backend.started(), 0);

    assert_eq!(ann.request("tasks/get", json!({})).outcome(), (404, -32601));
    let mirror = |client: &team::Client| client.call("mirror", json!({"say": "west"})).outcome();
    assert_eq!(mirror(&ann), (400, -32020));
    assert_eq!(mirror(&ann.with("mcp-param-say", "east")), (400, -32020));
    assert!(backend.received("tools/call").is_empty());
    assert_eq!(mirror(&ann.with("mcp-param-say", "west")), (200, 0));
    let unknown_to_it = json!({"arguments": {"error": {"code": -32602, "message": "no"}}});
    assert_eq!(ann.request("server/discover", unknown_to_it).outcome(), (400, -32602));
    for (code, status) in [(-32021, 400), (-32602, 200)] {
        let arguments = json!({"error": {"code": code, "message": "no"}});
        assert_eq!(ann.call("read", arguments).outcome(), (status, code));
    }
}

#[test]
fn a_bad_body_is_refused_and_the_session_goes_on() {
    let team = Team::start("limits.message_bytes = 4096\n");
    let ann = team.served.client("ann").legacy(false);
    assert_eq!(ann.send("POST", "{").outcome(), (400, -32700));
    assert_eq!(
        ann.send("POST", r#"[{"jsonrpc":"2.0","id":1,"method":"ping"}]"#).outcome(),
        (400, -32600)
    );
    assert_eq!(ann.with("content-type", "text/plain").status(), 415);
    assert_eq!(ann.with("accept", "text/html").status(), 406);
    assert_eq!(ann.call("read", json!({"pad": "x".repeat(4096)})).status, 413);
    let chunks =
        futures_util::stream::iter([(); 2].map(|()| std::io::Result::Ok(" ".repeat(3000))));
    assert_eq!(ann.send("POST", reqwest::Body::wrap_stream(chunks)).status, 413);
    assert_eq!(ann.call("read", json!({"pad": "x".repeat(3900)})).status, 200);
    assert_eq!(
        ann.with("content-type", "Application/JSON; charset=utf-8").without("accept").status(),
        200
    );
}

#[test]
fn a_request_that_stalls_or_has_endless_headers_is_cut_off() {
    let team = Team::start("limits.read_seconds = 3\n");
    let answer_to = |request: String| {
        let mut socket = TcpStream::connect(team.served.url.trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let _ = socket.write_all(request.as_bytes());
        let mut status = [0; 12];
        let read = socket.read(&mut status).expect("an answer or a close");
        String::from_utf8_lossy(&status[..read]).into_owned()
    };
    let head = format!(
        "POST /mcp/mail HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
         content-type: application/json\r\ncontent-length: 9\r\n",
        team::token("ann")
    );
    assert_eq!(answer_to(head.clone()), "");
    assert_eq!(answer_to(format!("{head}\r\n{{")), "HTTP/1.1 408");
    let sign_in = head.replace("/mcp/mail", "/guardrails-console/sign-in");
    let sign_in = sign_in.replace("json", "x-www-form-urlencoded");
    assert_eq!(answer_to(format!("{sign_in}\r\ntoken=")), "HTTP/1.1 408");
    let padded = format!("{head}pad: {}", "x".repeat(64 << 10));
    assert_eq!(answer_to(padded[..64 << 10].into()), "HTTP/1.1 431");
}
