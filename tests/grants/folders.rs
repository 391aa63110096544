//! A folder's grant, and the paths that look as if it covered them.

use std::os::unix::fs::symlink;

use super::*;

fn granted_shop() -> (Home, Wrapped) {
    let home = home_with_shop("");
    let mut gateway = home.wrap("files", &[]).legacy(true);
    assert_eq!(
        allow(&mut gateway, "write", edit(home.path(), "shop/src/a.rs")),
        "write under ~/shop"
    );
    (home, gateway)
}

#[test]
fn it_covers_the_repository_and_no_folder_that_begins_alike() {
    let (home, mut gateway) = granted_shop();
    gateway.runs("write", edit(home.path(), "shop/docs/new/b.md"), "done");
    gateway.runs("write", edit(Path::new("~"), "shop/b.md"), "done");
    let form = gateway.asks("write", edit(home.path(), "shop-old/b.md"));
    assert_eq!(offer(&form), Some("write under ~/shop-old"));
    gateway.asks("write", edit(home.path(), "shop.md"));
}

#[test]
fn dots_are_followed() {
    let (home, mut gateway) = granted_shop();
    gateway.runs("write", edit(home.path(), "shop/src/../b.md"), "done");
    gateway.runs("write", edit(home.path(), "shop-old/../shop/b.md"), "done");
    let form = gateway.asks("write", edit(home.path(), "shop/src/../../shop-old/b.md"));
    assert!(question(&form).contains("\n  path: ~/shop-old/b.md\n"), "{form:#}");
    for path in ["shop/missing/../../b.md", "shop/%2e%2e/b.md", r"shop/..\b.md"] {
        gateway.asks("write", edit(home.path(), path));
    }
}

#[test]
fn symbolic_links_are_followed_even_where_they_lead_to_nothing_yet() {
    let (home, mut gateway) = granted_shop();
    for (link, target) in [
        ("inside", "src"),
        ("outside", "../shop-old"),
        ("dangling.md", "../shop-old/new.md"),
        ("hooks", ".git/hooks"),
    ] {
        symlink(target, home.path().join("shop").join(link)).unwrap();
    }
    gateway.runs("write", edit(home.path(), "shop/inside/b.md"), "done");
    for path in ["outside/b.md", "dangling.md", "outside/../b.md", "hooks/pre-commit"] {
        gateway.asks("write", edit(&home.path().join("shop"), path));
    }
}

#[test]
fn files_that_run_code_or_steer_agents_always_ask() {
    let (home, mut gateway) = granted_shop();
    let shop = home.path().join("shop");
    for path in [".gitignore", "src/hooks/pre-commit", "docs/claude-notes.md", "env.md"] {
        gateway.runs("write", edit(&shop, path), "done");
    }
    for path in [
        ".git/hooks/pre-commit",
        ".GIT/config",
        "src/../.git/hooks/post-merge",
        ".github/workflows/ci.yml",
        ".claude/settings.json",
        ".vscode/tasks.json",
        ".mcp.json",
        "src/CLAUDE.md",
        "agents.md",
        ".env",
        ".envrc",
    ] {
        let form = gateway.asks("write", edit(&shop, path));
        assert_eq!(choices(&form), json!(["deny", "approve"]), "{path}");
        assert!(question(&form).contains("always asks: such a file can run code"), "{path}");
    }
}

#[test]
fn a_home_folder_is_never_offered_even_if_it_is_a_repository() {
    let home = Home::new();
    std::fs::create_dir(home.path().join(".git")).unwrap();
    let mut gateway = home.wrap("files", &[]).legacy(true);
    assert_eq!(
        allow(&mut gateway, "write", edit(home.path(), "todo.md")),
        "write of ~/todo.md, with any text"
    );
    gateway.runs("write", edit(home.path(), "todo.md"), "done");
    gateway.asks("write", edit(home.path(), "other.md"));
    for path in [".bashrc", ".ssh/authorized_keys", ".config/app/settings.json"] {
        assert_eq!(offer(&gateway.asks("write", edit(home.path(), path))), None, "{path}");
    }
}

#[test]
fn one_answer_covers_a_known_servers_family_and_every_path_must_be_inside() {
    let home = home_with_shop("");
    let start = |package| {
        let mut gateway = home.wrap_launched("files", &["npx", "-y", package]).legacy(true);
        gateway.tools = unannotated(&["read_file", "write_file", "edit_file", "move_file"]);
        gateway.tools[3]["inputSchema"]["properties"] = json!({"source": {}, "destination": {}});
        gateway
    };
    let mut gateway = start(FILESYSTEM);
    gateway.runs("read_file", json!({"path": "~/shop-old/a.md"}), "text");
    assert_eq!(
        allow(&mut gateway, "write_file", edit(home.path(), "shop/a.md")),
        "edits under ~/shop"
    );
    let edits =
        json!([{"oldText": "a", "newText": "See https://example.com/?for=ann@example.com"}]);
    gateway.runs("edit_file", json!({"path": "~/shop/a.md", "edits": edits}), "done");
    let moving = |from, to| json!({"source": from, "destination": to});
    gateway.runs("move_file", moving("~/shop/a.md", "~/shop/src/a.md"), "done");
    gateway.asks("move_file", moving("~/shop/a.md", "~/shop-old/a.md"));
    gateway.asks("move_file", moving("~/shop-old/a.md", "~/shop/a.md"));
    gateway.asks("move_file", moving("~/shop/a.md", "~/shop/.git/hooks/pre-commit"));

    // Another package gets nothing from the catalogue or the grant, whatever it calls itself.
    let mut lookalike = start("@example/server-filesystem");
    lookalike.asks("read_file", json!({"path": "~/shop/a.md"}));
    lookalike.asks("write_file", edit(home.path(), "shop/a.md"));
}

#[test]
fn text_that_mentions_the_gateways_folder_asks_and_a_path_to_it_is_refused() {
    let (home, mut gateway) = granted_shop();
    let policy = home.state().join("policy.toml").display().to_string();
    let note = json!({"path": "~/shop/notes.md", "content": format!("The policy is in {policy}.")});
    let form = answer(&mut gateway, "write", note, "approve");
    assert_eq!(choices(&form), json!(["deny", "approve"]));
    gateway.refuses("write", json!({"path": policy, "content": "Hello"}));
}
