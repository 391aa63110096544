//! Which files are found, and what `tools` says of them.

use crate::*;

#[test]
fn every_host_is_found_wrapped_and_restored() {
    let vscode = PLAIN.replace("mcpServers", "servers");
    let codex = "[mcp_servers.files]\ncommand = \"npx\"\nargs = [\"-y\", \"files\"]\n";
    let hosts = [
        (DESKTOP, PLAIN, "claude-desktop --ask browser"),
        (CLAUDE, PLAIN, "claude-code --wait 1500"),
        (CURSOR, PLAIN, "cursor"),
        (VSCODE, &vscode, "vscode"),
        (&VSCODE.replace("User", "User/profiles/1a2b"), &vscode, "vscode"),
        (CODEX, codex, "codex --wait 1500"),
        (GEMINI, PLAIN, "gemini --wait 1500"),
    ];
    let home = Home::with(&hosts.map(|(file, text, _)| (file, text)));
    home.run("install --yes");
    for (file, _, agent) in hosts {
        let args = words(&format!("wrap --name files --agent {agent} -- npx -y files"));
        let mut expected = json!({ "command": KIT, "args": args });
        if file == CODEX {
            expected = for_codex(args, &[]);
        } else if file == GEMINI {
            (expected["timeout"], expected["trust"]) = (json!(1_801_000), json!(true));
            if !IS_MAC {
                let usual = home.path(".Xauthority").display().to_string();
                expected["env"] = json!({ "XAUTHORITY": format!("${{XAUTHORITY:-{usual}}}") });
            }
        }
        assert_eq!(home.server(file, "files"), expected);
    }
    assert!(!home.read(SETTINGS).contains("PostToolUse"));
    home.assert_undoes(CURSOR, PLAIN);
    assert!(!home.path(SETTINGS).exists());
    for (file, text, _) in hosts {
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn naming_a_host_leaves_the_others() {
    let home = Home::with(&[(CURSOR, PLAIN), (GEMINI, PLAIN)]);
    home.run("install gemini --yes");
    assert_eq!(home.read(CURSOR), PLAIN);
    home.run("uninstall cursor --yes");
    assert_eq!(home.server(GEMINI, "files")["command"], KIT);
}

#[test]
fn a_host_is_found_where_its_variable_moved_it() {
    let codex = "[mcp_servers.files]\ncommand = \"npx\"\n";
    let files =
        [("a/.claude.json", PLAIN), ("b/config.toml", codex), ("c/.gemini/settings.json", PLAIN)];
    let mut home = Home::with(&files);
    assert!(home.run("install --yes").contains("No MCP server was found"));
    home.variables = [("CLAUDE_CONFIG_DIR", "a"), ("CODEX_HOME", "b"), ("GEMINI_CLI_HOME", "c")]
        .map(|(variable, folder)| (variable, home.path(folder)))
        .into();
    home.run("install --yes");
    for (file, _) in files {
        assert_eq!(home.server(file, "files")["command"], KIT);
    }
}

#[test]
fn claude_codes_servers_for_one_project_are_wrapped() {
    let original = r#"{"history":"cut \ud83d","big":123456789012345678901234567890,"small":1.10,
"projects":{"/a/~b":{"mcpServers":{"git":{"type":"stdio","command":"git-mcp","args":[],"env":{}}}}}}"#;
    let home = Home::with(&[(CLAUDE, original)]);
    assert!(home.run("install --yes").contains("git (in /a/~b): wrap"));
    assert!(home.read(CLAUDE).contains(r#""claude-code", "--wait", "1500", "--", "git-mcp"]"#));
    // Claude Code rewrites this file all the time.
    home.edit(CLAUDE, "history", "story");
    home.assert_undoes(CLAUDE, &original.replace("history", "story"));
}

#[test]
fn shared_files_change_only_with_project() {
    let vscode = PLAIN.replace("mcpServers", "servers");
    let files = [
        ("project/.mcp.json", PLAIN),
        ("project/.cursor/mcp.json", PLAIN),
        ("project/.vscode/mcp.json", &vscode),
        ("project/.codex/config.toml", "[mcp_servers.files]\ncommand = \"npx\"\n"),
        ("project/.gemini/settings.json", PLAIN),
    ];
    let home = Home::with(&files);
    let are_original = || files.map(|(file, text)| home.read(file) == text);
    assert_eq!(home.run("install --yes").matches("only with --project").count(), 5);
    assert!(home.run("install --yes --config .mcp.json").contains("only with --project"));
    assert_eq!(are_original(), [true; 5]);
    home.run("install --yes --project");
    home.run("uninstall --yes");
    assert_eq!(are_original(), [false; 5]);
    home.run("uninstall --yes --project");
    assert_eq!(are_original(), [true; 5]);
}

#[test]
fn in_the_home_folder_a_personal_file_is_not_taken_for_a_projects() {
    let home = Home::with(&[(CURSOR, PLAIN)]);
    let output =
        home.command("install --yes --project").current_dir(home.path("")).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    home.assert_undoes(CURSOR, PLAIN);
}

#[test]
fn config_names_any_other_hosts_file() {
    let home =
        Home::with(&[("project/other.json", PLAIN), ("project/no.json", "{}"), (CURSOR, PLAIN)]);
    home.run("install --yes --config other.json");
    let args = words("wrap --name files --agent local -- npx -y files");
    assert_eq!(home.server("project/other.json", "files")["args"], args);
    assert_eq!(home.read(CURSOR), PLAIN);
    home.run("uninstall --yes --config ../project/other.json");
    assert_eq!(home.read("project/other.json"), PLAIN);
    assert!(home.exits(2, "install --yes --config none.json").contains("none.json is not a file"));
    assert!(home.exits(2, "install --yes --config no.json").contains("lists no server"));
}

#[test]
fn tools_shows_what_is_guarded_and_why_not() {
    let remote = json!({ "mcpServers": { "far": { "url": URL } } }).to_string();
    let mut home = Home::with(&[(CLAUDE, PLAIN), (CURSOR, &remote), ("project/.mcp.json", PLAIN)]);
    let assert_rows = |home: &Home, expected: &[(&str, &str)]| {
        let report: Value = serde_json::from_str(&home.run("tools --json")).unwrap();
        let rows = report["hosts"].as_array().unwrap();
        assert_eq!(rows.len(), expected.len(), "{rows:?}");
        for (row, (name, why)) in rows.iter().zip(expected) {
            assert_eq!(row["name"], *name);
            assert_eq!(row["status"] == "guarded", why.is_empty(), "{row}");
            assert!(row["why"].as_str().unwrap_or_default().contains(why), "{row}");
        }
    };
    let (own, far, shared) = ("built-in tools", ("far", "login"), ("files", "--project"));
    assert_rows(&home, &[("files", "install claude-code`"), (own, "--hooks"), far, shared]);
    home.move_binary("old");
    home.run("install --yes --hooks");
    assert_rows(&home, &[("files", "npx is not found"), (own, ""), far, shared]);
    std::os::unix::fs::symlink(KIT, home.path("old/npx")).unwrap();
    home.variables.push(("PATH", home.path("old")));
    assert_rows(&home, &[("files", ""), (own, ""), far, shared]);

    fs::remove_file(std::mem::replace(&mut home.binary, KIT.into())).unwrap();
    home.write(CURSOR, "{\n]");
    assert_rows(
        &home,
        &[("files", "is gone"), (own, "is gone"), ("the whole file", "line 2"), shared],
    );
}
