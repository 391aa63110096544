//! The records outlast a wrong clock and a deleted folder.
#![cfg(unix)]

mod common;

use common::*;
use serde_json::json;

const DAY_MS: i64 = 86_400_000;

/// Moves the clock, as the records see it.
fn set_clock_ahead(home: &Home, days: i64) {
    home.on_database(async |connection| {
        for sql in [
            "UPDATE events SET at = at - $1",
            "UPDATE records SET expires = expires - $1 WHERE expires < 253402207200000",
        ] {
            sqlx::query(sql).bind(days * DAY_MS).execute(&mut *connection).await.unwrap();
        }
    });
}

/// Waits until a gateway has pruned by the present clock.
fn await_pruning(home: &Home) {
    eventually("pruning", || {
        let mut notes = 0_i64;
        home.on_database(async |connection| {
            let sql = "SELECT COUNT(*) FROM records WHERE kind = 'pruned'
                AND expires BETWEEN unixepoch() * 1000 AND (unixepoch() + 3600) * 1000";
            notes = sqlx::query_scalar(sql).fetch_one(connection).await.unwrap();
        });
        (notes == 1).then_some(())
    });
}

fn allow(gateway: &mut Wrapped, url: &str) {
    let form = gateway.asks("fetch", json!({"url": url}));
    gateway.decide(&form, "allow");
    gateway.completes(text_result("page"));
}

#[test]
fn a_clock_that_runs_ahead_for_a_while_erases_nothing_and_grants_nothing() {
    let home = Home::new();
    let mut gateway = home.wrap("web", &[]).legacy(true);
    allow(&mut gateway, "https://example.com/a");
    await_pruning(&home);
    assert!(gateway.finish().success());
    let before = home.log();

    set_clock_ahead(&home, 400);
    let mut gateway = home.wrap("web", &[]).legacy(true);
    gateway.runs("read", json!({}), "fine");
    allow(&mut gateway, "https://example.net/a");
    await_pruning(&home);
    assert!(gateway.finish().success());
    assert_eq!(home.log()[..before.len()], before);

    set_clock_ahead(&home, -400);
    let mut gateway = home.wrap("web", &[]).legacy(true);
    gateway.runs("fetch", json!({"url": "https://example.com/b"}), "granted under the right clock");
    gateway.asks("fetch", json!({"url": "https://example.net/b"}));
    await_pruning(&home);
}

#[test]
fn an_approval_given_under_a_clock_that_ran_ahead_does_not_wait_for_a_year() {
    for (days, runs) in [(0, true), (-400, false)] {
        let home = Home::with_policy("limits.approval_wait_seconds = 0");
        let mut gateway = home.wrap("files", &[]).legacy(false);
        gateway.refuses("write", json!({}));
        review(&home, &["approve"]);
        set_clock_ahead(&home, days);
        gateway.call("write", json!({}));
        assert_eq!(matches!(gateway.next(), Next::Server(_)), runs);
    }
}

#[test]
fn after_the_state_folder_is_deleted_calls_are_recorded_in_a_new_one() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("read", json!({}), "fine");
    await_pruning(&home);
    std::fs::remove_dir_all(home.state()).unwrap();
    let form = gateway.asks("write", json!({"n": 1}));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("done"));
    let of_write = home.log().into_iter().filter(|event| event["tool"] == "write");
    let decisions: Vec<_> = of_write.map(|event| event["decision"].clone()).collect();
    assert_eq!(json!(decisions), json!(["asked", "approved", "started", "ran"]));
}

#[test]
fn after_part_of_the_database_is_deleted_sensitive_calls_are_refused() {
    for ending in ["", "-wal"] {
        let home = Home::with_policy("servers.files.tools.write.allow_when = 'true'");
        let mut gateway = home.wrap("files", &[]).legacy(true);
        gateway.runs("write", json!({}), "written");
        std::fs::remove_file(format!("{}{ending}", home.database().display())).unwrap();
        assert!(
            gateway.refuses("write", json!({})).contains("could not read or write its records")
        );
    }
}
