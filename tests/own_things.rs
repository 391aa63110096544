//! No call reaches the gateway's own state, policy or console, however it spells them.

mod common;

use common::*;
use serde_json::{Value, json};

#[track_caller]
fn is_refused(gateway: &mut Wrapped, arguments: Value) {
    assert!(gateway.refuses("read", arguments.clone()).contains("gateway's own"), "{arguments}");
}

#[cfg(unix)]
#[test]
fn a_path_is_read_as_a_shell_and_the_file_system_would() {
    let home = Home::new();
    let state = home.path().join("Application Support/kit-state");
    std::fs::create_dir_all(home.path().join("Application Support/other-app")).unwrap();
    std::os::unix::fs::symlink(state.join("policy.toml"), home.path().join("dangling")).unwrap();
    let mut wrap = home.command(&["wrap"]);
    let mut gateway =
        Wrapped::start(wrap.env("GUARDRAILS_HOME", &state).current_dir("/")).legacy(false);
    for command in [
        r"cat ~/Application\ Support/FOLDER/policy.toml",
        r#"cat "$HOME"/'Application Support'/FOLDER"#,
        "rm -r ${HOME}/Application' 'Support/./other-app/../FOLDER",
        r#"sh -c 'tee ~/"Application Support"//FOLDER/policy.toml'"#,
        r"cd ~/Application\ Support && ls FOLDER/",
        r"cp a --target-directory=$HOME/App*/FOLDER",
        r"type ~\Application%20Support\FOLDER",
    ] {
        is_refused(&mut gateway, json!({"command": command.replace("FOLDER", "kit-state")}));
        gateway.runs("read", json!({"command": command.replace("FOLDER", "other-app")}), "fine");
    }
    is_refused(&mut gateway, json!({"command": "ls $GUARDRAILS_HOME"}));
    is_refused(&mut gateway, json!({"path": "~/dangling"}));
    is_refused(&mut gateway, json!({"cwd": "~/Application Support", "path": "kit-st*/tokens"}));
    gateway.runs("read", json!({"command": r"ls ~/Application\ Support/* ~/*/*"}), "fine");
}

#[test]
fn a_consoles_host_is_read_as_a_browser_would() {
    let home = Home::new();
    let mut gateway = home.wrap("files", &[]).legacy(false);
    gateway.list();
    home.on_database(async |connection| {
        let note = r#"INSERT INTO records (kind, id, expires, value)
            VALUES ('console', '7420', 253402207200000, '{"since": "2027-01-01T00:00:00Z"}')"#;
        sqlx::query(note).execute(connection).await.unwrap();
    });
    for address in [
        "127.1:PORT",
        "http://2130706433:PORT/",
        "http://0x7f.0.0.1:PORT",
        "http://0177.0.0.1:0PORT",
        "http://127.9.9.9:PORT",
        "http://0:PORT",
        "http://[::ffff:127.0.0.1]:PORT",
        "http://[0:0:0:0:0:0:0:1]:PORT",
        "http://ann@LocalHost.:PORT",
        "http://any.localhost:PORT",
        "http://１２７。0。0。1:PORT",
        "http%3A%2F%2F%6cocalhost%3APORT",
        "http://local\thost:PORT",
        "nc 127.0.0.1 PORT",
    ] {
        is_refused(&mut gateway, json!({"url": address.replace("PORT", "7420")}));
        gateway.runs("read", json!({"url": address.replace("PORT", "7421")}), "fine");
    }
    is_refused(&mut gateway, json!({"host": "::1", "port": 7420}));
    is_refused(&mut gateway, json!({"url": "http://example.com/guardrails%2dconsole"}));
    gateway.runs("read", json!({"host": "example.com", "port": 7420}), "fine");
    gateway.runs("read", json!({"url": "http://example.com:7420", "rows": "0 7420"}), "fine");
}
