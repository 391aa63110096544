//! Servers' processes: what they are given, how many there are, and when they end.

use serde_json::json;

use crate::Team;
use crate::common::{eventually, text_result, unfenced};
use crate::team::Backend;
#[cfg(unix)]
use crate::{common::Home, team, team::Served};

#[cfg(unix)]
#[test]
fn a_process_gets_only_the_named_environment_whose_secrets_stay_in() {
    const SECRET: &str = "correct-horse-battery-staple";
    let (home, backend) = (Home::new(), Backend::start());
    let script = r#"env > environment; printf 'key %s\033[2J\n' "$LOGIN" >&2; exec "$@""#;
    let mail = backend.policy_behind("mail", &["sh", "-c", script, "sh"]);
    let policy = format!("{}{mail}env.LOGIN = 'a $${{b}} ${{MAIL_KEY}}'", team::people());
    let served =
        Served::start(team::command(&home, &policy).env("MAIL_KEY", SECRET).arg("--verbose"));

    let echoed = served.client("ann").runs("read", json!({"say": format!("It is {SECRET}.")}));
    assert!(echoed.starts_with("It is ") && !echoed.contains(SECRET), "{echoed}");
    let environment = std::fs::read_to_string(home.path().join("environment")).unwrap();
    let mut names: Vec<_> = environment.lines().filter_map(|line| line.split('=').next()).collect();
    names.retain(|name| !["PWD", "SHLVL", "_"].contains(name));
    names.sort_unstable();
    assert_eq!(names, ["LOGIN", "PATH", "TEST_BRIDGE_PORT"]);
    assert!(environment.contains(&format!("LOGIN=a ${{b}} {SECRET}\n")));

    assert_eq!(served.logged("a server logged")["line"], r"key a ${b} [masked]\u{1b}[2J");
    assert_eq!(served.logged("answered a request")["agent"], "ann");
    let told = format!("{:?}{:?}", served.log(), backend.received("tools/call"));
    assert!(!told.contains(&team::token("ann")));
}

#[test]
fn past_a_cap_a_new_session_is_refused_until_one_ends() {
    let Team { served, backend, .. } =
        &Team::start("limits = { sessions = 3, sessions_per_agent = 2, idle_seconds = 100000 }\n");
    let (ann, bob) = (served.client("ann"), served.client("bob"));
    let sessions = [ann.legacy(false), ann.legacy(false)];
    let refusal = ann.initialize("test", false);
    assert_eq!((refusal.status, refusal.header("retry-after")), (503, "1"));
    assert!(refusal.text().contains("limits.sessions_per_agent"));
    assert_eq!(ann.status(), 503);
    assert_eq!(bob.status(), 200);
    assert!(bob.initialize("test", false).text().contains("raise limits.sessions\""));
    assert_eq!(backend.started(), 3);

    sessions[0].send("DELETE", "");
    bob.legacy(false);
    assert_eq!(sessions[1].status(), 200);
    backend.await_running(3);
}

#[test]
fn at_a_cap_an_idle_session_gives_way_and_one_in_use_does_not() {
    let team = Team::start("limits = { sessions = 2, idle_seconds = 60 }\n");
    let (ann, bob) = (team.served.client("ann"), team.served.client("bob"));
    let listening = ann.legacy(false);
    let _news = listening.send("GET", "");
    let forgotten = ann.legacy(false);
    eventually("a place", || (bob.status() == 200).then_some(()));
    assert_eq!((forgotten.status(), listening.status()), (404, 200));
}

#[test]
fn idle_processes_are_stopped() {
    let Team { served, backend, .. } = &Team::start("limits.idle_seconds = 6\n");
    let ann = served.client("ann");
    let listening = ann.legacy(false);
    let _news = listening.send("GET", "");
    let forgotten = ann.legacy(false);
    assert_eq!(ann.status(), 200);
    backend.await_running(1);
    assert_eq!((forgotten.status(), listening.status(), ann.status()), (404, 200, 200));
}

#[test]
fn a_failed_handshake_leaves_no_process() {
    let Team { served, backend, .. } = &Team::start("");
    assert_eq!(served.client("ann").initialize("unwelcome", false).outcome(), (200, -32602));
    assert_eq!(backend.started(), 1);
    backend.await_running(0);
}

#[test]
fn a_process_that_dies_fails_its_calls_and_is_replaced() {
    let Team { served, backend, .. } = &Team::start("");
    let modern = served.client("ann");
    let legacy = modern.legacy(false);
    for (index, (host, next_status)) in [(legacy, 404), (modern, 200)].into_iter().enumerate() {
        let caller = host.clone();
        let held = std::thread::spawn(move || caller.refuses("read", json!({"hold": true})));
        backend.await_nth(index + 1, "tools/call");
        backend.kill(index);
        assert!(held.join().unwrap().contains("the server stopped"));
        assert_eq!(host.status(), next_status);
    }
    assert_eq!(backend.started(), 3);
    assert_eq!(backend.runs(&json!({"hold": true})), 2);
}

#[test]
fn a_missing_or_slow_server_affects_only_its_own_path() {
    let slow = Backend::start();
    let missing = "[servers.missing]\ncommand = ['/no/such/program']\n";
    let team = Team::start(&format!("limits.sessions = 1\n{missing}{}", slow.policy("slow")));
    let ann = team.served.client("ann");
    let failure = ann.at("/mcp/missing").call("read", json!({}));
    assert_eq!(failure.status, 502);
    assert!(!failure.text().contains("/no/such"));
    assert_eq!(team.served.logged("cannot start the server")["server"], "missing");

    let caller = ann.at("/mcp/slow");
    let held = std::thread::spawn(move || caller.call("read", json!({"hold": true})).result_text());
    let call = slow.await_nth(1, "tools/call");
    assert_eq!(team.served.client("bob").at("/mcp/slow").status(), 503);
    assert_eq!((ann.status(), team.served.get("/readyz").status), (200, 200));
    slow.send(0, json!({"id": call["id"], "result": text_result("late")}));
    assert_eq!(unfenced(&held.join().unwrap()), "late");
}

#[test]
fn by_default_one_agent_can_hold_256_legacy_sessions() {
    let team = Team::start("[servers.desk]\ndesk = true\n");
    let ann = team.served.client("ann").at("/mcp/desk");
    let sessions: Vec<_> = (0..256).map(|_| ann.legacy(false)).collect();
    assert!(sessions.iter().all(|host| host.request("ping", json!({})).outcome() == (200, 0)));
}
