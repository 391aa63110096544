//! What an edit keeps of a file.

use crate::*;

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
  "--wait",
  "1500",
  "--",
  "npx",
  # where
  '-y', # here
  "files",
]
startup_timeout_sec = 2_0
env_vars = NAMES
tool_timeout_sec = 1801

[other]
x = 1

[mcp_servers."one.line"]
args = [ "wrap", "--name", "one.line", "--agent", "codex", "--wait", "1500", "--", "line", "a", "b" ]
command = "KIT"
env_vars = NAMES
tool_timeout_sec = 1801

[mcp_servers]
inline = { command = "KIT", args = ["wrap", "--name", "inline", "--agent", "codex", "--wait", "1500", "--", "inline"], enabled = false, env_vars = NAMES, tool_timeout_sec = 1801 }
dotted.command = "KIT"
dotted.args = ["wrap", "--name", "dotted", "--agent", "codex", "--wait", "1500", "--", "dotted"]
dotted.env_vars = NAMES
dotted.tool_timeout_sec = 1801

[mcp_servers.far]
# staging
command = "KIT"
args = ["wrap", "--name", "far", "--agent", "codex", "--wait", "1500", "--url", "https://mcp.example.com/mcp", "--header-env", "X-Api-Key=GUARDRAILS_HEADER_X_API_KEY"]
env_vars = NAMES
tool_timeout_sec = 1801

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
            let names = for_codex(json!([]), &[])["env_vars"].to_string().replace(',', ", ");
            assert_eq!(home.read(file), wrapped.replace("NAMES", &names));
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
        home.log_in(URL);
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
fn hooks_are_added_beside_a_persons_own_and_removed_again() {
    let own = json!({ "matcher": "Bash", "hooks": [{ "type": "command", "command": "lint" }] });
    let original = format!("{:#}\n", json!({ "hooks": { "PreToolUse": [own] }, "model": "big" }));
    let mut home = Home::with(&[(SETTINGS, &original)]);
    home.variables = vec![("GUARDRAILS_HOME", home.path("kit"))];
    assert!(home.exits(2, "install cursor --hooks").contains("claude-code"));
    home.run("install claude-code --hooks --yes");
    assert!(home.run("install claude-code --hooks --yes").contains("Nothing to change"));
    let current = home.read(SETTINGS);
    home.edit(SETTINGS, ".*", "^(Bash|Edit)$");
    home.run("install claude-code --hooks --yes");
    assert_eq!(home.read(SETTINGS), current);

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
