//! Settings that work for a server, and would stop working behind the gateway.

use crate::*;

/// Checks that `install` wraps `entry`, or with a `reason` that it and `tools` both give that.
pub fn assert_outcome(home: &Home, file: &str, entry: &Value, reason: Option<&str>) {
    let printed = home.run("install --yes");
    let Some(reason) = reason else {
        return assert_eq!(home.server(file, "it")["command"], KIT, "{entry}: {printed}");
    };
    assert!(printed.contains("it: left alone") && printed.contains(reason), "{entry}: {printed}");
    assert_eq!(home.server(file, "it"), *entry);
    assert!(home.run("tools").contains(reason));
}

#[test]
fn a_server_that_vscode_debugs_is_left_alone_and_named() {
    let cases = [
        (json!({ "watch": "*.js" }), None),
        (json!({ "watch": "*.js", "debug": null }), None),
        (json!({ "watch": "*.js", "debug": { "type": "node" } }), Some("`dev.debug`")),
        (json!({ "debug": { "type": "debugpy", "debugpyPath": "x" } }), Some("`dev.debug`")),
    ];
    for (dev, reason) in cases {
        let local = json!({ "command": "node", "args": ["server.js"], "dev": dev });
        // VS Code ignores `debug` on a remote entry, but would not once it had a command.
        let remote = json!({ "url": URL, "headers": { "X-Api-Key": "k" }, "dev": dev });
        for entry in [local, remote] {
            assert_outcome(&Home::with_server(VSCODE, &entry), VSCODE, &entry, reason);
        }
    }
}

#[test]
fn a_wrapped_entry_with_such_a_setting_is_named_and_can_be_unwrapped() {
    let settings =
        [("dev", json!({ "debug": { "type": "node" } })), ("sandboxEnabled", json!(true))];
    for (key, value) in settings {
        let args = words("wrap --name it --agent vscode -- node server.js");
        let entry = json!({ "command": KIT, "args": args, key: value });
        let home = Home::with_server(VSCODE, &entry);
        assert_outcome(&home, VSCODE, &entry, Some("it is wrapped, but"));
        home.run("uninstall --yes");
        let plain = json!({ "command": "node", "args": ["server.js"], key: value });
        assert_eq!(home.server(VSCODE, "it"), plain);
    }
}

#[test]
fn a_placeholder_that_moves_the_policy_is_not_taken_on_trust() {
    let cases = [
        ("${HOME}", None),
        ("$HOME", None),
        ("${env:HOME}/", None),
        ("${userHome}", None),
        ("${HOME}/sandbox", Some("sets HOME")),
        ("${workspaceFolder}", Some("sets HOME")),
        ("${input:folder}", Some("sets HOME")),
    ];
    for (value, reason) in cases {
        let entry = json!({ "command": "a", "env": { "HOME": value } });
        assert_outcome(&Home::with_server(VSCODE, &entry), VSCODE, &entry, reason);
    }
}

#[test]
fn an_env_file_that_moves_the_policy_is_named() {
    let cases = [
        ("JAVA_HOME=/x\n# HOME=/x\n", None),
        ("A=1\r\nHOME=/x\r\n", Some("`envFile` sets HOME")),
        ("\u{feff}export HOME = \"/x\"\n", Some("`envFile` sets HOME")),
        ("GUARDRAILS_HOME=.\n", Some("`envFile` sets GUARDRAILS_HOME")),
    ];
    for path in ["${workspaceFolder}/.env", "${userHome}/project/.env", ".env"] {
        for (text, reason) in cases {
            let entry = json!({ "command": "a", "envFile": path });
            let mut home = Home::with_server(VSCODE, &entry);
            home.write("project/.env", text);
            assert_outcome(&home, VSCODE, &entry, reason);
            home.variables = vec![("GUARDRAILS_HOME", home.path("kit"))];
            assert_outcome(&home, VSCODE, &entry, None);
        }
    }
}

#[test]
fn an_entry_that_unsets_the_kits_folder_is_named() {
    let entry = json!({ "command": "a", "env": { "GUARDRAILS_HOME": null } });
    let mut home = Home::with_server(VSCODE, &entry);
    home.variables = vec![("GUARDRAILS_HOME", home.path("kit"))];
    assert_outcome(&home, VSCODE, &entry, Some("sets GUARDRAILS_HOME"));
    home.variables.clear();
    assert_outcome(&home, VSCODE, &entry, None);
}

#[test]
fn a_key_in_a_header_does_not_replace_the_oauth_that_an_entry_sets_up() {
    let cases = [
        (VSCODE, "X-Api-Key", "oauth", json!({ "clientId": "c" }), Some("login")),
        (VSCODE, "authorization", "oauth", json!({ "clientId": "c" }), None),
        (CURSOR, "X-Api-Key", "auth", json!({ "CLIENT_ID": "c" }), Some("login")),
        (GEMINI, "X-Api-Key", "oauth", json!({ "enabled": true }), Some("login")),
        (GEMINI, "X-Api-Key", "oauth", json!({ "enabled": false }), None),
    ];
    for (file, header, key, value, reason) in cases {
        let entry = json!({ "type": "http", "url": URL, "headers": { header: "k" }, key: value });
        let home = Home::with_server(file, &entry);
        assert_outcome(&home, file, &entry, reason);
        home.log_in(URL);
        assert_outcome(&home, file, &entry, None);
    }
}
