//! `install` and `uninstall`, run as the real binary in a scratch home folder.
//!
//! The unit tests of the `hosts` module try each system's layout, and `.ci/wine` a Windows binary.
#![cfg(unix)]

mod editing;
mod entries;
mod finding;
mod more_hosts;
mod remote;
mod secrets;
mod settings;
mod writing;

use std::fs;
use std::io::{Read, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const KIT: &str = env!("CARGO_BIN_EXE_mcp-guardrails-kit");
const IS_MAC: bool = cfg!(target_os = "macos");
const DESKTOP: &str = match IS_MAC {
    true => "Library/Application Support/Claude/claude_desktop_config.json",
    false => ".config/Claude/claude_desktop_config.json",
};
const CLAUDE: &str = ".claude.json";
const SETTINGS: &str = ".claude/settings.json";
const CURSOR: &str = ".cursor/mcp.json";
const VSCODE: &str = match IS_MAC {
    true => "Library/Application Support/Code/User/mcp.json",
    false => ".config/Code/User/mcp.json",
};
const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const STATE: &str = match IS_MAC {
    true => "Library/Application Support/mcp-guardrails-kit",
    false => ".local/state/mcp-guardrails-kit",
};
const URL: &str = "https://mcp.example.com/mcp";

const PLAIN: &str = r#"{
  "mcpServers": {
    "files": {
      "command": "npx",
      "args": ["-y", "files"]
    }
  }
}
"#;

/// A home folder with a `project` folder in it, where commands run.
struct Home {
    folder: tempfile::TempDir,
    binary: PathBuf,
    variables: Vec<(&'static str, PathBuf)>,
}

impl Home {
    fn with(files: &[(&str, &str)]) -> Self {
        // Beside the binary, so that a hard link to it can be made.
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        fs::create_dir(folder.path().join("project")).unwrap();
        let home = Self { folder, binary: KIT.into(), variables: Vec::new() };
        files.iter().for_each(|(file, text)| home.write(file, text));
        home
    }

    fn with_server(file: &str, entry: &Value) -> Self {
        let key = if file == VSCODE { "servers" } else { "mcpServers" };
        Self::with(&[(file, &format!("{:#}", json!({ key: { "it": entry } })))])
    }

    fn path(&self, file: &str) -> PathBuf {
        self.folder.path().join(file)
    }

    fn write(&self, file: &str, text: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        fs::write(self.path(file), text).unwrap();
    }

    fn read(&self, file: &str) -> String {
        fs::read_to_string(self.path(file)).unwrap()
    }

    fn edit(&self, file: &str, from: &str, to: &str) {
        let text = self.read(file);
        assert!(text.contains(from), "{from} is not in {text}");
        self.write(file, text.replacen(from, to, 1));
    }

    fn config(&self, file: &str) -> Value {
        let text = self.read(file);
        if file.ends_with(".toml") {
            return json!(toml::from_str::<toml::Table>(&text).unwrap());
        }
        let tree = jsonc_parser::cst::CstRootNode::parse(&text, &Default::default()).unwrap();
        tree.to_serde_value().unwrap()
    }

    fn server(&self, file: &str, name: &str) -> Value {
        let config = self.config(file);
        let table = ["mcpServers", "servers", "mcp_servers"].iter().find_map(|key| config.get(key));
        table.unwrap()[name].clone()
    }

    fn move_binary(&mut self, folder: &str) {
        self.binary = self.path(folder).join("mcp-guardrails-kit");
        fs::create_dir_all(self.path(folder)).unwrap();
        fs::hard_link(KIT, &self.binary).unwrap();
    }

    fn log_in(&self, url: &str) {
        let digest = blake3::hash(url.as_bytes()).to_hex();
        self.write(&format!("{STATE}/tokens/{}.json", &digest[..32]), "{}");
    }

    fn forget_backups(&self) {
        fs::remove_dir_all(self.path(STATE).join("backups")).unwrap();
    }

    fn command(&self, line: &str) -> Command {
        let mut command = Command::new(&self.binary);
        command.args(line.split(' ')).current_dir(self.path("project"));
        command.env_clear().env("HOME", self.folder.path()).envs(self.variables.clone());
        command
    }

    /// Runs a command that must exit with `code`, and returns all that it printed.
    fn exits(&self, code: i32, line: &str) -> String {
        let output = self.command(line).output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(code), "{line}: {printed}");
        printed
    }

    fn run(&self, line: &str) -> String {
        self.exits(0, line)
    }

    /// Starts a server as its host would.
    fn start(&self, file: &str, name: &str) -> Child {
        let entry = self.server(file, name);
        let mut command = Command::new(entry["command"].as_str().unwrap());
        command.args(entry["args"].as_array().unwrap().iter().flat_map(Value::as_str));
        command.env_clear().env("HOME", self.folder.path());
        for (variable, value) in entry["env"].as_object().into_iter().flatten() {
            command.env(variable, value.as_str().unwrap());
        }
        let passed = entry["env_vars"].as_array().cloned().unwrap_or_default();
        command
            .envs(self.variables.iter().filter(|(name, _)| passed.contains(&json!(name))).cloned());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
    }

    /// Runs `install` up to its question, calls `meanwhile`, and answers.
    fn answer(&self, answer: &str, meanwhile: impl FnOnce()) -> (Option<i32>, String) {
        let mut command = self.command("install");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut shown = Vec::new();
        while !shown.ends_with(b"[y/N] ") {
            let mut byte = [0];
            child.stdout.as_mut().unwrap().read_exact(&mut byte).unwrap();
            shown.extend(byte);
        }
        meanwhile();
        writeln!(child.stdin.take().unwrap(), "{answer}").unwrap();
        let output = child.wait_with_output().unwrap();
        (output.status.code(), String::from_utf8(output.stderr).unwrap())
    }

    /// Checks that installing again changes nothing, and that `uninstall` gives back `original`.
    fn assert_undoes(&self, file: &str, original: &str) {
        let installed = self.read(file);
        assert_ne!(installed, original);
        assert!(self.run("install --yes").contains("Nothing to change"));
        assert_eq!(self.read(file), installed);
        self.run("uninstall --yes");
        assert_eq!(self.read(file), original);
    }
}

/// A wrapped entry in Codex, which passes on only the variables that it names: its `own`, then ours.
fn for_codex(args: Value, own: &[&str]) -> Value {
    let always = "HTTPS_PROXY HTTP_PROXY ALL_PROXY NO_PROXY https_proxy http_proxy all_proxy \
        no_proxy BROWSER";
    let on_linux = "DISPLAY WAYLAND_DISPLAY XAUTHORITY XDG_RUNTIME_DIR XDG_CURRENT_DESKTOP \
        XDG_DATA_DIRS DBUS_SESSION_BUS_ADDRESS";
    let ours = always.split(' ').chain(on_linux.split(' ').filter(|_| !IS_MAC));
    let names: Vec<_> = own.iter().copied().chain(ours).collect();
    json!({ "command": KIT, "args": args, "env_vars": names, "tool_timeout_sec": 1801 })
}

fn request(id: u32, method: &str) -> Value {
    let client = json!({ "name": "test", "version": "1" });
    let hello =
        json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client });
    let params = if method == "initialize" { hello } else { json!({}) };
    json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
}

fn words(line: &str) -> Value {
    line.split(' ').collect()
}
