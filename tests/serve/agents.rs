//! One agent never sees or uses what is another's.

use serde_json::{Value, json};

use crate::common::{accept, modern_meta, unfenced};
use crate::team::Client;
use crate::{NO_WAIT, Team};

#[test]
fn a_session_is_only_its_agents() {
    let team = Team::start("");
    let ann = team.served.client("ann").legacy(false);
    let bob = ann.with("authorization", &format!("Bearer {}", crate::team::token("bob")));
    assert_eq!(bob.status(), 404);
    assert_eq!(bob.send("GET", "").status, 404);
    assert_eq!(bob.send("DELETE", "").status, 404);
    assert_eq!(bob.post(json!({"id": 1, "result": {}})).status, 404);
    assert_eq!(ann.without("authorization").status(), 401);
    assert_eq!(ann.status(), 200);
}

#[test]
fn an_agents_modern_requests_share_a_process_and_agents_do_not() {
    let Team { served, backend, .. } = &Team::start("");
    std::thread::scope(|scope| {
        for caller in 0..16 {
            let client = served.client(["ann", "bob"][caller % 2]);
            scope.spawn(move || {
                for say in (0..10).map(|call| format!("call {call} of caller {caller}")) {
                    assert_eq!(client.runs("read", json!({"say": say})), say);
                }
            });
        }
    });
    assert_eq!(backend.started(), 2);
}

#[test]
fn an_approval_is_only_for_the_agent_that_asked() {
    let Team { served, backend, .. } = &Team::start(NO_WAIT);
    let (ann, bob, arguments) = (served.client("ann"), served.client("bob"), json!({"n": 1}));
    ann.refuses("write", arguments.clone());
    served.approver("pat").unwrap().approve();
    assert!(bob.refuses("write", arguments.clone()).contains("pending"));
    assert_eq!(backend.runs(&arguments), 0);
    ann.runs("write", arguments.clone());
    ann.refuses("write", arguments.clone());
    assert_eq!(backend.runs(&arguments), 1);
}

/// The parameters that repeat a call with an approving answer to its form.
fn answered_round(client: &Client) -> Value {
    let asked = client.call("write", json!({})).message()["result"].take();
    let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
    let responses = json!({key: accept("approve")});
    json!({"name": "write", "arguments": {}, "requestState": asked["requestState"], "inputResponses": responses})
}

#[test]
fn a_form_is_answered_only_by_the_agent_that_got_it() {
    let Team { served, backend, .. } = &Team::start("serve.ask = 'auto'");
    let [ann, bob] = ["ann", "bob"].map(|name| served.client(name).with_meta(modern_meta(true)));
    let round = answered_round(&ann);
    assert_eq!(bob.request("tools/call", round.clone()).outcome(), (200, -32602));
    assert!(backend.received("tools/call").is_empty());
    assert_eq!(unfenced(&ann.request("tools/call", round).result_text()), "done");
}

#[test]
fn the_policy_can_keep_approvals_from_hosts_forms() {
    let team = Team::start(&format!("{NO_WAIT}serve.ask = 'approvers'\n"));
    let ann = team.served.client("ann");
    for host in [ann.with_meta(modern_meta(true)), ann.legacy(true)] {
        assert!(host.refuses("write", json!({})).contains("an approver can answer"));
    }
}

#[test]
fn each_agent_has_a_desk_of_its_own_in_both_eras() {
    let team = Team::start("serve.ask = 'auto'\n[servers.desk]\ndesk = true\n");
    let [ann, bob] = ["ann", "bob"].map(|name| team.served.client(name).at("/mcp/desk"));
    let escalation =
        json!({"ticket_id": "T-1001", "reason": "Books close soon", "confirmed": true});
    ann.call("escalate_ticket", escalation).result_text();
    let is_escalated = |client: Client| {
        client.runs("lookup_ticket", json!({"ticket_id": "T-1001"})).contains("escalated")
    };
    assert!(is_escalated(ann.legacy(false)) && is_escalated(ann));
    assert!(!is_escalated(bob.legacy(false)) && !is_escalated(bob));
}
