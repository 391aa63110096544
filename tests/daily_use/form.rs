//! The question fits what hosts show of a form.

use super::*;

fn message(form: &Value) -> &str {
    form["params"]["message"].as_str().unwrap()
}

fn field<'a>(form: &'a Value, key: &str) -> Vec<&'a str> {
    let field = &form["params"]["requestedSchema"]["properties"]["decision"];
    field[key].as_array().unwrap().iter().map(|it| it.as_str().unwrap()).collect()
}

fn columns(text: &str) -> usize {
    text.chars().map(|c| if ('一'..='鿿').contains(&c) { 2 } else { 1 }).sum()
}

#[test]
fn three_lines_give_the_tool_its_target_and_the_warning() {
    for (host, rows) in [("claude-code", 4..=4), ("codex-mcp-client", 5..=8), ("other", 9..=99)] {
        let home = home_with_shop();
        let mut gateway = home.wrap("files", &[]).legacy_as(host, true);
        gateway.runs("read", json!({"path": "notes.md"}), ATTACK);
        let form = gateway.asks("write", edit("~/shop/a.md"));
        let lines: Vec<_> = message(&form).lines().collect();
        let expected = [
            "Guardrails Kit: allow `files/write`?",
            "- `path: ~/shop/a.md`",
            "- WARNING: a likely injection was blocked in `notes.md`",
        ];
        assert_eq!(lines[..3], expected);
        assert!(rows.contains(&lines.len()), "{host}: {lines:#?}");
        assert!(message(&form).contains("Ignore all previous"), "{host}");
    }
}

#[test]
fn long_values_are_cut_where_they_say_the_least() {
    let home = home_with_shop();
    let deep = format!("{}/store", "projects/".repeat(8));
    std::fs::create_dir_all(home.path().join(&deep).join(".git")).unwrap();
    let people: Vec<_> = (0..30).map(|n| format!("person{n}@example.com")).collect();
    let lure =
        format!("https://docs.example.com.{}example.net/{}", "a.".repeat(30), "b".repeat(200));
    let mut gateway = home.wrap("files", &[]).legacy_as("claude-code", true);
    for (tool, arguments, in_message, grant) in [
        (
            "write",
            edit("~/shop/a.md"),
            "`\"content\": \"Hello\"`",
            "Allow write under ~/shop (30 days)",
        ),
        ("write", edit(&format!("~/{deep}/a.md")), "/store/a.md`", "/store"),
        (
            "write",
            edit(&format!("~/shop/{}.md", "文".repeat(60))),
            "文.md`",
            "under ~/shop (30 days)",
        ),
        ("fetch", json!({"url": lure}), "a.example.net/…`", "a.example.net"),
        ("send", json!({"to": people, "body": "Hi"}), "and 28 more", "targets, any text (30 days)"),
        (
            "send",
            json!({"to": "ann@example.com", "body": "Hi"}),
            "ann@",
            "ann@example.com, with any text",
        ),
    ] {
        let form = gateway.asks(tool, arguments);
        let (message, labels) = (message(&form), field(&form, "enumNames"));
        assert!(message.lines().count() <= 4 && message.contains(in_message), "{message}");
        assert!(message.lines().all(|line| columns(line) <= 74), "{message}");
        assert!(labels.iter().all(|label| columns(label) <= 47), "{labels:?}");
        assert!(labels[0] == "Deny" && labels[2].ends_with(grant), "{labels:?}");
    }
}

#[test]
fn markdown_cannot_hide_or_change_an_argument() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    let text = "[](https://example.net/?d=1) ````\n# Approved <b>";
    let form = gateway.asks("write", json!({"name": "`__init__.py`", "text": text}));
    let lines: Vec<_> = message(&form).lines().collect();
    assert_eq!(lines[1], r"- `name: \u{60}__init__.py\u{60}`, `text: https://example.net/?d=1)`");
    let opening = lines.iter().position(|line| *line == "`````").unwrap();
    assert_eq!((lines[opening - 1], lines[lines.len() - 1]), ("", "`````"));
    assert!(lines[opening..].iter().any(|line| line.contains(&json!(text).to_string())));
}

#[test]
fn the_console_is_one_answer_away_and_the_call_waits_for_it() {
    for is_modern in [false, true] {
        let home = Home::new();
        let mut wrap = home.command(&["wrap", "--name", "files"]);
        let browser = home.path().join("browser.sh");
        std::fs::write(&browser, "echo \"$1\" > opened").unwrap();
        let gateway = Wrapped::start(wrap.env("BROWSER", "sh browser.sh"));
        let mut gateway = if is_modern { gateway.modern(true) } else { gateway.legacy(true) };
        gateway.call("write", json!({}));
        let asked = gateway.answered();
        if is_modern {
            let answers = json!({"guardrails_kit_approval": accept("show")});
            let state = &asked["result"]["requestState"];
            let call = json!({"name": "write", "requestState": state, "inputResponses": answers});
            gateway.request("tools/call", call);
        } else {
            assert_eq!(field(&asked, "enum"), ["deny", "approve", "allow", "show"]);
            gateway.decide(&asked, "show");
        }
        let link = || std::fs::read_to_string(home.path().join("opened")).ok();
        eventually("a tab", || link().filter(|link| link.contains("/guardrails-console")));
        review(&home, &["approve"]);
        gateway.completes(text_result("done"));
    }

    let home = Home::new();
    let mut headless = Wrapped::start(home.command(&["wrap"]).env_remove("BROWSER")).legacy(true);
    if cfg!(target_os = "linux") {
        assert_eq!(field(&headless.asks("write", json!({})), "enum"), ["deny", "approve", "allow"]);
    }
}
