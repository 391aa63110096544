//! What is shown before a file is written, and when it is not written.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use crate::*;

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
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
