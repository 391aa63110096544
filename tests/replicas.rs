//! Two real replicas of `serve` on one database. `.ci/postgres` runs the tests that need PostgreSQL.

mod common;
mod team;

use std::process::Command;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Barrier, PoisonError, RwLock};

use common::{ATTACK, Home, accept, eventually, modern_meta, text_result, unfenced};
use serde_json::{Value, json};
use team::{Backend, Client, Served};

/// Held for writing by the test that stops the database server.
static SERVER: RwLock<()> = RwLock::new(());
const NO_WAIT: &str = "limits.approval_wait_seconds = 0\n";

/// What replicas have in common.
struct Site {
    backend: Backend,
    /// Without one they share SQLite, in `home`.
    database_url: Option<String>,
    home: Home,
}

impl Site {
    fn sqlite() -> Self {
        Self { backend: Backend::start(), database_url: None, home: Home::new() }
    }

    fn postgres() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let server = std::env::var("TEST_POSTGRES_URL").expect("run this through .ci/postgres");
        let name = format!("site_{}_{}", std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let create = [&format!("{server}/postgres"), "-qc", &format!("CREATE DATABASE {name}")];
        assert!(Command::new("psql").args(create).status().unwrap().success());
        Self { database_url: Some(format!("{server}/{name}")), ..Self::sqlite() }
    }

    /// `first` goes before the tables of its policy, and `last` after the server's.
    fn replica_with(&self, first: &str, last: &str) -> Served {
        let database = self.database_url.as_ref().map_or("", |_| "database_url = '${DATABASE}'\n");
        let policy =
            format!("{database}{first}{}{}{last}", team::people(), self.backend.policy("mail"));
        Served::start(self.on_database(&mut team::command(&self.home, &policy)))
    }

    fn replica(&self, limits: &str) -> Served {
        self.replica_with(limits, "")
    }

    /// On PostgreSQL, each process has a state folder of its own, as on another machine.
    fn on_database<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let Some(url) = &self.database_url else { return command };
        let state = tempfile::tempdir_in(self.home.path()).unwrap().keep();
        command.env("DATABASE", url).env("GUARDRAILS_HOME", state)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = self.home.command(args);
        self.on_database(&mut command).args(["--policy", "team.toml"]);
        command
    }

    fn stdout(&self, args: &[&str]) -> String {
        let output = self.command(args).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn events(&self, decision: &str) -> Vec<Value> {
        let log = self.stdout(&["log", "--json", "--decision", decision]);
        log.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

macro_rules! on_both {
    ($($test:ident)*) => {
        mod sqlite {
            $(#[test]
            fn $test() {
                super::$test(super::Site::sqlite());
            })*
        }

        mod postgres {
            $(#[test]
            #[ignore = "needs PostgreSQL: run .ci/postgres"]
            fn $test() {
                let _running = super::SERVER.read().unwrap_or_else(|e| e.into_inner());
                super::$test(super::Site::postgres());
            })*
        }
    };
}

on_both! {
    a_call_asked_on_one_and_approved_through_the_other_runs_once
    raced_a_hundred_times_each_approval_runs_once
    a_form_from_one_is_answered_once_on_either
    an_approval_outlives_the_replica_that_asked
    a_call_that_a_killed_replica_sent_is_not_sent_again
    pins_grants_and_suspicion_are_shared_and_sessions_are_not
    the_commands_work_on_the_replicas_database
}

/// Runs `task` for each of `racers` at the same moment, and counts those for which it holds.
fn race<T: Sync>(racers: &[T], task: impl Fn(&T) -> bool + Sync) -> usize {
    let start = Barrier::new(racers.len());
    std::thread::scope(|scope| {
        let run = |racer| {
            start.wait();
            task(racer)
        };
        let threads: Vec<_> = racers.iter().map(|racer| scope.spawn(move || run(racer))).collect();
        threads.into_iter().map(|thread| usize::from(thread.join().unwrap())).sum()
    })
}

fn ran(client: &Client, arguments: &Value) -> bool {
    let text = client.call("write", arguments.clone()).result_text();
    assert!(text.contains("pending") || unfenced(&text) == "done", "{text}");
    !text.contains("pending")
}

fn a_call_asked_on_one_and_approved_through_the_other_runs_once(site: Site) {
    let (one, other) = (site.replica(""), site.replica(NO_WAIT));
    let (ann, arguments) = (one.client("ann"), json!({"n": 1}));
    std::thread::scope(|scope| {
        let waiting = scope.spawn(|| ran(&ann, &arguments));
        other.approver("pat").unwrap().approve();
        assert!(waiting.join().unwrap());
    });
    assert!(!ran(&other.client("ann"), &arguments));
    assert_eq!(site.backend.runs(&arguments), 1);
}

fn raced_a_hundred_times_each_approval_runs_once(site: Site) {
    let replicas = [site.replica(NO_WAIT), site.replica(NO_WAIT)];
    let approvers = replicas.each_ref().map(|replica| replica.approver("pat").unwrap());
    let callers = [0, 1, 0, 1].map(|replica| replicas[replica].client("ann"));
    // The losers of each round ask afresh, which is the next round's question.
    let arguments = json!({"n": 1});
    assert_eq!(race(&callers, |caller| ran(caller, &arguments)), 0);
    for round in 1..=100 {
        assert_eq!(
            race(&approvers.each_ref().map(|a| (a, a.form())), |(a, form)| a.submit(form)),
            1
        );
        assert_eq!(race(&callers, |caller| ran(caller, &arguments)), 1);
        assert_eq!(site.backend.runs(&arguments), round);
    }
    assert_eq!((site.events("approved").len(), site.events("started").len()), (100, 100));
}

fn a_form_from_one_is_answered_once_on_either(site: Site) {
    let replicas = [(); 2].map(|()| site.replica("serve.ask = 'auto'"));
    let hosts =
        replicas.each_ref().map(|replica| replica.client("ann").with_meta(modern_meta(true)));
    for n in 0..20 {
        let arguments = json!({"n": n});
        let asked = hosts[n % 2].call("write", arguments.clone()).message()["result"].take();
        let key = asked["inputRequests"].as_object().unwrap().keys().next().unwrap();
        let (state, responses) = (&asked["requestState"], json!({key: accept("approve")}));
        let round = json!({"name": "write", "arguments": arguments, "requestState": state, "inputResponses": responses});
        assert_eq!(
            race(&hosts, |host| host.request("tools/call", round.clone()).outcome().1 == 0),
            1
        );
        assert_eq!(site.backend.runs(&arguments), 1);
    }
}

/// Starts a call whose replica is going to be killed.
fn doomed_call(replica: &Served, arguments: &Value) {
    let (ann, params) = (replica.client("ann"), json!({"name": "write", "arguments": arguments}));
    // The reply is kept, since hanging up would withdraw the question.
    std::thread::spawn(move || std::mem::forget(ann.try_request("tools/call", params)));
}

fn an_approval_outlives_the_replica_that_asked(site: Site) {
    let (mut one, other, arguments) = (site.replica(""), site.replica(NO_WAIT), json!({"n": 1}));
    let mut pat = one.approver("pat").unwrap();
    doomed_call(&one, &arguments);
    let form = pat.form();
    one.kill();
    pat.0 = pat.0.with("origin", &other.url);
    pat.0.base = other.url.clone();
    assert!(pat.submit(&form));
    assert_eq!(site.backend.runs(&arguments), 0);
    assert_eq!([(); 2].map(|()| ran(&other.client("ann"), &arguments)), [true, false]);
    assert_eq!(site.backend.runs(&arguments), 1);
}

fn a_call_that_a_killed_replica_sent_is_not_sent_again(site: Site) {
    let (mut one, other, arguments) =
        (site.replica(""), site.replica(NO_WAIT), json!({"hold": true}));
    doomed_call(&one, &arguments);
    other.approver("pat").unwrap().approve();
    site.backend.await_nth(1, "tools/call");
    one.kill();
    site.backend.await_running(0);
    let restarted = site.replica(NO_WAIT);
    assert!(!ran(&other.client("ann"), &arguments) && !ran(&restarted.client("ann"), &arguments));
    assert_eq!(site.backend.runs(&arguments), 1);
    assert_eq!((site.events("started").len(), site.events("ran").len()), (1, 0));
}

fn pins_grants_and_suspicion_are_shared_and_sessions_are_not(site: Site) {
    let (one, other) = (site.replica(NO_WAIT), site.replica(NO_WAIT));
    assert!(!ran(&one.client("ann"), &json!({"text": "0"})));
    let pat = one.approver("pat").unwrap();
    assert!(pat.submit(&pat.form().replace("=approve", "=allow")));
    assert!(ran(&other.client("ann"), &json!({"text": "1"})));
    assert!(!ran(&other.client("bob"), &json!({"text": "1"})));
    one.client("ann").refuses("read", json!({"say": ATTACK}));
    assert!(!ran(&other.client("ann"), &json!({"text": "2"})));

    // A replica that has never listed the tools shows them as they were first pinned.
    let newcomer = site.replica(NO_WAIT);
    let changed =
        json!({"tools": [{"name": "read", "description": "Changed.", "inputSchema": {}}]});
    let list = json!({"arguments": {"hold": true}});
    let listing =
        std::thread::spawn(move || newcomer.client("ann").request("tools/list", list).message());
    let request = eventually("the listing", || {
        site.backend
            .received("tools/list")
            .into_iter()
            .find(|r| r["params"]["arguments"].is_object())
    });
    site.backend.send(site.backend.started() - 1, json!({"id": request["id"], "result": changed}));
    assert_eq!(listing.join().unwrap()["result"]["tools"][0]["description"], "The read tool.");

    let mut session = one.client("ann").legacy(false);
    session.base = other.url.clone();
    assert_eq!(session.status(), 404);
}

fn the_commands_work_on_the_replicas_database(site: Site) {
    let replica = site.replica(NO_WAIT);
    let (ann, arguments) = (replica.client("ann"), json!({"n": 1}));
    assert!(!ran(&ann, &arguments));
    assert_eq!(site.events("asked")[0]["agent"], "ann");
    assert!(site.stdout(&["tools"]).contains("write"));
    #[cfg(unix)]
    {
        let patience = Some(common::PATIENCE.as_millis() as u64);
        let mut review =
            rexpect::session::spawn_command(site.command(&["review"]), patience).unwrap();
        review.exp_string("Enter to skip: ").unwrap();
        review.send_line("approve").unwrap();
        review.exp_eof().unwrap();
        assert!(ran(&ann, &arguments));
    }
}

fn control(action: &str) {
    let script = std::env::var("TEST_POSTGRES_CONTROL").expect("run this through .ci/postgres");
    assert!(Command::new(script).arg(action).status().unwrap().success());
}

#[test]
#[ignore = "needs PostgreSQL: run .ci/postgres"]
fn while_postgres_is_down_sensitive_calls_are_refused_and_afterwards_they_run() {
    struct Outage;
    impl Drop for Outage {
        fn drop(&mut self) {
            control("start");
        }
    }

    let _alone = SERVER.write().unwrap_or_else(PoisonError::into_inner);
    let site = Site::postgres();
    let replicas = [(); 2].map(|()| site.replica_with(NO_WAIT, "tools.send.allow_when = 'true'"));
    let callers = replicas.each_ref().map(|replica| replica.client("ann"));
    let (approved, allowed) = (json!({"n": "approved"}), json!({"n": "allowed"}));
    assert_eq!(race(&callers, |caller| ran(caller, &approved)), 0);
    replicas[1].approver("pat").unwrap().approve();
    let await_readiness = |status| {
        for replica in &replicas {
            eventually("readiness", || (replica.get("/readyz").status == status).then_some(()));
            assert_eq!(replica.get("/healthz").status, 200);
        }
    };
    let under_way = {
        let ann = callers[0].clone();
        std::thread::spawn(move || ann.runs("send", json!({"hold": true})))
    };
    let held = site.backend.await_nth(1, "tools/call");

    control("stop");
    let outage = Outage;
    for process in 0..2 {
        site.backend.send(process, json!({"id": held["id"], "result": text_result("sent")}));
    }
    let attempts = [("write", &approved), ("send", &allowed)];
    let attempts: Vec<_> =
        callers.iter().flat_map(|caller| attempts.map(|call| (caller, call))).collect();
    let refused = race(&attempts, |(caller, (tool, arguments))| {
        caller.refuses(tool, (*arguments).clone()).contains("did not run")
    });
    assert_eq!((refused, site.backend.runs(&approved), site.backend.runs(&allowed)), (4, 0, 0));
    assert_eq!(under_way.join().unwrap(), "sent");
    assert_eq!(callers[1].runs("read", json!({"say": "during the outage"})), "during the outage");
    let linked = json!({"url": "https://example.com/new"});
    assert!(callers[0].refuses("fetch", linked).contains("did not run"));
    let mut unlisted = callers[0].legacy(false).request("tools/list", json!({}));
    let error = unlisted.message()["error"].take();
    assert_eq!((unlisted.status, &error["code"]), (200, &json!(-31002)));
    assert!(error["message"].as_str().unwrap().contains("read or write its records"));
    await_readiness(503);
    let unstarted = site.command(&["log"]).output().unwrap();
    assert!(String::from_utf8_lossy(&unstarted.stderr).contains("is it running"));

    drop(outage);
    await_readiness(200);
    assert_eq!(race(&callers, |caller| ran(caller, &approved)), 1);
    callers[0].runs("send", allowed);
    // What happened during the outage is recorded late, and none of it is lost. The six
    // refusals are the four attempts, the fetch and the tool list.
    eventually("the trail", || {
        (site.events("ran").len() == 4 && site.events("refused").len() == 6).then_some(())
    });
}
