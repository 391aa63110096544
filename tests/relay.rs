//! `wrap` does not break what it wraps.

mod common;

use common::*;
use serde_json::{Value, json};

#[test]
fn definitions_arrive_unchanged_but_for_the_output_schema() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let definition: Value = serde_json::from_str(
        r#"{"name":"read","x-vendor":{"b":1.10,"a":12345678901234567890123},
            "inputSchema":{"type":"object","x-odd":[1]},"annotations":{"readOnlyHint":true,"x":1},
            "execution":{"taskSupport":"optional"}}"#,
    )
    .unwrap();
    gateway.tools = vec![definition.clone()];
    gateway.tools[0]["outputSchema"] = json!({"type": "object"});
    assert_eq!(gateway.list()[0].to_string(), definition.to_string());
}

#[test]
fn arguments_unknown_fields_and_big_numbers_arrive_unchanged() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let params = r#"{"x-extra":true,"name":"read","arguments":{"z":12345678901234567890123,"a":1.10},"_meta":{"k":"v"}}"#;
    gateway.host.send_line(format!(
        r#"{{"jsonrpc":"2.0","id":"abc","method":"tools/call","params":{params}}}"#
    ));
    let request = gateway.forwarded();
    assert_eq!(request["params"].to_string(), params);

    let extra: Value = serde_json::from_str(r#"{"n":98765432109876543210987}"#).unwrap();
    gateway.server.reply(
        &request,
        json!({"content": [{"type": "text", "text": "hi", "x": extra}], "y": extra}),
    );
    let response = gateway.answered();
    assert_eq!(response["id"], "abc");
    assert_eq!(
        (&response["result"]["y"], &response["result"]["content"][0]["x"]),
        (&extra, &extra)
    );
}

#[test]
fn a_call_without_arguments_gains_none() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.request("tools/call", json!({"name": "read"}));
    assert_eq!(gateway.forwarded()["params"], json!({"name": "read"}));
}

#[test]
fn calls_run_concurrently_and_messages_keep_their_order() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    // The link makes the first call wait on a write, which the others must not overtake.
    let arguments = [json!({"n": "https://example.com/0"}), json!({"n": 1}), json!({"n": 2})];
    let ids = arguments.clone().map(|arguments| gateway.call("read", arguments));
    gateway.host.notify("notifications/roots/list_changed", Value::Null);
    let requests = arguments.map(|arguments| {
        let request = gateway.forwarded();
        assert_eq!(request["params"]["arguments"], arguments);
        request
    });
    assert_eq!(gateway.forwarded()["method"], "notifications/roots/list_changed");

    // So does the blocked result, in the other direction.
    gateway.server.reply(&requests[2], text_result(ATTACK));
    gateway.server.notify("notifications/message", json!({"level": "info", "data": "between"}));
    gateway.server.reply(&requests[0], text_result("first"));
    gateway.server.reply(&requests[1], text_result("second"));
    assert_eq!(gateway.answered()["id"], ids[2]);
    assert_eq!(gateway.answered()["params"]["data"], "between");
    assert_eq!(gateway.answered()["id"], ids[0]);
    assert_eq!(gateway.answered()["id"], ids[1]);
}

#[test]
fn a_call_that_waits_for_a_person_holds_up_no_other() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.asks("write", json!({}));
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "meanwhile")), "meanwhile");
}

#[test]
fn progress_passes_while_its_call_runs_and_not_after() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.request("tools/call", json!({"name": "read", "_meta": {"progressToken": "t"}}));
    let request = gateway.forwarded();
    let progress =
        json!({"progressToken": request["params"]["_meta"]["progressToken"], "progress": 1});
    gateway
        .server
        .notify("notifications/progress", json!({"progressToken": "other", "progress": 1}));
    gateway.server.notify("notifications/progress", progress.clone());
    gateway.server.reply(&request, text_result("done"));
    gateway.server.notify("notifications/progress", progress);
    gateway.server.notify("notifications/resources/list_changed", Value::Null);
    assert_eq!(gateway.answered()["params"], json!({"progressToken": "t", "progress": 1}));
    assert!(gateway.answered()["result"].is_object());
    assert_eq!(
        gateway.answered(),
        json!({"jsonrpc": "2.0", "method": "notifications/resources/list_changed"})
    );
}

#[test]
fn a_cancelled_call_is_cancelled_upstream_and_gets_no_response() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let id = gateway.call("read", json!({}));
    let request = gateway.forwarded();
    gateway.host.notify("notifications/cancelled", json!({"requestId": id, "reason": "bored"}));
    assert_eq!(
        gateway.forwarded()["params"],
        json!({"requestId": request["id"], "reason": "bored"})
    );
    gateway.server.reply(&request, text_result("too late"));
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "next")), "next");
}

#[test]
fn every_page_of_a_list_is_pinned_although_the_host_sees_one() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let tools = standard_tools();
    // An empty string is a real cursor.
    let page = |request: &Value| match request["params"]["cursor"].as_str() {
        None => json!({"tools": tools[2..], "nextCursor": ""}),
        Some(_) => json!({"tools": tools[..2]}),
    };
    gateway.request("tools/list", json!({}));
    for _ in 0..3 {
        let request = gateway.server.receive();
        gateway.server.reply(&request, page(&request));
    }
    assert_eq!(gateway.host.receive()["result"], json!({"tools": tools[2..], "nextCursor": ""}));
    assert_eq!(unfenced(&gateway.runs("read", json!({}), "from page two")), "from page two");
    let second =
        gateway.exchange("tools/list", json!({"cursor": ""}), json!({"tools": tools[..2]}));
    assert_eq!(second["result"], json!({"tools": tools[..2]}));
}

#[test]
fn prompts_resources_and_completions_pass() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    let message = json!({"role": "user", "content": {"type": "text", "text": "Review this code."}});
    for (method, result) in [
        ("prompts/list", json!({"prompts": [{"name": "review"}], "nextCursor": "2"})),
        ("prompts/get", json!({"messages": [message]})),
        ("resources/list", json!({"resources": [{"uri": "file:///a", "name": "a"}]})),
        ("resources/templates/list", json!({"resourceTemplates": []})),
        ("completion/complete", json!({"completion": {"values": ["alpha"]}})),
        ("ping", json!({})),
    ] {
        assert_eq!(gateway.exchange(method, json!({}), result.clone())["result"], result);
    }
    let contents = json!({"contents": [{"uri": "file:///a", "text": "plain"}]});
    let read = gateway.exchange("resources/read", json!({"uri": "file:///a"}), contents);
    assert_eq!(unfenced(read["result"]["contents"][0]["text"].as_str().unwrap()), "plain");
}

#[test]
fn roots_and_sampling_reach_the_host_and_return_under_the_servers_id() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let text = json!({"type": "text", "text": "Name this colour."});
    let sampling = json!({"messages": [{"role": "user", "content": text}], "maxTokens": 9});
    for (method, params) in [("roots/list", json!({})), ("sampling/createMessage", sampling)] {
        gateway.server.request("own", method, params.clone());
        let request = gateway.answered();
        assert_eq!((&request["method"], &request["params"]), (&json!(method), &params));
        gateway.host.reply(&request, json!({"ok": true}));
        assert_eq!(
            gateway.forwarded(),
            json!({"jsonrpc": "2.0", "id": "own", "result": {"ok": true}})
        );
    }
}

#[test]
fn a_server_may_need_roots_before_it_can_list() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.call("read", json!({}));
    let listing = gateway.server.receive();
    gateway.server.request(1, "roots/list", json!({}));
    let roots = gateway.host.receive();
    gateway.host.reply(&roots, json!({"roots": []}));
    assert_eq!(gateway.server.receive()["id"], 1);
    gateway.server.reply(&listing, json!({"tools": standard_tools()}));
    assert_eq!(gateway.forwarded()["method"], "tools/call");
}

#[test]
fn the_gateways_own_listing_speaks_the_hosts_era() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(true);
    gateway.request("tools/call", json!({"name": "read", "_meta": {"progressToken": 1}}));
    assert_eq!(gateway.server.receive()["params"], json!({"_meta": modern_meta(true)}));
}

#[test]
fn a_subscription_keeps_the_hosts_id() {
    const KEY: &str = "io.modelcontextprotocol/subscriptionId";
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).modern(false);
    let id = gateway
        .request("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    let listen = gateway.forwarded();
    let meta = json!({"_meta": {KEY: listen["id"]}});
    gateway.server.notify("notifications/tools/list_changed", meta.clone());
    assert_eq!(gateway.answered()["params"]["_meta"][KEY], id);
    gateway.server.reply(&listen, meta);
    assert_eq!(gateway.answered()["result"]["_meta"][KEY], id);
}

#[test]
fn a_legacy_servers_answer_to_the_probe_lets_the_host_fall_back() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]);
    gateway.request("server/discover", json!({"_meta": modern_meta(false)}));
    let probe = gateway.forwarded();
    let error = json!({"code": -32601, "message": "Method not found"});
    gateway.server.send(json!({"id": probe["id"], "error": error}));
    assert_eq!(gateway.answered()["error"], error);
    assert_eq!(unfenced(&gateway.legacy(false).runs("read", json!({}), "ok")), "ok");
}

#[test]
fn unknown_versions_are_kept_out_of_the_negotiation() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]);
    gateway.request("initialize", json!({"protocolVersion": "2099-01-01", "capabilities": {}}));
    let hello = gateway.forwarded();
    assert_eq!(hello["params"]["protocolVersion"], "2025-11-25");
    gateway.server.reply(&hello, json!({"protocolVersion": "2099-01-01"}));
    assert_eq!(gateway.answered()["error"]["code"], -32603);

    let oldest = json!({"protocolVersion": "2024-10-07"});
    assert_eq!(gateway.exchange("initialize", oldest.clone(), oldest.clone())["result"], oldest);

    let versions = json!({"supportedVersions": ["2099-01-01", "2026-07-28"]});
    let found = gateway.exchange("server/discover", json!({"_meta": modern_meta(false)}), versions);
    assert_eq!(found["result"]["supportedVersions"], json!(["2026-07-28"]));
    gateway.request(
        "tools/list",
        json!({"_meta": {"io.modelcontextprotocol/protocolVersion": "2099-01-01"}}),
    );
    assert_eq!(gateway.answered()["error"]["code"], -32022);
}

#[test]
fn requests_sent_just_before_the_input_ends_are_answered() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.list();
    gateway.call("read", json!({}));
    gateway.host.hang_up();
    assert_eq!(unfenced(&text_of(&gateway.completes(text_result("last")))), "last");
    assert!(gateway.process.wait().unwrap().success());
}

#[cfg(unix)]
mod child {
    use std::io::{BufRead, BufReader, Read};
    use std::os::unix::process::CommandExt;
    use std::process::{Child, ChildStderr, Command, ExitStatus, Stdio};

    use super::*;

    /// A server that starts a helper, ignores SIGTERM and never reads its input.
    fn stubborn(home: &Home) -> (Child, BufReader<ChildStderr>) {
        let script = r#"trap '' TERM; sleep 100 & echo "$GREETING" >&2; sleep 100"#;
        let mut wrap = home.command(&["wrap", "--", "sh", "-c", script]);
        wrap.env("GREETING", "inherited").stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut wrap = wrap.stderr(Stdio::piped()).process_group(0).spawn().unwrap();
        let mut stderr = BufReader::new(wrap.stderr.take().unwrap());
        let mut line = String::new();
        stderr.read_line(&mut line).unwrap();
        assert_eq!(line, "inherited\n");
        (wrap, stderr)
    }

    /// Standard error ends only when no process is left that holds it.
    fn await_group_end(mut wrap: Child, mut stderr: impl Read + Send + 'static) -> ExitStatus {
        let reading = std::thread::spawn(move || stderr.read_to_end(&mut Vec::new()));
        eventually("the group to end", || reading.is_finished().then_some(()));
        wrap.wait().unwrap()
    }

    fn kill(arguments: &str) {
        let kill = format!("kill {arguments}");
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    #[test]
    fn its_process_group_ends_when_the_host_hangs_up() {
        let home = Home::new();
        let (mut wrap, stderr) = stubborn(&home);
        drop(wrap.stdin.take());
        assert!(await_group_end(wrap, stderr).success());
    }

    #[test]
    fn its_process_group_ends_on_sigterm() {
        let home = Home::new();
        let (wrap, stderr) = stubborn(&home);
        kill(&wrap.id().to_string());
        assert!(await_group_end(wrap, stderr).success());
    }

    #[test]
    fn its_process_group_ends_when_the_gateway_or_the_gateways_group_is_killed() {
        for sign in ["", "-"] {
            let home = Home::new();
            let (mut wrap, stderr) = stubborn(&home);
            // An answer shows that the gateway has finished starting the server.
            let mut host = Peer::new(wrap.stdout.take().unwrap(), wrap.stdin.take().unwrap());
            host.request(1, "unknown", json!({}));
            host.receive();
            kill(&format!("-s KILL -- {sign}{}", wrap.id()));
            assert_eq!(await_group_end(wrap, stderr).code(), None);
        }
    }

    #[test]
    fn under_a_host_in_a_terminal_it_is_not_stopped_by_job_control() {
        let answer = r#"read -r _; echo '{"jsonrpc":"2.0","id":1,"result":{"up":1}}'; read -r _"#;
        let ping = r#"{"jsonrpc":"2.0","id":7,"method":"ping"}"#;
        for (options, first) in [("-ic", ""), ("-c", "stty sane </dev/tty;")] {
            let home = Home::new();
            let wrap = home.command(&[]);
            let mut host = Command::new("sh");
            host.env_clear().envs(wrap.get_envs().filter_map(|(name, value)| Some((name, value?))));
            host.args(["-c", r#"(echo "$0"; read -r _) | "$@""#, ping, BINARY, "wrap", "--"]);
            host.args(["bash", "--norc", options, &format!("{first} {answer}")]);
            let patience = Some(PATIENCE.as_millis() as u64);
            let mut terminal = rexpect::session::spawn_command(host, patience).unwrap();
            terminal.exp_string(r#""id":7,"result":{"up":1}"#).unwrap();
            terminal.send_line("").unwrap();
            terminal.exp_eof().unwrap();
        }
    }

    #[test]
    fn a_missing_program_is_named() {
        let output = Home::new().run(&["wrap", "--", "no-such-server"]);
        assert_eq!(output.status.code(), Some(2));
        assert!(String::from_utf8_lossy(&output.stderr).contains("cannot start `no-such-server`"));
    }
}
