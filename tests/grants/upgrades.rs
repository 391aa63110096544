//! A new version of a server asks one short question, and keeps its grants.

use super::*;

fn start(home: &Home, command: &[&str], description: &str) -> Wrapped {
    let mut gateway = home.wrap_launched("files", command).legacy(true);
    gateway.tools = unannotated(&["read_file", "list_directory", "write_file"]);
    gateway.tools.iter_mut().for_each(|tool| tool["description"] = description.into());
    gateway
}

#[test]
fn another_version_or_launcher_is_the_same_server() {
    let home = home_with_shop("");
    let (old, new) = (format!("{FILESYSTEM}@1.0.0"), format!("{FILESYSTEM}@2.0.0"));
    let write = || edit(home.path(), "shop/a.md");
    allow(&mut start(&home, &["npx", "-y", &old], "Old words."), "write_file", write());
    start(&home, &["bunx", &new], "Old words.").runs("write_file", write(), "done");

    let mut upgraded = start(&home, &["npx", "-y", &new], &"New words.\n".repeat(100));
    upgraded.tools[2]["inputSchema"]["properties"] = json!({"mode": {"type": "string"}});
    let form = upgraded.asks("read_file", json!({}));
    assert_eq!(grants(&home)[0]["state"], "lapsed");
    let summary = "- Gained powers: write_file (takes mode).\n\
        - Gained text: list_directory, read_file, write_file.\n";
    let (headlines, details) = question(&form).split_once("\n\n```\n").unwrap();
    assert!(headlines.lines().count() <= 3, "{form:#}");
    assert!(details.contains(summary) && details.lines().count() < 12, "{form:#}");

    upgraded.accepts(&form, "accept_changes");
    upgraded.runs("list_directory", json!({}), "files");
    upgraded.runs("write_file", write(), "done");
    assert_eq!(grants(&home)[0]["state"], "active");
    // The grant does not stretch to the new power.
    upgraded.asks("write_file", json!({"path": "~/shop/a.md", "content": "", "mode": "755"}));
}

#[test]
fn a_grant_covers_no_call_of_a_changed_tool_and_one_answer_settles_both() {
    let home = Home::new();
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    allow(&mut gateway, "fetch", json!({"url": "https://example.com/"}));
    allow(&mut gateway, "send", mail("ann@example.com", "Hello"));
    gateway.tools[1]["description"] = "Fetches, faster.".into();
    gateway.tools[3]["description"] = "Sends, faster.".into();
    gateway.list();
    gateway.asks("send", mail("ann@example.com", "Hello"));
    let form = gateway.asks("send", mail("bob@example.com", "Hello"));
    gateway.accepts(&form, "allow");
    gateway.runs("send", mail(["ann@example.com", "bob@example.com"], "Hello"), "sent");
    gateway.runs("fetch", json!({"url": "https://example.com/more"}), "page");
}
