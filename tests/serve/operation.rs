//! Health, metrics, and stopping.

use serde_json::json;

use crate::common::ATTACK;
#[cfg(unix)]
use crate::common::{await_questions, text_result, unfenced};
use crate::{NO_WAIT, Team};

#[test]
fn probes_need_no_token_and_no_known_host() {
    let team = Team::start("");
    let prober = team.served.client("ann").without("authorization").with("host", "example.net");
    for (path, status) in [("/healthz", 200), ("/readyz", 200), ("/metrics", 403), ("/", 403)] {
        assert_eq!(prober.at(path).send("GET", "").status, status, "{path}");
    }
}

#[test]
fn metrics_count_what_happened_under_labels_that_callers_cannot_choose() {
    let Team { served, .. } = &Team::start(NO_WAIT);
    let ann = served.client("ann");
    ann.runs("read", json!({}));
    ann.runs("read", json!({}));
    ann.refuses("read", json!({"say": ATTACK}));
    ann.refuses("chosen_tool", json!({}));
    served.client("nobody").status();
    ann.at("/mcp/chosen%22server").status();

    assert_eq!(served.get("/metrics").status, 401);
    let metrics = ann.at("/metrics").send("GET", "").text();
    for line in [
        r#"guardrails_sessions{server="mail"} 1"#,
        r#"guardrails_responses_total{server="mail",status="200"} 4"#,
        r#"guardrails_responses_total{server="mail",status="401"} 1"#,
        r#"guardrails_responses_total{server="",status="404"} 1"#,
        r#"guardrails_response_seconds_bucket{server="mail",le="+Inf"} 5"#,
        r#"guardrails_response_seconds_count{server="mail"} 5"#,
        r#"guardrails_events_total{decision="ran",server="mail",verdict="ALLOW"} 2"#,
        r#"guardrails_events_total{decision="ran",server="mail",verdict="BLOCK"} 1"#,
        r#"guardrails_events_total{decision="asked",server="mail",verdict=""} 1"#,
    ] {
        assert!(metrics.lines().any(|actual| actual == line), "no {line} in\n{metrics}");
    }
    assert!(!metrics.contains("chosen") && !metrics.contains("ann"));
    assert!(served.log().iter().all(|line| line["message"] != "answered a request"));
}

#[cfg(unix)]
#[test]
fn sigterm_lets_calls_finish_and_takes_no_more() {
    let Team { served, backend, home } = &mut Team::start("");
    let ann = served.client("ann");
    let [caller, asker, subscriber] = [(); 3].map(|()| ann.clone());
    let held = std::thread::spawn(move || caller.call("read", json!({"hold": true})).result_text());
    let call = backend.await_nth(1, "tools/call");
    let asking = std::thread::spawn(move || asker.refuses("write", json!({})));
    await_questions(home, 1);
    let subscription = std::thread::spawn(move || {
        subscriber.request("subscriptions/listen", json!({"notifications": {}})).message()
    });
    backend.await_nth(1, "subscriptions/listen");
    let mut news = ann.legacy(false).send("GET", "");

    served.terminate();
    assert!(asking.join().unwrap().contains("pending"));
    assert_eq!(subscription.join().unwrap()["result"]["resultType"], "complete");
    assert_eq!(news.next(), None);
    assert_eq!((served.get("/readyz").status, served.get("/healthz").status), (503, 200));
    assert_eq!(ann.status(), 503);

    backend.send(0, json!({"id": call["id"], "result": text_result("finished")}));
    assert_eq!(unfenced(&held.join().unwrap()), "finished");
    assert!(served.exit().success());
    backend.await_running(0);
    assert!(home.log().iter().any(|event| event["decision"] == "ran"));
}

#[cfg(unix)]
#[test]
fn a_call_that_outlasts_the_drain_is_told_that_its_outcome_is_unknown() {
    let Team { served, backend, .. } = &mut Team::start("limits.drain_seconds = 0\n");
    let ann = served.client("ann");
    let held = std::thread::spawn(move || ann.refuses("read", json!({"hold": true})));
    backend.await_nth(1, "tools/call");
    served.terminate();
    assert!(held.join().unwrap().contains("unknown"));
    assert!(served.exit().success());
}
