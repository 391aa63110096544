//! `install` and `uninstall` on each system's layout, whichever system runs the tests.

use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;
use serde_json::{Value, json};

use crate::home::System::{Linux, MacOs, Windows};
use crate::home::{Platform, System};
use crate::{Consent, Direction, Kit, Plan, Selection, carry_out};

const SYSTEMS: [System; 3] = [Linux, MacOs, Windows];
const INSTALL: Direction = Direction::Install(crate::Extras { hooks: false, observe: false });
const CURSOR: &str = ".cursor/mcp.json";

/// A user of `system`, with a scratch home folder.
struct User {
    folder: tempfile::TempDir,
    kit: Kit,
}

impl User {
    /// Each of `variables` names a folder under the home folder.
    fn new(system: System, variables: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let home = folder.path();
        let variables = variables.iter().chain(&[("APPDATA", "AppData/Roaming")]);
        let variables = variables.map(|(name, path)| (name.into(), home.join(path).into()));
        let platform = Platform { system, home: Some(home.into()), variables: variables.collect() };
        let binary = home.join("mcp-guardrails-kit");
        Self { kit: Kit::new(&binary, platform, home.join("project")).unwrap(), folder }
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn write(&self, file: &str, text: &str) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn run(&self, direction: Direction) {
        #[derive(Parser)]
        struct Args {
            #[command(flatten)]
            selection: Selection,
            #[command(flatten)]
            consent: Consent,
        }
        let Args { selection, consent } = Args::parse_from(["kit", "--yes"]);
        let plan = Plan::new(direction, &selection, &self.kit).unwrap();
        assert_eq!(carry_out(&plan, &consent, &self.kit).unwrap().exit, ExitCode::SUCCESS);
    }

    /// What `install` makes of `entry`, if it wraps it.
    fn wrapped(&self, entry: &Value) -> Option<Value> {
        self.write(CURSOR, &json!({ "mcpServers": { "it": entry } }).to_string());
        self.run(INSTALL);
        let config: Value = serde_json::from_str(&self.read(CURSOR)).unwrap();
        Some(config["mcpServers"]["it"].clone()).filter(|it| it["command"] == self.kit.binary)
    }
}

#[test]
fn each_system_has_its_own_files_wrapped_and_restored() {
    // The system, and its folders for the hosts, the kit's state and the policy.
    let mac = "Library/Application Support";
    let layouts = [
        (Linux, ".config", ".local/state", ".config"),
        (MacOs, mac, mac, "Library/Preferences"),
        (Windows, "AppData/Roaming", "AppData/Roaming", "AppData/Roaming"),
    ];
    let servers = r#"{"mcpServers": {"it": {"command": "npx"}}}"#;
    let vscode = servers.replace("mcpServers", "servers");
    let in_apps = [
        ("Claude/claude_desktop_config.json", servers),
        ("Code/User/mcp.json", &vscode),
        ("Code/User/profiles/1a2b/mcp.json", &vscode),
        ("Code - Insiders/User/mcp.json", &vscode),
    ];
    let in_home = [
        (".claude.json", servers),
        (CURSOR, servers),
        (".codex/config.toml", "[mcp_servers.it]\ncommand = \"npx\"\n"),
        (".gemini/settings.json", servers),
    ];
    for (system, _, state, config) in layouts {
        let user = User::new(system, &[]);
        let mut files = Vec::from(in_home.map(|(file, text)| (file.to_owned(), text, true)));
        for (owner, apps, ..) in layouts {
            files.extend(
                in_apps.map(|(file, text)| (format!("{apps}/{file}"), text, owner == system)),
            );
        }
        files.iter().for_each(|(file, text, _)| user.write(file, text));

        user.run(INSTALL);
        for (file, _, is_found) in &files {
            assert_eq!(user.read(file).contains("\"wrap\""), *is_found, "{system:?}: {file}");
        }
        let backups = user.path(state).join("mcp-guardrails-kit/backups");
        // Two more are of the hook files that `install` made.
        assert_eq!(fs::read_dir(backups).unwrap().count(), 8 + 2, "{system:?}");
        assert_eq!(user.kit.home.policy, user.path(config).join("mcp-guardrails-kit/policy.toml"));

        user.run(Direction::Uninstall);
        for (file, text, _) in &files {
            assert_eq!(user.read(file), *text, "{system:?}: {file}");
        }
    }
}

#[test]
fn a_variable_moves_the_folders_only_on_its_own_system() {
    // Each case has a variable, the systems that use it, and whether it is passed to the gateway.
    let cases = [
        ("GUARDRAILS_HOME", &SYSTEMS[..], true),
        ("XDG_STATE_HOME", &[Linux], true),
        ("APPDATA", &[Windows], false),
        ("AppData", &[Windows], false),
    ];
    for (variable, systems, is_passed) in cases {
        for system in SYSTEMS {
            let user = User::new(system, &[(variable, "moved")]);
            let entry = user.wrapped(&json!({ "command": "npx" })).unwrap();
            let is_heeded = systems.contains(&system);
            assert_eq!(user.path("moved").exists(), is_heeded, "{system:?}: {variable}");
            let env = (is_heeded && is_passed).then(|| json!({ variable: user.path("moved") }));
            assert_eq!(entry.get("env"), env.as_ref(), "{system:?}: {variable}");
        }
    }
}

#[test]
fn an_entrys_variable_prevents_wrapping_only_where_it_would_move_the_policy() {
    let cases = [
        ("HOME", &[Linux, MacOs][..]),
        ("home", &[]),
        ("XDG_CONFIG_HOME", &[Linux]),
        ("APPDATA", &[Windows]),
        ("AppData", &[Windows]),
    ];
    for (variable, systems) in cases {
        let entry = json!({ "command": "npx", "env": { variable: "/elsewhere" } });
        for system in SYSTEMS {
            let is_refused = User::new(system, &[]).wrapped(&entry).is_none();
            assert_eq!(is_refused, systems.contains(&system), "{system:?}: {variable}");
            assert!(User::new(system, &[("GUARDRAILS_HOME", "kit")]).wrapped(&entry).is_some());
        }
    }
}

#[test]
fn only_windows_finds_a_command_with_spaces_without_its_ending() {
    for system in SYSTEMS {
        let user = User::new(system, &[]);
        user.write("Program Files/python.exe", "");
        let entry = |command| json!({ "command": user.path(command) });
        assert!(user.wrapped(&entry("Program Files/python.exe")).is_some());
        assert_eq!(user.wrapped(&entry("Program Files/python")).is_some(), system == Windows);
    }
}

#[test]
fn claude_desktops_windows_package_is_wrapped_unless_it_hides_the_state() {
    const PACKAGE: &str = "Local/Packages/Claude_pzs8sxrjxfjjc/LocalCache/Roaming";
    let file = format!("{PACKAGE}/Claude/claude_desktop_config.json");
    for (system, has_own_state, is_wrapped) in
        [(Windows, false, true), (Windows, true, false), (Linux, false, false)]
    {
        let user = User::new(system, &[("LOCALAPPDATA", "Local")]);
        user.write(&file, r#"{"mcpServers": {"it": {"command": "npx"}}}"#);
        if has_own_state {
            user.write(&format!("{PACKAGE}/mcp-guardrails-kit/guardrails-state.db"), "");
        }
        user.run(INSTALL);
        assert_eq!(user.read(&file).contains("\"wrap\""), is_wrapped, "{system:?}");
    }
}
