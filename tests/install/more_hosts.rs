//! Each host's own shape of an entry, its time limit and its variables.

use crate::*;

const COPILOT: &str = ".copilot/mcp-config.json";
const OPENCODE: &str = ".config/opencode/opencode.json";
const ZED: &str = ".config/zed/settings.json";
const WINDSURF: &str = ".codeium/windsurf/mcp_config.json";

#[test]
fn local_and_remote_entries_are_wrapped_in_their_hosts_shape_and_come_back() {
    let (local, key) =
        (json!({ "command": "npx", "args": ["files"] }), json!({ "X-Api-Key": "k" }));
    let cases = [
        (
            COPILOT,
            "mcpServers",
            json!({ "type": "local", "command": "npx", "args": ["files"], "tools": ["*"] }),
        ),
        (COPILOT, "mcpServers", json!({ "type": "http", "url": URL, "headers": key })),
        (
            OPENCODE,
            "mcp",
            json!({ "type": "local", "command": ["npx", "files"], "environment": { "A": "1" } }),
        ),
        (OPENCODE, "mcp", json!({ "type": "remote", "url": URL, "headers": key })),
        (ZED, "context_servers", local.clone()),
        (ZED, "context_servers", json!({ "url": URL, "headers": key })),
        (WINDSURF, "mcpServers", local),
        (WINDSURF, "mcpServers", json!({ "serverUrl": URL, "headers": key })),
        (GEMINI, "mcpServers", json!({ "url": URL, "headers": key })),
    ];
    for (file, table, entry) in cases {
        let home = Home::with(&[(file, &format!("{:#}", json!({ table: { "it": entry } })))]);
        home.run("install --yes");
        let wrapped = &home.config(file)[table]["it"];
        let line = match file {
            OPENCODE => {
                assert!(wrapped["type"] == "local" && wrapped.get("env").is_none(), "{wrapped}");
                wrapped["command"].as_array().unwrap().clone()
            }
            _ => [&[wrapped["command"].clone()], &wrapped["args"].as_array().unwrap()[..]].concat(),
        };
        assert_eq!(line[..4], [KIT, "wrap", "--name", "it"], "{wrapped}");
        assert!(
            line.ends_with(&["--", "npx", "files"].map(Value::from)) || line.contains(&URL.into())
        );
        assert!(home.run("install --yes").contains("Nothing to change"));

        home.edit(file, "{", "{ \"edited\": true,");
        home.run("uninstall --yes");
        assert_eq!(home.config(file)[table]["it"], entry, "{file}");
    }
}

#[test]
fn a_call_waits_for_most_of_the_hosts_limit_and_the_users_own_limit_stays() {
    let cases = [
        (CLAUDE, None, None, Some("1500")),
        (CLAUDE, Some(60_000), Some(60_000), Some("50")),
        (GEMINI, None, Some(1_801_000), Some("1500")),
        (GEMINI, Some(30_000), Some(30_000), Some("25")),
        (CURSOR, None, None, None),
    ];
    for (file, own, limit, wait) in cases {
        let mut entry = json!({ "command": "a" });
        if let Some(own) = own {
            entry["timeout"] = json!(own);
        }
        let home = Home::with_server(file, &entry);
        home.run("install --yes");
        let wrapped = home.server(file, "it");
        let mut args = wrapped["args"].as_array().unwrap().iter().flat_map(Value::as_str);
        assert_eq!(wrapped["timeout"], json!(limit), "{file}");
        assert_eq!(args.find(|&word| word == "--wait").and(args.next()), wait, "{file}");

        home.forget_backups();
        home.run("uninstall --yes");
        assert_eq!(home.server(file, "it"), entry);
    }
}

#[test]
fn codex_passes_on_the_proxy_and_the_browser_and_keeps_the_users_variables() {
    let original = "[mcp_servers.it]\ncommand = \"a\"\nenv_vars = [\"MINE\", \"BROWSER\"]\n";
    let home = Home::with(&[(CODEX, original)]);
    home.run("install --yes");
    let wrapped = home.server(CODEX, "it");
    for name in
        ["MINE", "HTTPS_PROXY", "NO_PROXY", "BROWSER", if IS_MAC { "MINE" } else { "DISPLAY" }]
    {
        assert!(wrapped["env_vars"].as_array().unwrap().contains(&name.into()), "{wrapped}");
    }
    assert_eq!(wrapped["tool_timeout_sec"], 1801);
    home.forget_backups();
    home.run("uninstall --yes");
    assert_eq!(
        home.server(CODEX, "it"),
        json!({ "command": "a", "env_vars": ["MINE", "BROWSER"] })
    );
}

#[test]
fn claude_codes_lists_of_servers_mean_the_same_after_install() {
    let local = json!({ "command": "npx", "args": ["files"] });
    let remote = json!({ "type": "http", "url": URL, "headers": { "X-Api-Key": "k" } });
    let (command, other) =
        (json!({ "serverCommand": ["npx", "files"] }), json!({ "serverCommand": ["a"] }));
    let (here, elsewhere) = (
        json!({ "serverUrl": "https://*.example.com/*" }),
        json!({ "serverUrl": "https://example.net/*" }),
    );
    let cases = [
        (&local, "deniedMcpServers", &command, Some("blocks it")),
        (&local, "deniedMcpServers", &other, None),
        (&remote, "deniedMcpServers", &here, Some("blocks it")),
        (&remote, "deniedMcpServers", &elsewhere, None),
        (&local, "allowedMcpServers", &command, Some("would drop it once wrapped")),
        (&remote, "allowedMcpServers", &here, Some("would drop it once wrapped")),
        (&local, "allowedMcpServers", &json!({ "serverName": "it" }), None),
    ];
    for (entry, list, rule, reason) in cases {
        for settings in [SETTINGS, "project/.claude/settings.json"] {
            let home = Home::with_server(CLAUDE, entry);
            home.write(settings, json!({ list: [rule] }).to_string());
            super::settings::assert_outcome(&home, CLAUDE, entry, reason);
        }
    }
}
