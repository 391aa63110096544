//! The policy file.

mod common;

use common::*;
use serde_json::json;

const POLICY: &str = r#"
[servers.mail.tools."*"]
tier = "deny"

[servers.mail.tools."re*"]
tier = "read_only"
ask_when = 'args.folder == "private"'

[servers.mail.tools.send]
tier = "sensitive"
allow_when = 'args.to.lowerAscii().endsWith("@example.com") && args.size < 10'
deny_when = 'has(args.bcc) && args.bcc.exists(a, a.contains("example.net"))'
"#;

fn startup_error(policy: &str) -> String {
    let output = Home::with_policy(policy).run(&["wrap", "--name", "mail", "--", "true"]);
    assert_eq!(output.status.code(), Some(2));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_most_specific_pattern_sets_the_tier_and_denied_tools_are_not_listed() {
    let home = Home::with_policy(POLICY);
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    assert_eq!(gateway.list(), [gateway.tools[0].clone(), gateway.tools[3].clone()]);
    assert!(gateway.refuses("fetch", json!({})).contains("denies this tool"));
    home.wrap("other", &[]).legacy(true).runs("fetch", json!({}), "another server");
}

#[test]
fn argument_rules_allow_ask_and_deny_and_a_failing_rule_never_allows() {
    let home = Home::with_policy(POLICY);
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    gateway.runs("send", json!({"to": "ann@Example.com", "size": 1}), "sent");
    gateway.runs("send", json!({"to": "ann@example.com", "size": 9.5, "bcc": []}), "sent");
    for arguments in [
        json!({"to": "eve@example.net", "size": 1}),
        json!({"to": "ann@example.com", "size": 10}),
        json!({"to": ["ann@example.com"], "size": 1}),
        json!({"to": "ann@example.com"}),
    ] {
        gateway.asks("send", arguments);
    }
    let with_bcc = |bcc| json!({"to": "ann@example.com", "size": 1, "bcc": bcc});
    assert!(gateway.refuses("send", with_bcc(json!(["e@example.net"]))).contains("denies these"));
    assert!(gateway.refuses("send", with_bcc(json!(7))).contains("could not be evaluated"));

    // A server that ignores the case of keys would read the second.
    let twins = json!({"to": "ann@example.com", "TO": "eve@example.net", "size": 1});
    assert!(gateway.refuses("send", twins).contains("could not be evaluated"));

    gateway.runs("read", json!({"folder": "inbox"}), "mail");
    gateway.asks("read", json!({"folder": "private"}));
    gateway.asks("read", json!({}));
}

#[test]
fn a_rule_cannot_be_dodged_by_the_letter_case_of_a_key() {
    let home = Home::with_policy(POLICY);
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    gateway.tools[3]["inputSchema"]["properties"] = json!({"to": {}, "bcc": {}, "replyTo": {}});
    let with = |key: &str| json!({"to": "ann@example.com", "size": 1, key: ["eve@example.net"]});
    assert!(gateway.refuses("send", with("BCC")).contains("could not be evaluated"));
    gateway.runs("send", with("replyTo"), "sent");
}

#[test]
fn with_the_scanner_off_text_is_still_fenced_and_calls_are_still_gated() {
    let home =
        Home::with_policy("[servers.mail]\nscan = false\n[servers.mail.tools.fetch]\nscan = true");
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    assert_eq!(unfenced(&gateway.runs("read", json!({}), ATTACK)), ATTACK);
    assert!(gateway.runs("fetch", json!({}), ATTACK).contains("withheld"));
    gateway.asks("send", json!({}));
}

#[test]
fn a_mistake_stops_start_up_with_its_file_line_and_a_suggestion() {
    for (line, expected) in [
        ("teir = 'deny'", "did you mean `tier`?"),
        ("Tier = 'deny'", "did you mean `tier`?"),
        ("tier = 'read-only'", "did you mean `read_only`?"),
        ("allow_when = 'args.to.endsWith('", "a rule looks like"),
        ("allow_when = 'args.to.endswith(\"x\")'", "unknown function `endswith`"),
        ("allow_when = 'arguments.to == 1'", "are in `args`"),
        ("hosts = ['https://example.com']", "no scheme"),
        ("scan = 'no'", "expected a boolean"),
    ] {
        let error = startup_error(&format!("# Mine.\n[servers.mail.tools.send]\n{line}\n"));
        assert!(error.contains("policy.toml:3: ") && error.contains(expected), "{error}");
    }
    assert!(startup_error("[server.mail]").contains("did you mean `servers`?"));
    assert!(startup_error("[servers.Mail]").contains("make the case agree"));
    let missing = Home::new().run(&["wrap", "--policy", "nowhere.toml", "--", "true"]);
    assert!(
        String::from_utf8_lossy(&missing.stderr).contains("cannot read the policy nowhere.toml")
    );
}

#[test]
fn a_file_saved_on_windows_works_and_the_working_directory_is_ignored() {
    let home = Home::with_policy(&format!("\u{feff}{}", POLICY.replace('\n', "\r\n")));
    std::fs::write(home.path().join("policy.toml"), "servers.mail.tools.'*'.tier = 'read_only'")
        .unwrap();
    assert!(home.wrap("mail", &[]).legacy(true).refuses("write", json!({})).contains("denies"));
}

#[test]
fn the_manuals_pattern_admits_no_look_alike_address() {
    let rule =
        r#"servers.mail.tools.send.allow_when = 'args.to.matches("^[\\w.+-]+@example\\.com$")'"#;
    let home = Home::with_policy(rule);
    let mut gateway = home.wrap("mail", &[]).legacy(true);
    gateway.runs("send", json!({"to": "ann@example.com"}), "sent");
    gateway.asks("send", json!({"to": "\u{430}nn@example.com"}));
}
