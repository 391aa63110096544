//! What the policy can say about targets.

use super::*;

#[test]
fn the_policy_sets_roles_over_names() {
    let home = home_with_shop(
        r#"[servers.mail.tools.send]
        roles = { payload = "content", subject = "exact", copy = "path" }"#,
    );
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    let call =
        |subject, payload, copy| json!({"subject": subject, "payload": payload, "copy": copy});
    allow(&mut gateway, "send", call("Report", "One", "~/shop/a.md"));
    gateway.runs("send", call("Report", "Two", "~/shop/src/b.md"), "sent");
    gateway.asks("send", call("Other", "One", "~/shop/a.md"));
    gateway.asks("send", call("Report", "One", "~/shop-old/a.md"));
}

#[test]
fn a_rule_can_test_a_folder_and_whether_the_agent_is_suspect() {
    let home = home_with_shop(
        r#"[servers.files.tools.write]
        allow_when = 'args.path.isUnder("~/shop") && !agent.suspect'"#,
    );
    std::os::unix::fs::symlink("../shop-old", home.path().join("shop/out")).unwrap();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("write", edit(home.path(), "shop/src/../a.md"), "done");
    for path in ["shop-old/a.md", "shop/../a.md", "shop/out/a.md", "shop/.git/hooks/pre-commit"] {
        gateway.asks("write", edit(home.path(), path));
    }
    gateway.asks("write", json!({"path": "shop/a.md"}));
    gateway.runs("read", json!({}), ATTACK);
    gateway.asks("write", edit(home.path(), "shop/a.md"));
}

#[test]
fn a_folder_that_a_rule_denies_cannot_be_reached_by_another_spelling() {
    let home = home_with_shop(
        r#"[servers.files.tools.read]
        deny_when = 'args.path.isUnder("~/shop")'"#,
    );
    let mut gateway = home.wrap("files", &[]).legacy(true);
    gateway.runs("read", json!({"path": "~/shop-old/a.md"}), "text");
    for path in ["~/shop/a.md", "~/shop-old/../shop/a.md", "shop/a.md", " ~/shop/a.md"] {
        gateway.refuses("read", json!({"path": path}));
    }
}
