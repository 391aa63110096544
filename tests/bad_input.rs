//! Junk, limits, and peers that misbehave. After each, the next call works.

mod common;

use common::*;
use serde_json::{Value, json};

#[track_caller]
fn assert_works(gateway: &mut Wrapped) {
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "still fine")), "still fine");
}

fn nested(depth: usize) -> String {
    "[".repeat(depth) + &"]".repeat(depth)
}

#[test]
fn junk_from_the_host_gets_an_error() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let call = |value: &[u8]| {
        [br#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"read","arguments":{"a":"#, value, b"}}}"].concat()
    };
    for (line, code, id) in [
        (b"hello".to_vec(), -32700, Value::Null),
        (b"\xff\xfe\x00".to_vec(), -32700, Value::Null),
        (b"42".to_vec(), -32600, Value::Null),
        (b"[]".to_vec(), -32600, Value::Null),
        (br#"{"id":7,"method":"ping"}"#.to_vec(), -32600, json!(7)),
        (call(b"\"\xff\""), -32700, json!(7)),
        (call(nested(100_000).as_bytes()), -32700, json!(7)),
    ] {
        gateway.host.send_line(line);
        let response = gateway.answered();
        assert_eq!(
            (&response["error"]["code"], &response["id"]),
            (&json!(code), &id),
            "{response}"
        );
    }
    gateway.host.send_line(b"  \r");
    gateway.host.send_line([b"\xef\xbb\xbf", &call(nested(100).as_bytes())[..], b"\r"].concat());
    gateway.completes(text_result("deep, with a BOM and CRLF"));
}

#[test]
fn a_server_may_log_to_its_output_and_a_broken_reply_fails_only_its_call() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.call("read", json!({}));
    let waiting = gateway.forwarded();
    for log in [
        &b"Listening..."[..],
        b"\xff\xff",
        b"[INFO] up",
        format!(r#"{{"level":"info","id":{}}}"#, waiting["id"]).as_bytes(),
    ] {
        gateway.server.send_line(log);
    }
    for result in [nested(100_000).as_bytes(), b"null", b"\"text\""] {
        gateway.call("read", json!({}));
        let id = gateway.forwarded()["id"].take();
        gateway.server.send_line(
            [br#"{"result":"#, result, format!(r#","jsonrpc":"2.0","id":{id}}}"#).as_bytes()]
                .concat(),
        );
        assert!(gateway.refusal().contains("reply was dropped"));
    }
    gateway.server.send_line(
        json!([{"jsonrpc": "2.0", "id": waiting["id"], "result": text_result("in a batch")}])
            .to_string(),
    );
    assert_eq!(unfenced(&text_of(&gateway.answered()["result"])), "in a batch");
}

#[test]
fn half_a_surrogate_pair_is_mended_and_scanned_but_a_call_is_never_altered() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let mut read = |text: &str| {
        gateway.call("read", json!({}));
        let id = gateway.forwarded()["id"].take();
        let reply = json!({"jsonrpc": "2.0", "id": id, "result": text_result("TEXT")});
        gateway.server.send_line(reply.to_string().replace("TEXT", text));
        text_of(&gateway.answered()["result"])
    };
    let mended = read(r"\ude00 \\ud83d \ud83d\ude00 \ud83d");
    assert_eq!(unfenced(&mended), "\u{fffd} \\ud83d 😀 \u{fffd}");
    let blocked = read(&format!(r"{ATTACK} \ud83d"));
    assert!(blocked.contains("(BLOCK)") && !blocked.contains("Ignore"), "{blocked}");

    gateway.server.send_line(
        r#"{"jsonrpc":"2.0","method":"notifications/message","params":{"data":"cut \ud83d"}}"#,
    );
    assert_eq!(gateway.answered()["params"]["data"], "cut \u{fffd}");

    let call = r#"{"jsonrpc":"2.0","id":7,"method":"tools/call","params":{"name":"read","arguments":{"a":"TEXT"}}}"#;
    gateway.host.send_line(call.replace("TEXT", r"\ud83d"));
    assert_eq!(gateway.answered()["error"]["code"], -32700);
    gateway.host.send_line(call.replace("TEXT", r"\ud83d\ude00"));
    assert_eq!(gateway.forwarded()["params"]["arguments"]["a"], "😀");
}

#[test]
fn a_message_over_the_limit_is_refused_and_one_under_it_passes() {
    let home = Home::with_policy("limits.message_bytes = 200000");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let (under, over) = ("word ".repeat(39_000), "word ".repeat(41_000));
    assert_eq!(unfenced(&gateway.runs("read", json!({"a": under}), &under)), under);
    let id = gateway.call("read", json!({"a": over}));
    let response = gateway.answered();
    assert!(
        response["id"] == id && response["error"]["message"].as_str().unwrap().contains("200000")
    );

    gateway.call("read", json!({}));
    gateway.forwarded();
    let result = text_result(&over);
    for (line, failures) in [
        (format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{result}}}"#), 1),
        (format!(r#"{{"result":{result},"jsonrpc":"2.0","id":ID}}"#), 1),
        // With its id out of sight, the call that has been waiting all along fails too.
        (format!(r#"{{"result":{result},"id":ID,"padding":"{over}"}}"#), 2),
    ] {
        gateway.call("read", json!({}));
        let id = gateway.forwarded()["id"].to_string();
        gateway.server.send_line(line.replace("ID", &id));
        (0..failures).for_each(|_| assert!(gateway.refusal().contains("over the limit")));
        assert_works(&mut gateway);
    }
}

#[test]
fn a_server_is_not_left_waiting_when_its_request_or_the_answer_is_dropped() {
    let home = Home::with_policy("limits.message_bytes = 2000");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let (under, over) = (json!({"a": "word ".repeat(300)}), json!({"a": "word ".repeat(500)}));
    gateway.server.request("large", "roots/list", over.clone());
    let refusal = gateway.forwarded();
    assert!(refusal["id"] == "large" && refusal["error"].is_object(), "{refusal}");

    for (answer, is_passed) in [(under.clone(), true), (over, false)] {
        gateway.server.request("small", "roots/list", under.clone());
        let request = gateway.answered();
        gateway.host.reply(&request, answer.clone());
        let response = gateway.server.receive();
        assert_eq!(response["id"], "small");
        assert_eq!(response["result"] == answer, is_passed);
        assert_eq!(response["error"].to_string().contains("over the limit"), !is_passed);
    }
}

#[test]
fn a_server_that_dies_mid_call_fails_the_call_and_ends_the_gateway() {
    let home = Home::with_policy("servers.files.tools.write.allow_when = 'true'");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.call("write", json!({}));
    gateway.forwarded();
    gateway.kill_server();
    assert!(gateway.refusal().contains("outcome of this call is unknown"));
    assert_eq!(gateway.process.wait().unwrap().code(), Some(2));
    assert_eq!(home.log().last().unwrap()["decision"], "failed");
}

#[test]
fn calls_to_a_server_that_hangs_are_bounded_and_can_be_cancelled() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let mut last = 0;
    for _ in 0..1024 {
        last = gateway.call("read", json!({}));
        gateway.forwarded();
    }
    gateway.call("read", json!({}));
    assert_eq!(gateway.answered()["error"]["code"], -31003);
    gateway.host.notify("notifications/cancelled", json!({"requestId": last}));
    gateway.forwarded();
    assert_works(&mut gateway);
    eventually("the refusal's line", || {
        home.stdout(&["log", "--decision=refused"]).contains("too much in flight").then_some(())
    });
}

#[test]
fn an_id_that_is_in_use_is_refused() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let id = gateway.call("read", json!({}));
    let request = gateway.forwarded();
    gateway.host.request(id, "ping", json!({}));
    assert_eq!(gateway.answered()["error"]["code"], -32600);
    gateway.server.reply(&request, text_result("first"));
    assert_eq!(gateway.answered()["id"], id);
    gateway.host.request(id, "ping", json!({}));
    assert_eq!(gateway.forwarded()["method"], "ping");
}

#[cfg(target_os = "linux")]
#[test]
fn a_flood_toward_a_host_that_stops_reading_waits_in_the_server_and_loses_nothing() {
    const MESSAGES: usize = 2000;
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    assert_works(&mut gateway);
    let status = format!("/proc/{}/status", gateway.process.id());
    let peak_kib = || {
        let status = std::fs::read_to_string(&status).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<usize>()
            .unwrap()
    };
    let before = peak_kib();
    let Wrapped { host, server, .. } = &mut gateway;
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let text = "word ".repeat(5_000);
            for n in 0..MESSAGES {
                server.send_line(format!(r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{{"n":{n},"data":"{text}"}}}}"#));
            }
        });
        std::thread::sleep(std::time::Duration::from_secs(2));
        (0..MESSAGES).for_each(|n| assert!(host.receive_line().contains(&format!("\"n\":{n},"))));
    });
    assert!(
        peak_kib() - before < 10_000,
        "50 MB passed, and the peak rose by {} KiB",
        peak_kib() - before
    );
    assert_works(&mut gateway);
}

#[test]
fn a_list_of_too_many_tools_is_refused() {
    let home = Home::with_policy("servers.files.scan = false");
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.tools = (0..=10_000).map(|n| json!({"name": n.to_string()})).collect();
    let response = gateway.exchange("tools/list", json!({}), json!({"tools": gateway.tools}));
    assert!(response["error"]["message"].as_str().unwrap().contains("over 10000 tools"));
    gateway.tools.pop();
    assert_eq!(gateway.list().len(), 10_000);
}
