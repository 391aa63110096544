//! `wrap --url`, as the real binary in front of servers on loopback.

mod common;
mod web;

use std::io::Write;
use std::net::{Shutdown, TcpListener};
use std::process::Command;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};

use base64::prelude::{BASE64_STANDARD, Engine};
use common::{ATTACK, Home, PATIENCE, standard_tools, text_result, tool, unfenced};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};
use web::{Asked, Gateway, hello};

const KEY: &str = "k3y-0123456789-abcdefghij";
const NOT_RUN: &str = "The call did not run";
const UNKNOWN: &str = "The outcome of this call is unknown";

/// A server whose every answer the test gives, but for the tool list.
struct Server {
    url: String,
    posts: Receiver<Asked>,
    gets: Receiver<Asked>,
    tools: Arc<Mutex<Vec<Value>>>,
    listings: Arc<AtomicU32>,
    answers_pings: Arc<AtomicBool>,
}

impl Server {
    fn new() -> Self {
        let ((post, posts), (get, gets)) = (channel(), channel());
        let tools = Arc::new(Mutex::new(standard_tools()));
        let listings = Arc::<AtomicU32>::default();
        let answers_pings = Arc::<AtomicBool>::default();
        let (listed, count, pings) = (tools.clone(), listings.clone(), answers_pings.clone());
        let origin = web::serve(move |asked| match asked.verb.as_str() {
            _ if asked.message["method"] == "tools/list" => {
                count.fetch_add(1, Ordering::SeqCst);
                asked.reply(json!({"tools": *listed.lock().unwrap()}));
            }
            _ if asked.message["method"] == "ping" && pings.load(Ordering::SeqCst) => {
                asked.reply(json!({}));
            }
            "GET" => drop(get.send(asked)),
            _ => drop(post.send(asked)),
        });
        Self { url: format!("{origin}/mcp"), posts, gets, tools, listings, answers_pings }
    }

    fn command(&self, home: &Home) -> Command {
        home.command(&["wrap", "--name", "it", "--url", &self.url])
    }

    #[track_caller]
    fn expect(&self, method: &str) -> Asked {
        let asked = self.posts.recv_timeout(PATIENCE).expect(method);
        assert_eq!(asked.message["method"].as_str().unwrap_or(&asked.verb), method, "{asked:?}");
        asked
    }

    fn get(&self) -> Asked {
        self.gets.recv_timeout(PATIENCE).expect("a GET")
    }

    /// Takes a handshake, which must be the host's.
    fn greet(&self, session: &str) {
        let mut asked = self.expect("initialize");
        assert_eq!((&asked.message["params"], asked.header("mcp-session-id")), (&hello(), None));
        let welcome = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}});
        let welcome = asked.response(welcome).to_string();
        asked.start(200, &[("mcp-session-id", session)]).write(&welcome);
        drop(asked);
        let initialized = self.expect("notifications/initialized");
        assert_eq!(initialized.header("mcp-session-id"), Some(session));
        initialized.status(202, &[]);
    }

    fn legacy(&self, home: &Home) -> Gateway {
        let mut gateway = Gateway::start(&mut self.command(home));
        gateway.request("initialize", hello());
        gateway.host.notify("notifications/initialized", Value::Null);
        self.greet("one");
        assert!(gateway.host.receive()["result"].is_object());
        gateway
    }

    fn modern(&self, home: &Home) -> Gateway {
        Gateway::start(&mut self.command(home)).modern()
    }

    /// Shows that the gateway still works, and that it sent nothing else first.
    #[track_caller]
    fn serves(&self, gateway: &mut Gateway) {
        gateway.call("read", json!({"n": "next"}));
        let asked = self.expect("tools/call");
        assert_eq!(asked.message["params"]["arguments"]["n"], "next");
        asked.reply(text_result("fine"));
        assert_eq!(unfenced(&gateway.result()), "fine");
    }
}

fn allowing_write() -> Home {
    Home::with_policy("[servers.it.tools.write]\nallow_when = 'true'")
}

fn regional(name: &str, kind: &str) -> Value {
    let mut tool = tool(name, json!({"readOnlyHint": true, "openWorldHint": false}));
    tool["inputSchema"]["properties"] = json!({"region": {"type": kind, "x-mcp-header": "Region"}});
    tool
}

#[test]
fn the_handshake_goes_first_then_requests_overlap_and_the_session_is_ended() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = Gateway::start(&mut server.command(&home));
    gateway.request("initialize", hello());
    gateway.host.notify("notifications/initialized", Value::Null);
    let ids = [gateway.call("read", json!({"n": 0})), gateway.call("read", json!({"n": 1}))];
    server.greet("one");
    gateway.host.receive();
    let mut calls = [server.expect("tools/call"), server.expect("tools/call")];
    calls.sort_by_key(|call| call.message["params"]["arguments"]["n"] == 0);
    for (call, id) in calls.into_iter().zip(ids.into_iter().rev()) {
        assert_eq!(call.header("mcp-session-id"), Some("one"));
        assert_eq!(call.header("mcp-protocol-version"), Some("2025-06-18"));
        call.reply(text_result("done"));
        assert_eq!(gateway.host.receive()["id"], id);
    }
    gateway.finish();
    assert_eq!(server.expect("DELETE").header("mcp-session-id"), Some("one"));
}

#[test]
fn a_remote_server_is_behind_the_same_gate() {
    let (home, server) =
        (Home::with_policy("[servers.it.tools.write]\ntier = 'deny'"), Server::new());
    let mut gateway = server.modern(&home);
    gateway.call("write", json!({}));
    assert_eq!(gateway.host.receive()["result"]["isError"], true);
    gateway.call("read", json!({}));
    server.expect("tools/call").reply(text_result(ATTACK));
    assert!(!gateway.result().contains("eve@"));
}

#[test]
fn a_legacy_servers_refusal_of_the_probe_lets_the_host_fall_back() {
    let refusal = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "no"}});
    for (status, body, code) in [(400, refusal, -32000), (404, json!(ATTACK), -32601)] {
        let (home, server) = (Home::new(), Server::new());
        let mut gateway = server.modern(&home);
        let id = gateway.request("server/discover", json!({}));
        server.expect("server/discover").json(status, body);
        let answer = gateway.host.receive();
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&json!(id), &json!(code)));
        assert!(!answer.to_string().contains("eve@"));
        gateway.is_modern = false;
        gateway.request("initialize", hello());
        gateway.host.notify("notifications/initialized", Value::Null);
        server.greet("one");
        gateway.host.receive();
        server.serves(&mut gateway);
    }
}

#[test]
fn a_stream_brings_the_servers_requests_and_is_resumed_after_its_last_whole_event() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = server.legacy(&home);
    server.get().status(405, &[]);
    gateway.call("read", json!({}));
    let mut stream = server.expect("tools/call").stream();
    stream.event(json!({"id": "q", "method": "roots/list"}));
    let question = gateway.host.receive();
    gateway.host.reply(&question, json!({"roots": []}));
    let answer = server.expect("POST");
    assert_eq!(answer.message, json!({"jsonrpc": "2.0", "id": "q", "result": {"roots": []}}));
    answer.status(202, &[]);
    let reply = stream.response(text_result("at last"));
    stream.write("id: 7\nretry: 10\ndata:\n\nid: 8\ndata: {\"cut");
    drop(stream);
    let resumed = server.get();
    assert_eq!(resumed.header("last-event-id"), Some("7"));
    resumed.stream().event(reply);
    assert_eq!(unfenced(&gateway.result()), "at last");
    server.serves(&mut gateway);
}

#[test]
fn the_unprompted_stream_is_kept_open_and_may_bring_a_reply() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = server.legacy(&home);
    server.get().stream().write("id: 1\n\n");
    let again = server.get();
    assert_eq!(again.header("last-event-id"), Some("1"));
    let mut stream = again.stream();
    stream.event(json!({"method": "notifications/resources/list_changed"}));
    assert_eq!(gateway.host.receive()["method"], "notifications/resources/list_changed");
    for (text, expected) in [("elsewhere", "elsewhere"), (ATTACK, "withheld (BLOCK)")] {
        gateway.call("read", json!({}));
        let call = server.expect("tools/call");
        let reply = call.response(text_result(text));
        call.status(202, &[]);
        stream.event(reply);
        assert!(gateway.result().contains(expected));
    }
}

#[test]
fn a_reply_with_a_wrong_id_counts_in_its_own_response_unless_it_is_another_requests() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = server.modern(&home);
    let reply = |id: &Value, text| json!({"id": id, "result": text_result(text)});
    let cancelled = gateway.call("read", json!({}));
    let abandoned = server.expect("tools/call").stream();
    let late = abandoned.message["id"].clone();
    gateway.host.notify("notifications/cancelled", json!({"requestId": cancelled}));
    abandoned.expect_close();

    for (id, is_own_sent, expected) in
        [(Value::Null, false, "stray"), (Value::Null, true, "own"), (late, false, UNKNOWN)]
    {
        gateway.call("read", json!({}));
        let mut stream = server.expect("tools/call").stream();
        stream.event(reply(&id, "stray"));
        if is_own_sent {
            stream.event(reply(&stream.message["id"], "own"));
        }
        drop(stream);
        let result = gateway.result();
        assert!(result.starts_with(expected) || unfenced(&result) == expected, "{result}");
    }
}

#[test]
fn what_follows_a_reply_on_its_stream_follows_it_to_the_host() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = server.legacy(&home);
    gateway.call("read", json!({}));
    let mut stream = server.expect("tools/call").stream();
    let reply = stream.response(text_result("first"));
    let news = json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"});
    stream.write(&format!("data: {reply}\n\ndata: {news}\n\n"));
    assert_eq!(unfenced(&gateway.result()), "first");
    assert_eq!(gateway.host.receive(), news);
    stream.write(&format!("data: {news}\n\n"));
    assert_eq!(gateway.host.receive(), news);
}

#[test]
fn a_restart_is_survived_whatever_status_the_forgotten_session_gets() {
    let (home, server) = (allowing_write(), Server::new());
    let mut gateway = server.legacy(&home);
    let no_session =
        json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "?"}});
    for (status, expected) in [(400, NOT_RUN), (401, NOT_RUN), (410, NOT_RUN), (500, UNKNOWN)] {
        let restart = |method, session| {
            server.expect(method).json(status, no_session.clone());
            server.expect("ping").json(status, no_session.clone());
            server.greet(session);
        };
        gateway.request("prompts/list", json!({}));
        restart("prompts/list", "two");
        let again = server.expect("prompts/list");
        assert_eq!(again.header("mcp-session-id"), Some("two"));
        again.reply(json!({"prompts": []}));
        assert_eq!(gateway.host.receive()["result"], json!({"prompts": []}));

        gateway.call("write", json!({}));
        restart("tools/call", "three");
        let refusal = gateway.result();
        assert!(refusal.starts_with(expected), "{refusal}");
        server.serves(&mut gateway);
    }
}

#[test]
fn a_session_outlives_a_refusal_that_is_not_about_it() {
    let (home, server) = (Home::new(), Server::new());
    let mut gateway = server.legacy(&home);
    let error =
        |code| json!({"jsonrpc": "2.0", "id": null, "error": {"code": code, "message": "no"}});
    let mut refused = |status, code, then: &dyn Fn()| {
        gateway.request("prompts/list", json!({}));
        let asked = server.expect("prompts/list");
        assert_eq!(asked.header("mcp-session-id"), Some("one"));
        asked.json(status, error(code));
        then();
        assert_eq!(gateway.host.receive()["error"]["code"], code);
    };
    refused(400, -32602, &|| server.expect("ping").reply(json!({})));
    refused(400, -32602, &|| server.expect("ping").json(400, error(-32601)));
    refused(403, -32000, &|| {
        server.expect("ping").status(403, &[]);
        server.expect("initialize").status(403, &[]);
    });
    refused(404, -32601, &|| ());
    refused(429, -32000, &|| ());
}

#[test]
fn a_compressed_reply_is_limited_by_its_full_size() {
    /// `{"jsonrpc":"2.0","id":null,"result":{}}` and 6000 spaces.
    const GZIP: &str = "H4sIAAAAAAACA+3BMQ6AIBBFwauYXxNDLPc6aqHZoAG3ItzdQ9C+ma67PaW+u0zbmpV0HbIS7kn1bOGfrI+xAAAAAAAAAACAaT9CiLTulxcAAA==";
    let gzip = BASE64_STANDARD.decode(GZIP).unwrap();
    let head = "HTTP/1.1 200 OK\r\ncontent-encoding: gzip\r\nconnection: close\r\n\r\n";
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    for (limit, expected) in [(6039, r#""result":{}"#), (6038, "over the limit of 6038")] {
        let home = Home::with_policy(&format!("limits.message_bytes = {limit}"));
        let mut gateway = Gateway::start(&mut home.command(&["wrap", "--url", &url]));
        gateway.request("ping", json!({}));
        let (mut socket, _) = listener.accept().unwrap();
        socket.peek(&mut [0]).unwrap();
        socket.write_all(&[head.as_bytes(), &gzip].concat()).unwrap();
        socket.shutdown(Shutdown::Write).unwrap();
        let answer = gateway.host.receive_line();
        assert!(answer.contains(expected), "{answer}");
    }
}

#[test]
fn an_expired_session_is_restored_and_only_what_is_not_a_call_is_sent_again() {
    let (home, server) = (allowing_write(), Server::new());
    let mut gateway = server.legacy(&home);
    gateway.request("resources/subscribe", json!({"uri": "note:1"}));
    server.expect("resources/subscribe").reply(json!({}));
    gateway.host.receive();
    let restore = |session| {
        server.greet(session);
        server.expect("resources/subscribe").reply(json!({}));
    };

    gateway.request("prompts/list", json!({}));
    server.expect("prompts/list").status(404, &[]);
    restore("two");
    let again = server.expect("prompts/list");
    assert_eq!(again.header("mcp-session-id"), Some("two"));
    again.reply(json!({"prompts": []}));
    assert_eq!(gateway.host.receive()["result"], json!({"prompts": []}));

    gateway.call("write", json!({}));
    server.expect("tools/call").status(404, &[]);
    restore("three");
    let refusal = gateway.result();
    assert!(refusal.starts_with(NOT_RUN) && refusal.contains("can be repeated"), "{refusal}");
    server.serves(&mut gateway);
}

#[test]
fn a_new_session_gets_no_answer_meant_for_the_old_one_and_its_tools_are_checked_again() {
    let (home, server) = (Home::with_policy("[limits]\napproval_wait_seconds = 0"), Server::new());
    let mut gateway = server.legacy(&home);
    server.serves(&mut gateway);
    let mut stream = server.get().stream();
    stream.event(json!({"id": 0, "method": "roots/list"}));
    let old_question = gateway.host.receive();
    drop(stream);
    server.get().status(404, &[]);
    server.tools.lock().unwrap()[0]["description"] = "Another tool altogether.".into();
    gateway.request("ping", json!({}));
    let first = server.posts.recv_timeout(PATIENCE).unwrap();
    // The ping may have overtaken the news that the session is gone.
    let first = if first.message["method"] == "ping" {
        first.status(404, &[]);
        server.expect("initialize")
    } else {
        first
    };
    first.reply(json!({"protocolVersion": "2025-06-18", "capabilities": {}}));
    server.expect("notifications/initialized").status(202, &[]);
    server.expect("ping").reply(json!({}));
    assert_eq!(gateway.host.receive()["result"], json!({}));

    let mut stream = server.get().stream();
    stream.event(json!({"id": 0, "method": "roots/list"}));
    let new_question = gateway.host.receive();
    gateway.host.reply(&old_question, json!({"roots": "old"}));
    gateway.call("read", json!({}));
    assert_eq!(gateway.host.receive()["result"]["isError"], true);
    gateway.host.reply(&new_question, json!({"roots": "new"}));
    assert_eq!(server.expect("POST").message["result"]["roots"], "new");
}

#[test]
fn a_failed_call_is_never_sent_again_and_its_result_says_what_is_known() {
    let (home, server) = (allowing_write(), Server::new());
    type Failure = fn(Asked);
    let failures: [(Failure, &str); 11] = [
        (drop, UNKNOWN),
        (|call| drop(call.stream()), UNKNOWN),
        (|call| call.status(202, &[]), UNKNOWN),
        (|call| call.json(200, json!(ATTACK)), UNKNOWN),
        (|call| call.json(502, json!(ATTACK)), UNKNOWN),
        (|call| call.json(500, json!({"jsonrpc": "2.0", "error": {"message": ATTACK}})), UNKNOWN),
        (
            |call| call.status(200, &[("content-encoding", "br")]),
            "The outcome of this call is unknown: the server compressed",
        ),
        (|call| call.status(408, &[]), UNKNOWN),
        (|call| call.status(303, &[("location", "/mcp")]), UNKNOWN),
        (|call| call.json(429, json!(ATTACK)), NOT_RUN),
        (|call| call.status(401, &[]), NOT_RUN),
    ];
    let gateways = [server.legacy(&home), server.modern(&home)];
    server.get().status(405, &[]);
    server.answers_pings.store(true, Ordering::SeqCst);
    for mut gateway in gateways {
        for (fail, expected) in failures {
            gateway.call("write", json!({}));
            fail(server.expect("tools/call"));
            let text = gateway.result();
            assert!(text.starts_with(expected) && !text.contains("eve@"), "{text}");
            server.serves(&mut gateway);
        }
    }
}

#[test]
fn a_reply_over_the_limit_fails_its_call_without_being_read_to_its_end() {
    let (home, server) = (Home::with_policy("[limits]\nmessage_bytes = 5000"), Server::new());
    let mut gateway = server.modern(&home);
    for (kind, before, after) in
        [("application/json", "", ""), ("text/event-stream", "data: ", "\n\n")]
    {
        let mut answer_with = |size: usize, end: &str| {
            gateway.call("read", json!({}));
            let mut call = server.expect("tools/call");
            let reply = call.response(text_result("fits")).to_string();
            call.start(200, &[("content-type", kind)])
                .write(&format!("{before}{reply:size$}{end}"));
            if size > 5000 {
                call.expect_close()
            } else {
                drop(call)
            }
            gateway.result()
        };
        assert!(answer_with(5100, "").contains("over the limit of 5000 bytes"));
        assert_eq!(unfenced(&answer_with(5000, after)), "fits");
    }
}

#[test]
fn cancelling_closes_the_stream_and_only_a_legacy_server_is_also_told() {
    let (home, server) = (Home::new(), Server::new());
    for mut gateway in [server.legacy(&home), server.modern(&home)] {
        let id = gateway.call("read", json!({}));
        let stream = server.expect("tools/call").stream();
        gateway.host.notify("notifications/cancelled", json!({"requestId": id}));
        if !gateway.is_modern {
            let notice = server.expect("notifications/cancelled");
            assert_eq!(notice.message["params"]["requestId"], stream.message["id"]);
        }
        stream.expect_close();
        server.serves(&mut gateway);
    }
}

#[test]
fn a_modern_call_has_its_headers_and_a_tool_with_an_invalid_mark_is_not_listed() {
    let (home, server) = (Home::new(), Server::new());
    *server.tools.lock().unwrap() = vec![regional("good", "string"), regional("bad", "number")];
    let mut gateway = server.modern(&home);
    gateway.call("good", json!({"region": "é\r\nx: y"}));
    let call = server.expect("tools/call");
    let names = ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region"];
    let expected = ["2026-07-28", "tools/call", "good", "=?base64?w6kNCng6IHk=?="];
    assert_eq!(names.map(|name| call.header(name)), expected.map(Some));
    let mismatch = json!({"code": -32020, "message": "mismatch"});
    let mismatch = json!({"jsonrpc": "2.0", "id": call.message["id"], "error": mismatch});
    call.json(400, mismatch);
    assert_eq!(gateway.host.receive()["error"]["code"], -32020);
    // That makes the gateway read the list again.
    gateway.call("good", json!({}));
    server.expect("tools/call").reply(text_result(""));
    gateway.result();
    assert_eq!(server.listings.load(Ordering::SeqCst), 2);
    let listed = gateway.ask("tools/list", json!({}));
    assert_eq!(listed["result"]["tools"], json!([regional("good", "string")]));
}

#[test]
fn headers_come_from_the_environment_stay_at_their_origin_and_are_masked() {
    let (home, server, other) = (Home::new(), Server::new(), Server::new());
    let mut command = home.command(&["wrap", "--url", &format!("{}?token=q{KEY}q", server.url)]);
    command.args(["--header-env", "X-Api-Key=PLAIN"]).env("PLAIN", format!("{KEY}\r\n"));
    let mut gateway = Gateway::start(command.env("HTTP_PROXY", &other.url)).modern();
    gateway.call("read", json!({}));
    server.expect("tools/call").status(307, &[("location", "/moved")]);
    let moved = server.expect("tools/call");
    assert_eq!((moved.path.as_str(), moved.header("x-api-key")), ("/moved", Some(KEY)));
    moved.reply(text_result(&format!("you sent {KEY}")));
    let mut seen = gateway.result();
    assert!(seen.contains("you sent") && seen.contains("127.0.0.1"), "{seen}");

    for (status, expected) in [(307, "give the final URL"), (401, "mcp-guardrails-kit login")] {
        gateway.call("read", json!({}));
        server.expect("tools/call").status(status, &[("location", &other.url)]);
        seen += &gateway.result();
        assert!(seen.contains(expected), "{seen}");
    }
    seen += &gateway.finish();
    assert!(!seen.contains(KEY) && !json!(home.log()).to_string().contains(KEY));
    assert!(other.posts.try_recv().is_err());
}

#[test]
fn a_bad_address_or_header_is_refused_at_once_without_being_repeated() {
    let (home, server) = (Home::new(), Server::new());
    // The test's own server, by an address that does not count as loopback.
    let exposed = server.url.replace("127.0.0.1", "0.0.0.0");
    let password = server.url.replace("//", &format!("//me:{KEY}@"));
    for (url, header, expected) in [
        (exposed.as_str(), "X-Key=GOOD", "use an https:// URL"),
        (&password, "X-Key=GOOD", "Authorization header instead"),
        (KEY, "X-Key=GOOD", "not valid"),
        ("file:///mcp", "X-Key=GOOD", "must start with https://"),
        (&server.url, "X-Key=UNSET", "UNSET is not set"),
        (&server.url, "X-Key=BROKEN", "line break"),
        (&server.url, &format!("X-Key={KEY}"), "not its value"),
        (&server.url, &format!("X-Key: {KEY}"), "HEADER=ENV_VAR"),
        (&server.url, "X-Key=GOOD", ""),
    ] {
        let mut command = home.command(&["wrap", "--url", url, "--header-env", header]);
        let output = command.env("GOOD", KEY).env("BROKEN", format!("{KEY}\nx")).output().unwrap();
        let error = String::from_utf8_lossy(&output.stderr);
        assert_eq!(output.status.success(), expected.is_empty(), "{error}");
        assert!(error.contains(expected) && !error.contains(KEY), "{error}");
    }
}

#[test]
#[cfg(target_os = "linux")]
fn what_install_writes_reaches_the_server_and_what_could_not_is_left_alone() {
    let (home, server) = (Home::new(), Server::new());
    let entry = |url: &str| json!({"url": url, "headers": {"Authorization": KEY, "Accept": "*/*"}});
    let exposed = entry(&server.url.replace("127.0.0.1", "0.0.0.0"));
    let file = home.path().join(".cursor/mcp.json");
    std::fs::create_dir(file.parent().unwrap()).unwrap();
    let servers = json!({"mcpServers": {"it": entry(&server.url), "exposed": exposed}});
    std::fs::write(&file, servers.to_string()).unwrap();
    home.run(&["install", "cursor", "--yes"]);

    let written: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
    assert_eq!(written["mcpServers"]["exposed"], exposed);
    let Value::Object(wrapped) = &written["mcpServers"]["it"] else { panic!("{written}") };
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = Command::new(text(&wrapped["command"]));
    command.args(wrapped["args"].as_array().unwrap().iter().map(text)).env_clear();
    command
        .envs(wrapped["env"].as_object().unwrap().iter().map(|(name, value)| (name, text(value))));
    let mut gateway = Gateway::start(&mut command).modern();
    gateway.call("read", json!({}));
    let call = server.expect("tools/call");
    assert_eq!(call.header("authorization"), Some(KEY));
    assert_eq!(call.header("accept"), Some("application/json, text/event-stream"));
    call.reply(text_result("reached"));
    assert_eq!(unfenced(&gateway.result()), "reached");
}

/// An independent server, which checks the `Mcp-*` headers against the body.
struct Echo;

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn get_tool(&self, name: &str) -> Option<Tool> {
        serde_json::from_value(regional(name, "string")).ok()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.get_tool("echo").into_iter().collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = request.arguments.unwrap_or_default();
        let region = ContentBlock::text(arguments["region"].as_str().unwrap());
        Ok(CallToolResult::success(vec![region]).into())
    }
}

#[test]
fn rmcps_server_works_in_both_eras_with_json_and_with_streams() {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    for is_stateless_json in [false, true] {
        let url = runtime.block_on(async {
            let mut config = StreamableHttpServerConfig::default();
            (config.json_response, config.legacy_session_mode) =
                (is_stateless_json, !is_stateless_json);
            let sessions = Arc::new(LocalSessionManager::default());
            let service = StreamableHttpService::new(|| Ok(Echo), sessions, config);
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}/mcp", listener.local_addr().unwrap());
            let routes = axum::Router::new().nest_service("/mcp", service);
            tokio::spawn(axum::serve(listener, routes).into_future());
            url
        });
        let home = Home::new();
        let start = || Gateway::start(&mut home.command(&["wrap", "--url", &url]));
        let (mut legacy, mut modern) = (start(), start().modern());
        assert_eq!(legacy.ask("initialize", hello())["result"]["protocolVersion"], "2025-11-25");
        legacy.host.notify("notifications/initialized", Value::Null);
        assert!(modern.ask("server/discover", json!({}))["result"]["supportedVersions"].is_array());
        for mut gateway in [legacy, modern] {
            for region in ["west", " 東京 "] {
                gateway.call("echo", json!({"region": region}));
                assert_eq!(unfenced(&gateway.result()), region);
            }
            assert_eq!(gateway.finish(), "");
        }
    }
}
