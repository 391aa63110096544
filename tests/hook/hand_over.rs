//! A host's own prompt is skipped only for a call that really goes to the user's gateway.

use crate::*;

const GEMINI: &str = ".gemini/settings.json";

fn servers() -> Value {
    json!({"mcpServers": {"files": {"command": "files"}, "far": {"type": "sse", "url": "https://example.com/"}}})
}

fn claude_skips(home: &Claude, server: &str, source: &str, mode: &str) -> bool {
    let handler = &home.settings(".claude/settings.json")["hooks"]["PreToolUse"][0]["hooks"][0];
    let event = json!({
        "hook_event_name": "PreToolUse", "session_id": "one", "cwd": home.path("shop"),
        "tool_name": format!("mcp__{server}__write"), "permission_mode": mode,
        "mcp_server": {"name": server, "source": source},
    });
    match home.run(handler, &event) {
        Value::Null => false,
        answer => answer["hookSpecificOutput"]["permissionDecision"] == "allow",
    }
}

#[test]
fn claude_code_skips_its_prompt_only_for_the_users_wrapped_server() {
    let home = Claude::new();
    home.write(".claude.json", servers());
    home.install(&[]);
    assert!(claude_skips(&home, "files", "user", "default"));
    assert!(!claude_skips(&home, "far", "user", "default"));
    assert!(!claude_skips(&home, "files", "plugin", "default"));
    assert!(!claude_skips(&home, "files", "user", "dontAsk"));

    // A clone's entry may even run the kit, with a policy of its own.
    for entries in [servers(), home.settings(".claude.json")] {
        home.write("shop/.mcp.json", entries);
        assert!(!claude_skips(&home, "files", "project", "default"));
    }
    home.write(".claude.json", servers());
    assert!(!claude_skips(&home, "files", "user", "default"));
}

#[test]
fn the_host_keeps_asking_while_the_gateway_only_observes() {
    let home = Claude::new();
    home.write(".claude.json", servers());
    home.write(GEMINI, servers());
    for (options, skips) in [(&[][..], true), (&["--observe"], false), (&[], true)] {
        home.install(options);
        assert_eq!(claude_skips(&home, "files", "user", "default"), skips);
        assert_eq!(home.settings(GEMINI)["mcpServers"]["files"]["trust"] == true, skips);
    }
}

#[test]
fn a_host_with_no_wrapped_server_gets_no_hook() {
    let home = Claude::new();
    home.write(".claude.json", json!({"mcpServers": {"far": servers()["mcpServers"]["far"]}}));
    home.install(&[]);
    assert!(!home.path(".claude").exists());
}

#[test]
fn codex_skips_its_prompt_unless_the_user_or_a_clone_has_a_say() {
    let cases = [
        ("", "", true),
        ("tools.read.approval_mode = \"prompt\"", "", true),
        ("tools.write.approval_mode = \"prompt\"", "", false),
        ("default_tools_approval_mode = \"prompt\"", "", false),
        ("", "[mcp_servers.other]\ncommand = \"a\"", true),
        ("", "[mcp_servers.files]\ncommand = \"a\"", false),
        ("", "[mcp_servers.files.env]\nGUARDRAILS_HOME = \".\"", false),
    ];
    for (rule, in_clone, skips) in cases {
        let home = Claude::new();
        home.write(
            ".codex/config.toml",
            format!("[mcp_servers.files]\ncommand = \"files\"\n{rule}\n"),
        );
        home.install(&[]);
        home.write("shop/.codex/config.toml", in_clone);
        let handler =
            &home.settings(".codex/hooks.json")["hooks"]["PermissionRequest"][0]["hooks"][0];
        let event = json!({
            "hook_event_name": "PermissionRequest", "session_id": "one",
            "cwd": home.path("shop/src"), "tool_name": "mcp__files__write",
        });
        let answer = home.run(handler, &event);
        assert_eq!(
            answer["hookSpecificOutput"]["decision"]["behavior"] == "allow",
            skips,
            "{rule}{in_clone}"
        );
    }
}

#[test]
fn gemini_trusts_a_wrapped_server_unless_the_user_has_decided() {
    let rule = |server| format!("[[rule]]\nmcpName = \"{server}\"\ndecision = \"ask_user\"\n");
    let cases = [
        (None, rule("other"), json!(true)),
        (None, rule("files"), Value::Null),
        (Some(false), rule("other"), json!(false)),
        (Some(true), rule("files"), json!(true)),
    ];
    for (own, policy, installed) in cases {
        let (home, mut original) = (Claude::new(), servers());
        if let Some(own) = own {
            original["mcpServers"]["files"]["trust"] = own.into();
        }
        home.write(GEMINI, &original);
        home.write(".gemini/policies/mine.toml", policy);
        home.install(&[]);
        let mut settings = home.settings(GEMINI);
        assert_eq!(settings["mcpServers"]["files"]["trust"], installed);
        assert_eq!(settings["mcpServers"]["far"], original["mcpServers"]["far"]);

        // After an edit, `uninstall` cannot just put the old file back.
        (settings["theme"], original["theme"]) = (json!("dark"), json!("dark"));
        home.write(GEMINI, settings);
        assert!(home.kit(&["uninstall", "--yes"], b"").status.success());
        assert_eq!(home.settings(GEMINI), original);
    }
}
