//! `status` says whether each server has run, and what happened today.

use super::*;

#[test]
fn it_counts_todays_calls_questions_and_blocks_for_each_host_and_server() {
    let home = Home::new();
    assert!(
        home.stdout(&["status"]).contains("No host has an MCP server") && !home.database().exists()
    );
    install(&home, json!({"files": {"command": "cat"}, "idle": {"command": "cat"}}), &[]);
    let mut gateway = home.wrap("files", &["--agent", "cursor"]).legacy(true);
    gateway.runs("read", json!({}), "Of last week");
    assert!(gateway.finish().success());
    home.on_database(async |connection| {
        sqlx::query("UPDATE events SET at = at - 7 * 86400000").execute(connection).await.unwrap();
    });

    let mut gateway = home.wrap("files", &["--agent", "cursor"]).legacy(true);
    gateway.runs("read", json!({}), "Of today");
    gateway.runs("read", json!({}), ATTACK);
    let form = gateway.asks("write", json!({}));
    gateway.decide(&form, "approve");
    gateway.completes(text_result("done"));
    assert!(gateway.finish().success());
    assert!(home.wrap("by-hand", &[]).legacy(true).finish().success());

    let servers = status(&home)["servers"].take();
    assert_eq!(servers[0]["today"], json!({"calls": 3, "questions": 1, "blocks": 1}));
    let shown = home.stdout(&["status"]);
    let rows: Vec<_> =
        shown.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in [
        "cursor files just now 3 1 1 guarded",
        "cursor idle never 0 0 0 guarded",
        "local by-hand just now 0 0 0 guarded when last seen",
        "Waiting for you: 2. Run `mcp-guardrails-kit review`.",
    ] {
        assert!(rows.iter().any(|it| it == row), "{row} is not in {shown}");
    }
}
