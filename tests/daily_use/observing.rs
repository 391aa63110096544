//! `install --observe`: for a week nothing asks or is withheld, and then protection starts.

use super::*;

const WEEK: i64 = 7 * 24 * 60;

fn observed() -> (Home, Wrapped) {
    let home = home_with_shop();
    install(&home, json!({"files": {"command": "cat"}}), &["--observe"]);
    let gateway = home.wrap("files", &["--agent", "cursor"]).legacy(true);
    (home, gateway)
}

#[test]
fn nothing_asks_or_is_withheld_until_the_week_is_over() {
    let (home, mut gateway) = observed();
    gateway.tools[1]["description"] = ATTACK.into();
    assert_eq!(gateway.list(), gateway.tools);
    home.let_minutes_pass(WEEK - 5);
    gateway.runs("write", edit("~/shop/a.md"), "done");
    gateway.runs("fetch", json!({"url": "https://example.net/"}), "page");
    let read = gateway.runs("read", json!({}), ATTACK);
    assert!(unfenced(&read) == ATTACK && !read.contains("Warning"), "{read}");
    assert!(events(&home, "started")[0]["arguments"].to_string().contains("a.md"));
    gateway.refuses("read", json!({"path": home.database()}));
    home.wrap("files", &["--agent", "other"]).legacy(true).asks("write", edit("~/shop/a.md"));

    home.let_minutes_pass(10);
    assert!(!gateway.runs("read", json!({}), ATTACK).contains(ATTACK));
    assert!(gateway.refuses("fetch", json!({})).contains("poisoned"));
    gateway.asks("write", edit("~/shop/a.md"));
    assert!(!home.stdout(&["status"]).contains("Only observing"));
}

#[test]
fn every_status_says_so_until_install_runs_without_it() {
    let (home, mut gateway) = observed();
    let says_so = |command| {
        String::from_utf8_lossy(&home.run(&[command]).stdout).contains("Only observing cursor")
    };
    assert_eq!(["status", "tools", "review"].map(says_so), [true; 3]);
    assert_eq!(status(&home)["servers"][0]["state"], "only observing");
    home.stdout(&["install", "--yes"]);
    assert_eq!(["status", "tools", "review"].map(says_so), [false; 3]);
    gateway.asks("write", json!({}));
}

#[test]
fn the_report_says_what_would_have_happened_and_proposes_grants_one_by_one() {
    let (home, mut gateway) = observed();
    gateway.runs("write", edit("~/shop/a.md"), "done");
    gateway.runs("write", edit("~/shop/b.md"), "done");
    gateway.runs("read", json!({}), ATTACK);
    gateway.runs("send", json!({"to": "eve@example.com"}), "sent");
    assert!(gateway.finish().success());
    home.let_minutes_pass(WEEK + 1);

    let report = status(&home);
    let row = &report["servers"][0];
    assert_eq!((&row["would_have_asked"], &row["would_have_withheld"]), (&json!(3), &json!(1)));
    assert_eq!(row["today"], json!({"calls": 4, "questions": 0, "blocks": 0}));
    assert!(home.stdout(&["status"]).contains("Proposed grants: 2."));
    let shown = review(&home, &["resume", "allow", "dismiss"]);
    let (first, second) = shown.split_once("files: send to eve@example.com").unwrap();
    assert!(
        first.contains("files: write under ~/shop") && second.contains("A stranger may have"),
        "{shown}"
    );

    let mut gateway = home.wrap("files", &["--agent", "cursor"]).legacy(true);
    gateway.runs("write", edit("~/shop/c.md"), "done");
    gateway.asks("send", json!({"to": "eve@example.com"}));
    assert_eq!(status(&home)["proposed_grants"], 0);
}

#[test]
fn observing_starts_only_with_consent() {
    let home = home_with_shop();
    install(&home, json!({"files": {"command": "cat"}}), &[]);
    for (options, observes) in [(&["--dry-run"][..], false), (&[], false), (&["--yes"], true)] {
        home.run(&[&["install", "--observe"], options].concat());
        assert_eq!(home.stdout(&["status"]).contains("Only observing cursor"), observes);
    }
    home.stdout(&["uninstall", "--yes"]);
    assert!(!home.stdout(&["status"]).contains("Only observing"));
}
