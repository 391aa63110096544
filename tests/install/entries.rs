//! What an entry becomes, and which are left alone.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;

use crate::*;

#[test]
fn an_entry_that_cannot_be_wrapped_safely_is_left_alone_and_named() {
    let local = json!({ "command": "a" });
    let with_args = json!({ "command": "a", "args": ["1"] });
    let typed = json!({ "command": "a", "type": "stdio" });
    let key = json!({ "X-Api-Key": "k" });
    let remote = json!({ "url": URL, "headers": key });
    let typed_remote = json!({ "url": URL, "headers": key, "type": "http" });
    let loopback = json!({ "url": "http://localhost/mcp", "headers": key });
    // The file, an entry that is wrapped, the one setting that prevents it, and the reason given.
    let cases = [
        (CURSOR, &local, json!({ "command": 1 }), "`command` string"),
        (CURSOR, &local, json!({ "command": "npx -y a" }), "has spaces"),
        (CURSOR, &with_args, json!({ "args": [1] }), "list of strings"),
        (CURSOR, &local, json!({ "url": URL }), "keep one"),
        (CURSOR, &typed, json!({ "type": "sdk" }), "`type`"),
        (CURSOR, &local, json!({ "env": { "HOME": "/x" } }), "sets HOME"),
        (VSCODE, &local, json!({ "sandboxEnabled": true }), "sandbox"),
        (CLAUDE, &remote, json!({ "type": "sse" }), "HTTP+SSE"),
        (CLAUDE, &remote, json!({ "type": "ws" }), "transport"),
        (CLAUDE, &remote, json!({ "headersHelper": "x" }), "Helper"),
        (CURSOR, &remote, json!({ "url": "https://example.com/sse/" }), "SSE"),
        (CURSOR, &remote, json!({ "url": "https://example.com/?key=1" }), "credential"),
        (CURSOR, &remote, json!({ "headers": { "a=b": "c" } }), "header names"),
        (CURSOR, &remote, json!({ "headers": { "X-Team": "a" } }), "OAuth"),
        (GEMINI, &typed_remote, json!({ "type": "sse" }), "SSE"),
        (CURSOR, &loopback, json!({ "url": "http://example.com/mcp" }), "plain http"),
        (CURSOR, &remote, json!({ "headers": { "X-Api-Key": "" } }), "empty"),
        (CURSOR, &remote, json!({ "headers": { "Key": "a", "key": "b" } }), "twice"),
    ];
    for (file, entry, setting, reason) in cases {
        let mut entry = entry.clone();
        let home = Home::with_server(file, &entry);
        home.run("install --yes");
        assert_eq!(home.server(file, "it")["command"], KIT, "{entry}");

        entry.as_object_mut().unwrap().extend(setting.as_object().unwrap().clone());
        let home = Home::with_server(file, &entry);
        let printed = home.run("install --yes");
        assert!(printed.contains("it: left alone") && printed.contains(reason), "{printed}");
        assert_eq!(home.server(file, "it"), entry);
    }
}

#[test]
fn the_kit_is_not_wrapped_in_itself() {
    let own = [
        json!({ "command": KIT }),
        json!({ "command": "mcp-guardrails-kit", "args": words("wrap -- npx a") }),
        json!({ "command": "uvx", "args": words("mcp-guardrails-kit@0.1.0 desk") }),
        json!({ "command": "uv", "args": words("tool run --from ./kit mcp-guardrails-kit") }),
    ];
    for entry in own {
        let home = Home::with_server(CURSOR, &entry);
        assert!(home.run("install --yes").contains("it: already guarded"));
        assert!(home.run("uninstall --yes").contains("it: left alone"));
        assert_eq!(home.server(CURSOR, "it"), entry);
    }
    let reader =
        json!({ "command": "uvx", "args": words("git-mcp --repository mcp-guardrails-kit") });
    assert!(Home::with_server(CURSOR, &reader).run("install --yes").contains("it: wrap"));
}

#[test]
fn the_desk_asks_in_the_browser_under_claude_desktop() {
    let cases = [
        (json!({ "command": KIT }), "desk --ask browser"),
        (
            json!({ "command": KIT, "args": words("desk --tickets t") }),
            "desk --ask browser --tickets t",
        ),
        (json!({ "command": KIT, "args": words("desk --ask auto") }), "desk --ask auto"),
    ];
    for (entry, args) in cases {
        let home = Home::with_server(DESKTOP, &entry);
        home.run("install --yes");
        assert_eq!(home.server(DESKTOP, "it")["args"], words(args));
        home.run("uninstall --yes");
        assert_eq!(home.server(DESKTOP, "it"), entry);
    }
}

#[test]
fn a_wrapped_entry_starts_and_guards_its_server() {
    // The desk stands in for a server, under a name that hides what it is.
    let home = Home::with(&[]);
    symlink(KIT, home.path("my server")).unwrap();
    home.write(
        CURSOR,
        json!({ "mcpServers": { "-it": { "command": home.path("my server") } } }).to_string(),
    );
    home.run("install --yes");
    let mut gateway = home.start(CURSOR, "-it");
    let mut input = gateway.stdin.take().unwrap();
    let mut replies = BufReader::new(gateway.stdout.take().unwrap()).lines();
    for (id, method) in [(1, "initialize"), (2, "tools/list")] {
        writeln!(input, "{}", request(id, method)).unwrap();
        assert!(replies.next().unwrap().unwrap().contains("\"result\""));
    }
    drop(input);
    gateway.wait().unwrap();
    let report: Value = serde_json::from_str(&home.run("tools --json")).unwrap();
    assert_eq!(report["tools"][0]["server"], "-it");
}

#[test]
fn a_stale_path_is_refreshed() {
    let original = PLAIN.replacen(
        "\"files\"",
        r#""desk": {"command": "/gone/mcp-guardrails-kit"}, "files""#,
        1,
    );
    let mut home = Home::with(&[(CLAUDE, &original)]);
    home.run("install --yes --hooks");
    let [servers, hooks] = [CLAUDE, SETTINGS].map(|file| home.read(file));
    assert_eq!(servers.matches(KIT).count(), 2);

    home.move_binary("new place");
    home.run("install --yes");
    let moved = home.binary.to_str().unwrap();
    assert_eq!(home.read(CLAUDE), servers.replace(KIT, moved));
    assert_eq!(home.read(SETTINGS), hooks.replace(KIT, moved));
    home.assert_undoes(CLAUDE, &original);
    assert!(!home.path(SETTINGS).exists());
}

#[test]
fn a_temporary_uvx_environment_draws_a_warning() {
    let mut home = Home::with(&[(CURSOR, PLAIN)]);
    home.move_binary(".local/share/uv/tools/mcp-guardrails-kit/bin");
    assert!(!home.run("install --dry-run").contains("warning"));
    home.move_binary(".cache/uv/archive-v0/Zx9/bin");
    assert!(home.run("install --dry-run").contains("uv tool install mcp-guardrails-kit"));
}

#[test]
fn a_gateway_is_told_where_the_kits_folders_were_moved() {
    for variable in ["GUARDRAILS_HOME"].into_iter().chain((!IS_MAC).then_some("XDG_STATE_HOME")) {
        let mut home = Home::with(&[(CURSOR, PLAIN)]);
        home.variables = vec![(variable, home.path("moved"))];
        home.run("install --yes");
        assert_eq!(home.server(CURSOR, "files")["env"], json!({ variable: home.path("moved") }));
        home.edit(CURSOR, "-y", "--yes");
        home.assert_undoes(CURSOR, &PLAIN.replace("-y", "--yes"));
    }
}
