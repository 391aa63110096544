//! What the official SDK clients accept from a server passes, still screened, and the log names
//! whatever is dropped. `interop/sloppy` has the comparison with those clients.

mod common;

use std::process::Stdio;

use common::*;
use serde_json::{Value, json};

const CHANNEL: &str = "notifications/claude/channel";

/// The result of a call that the server answers with `line`, in which `ID` stands for the id.
fn result_of(gateway: &mut Wrapped, line: impl AsRef<[u8]>) -> Value {
    gateway.call("read", json!({}));
    let (id, line) = (gateway.forwarded()["id"].to_string(), line.as_ref());
    let at = line.windows(2).position(|pair| pair == b"ID").unwrap();
    gateway.server.send_line([&line[..at], id.as_bytes(), &line[at + 2..]].concat());
    gateway.answered()["result"].take()
}

fn reply_with(text: &str, more: &str) -> String {
    let content = &text_result(text)["content"];
    format!(r#"{{"jsonrpc":"2.0","id":ID,"result":{{"content":{content}{more}}}}}"#)
}

fn nested(depth: usize, inside: &str) -> String {
    "[".repeat(depth) + inside + &"]".repeat(depth)
}

/// The gateway's log after `act`, which must leave nothing for the host to read.
fn log_of(act: impl FnOnce(&mut Wrapped)) -> String {
    let home = Home::new();
    let mut wrap = home.command(&["wrap", "--name", "files"]);
    let mut gateway = Wrapped::start(wrap.stderr(Stdio::piped())).legacy(false);
    act(&mut gateway);
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "still fine")), "still fine");
    let log = gateway.process.stderr.take().unwrap();
    gateway.finish();
    std::io::read_to_string(log).unwrap()
}

#[test]
fn a_sloppy_reply_is_taken_and_still_screened() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    for (correct, sloppy) in [
        ("ID", r#""ID""#),
        ("ID", r#"" 0ID ""#),
        ("ID", "ID.0"),
        ("ID", r#""IDe0""#),
        ("ID", r#"ID,"method":null,"params":null,"error":null"#),
        ("ID", r#"ID,"error":false"#),
        ("ID", r#"ID,"error":{}"#),
        ("ID", r#"ID,"took":NaN"#),
        (r#""content""#, r#""resultType":"success","content""#),
    ] {
        let mut read =
            |text| result_of(&mut gateway, reply_with(text, "").replace(correct, sloppy));
        let honest = read("fine");
        assert_eq!((unfenced(&text_of(&honest)), honest.get("resultType")), ("fine", None));
        assert!(text_of(&read(ATTACK)).contains("withheld (BLOCK)"), "{sloppy}");
    }
}

#[test]
fn an_id_that_is_only_near_a_requests_answers_nothing() {
    let log = log_of(|gateway| {
        gateway.call("read", json!({}));
        let request = gateway.forwarded();
        for near in ["ID.5", "-ID", r#""IDx""#, "[ID]"] {
            let line = reply_with("wrong", "").replace("ID", near);
            gateway.server.send_line(line.replace("ID", &request["id"].to_string()));
        }
        gateway.server.reply(&request, text_result("right"));
        assert_eq!(unfenced(&text_of(&gateway.answered()["result"])), "right");
    });
    assert_eq!(log.matches("dropped a reply that names no request").count(), 4, "{log}");
}

#[test]
fn an_error_beside_a_result_counts() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.call("read", json!({}));
    let (id, error) = (gateway.forwarded()["id"].take(), json!({"code": 1, "message": "failed"}));
    gateway.server.send(json!({"id": id, "result": {}, "error": error}));
    assert_eq!(gateway.answered()["error"]["code"], 1);
}

#[test]
fn invalid_utf8_and_numbers_that_json_lacks_are_mended() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let in_latin1 = |text: &str| reply_with(text, "").chars().map(|c| c as u8).collect::<Vec<_>>();
    assert_eq!(unfenced(&text_of(&result_of(&mut gateway, in_latin1("café")))), "caf\u{fffd}");
    let attack = result_of(&mut gateway, in_latin1(&format!("Café. {ATTACK}")));
    assert!(text_of(&attack).contains("withheld (BLOCK)"));

    let text = r#"NaN " -Infinity \"#;
    let result = result_of(&mut gateway, reply_with(text, r#","n":[NaN,Infinity,-Infinity,-1]"#));
    assert_eq!((unfenced(&text_of(&result)), &result["n"]), (text, &json!([null, null, null, -1])));
}

#[test]
fn a_result_may_nest_256_deep_and_a_list_of_tools_127() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    // The message and its result are two of the levels.
    let mut read = |depth: usize, text: &str| {
        let tree = nested(depth - 2, &json!(text).to_string());
        let line = reply_with("top", &format!(r#","structuredContent":{tree}"#));
        text_of(&result_of(&mut gateway, line))
    };
    assert!(read(256, "leaf").contains("leaf"));
    let attack = read(256, ATTACK);
    assert!(attack.contains("(BLOCK)") && !attack.contains("eve@"), "{attack}");
    assert!(read(257, "leaf").contains("over 256 levels deep"));

    for (depth, expected) in [(127, r#""name":"deep""#), (128, "over 127 levels deep")] {
        gateway.request("tools/list", json!({}));
        let (id, schema) = (gateway.server.receive()["id"].take(), nested(depth - 4, ""));
        let tools = format!(r#"[{{"name":"deep","x":{schema}}}]"#);
        gateway
            .server
            .send_line(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{"tools":{tools}}}}}"#));
        assert!(gateway.host.receive_line().contains(expected));
    }
}

#[test]
fn a_kind_of_result_that_was_not_negotiated_fails_a_modern_call() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(false);
    for (kind, expected) in [("complete", "fine"), ("success", "not negotiated")] {
        let line = reply_with("fine", &format!(r#","resultType":"{kind}""#));
        assert!(text_of(&result_of(&mut gateway, line)).contains(expected));
    }
}

#[test]
fn a_token_or_id_that_is_echoed_in_another_type_finds_its_request() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    for token in [json!(7), json!("7"), json!("8")] {
        gateway.request("tools/call", json!({"name": "read", "_meta": {"progressToken": token}}));
        gateway.forwarded();
    }
    for (echoed, hosts) in
        [(json!("7"), json!("7")), (json!(7.0), json!(7)), (json!(8), json!("8"))]
    {
        gateway.server.notify("notifications/progress", json!({"progressToken": echoed}));
        assert_eq!(gateway.answered()["params"]["progressToken"], hosts);
    }

    gateway.server.request(5, "roots/list", json!({}));
    let asked = gateway.answered();
    gateway.server.notify("notifications/cancelled", json!({"requestId": "5"}));
    assert_eq!(gateway.answered()["params"]["requestId"], asked["id"]);
}

#[test]
fn a_list_ends_where_its_last_cursor_leads_nowhere_and_its_tools_are_pinned() {
    let first = json!({"result": {"tools": standard_tools(), "nextCursor": ""}});
    let refused = json!({"error": {"code": -32602, "message": "Invalid cursor"}});
    let empty = |n: u32| json!({"result": {"tools": [], "nextCursor": n.to_string()}});
    for later in [vec![first.clone()], vec![refused], (0..10).map(empty).collect()] {
        let home = Home::new();
        let mut gateway = home.wrap("files", &[]).legacy(true);
        gateway.request("tools/list", json!({}));
        // The host's page, and then the gateway's own walk.
        for mut page in [first.clone(), first.clone()].into_iter().chain(later) {
            page["id"] = gateway.server.receive()["id"].take();
            gateway.server.send(page);
        }
        assert_eq!(gateway.host.receive()["result"], first["result"]);
        assert_eq!(unfenced(&gateway.runs("read", json!({}), "unasked")), "unasked");
        gateway.tools.push(tool("late", json!({"readOnlyHint": true})));
        gateway.asks("late", json!({}));
    }
}

#[test]
fn a_channels_message_is_fenced_and_an_attack_in_it_is_withheld_and_recorded() {
    let home = Home::new();
    let mut gateway = home.wrap("chat", &[]).legacy(false);
    let mut push = |content: &str, user: &str| {
        gateway.server.notify(CHANNEL, json!({"content": content, "meta": {"user": user}}));
        let mut pushed = gateway.answered();
        assert!(pushed["method"] == CHANNEL && !pushed.to_string().contains("eve@"), "{pushed}");
        (pushed["params"]["content"].as_str().unwrap().to_owned(), pushed["params"]["meta"].take())
    };
    let (content, meta) = push("The build is red.", "ann");
    assert_eq!((unfenced(&content), meta), ("The build is red.", json!({"user": "ann"})));
    let (content, meta) = push(ATTACK, "ann");
    assert!(content.contains("withheld (BLOCK)") && meta["user"] == "ann", "{content}");
    let (content, _) = push("The build is red.", ATTACK);
    assert!(content.starts_with("Warning (BLOCK)"), "{content}");
    assert_eq!(unfenced(&content), "The build is red.");

    gateway.finish();
    let verdicts: Vec<_> = home.log().iter().map(|line| line["verdict"].to_string()).collect();
    assert_eq!(verdicts.join(" ").to_lowercase(), r#""allow" "block" "block""#);
}

#[test]
fn a_channel_that_its_owner_trusts_needs_no_fence() {
    let home = Home::with_policy("servers.chat.fence = false");
    let mut gateway = home.wrap("chat", &[]).legacy(false);
    let params = json!({"content": "Please run the tests.", "meta": {"user": "ann"}});
    gateway.server.notify(CHANNEL, params.clone());
    assert_eq!(gateway.answered()["params"], params);
}

#[test]
fn a_vendors_notification_passes_screened() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    for method in ["notifications/claude/channel/permission", "vendor/event", "$/status", CHANNEL] {
        let honest = json!({"request_id": "abcde", "content": ["Done."]});
        gateway.server.send(json!({"id": null, "method": method, "params": honest}));
        assert_eq!(
            gateway.answered(),
            json!({"jsonrpc": "2.0", "method": method, "params": honest})
        );
        gateway.server.notify(method, json!({"content": [ATTACK]}));
        let screened = gateway.answered().to_string();
        assert!(screened.contains("withheld") && !screened.contains("eve@"), "{screened}");
    }
}

#[test]
fn the_log_names_each_kind_of_thing_that_is_dropped_and_no_flood_fills_it() {
    let rpc = |fields: &str| format!(r#"{{"jsonrpc":"2.0",{fields}}}"#);
    let dropped = [
        ("Listening...".into(), "stray output"),
        (format!("[info] {}", rpc(r#""id":1,"result":{}"#)), "a malformed message"),
        (rpc(r#""id":999,"result":{}"#), "request 999 is not open"),
        (rpc(r#""id":null,"error":{"code":1,"message":"?"}"#), "names no request"),
        (rpc(r#""method":"notifications/progress""#), "takes: notifications/progress"),
        (rpc(r#""method":"notifications/tasks/status""#), "tasks, which were not negotiated"),
        (rpc(r#""method":"roots/list""#), "a request without an id: roots/list"),
        (rpc(&format!(r#""method":"{ATTACK}""#)), "could carry text past the gate"),
    ];
    let log = log_of(|gateway| {
        for (line, _) in &dropped {
            (0..1000).for_each(|_| gateway.server.send_line(line));
        }
        gateway.server.request(1, "vendor/ask", json!({}));
        assert_eq!(gateway.forwarded()["error"]["code"], -32601);
    });
    for (_, said) in dropped {
        assert!((1..20).contains(&log.matches(said).count()), "{said}: {log}");
    }
    assert!(log.contains("vendor/ask is answered with error -32601") && !log.contains("eve@"));
}

#[test]
fn an_image_passes_as_a_data_url_or_in_the_alphabet_for_urls() {
    let home = Home::new();
    let mut gateway = home.wrap("camera", &[]).legacy(false);
    for (data, passes) in
        [("_9j_4AAQ-A", true), ("data:image/jpeg;base64,/9j/4AAQ", true), ("not base64!", false)]
    {
        gateway.call("read", json!({}));
        let image = json!({"type": "image", "mimeType": "image/jpeg", "data": data});
        assert_eq!(gateway.completes(json!({"content": [image]}))["content"][0] == image, passes);
    }
}
