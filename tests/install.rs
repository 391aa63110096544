//! `install` and `uninstall`, run as the real binary in a scratch home folder.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

const KIT: &str = env!("CARGO_BIN_EXE_mcp-guardrails-kit");
const DESKTOP: &str = ".config/Claude/claude_desktop_config.json";
const CLAUDE: &str = ".claude.json";
const SETTINGS: &str = ".claude/settings.json";
const CURSOR: &str = ".cursor/mcp.json";
const VSCODE: &str = ".config/Code/User/mcp.json";
const CODEX: &str = ".codex/config.toml";
const GEMINI: &str = ".gemini/settings.json";
const STATE: &str = ".local/state/mcp-guardrails-kit";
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

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

#[test]
fn every_host_is_found_wrapped_and_restored() {
    let vscode = PLAIN.replace("mcpServers", "servers");
    let codex = "[mcp_servers.files]\ncommand = \"npx\"\nargs = [\"-y\", \"files\"]\n";
    let hosts = [
        (DESKTOP, PLAIN, "claude-desktop --ask browser"),
        (CLAUDE, PLAIN, "claude-code"),
        (CURSOR, PLAIN, "cursor"),
        (VSCODE, &vscode, "vscode"),
        (".config/Code/User/profiles/1a2b/mcp.json", &vscode, "vscode"),
        (CODEX, codex, "codex"),
        (GEMINI, PLAIN, "gemini"),
    ];
    let home = Home::with(&hosts.map(|(file, text, _)| (file, text)));
    home.run("install --yes");
    for (file, _, agent) in hosts {
        let args = words(&format!("wrap --name files --agent {agent} -- npx -y files"));
        assert_eq!(home.server(file, "files"), json!({ "command": KIT, "args": args }));
    }
    assert!(!home.path(SETTINGS).exists());
    home.assert_undoes(CURSOR, PLAIN);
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
    assert!(home.read(CLAUDE).contains(r#""--agent", "claude-code", "--", "git-mcp"]"#));
    // Claude Code rewrites this file all the time.
    home.edit(CLAUDE, "history", "story");
    home.assert_undoes(CLAUDE, &original.replace("history", "story"));
}

#[test]
fn nothing_is_written_without_a_yes() {
    let home = Home::with(&[(CURSOR, PLAIN)]);
    let shown = home.run("install --dry-run --yes");
    assert!(shown.contains("-      \"command\": \"npx\",\n"), "{shown}");
    assert!(shown.contains(&format!("+      \"command\": \"{KIT}\",\n")), "{shown}");
    assert!(!shown.contains('\x1b'));
    assert!(home.exits(2, "install").contains("--yes"));
    for answer in ["", "n", "yes?"] {
        assert_eq!(home.answer(answer, || ()).0, Some(1));
    }
    assert_eq!(home.read(CURSOR), PLAIN);
    assert!(!home.path(STATE).exists());

    assert_eq!(home.answer("Y", || ()).0, Some(0));
    home.run("uninstall --dry-run");
    assert_eq!(home.server(CURSOR, "files")["command"], KIT);
}

#[test]
fn a_file_that_changed_since_the_diff_stops_everything() {
    let home = Home::with(&[(CURSOR, PLAIN), (GEMINI, PLAIN)]);
    let (code, error) = home.answer("y", || home.edit(GEMINI, "npx", "bunx"));
    assert_eq!(code, Some(2));
    assert!(error.contains("settings.json: it changed since the diff"), "{error}");
    assert_eq!(home.read(GEMINI), PLAIN.replace("npx", "bunx"));
    assert_eq!(home.read(CURSOR), PLAIN);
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

const COMMENTED: &str = r#"// Mine.
{
	"inputs": [{ "id": "key", "password": true }],
	"servers": {
		/* first */
		"files": {
			"future": 1.50,
			"command": "${userHome}/bin/files", // why
			"args": [
				// where
				"${workspaceFolder}", // here
				"caf\u00e9",
			],
			"env": { "KEY": "${input:key}" },
		},
		"-bare": {
			"command": "bare",
		},
		"far": {
			"type": "http",
			"url": "https://${input:host}/mcp", // staging
			"headers": {
				// expires in May
				"Authorization": "Bearer ${input:key}",
			},
		},
	},
}"#;

const COMMENTED_WRAPPED: &str = r#"// Mine.
{
	"inputs": [{ "id": "key", "password": true }],
	"servers": {
		/* first */
		"files": {
			"future": 1.50,
			"command": "KIT", // why
			"args": [
				"wrap",
				"--name",
				"files",
				"--agent",
				"vscode",
				"--",
				"${userHome}/bin/files",
				// where
				"${workspaceFolder}", // here
				"caf\u00e9",
			],
			"env": { "KEY": "${input:key}" },
		},
		"-bare": {
			"command": "KIT",
			"args": ["wrap", "--name=-bare", "--agent", "vscode", "--", "bare"],
		},
		"far": {
			"type": "stdio",
			"command": "KIT", // staging
			"args": ["wrap", "--name", "far", "--agent", "vscode", "--url", "https://${input:host}/mcp", "--header-env", "Authorization=GUARDRAILS_HEADER_AUTHORIZATION"],
			"env": {
				// expires in May
				"GUARDRAILS_HEADER_AUTHORIZATION": "Bearer ${input:key}",
			},
		},
	},
}"#;

const TOML: &str = r#"# Mine.
model = 'big'
when = 2026-01-02

[mcp_servers.files] # first
command = "npx"   # why
args = [
  # where
  '-y', # here
  "files",
]
startup_timeout_sec = 2_0

[other]
x = 1

[mcp_servers."one.line"]
args = [ "a", "b" ]
command = "line"

[mcp_servers]
inline = { command = "inline", enabled = false }
dotted.command = "dotted"

[mcp_servers.far]
# staging
url = "https://mcp.example.com/mcp"

[mcp_servers.far.http_headers]
# expires in May
X-Api-Key = 'abc'"#;

const TOML_WRAPPED: &str = r#"# Mine.
model = 'big'
when = 2026-01-02

[mcp_servers.files] # first
command = "KIT"   # why
args = [
  "wrap",
  "--name",
  "files",
  "--agent",
  "codex",
  "--",
  "npx",
  # where
  '-y', # here
  "files",
]
startup_timeout_sec = 2_0

[other]
x = 1

[mcp_servers."one.line"]
args = [ "wrap", "--name", "one.line", "--agent", "codex", "--", "line", "a", "b" ]
command = "KIT"

[mcp_servers]
inline = { command = "KIT", args = ["wrap", "--name", "inline", "--agent", "codex", "--", "inline"], enabled = false }
dotted.command = "KIT"
dotted.args = ["wrap", "--name", "dotted", "--agent", "codex", "--", "dotted"]

[mcp_servers.far]
# staging
command = "KIT"
args = ["wrap", "--name", "far", "--agent", "codex", "--url", "https://mcp.example.com/mcp", "--header-env", "X-Api-Key=GUARDRAILS_HEADER_X_API_KEY"]

[mcp_servers.far.env]
# expires in May
GUARDRAILS_HEADER_X_API_KEY = 'abc'"#;

#[test]
fn everything_else_in_a_file_is_kept_however_it_was_saved() {
    let savers: [fn(&str) -> String; 3] = [
        str::to_owned,
        |text| format!("{text}\n\n"),
        |text| format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")),
    ];
    for (file, original, wrapped) in
        [(VSCODE, COMMENTED, COMMENTED_WRAPPED), (CODEX, TOML, TOML_WRAPPED)]
    {
        for save in savers {
            let (original, wrapped) = (save(original), save(wrapped).replace("KIT", KIT));
            let home = Home::with(&[(file, &original)]);
            home.run("install --yes");
            assert_eq!(home.read(file), wrapped);
            home.assert_undoes(file, &original);

            // The same by editing, when the file was edited since and no backup is left.
            home.run("install --yes");
            home.edit(file, "Mine", "Ours");
            home.forget_backups();
            home.assert_undoes(file, &original.replace("Mine", "Ours"));
        }
    }
}

#[test]
fn an_entry_whose_comment_would_be_lost_is_left_alone() {
    let json = r#"{"mcpServers": {"near": {"command": "a"}, "far": {"url": "URL", "env": {"A": "1"},
        "headers": {"X-Key": "k" /* mine */}}}}"#;
    let toml = "[mcp_servers.near]\ncommand = 'a'\n[mcp_servers.far]\nurl = 'URL'\n\
        oauth_resource = 'r' # mine\nhttp_headers.X-Key = 'k'\n";
    for (file, text, comment) in [(CURSOR, json, "/* mine */"), (CODEX, toml, "# mine")] {
        let home = Home::with(&[(file, &text.replace("URL", URL))]);
        assert!(home.run("install --yes").contains("far: left alone: a comment"));
        assert_eq!(home.server(file, "near")["command"], KIT);
        home.edit(file, comment, "");
        home.run("install --yes");
        assert_eq!(home.server(file, "far")["command"], KIT);
    }
}

#[test]
fn uninstall_keeps_edits_made_since() {
    let home = Home::with(&[(CURSOR, PLAIN)]);
    home.run("install --yes");
    home.edit(CURSOR, r#""-y", "files""#, r#""-y", "files@2", "--", "x""#);
    home.edit(CURSOR, r#""--agent""#, r#""--policy", "mine.toml", "--agent""#);
    home.edit(CURSOR, r#""files": {"#, r#""new": { "command": "new" }, "renamed": { "cwd": "/","#);
    home.run("uninstall --yes");
    let renamed = json!({ "cwd": "/", "command": "npx", "args": words("-y files@2 -- x") });
    let servers = json!({ "new": { "command": "new" }, "renamed": renamed });
    assert_eq!(home.config(CURSOR)["mcpServers"], servers);
}

#[test]
fn of_two_entries_with_one_name_the_one_that_hosts_use_is_wrapped() {
    let home =
        Home::with(&[(CURSOR, r#"{"mcpServers":{"a":{"command":"x"},"a":{"command":"y"}}}"#)]);
    home.run("install --yes");
    assert_eq!(home.server(CURSOR, "a")["args"], words("wrap --name a --agent cursor -- y"));
}

#[test]
fn a_broken_file_is_left_untouched_and_its_line_is_named() {
    let deep = "[".repeat(100_000);
    let cases: [(&str, &[u8], &str); 6] = [
        (GEMINI, b"{\n\"mcpServers\": {\n\"a\": {\"command\": \"x\" \"args\": []}}}", "line 3"),
        (GEMINI, b"\xef\xbb\xbf{\r\n\r\n\r\n'a': 1}", "line 4"),
        (GEMINI, b"[]", "line 1"),
        (GEMINI, deep.as_bytes(), "line 1"),
        (GEMINI, b"\xff\xfe{\0}\0", "UTF-8"),
        (CODEX, b"[mcp_servers.a]\ntoken = hunter2-unquoted\n", "line 2"),
    ];
    for (file, bytes, cause) in cases {
        let home = Home::with(&[(CURSOR, PLAIN), (DESKTOP, ""), (VSCODE, "// none yet\n")]);
        home.write(file, bytes);
        for (command, expected) in [("install --yes", KIT), ("uninstall --yes", "npx")] {
            let printed = home.exits(2, command);
            assert_eq!(printed.matches("error:").count(), 1, "{printed}");
            assert!(printed.contains(file) && printed.contains(cause), "{printed}");
            assert!(!printed.contains("hunter2"), "{printed}");
            assert_eq!(fs::read(home.path(file)).unwrap(), bytes);
            assert_eq!(home.server(CURSOR, "files")["command"], expected);
        }
    }
}

#[test]
fn an_entry_that_cannot_be_wrapped_safely_is_left_alone_and_named() {
    let key = json!({ "X-Api-Key": "k" });
    // The file, an entry that is wrapped, the one setting that prevents it, and the reason given.
    let cases = [
        (CURSOR, json!({ "command": "a" }), json!({ "command": 1 }), "`command` string"),
        (CURSOR, json!({ "command": "a" }), json!({ "command": "npx -y a" }), "has spaces"),
        (
            CURSOR,
            json!({ "command": "a", "args": ["1"] }),
            json!({ "args": [1] }),
            "list of strings",
        ),
        (CURSOR, json!({ "command": "a" }), json!({ "url": URL }), "keep one"),
        (CURSOR, json!({ "command": "a", "type": "stdio" }), json!({ "type": "sdk" }), "`type`"),
        (CURSOR, json!({ "command": "a" }), json!({ "env": { "HOME": "/x" } }), "sets HOME"),
        (VSCODE, json!({ "command": "a" }), json!({ "sandboxEnabled": true }), "sandbox"),
        (CLAUDE, json!({ "url": URL, "headers": key }), json!({ "type": "sse" }), "HTTP+SSE"),
        (CLAUDE, json!({ "url": URL, "headers": key }), json!({ "type": "ws" }), "transport"),
        (CLAUDE, json!({ "url": URL, "headers": key }), json!({ "headersHelper": "x" }), "Helper"),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "url": "https://example.com/sse/" }),
            "SSE",
        ),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "url": "https://example.com/?key=1" }),
            "credential",
        ),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "headers": { "a=b": "c" } }),
            "header names",
        ),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "headers": { "X-Team": "a" } }),
            "OAuth",
        ),
        (
            GEMINI,
            json!({ "url": URL, "headers": key, "type": "http" }),
            json!({ "type": null }),
            "SSE",
        ),
        (
            CURSOR,
            json!({ "url": "http://localhost/mcp", "headers": key }),
            json!({ "url": "http://example.com/mcp" }),
            "plain http",
        ),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "headers": { "X-Api-Key": "" } }),
            "empty",
        ),
        (
            CURSOR,
            json!({ "url": URL, "headers": key }),
            json!({ "headers": { "Key": "a", "key": "b" } }),
            "twice",
        ),
    ];
    for (file, mut entry, setting, reason) in cases {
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
fn a_wrapped_remote_entry_sends_its_header() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/mcp", listener.local_addr().unwrap());
    let home = Home::with_server(CURSOR, &json!({ "url": url, "headers": { "X-Api-Key": "abc" } }));
    home.run("install --yes");
    let server = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()
    });
    let mut gateway = home.start(CURSOR, "it");
    writeln!(gateway.stdin.as_ref().unwrap(), "{}", request(1, "initialize")).unwrap();
    // The server hangs up, so this is an error that the gateway made.
    let reply = BufReader::new(gateway.stdout.take().unwrap()).lines().next();
    gateway.wait().unwrap();
    assert!(reply.is_some());
    assert!(server.join().unwrap().contains(&"x-api-key: abc".into()));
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
    assert_rows(&home, &[("files", ""), (own, ""), far, shared]);

    fs::remove_file(std::mem::replace(&mut home.binary, KIT.into())).unwrap();
    home.write(CURSOR, "{\n]");
    assert_rows(
        &home,
        &[("files", "is gone"), (own, "is gone"), ("the whole file", "line 2"), shared],
    );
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
    for variable in ["GUARDRAILS_HOME", "XDG_STATE_HOME"] {
        let mut home = Home::with(&[(CURSOR, PLAIN)]);
        home.variables = vec![(variable, home.path("moved"))];
        home.run("install --yes");
        assert_eq!(home.server(CURSOR, "files")["env"], json!({ variable: home.path("moved") }));
        home.edit(CURSOR, "-y", "--yes");
        home.assert_undoes(CURSOR, &PLAIN.replace("-y", "--yes"));
    }
}

#[test]
fn remote_entries_keep_their_hosts_spelling_through_a_round_trip() {
    let headers = json!({ "Authorization": "Bearer ${TOKEN}", "X-A": "1", "X_A": "2" });
    let cases = [
        (CLAUDE, "claude-code", json!({ "type": "http", "url": URL, "headers": headers })),
        (CURSOR, "cursor", json!({ "url": URL, "headers": headers, "env": {}, "args": [] })),
        (CURSOR, "cursor", json!({ "type": "streamable-http", "url": URL, "headers": headers })),
        (GEMINI, "gemini", json!({ "httpUrl": URL, "headers": headers, "timeout": 5 })),
    ];
    for (file, agent, entry) in cases {
        let home = Home::with_server(file, &entry);
        home.run("install --yes");
        let wrapped = home.server(file, "it");
        let args = format!(
            "wrap --name it --agent {agent} --url {URL} \
             --header-env Authorization=GUARDRAILS_HEADER_AUTHORIZATION \
             --header-env X-A=GUARDRAILS_HEADER_X_A --header-env X_A=GUARDRAILS_HEADER_X_A_"
        );
        assert_eq!(wrapped["args"], words(&args));
        assert_eq!(wrapped["env"]["GUARDRAILS_HEADER_AUTHORIZATION"], "Bearer ${TOKEN}");
        assert!(["url", "httpUrl", "headers"].iter().all(|key| wrapped.get(key).is_none()));

        home.edit(file, "${TOKEN}", "${ROTATED}");
        home.run("uninstall --yes");
        assert_eq!(home.server(file, "it"), {
            let mut entry = entry;
            entry["headers"]["Authorization"] = json!("Bearer ${ROTATED}");
            entry
        });
    }
}

#[test]
fn codex_forwards_the_variables_that_its_headers_came_from() {
    let original =
        format!("[mcp_servers.it]\nurl = \"{URL}\"\nenv_http_headers = {{ X-Key = \"MY_KEY\" }}\n");
    let home = Home::with(&[(CODEX, &original)]);
    home.run("install --yes");
    let args =
        words(&format!("wrap --name it --agent codex --url {URL} --header-env X-Key=MY_KEY"));
    assert_eq!(
        home.server(CODEX, "it"),
        json!({ "command": KIT, "args": args, "env_vars": ["MY_KEY"] })
    );

    // Codex would not start with `cwd` on a remote entry.
    home.edit(CODEX, "env_vars", "cwd = \"/\"\nenv_vars");
    assert!(home.run("uninstall --yes").contains("`cwd`"));
    home.edit(CODEX, "cwd = \"/\"\n", "");
    home.forget_backups();
    home.assert_undoes(CODEX, &original);
}

#[test]
fn an_entry_that_may_rely_on_oauth_waits_for_login() {
    let original = format!(
        "[mcp_servers.near]\ncommand = \"a\"\n\n[mcp_servers.far]\nurl = \"{URL}\"\noauth_resource = \"r\"\n"
    );
    let home = Home::with(&[(CODEX, &original)]);
    home.log_in("https://other.example.com/mcp");
    assert!(home.run("install --yes").contains(&format!("`mcp-guardrails-kit login {URL}`")));
    assert_eq!(home.server(CODEX, "far")["url"], URL);

    home.log_in(URL);
    home.run("install --yes");
    let args = words(&format!("wrap --name far --agent codex --url {URL}"));
    assert_eq!(home.server(CODEX, "far"), json!({ "command": KIT, "args": args }));
    home.edit(CODEX, "near", "close");
    home.assert_undoes(CODEX, &original.replace("near", "close"));
}

#[test]
fn the_diff_shows_no_credential_and_no_control_character() {
    let text = "{\"mcpServers\": {\"a\\u001b[2J\": {\"command\": \"a\"}, // \x1b[2J \u{202e}
        \"b\": {\"command\": \"b\", \"env\": {\"API_TOKEN\": \"hunter2-a\", \"MODE\": \"visible\"},
        \"args\": [\"--api-key\", \"hunter2-b\", \"--token=hunter2-c\", \"pg://u:hunter2-d@example.com\"]},
        \"d\": {\"command\": \"d\", \"env\": {\"GITHUB_PAT\": \"hunter2-f\", \"DB_PASS\": \"hunter2-g\"},
        \"args\": [\"--header\", \"X-Api-Key: hunter2-h\", \"--header\", \"X-Team: readable\"]},
        \"c\": {\"url\": \"https://example.com\", \"headers\": {\"Authorization\": \"Bearer hunter2-e\"}}}}";
    let home = Home::with(&[(CURSOR, text)]);
    for command in ["install --yes", "uninstall --yes"] {
        let output = home.command(command).env("CLICOLOR_FORCE", "1").output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(
            printed.contains("visible") && printed.contains(r"\u{1b}[2J \u{202e}"),
            "{printed}"
        );
        assert!(printed.contains("X-Team: readable"), "{printed}");
        assert!(!printed.contains("hunter2") && !printed.contains("\x1b[2J"), "{printed}");
        assert_eq!(home.read(CURSOR).matches("hunter2").count(), 8);
    }
}

#[test]
fn a_link_stays_a_link_and_the_backup_is_private() {
    let home = Home::with(&[("dotfiles/mcp.json", PLAIN), (".cursor/other", "")]);
    symlink(home.path("dotfiles/mcp.json"), home.path(CURSOR)).unwrap();
    fs::set_permissions(home.path(CURSOR), fs::Permissions::from_mode(0o640)).unwrap();
    let printed = home.run("install --yes");
    assert!(home.path(CURSOR).is_symlink());
    assert_eq!(home.server("dotfiles/mcp.json", "files")["command"], KIT);
    assert_eq!(mode(&home.path(CURSOR)), 0o640);
    assert_eq!(fs::read_dir(home.path("dotfiles")).unwrap().count(), 1);

    let backup = printed.split_once("(backup: ").unwrap().1.split_once(")\n").unwrap().0;
    assert_eq!(fs::read_to_string(backup).unwrap(), PLAIN);
    assert_eq!([mode(backup.as_ref()), mode(&home.path(STATE))], [0o600, 0o700]);
}

#[test]
fn a_file_is_not_changed_if_it_is_read_only_or_cannot_be_backed_up() {
    let home = Home::with(&[(CURSOR, PLAIN), (STATE, "a file in the folder's way")]);
    assert!(home.exits(2, "install --yes").contains("cannot keep a backup"));
    fs::remove_file(home.path(STATE)).unwrap();
    fs::set_permissions(home.path(CURSOR), fs::Permissions::from_mode(0o444)).unwrap();
    assert!(home.exits(2, "install --yes").contains("read-only"));
    assert_eq!(home.read(CURSOR), PLAIN);
}

#[test]
fn hooks_are_added_beside_a_persons_own_and_removed_again() {
    let own = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": "lint" }] });
    let original = format!("{:#}\n", json!({ "hooks": { "PreToolUse": [own] }, "model": "big" }));
    let mut home = Home::with(&[(SETTINGS, &original)]);
    home.variables = vec![("GUARDRAILS_HOME", home.path("kit"))];
    assert!(home.exits(2, "install cursor --hooks").contains("claude-code"));
    home.run("install claude-code --hooks --yes");
    assert!(home.run("install claude-code --hooks --yes").contains("Nothing to change"));

    let hooks = &home.config(SETTINGS)["hooks"];
    assert_eq!(hooks["PreToolUse"][0], own);
    for group in
        [&hooks["PreToolUse"][1], &hooks["PostToolUse"][0], &hooks["PostToolUseFailure"][0]]
    {
        let handler = &group["hooks"][0];
        assert_eq!(handler["command"], KIT);
        assert_eq!(handler["args"], json!(["hook", "--home", home.path("kit")]));
        assert_eq!(handler["onFailure"], "block");
    }
    home.edit(SETTINGS, "big", "small");
    home.assert_undoes(SETTINGS, &original.replace("big", "small"));
}
