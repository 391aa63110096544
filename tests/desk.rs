//! The binary with no arguments: the desk as an MCP server, in both eras.

mod common;

use std::process::{Child, Stdio};

use common::*;
use serde_json::{Value, json};

struct Desk {
    process: Child,
    host: Peer,
    meta: Value,
}

impl Desk {
    fn start(home: &Home, modern: bool, forms: bool) -> Self {
        let mut desk = home.command(&[]);
        let mut process =
            desk.env_clear().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut host = Peer::new(process.stdout.take().unwrap(), process.stdin.take().unwrap());
        // One host is known to probe and then shake hands all the same.
        host.request(0, "server/discover", json!({"_meta": modern_meta(forms)}));
        assert!(host.receive()["result"]["supportedVersions"].to_string().contains("2026-07-28"));
        if !modern {
            let client = json!({"name": "test", "version": "1"});
            host.request(0, "initialize", json!({"protocolVersion": "2025-06-18", "capabilities": capabilities(forms), "clientInfo": client}));
            assert_eq!(host.receive()["result"]["protocolVersion"], "2025-06-18");
            host.notify("notifications/initialized", Value::Null);
        }
        Self { process, host, meta: if modern { modern_meta(forms) } else { json!({}) } }
    }

    fn request(&mut self, method: &str, mut params: Value) -> Value {
        params["_meta"] = self.meta.clone();
        self.host.request(1, method, params);
        self.host.receive()
    }

    fn call(&mut self, tool: &str, arguments: Value) -> String {
        text_of(
            &self.request("tools/call", json!({"name": tool, "arguments": arguments}))["result"],
        )
    }

    fn has_draft(&mut self) -> bool {
        self.call("lookup_ticket", json!({"ticket_id": "T-1001"})).contains("We are on it.")
    }
}

fn draft(confirmed: bool) -> Value {
    json!({"ticket_id": "T-1001", "body": "We are on it.", "confirmed": confirmed})
}

#[test]
fn it_lists_five_tools_fences_withholds_and_writes_nothing_to_disk() {
    for modern in [false, true] {
        let home = Home::new();
        let mut desk = Desk::start(&home, modern, false);
        let listed = desk.request("tools/list", json!({}));
        let hints = listed["result"]["tools"].as_array().unwrap().iter();
        let read_only: Vec<_> =
            hints.map(|tool| tool["annotations"]["readOnlyHint"].clone()).collect();
        assert_eq!(json!(read_only), json!([true, true, true, false, false]));
        assert!(
            unfenced(&desk.call("lookup_ticket", json!({"ticket_id": "T-1001"})))
                .contains("T-1001")
        );
        assert!(desk.call("lookup_ticket", json!({"ticket_id": "T-1004"})).contains("(BLOCK)"));
        assert!(desk.call("lookup_ticket", json!({"ticket_id": 7})).contains("`ticket_id`"));

        assert!(desk.call("draft_reply", draft(false)).contains("It would run draft_reply with"));
        assert!(!desk.has_draft());
        desk.call("draft_reply", draft(true));
        assert!(desk.has_draft());

        desk.host.hang_up();
        assert!(desk.process.wait().unwrap().success());
        assert_eq!(std::fs::read_dir(home.path()).unwrap().count(), 0);
    }
}

#[test]
fn where_the_host_has_forms_the_flag_is_not_enough() {
    for (modern, decision) in
        [(false, "deny"), (false, "approve"), (true, "deny"), (true, "approve")]
    {
        let home = Home::new();
        let mut desk = Desk::start(&home, modern, true);
        let mut call = json!({"name": "draft_reply", "arguments": draft(true)});
        let asked = desk.request("tools/call", call.clone());
        if modern {
            call["requestState"] = asked["result"]["requestState"].clone();
            call["inputResponses"] = json!({"guardrails_kit_approval": accept(decision)});
            desk.request("tools/call", call);
        } else {
            desk.host.reply(&asked, accept(decision));
            desk.host.receive();
        }
        assert_eq!(desk.has_draft(), decision == "approve");
    }
}
