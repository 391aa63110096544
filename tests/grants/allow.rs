//! `allow`, which sets up an unattended run.

use super::*;

#[test]
fn a_folder_is_allowed_for_a_time() {
    let home = home_with_shop("");
    let shown = allow_on_terminal(&home, "files --under ~/shop --for 8h");
    assert!(shown.contains("Allowed files: calls under ~/shop, until"), "{shown}");
    assert!(shown.contains("No server called files has run yet"), "{shown}");

    let mut gateway = home.wrap("files", &[]).legacy(true);
    home.let_minutes_pass(7 * 60);
    gateway.runs("write", edit(home.path(), "shop/a.md"), "done");
    denied(&mut gateway, "write", edit(home.path(), "shop-old/a.md"));
    denied(&mut gateway, "write", edit(home.path(), "shop/.git/config"));
    denied(&mut gateway, "write", json!({"content": "It lands nowhere that was allowed."}));
    home.wrap("other", &[]).legacy(true).asks("write", edit(home.path(), "shop/a.md"));
    home.let_minutes_pass(61);
    gateway.asks("write", edit(home.path(), "shop/a.md"));
}

#[test]
fn origins_and_values_are_allowed_for_one_tool_or_agent() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &["--agent", "night"]).legacy(true);
    gateway.list();
    allow_on_terminal(&home, "mail --agent night --origin example.com");
    let shown =
        allow_on_terminal(&home, "mail --agent night --tool send --value to=ann@example.com");
    assert!(!shown.contains("check the name"), "{shown}");
    assert!(allow_on_terminal(&home, "mail --tool snd").contains("no tool called snd"));

    gateway.runs("fetch", json!({"url": "https://example.com/a"}), "page");
    gateway.asks("fetch", json!({"url": "https://example.net/a"}));
    gateway.runs("send", mail("ann@example.com", "See https://example.com/a"), "sent");
    gateway.asks("send", json!({"bcc": "ann@example.com"}));
    gateway.asks("write", mail("ann@example.com", "Hello"));
    home.wrap("mail", &[]).legacy(true).asks("send", mail("ann@example.com", "Hello"));
}

#[test]
fn nothing_is_allowed_without_a_terminal_or_with_a_bad_argument() {
    let home = home_with_shop("");
    let piped = home.run(&["allow", "files", "--under", "shop"]);
    assert!(String::from_utf8_lossy(&piped.stderr).contains("needs a terminal"));
    for (args, cause) in [
        ("files", "--under"),
        ("files --under ~", "a home folder"),
        ("files --under /", "a home folder"),
        ("files --under ~/shp", "is not a folder"),
        ("web --origin https://example.com/docs", "is not an origin"),
        ("web --origin *.example.com", "is not an origin"),
        ("files --under shop --for 8", "such as 30m"),
        ("files --under shop --for 400d", "at most 365 days"),
    ] {
        let shown = allow_on_terminal(&home, args);
        assert!(shown.contains(cause), "{args}: {shown}");
    }
    assert_eq!(grants(&home), json!([]));
    allow_on_terminal(&home, "files --under shop");
    assert_eq!(grants(&home)[0]["allows"], "files: calls under ~/shop");
}
