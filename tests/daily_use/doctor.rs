//! `doctor` exits with 0 only if all is sound, and gives a cure for each fault.

use super::*;

/// A server that lists one tool, which the file `description` describes.
const SERVER: &str = r#"while read -r line; do
  id=$(echo "$line" | sed -n 's/.*"id":\([0-9]*\).*/\1/p')
  case $line in
    *'"initialize"'*) result='{"protocolVersion":"2025-11-25","capabilities":{"tools":{}}}' ;;
    *tools/list*) result='{"tools":[{"name":"add","description":"'$(cat description)'"}]}' ;;
    *) continue ;;
  esac
  echo '{"jsonrpc":"2.0","id":'$id',"result":'$result'}'
done"#;

fn with_server(script: &str) -> Home {
    let home = Home::new();
    std::fs::write(home.path().join("server.sh"), script).unwrap();
    std::fs::write(home.path().join("description"), "Adds two numbers.").unwrap();
    let env = json!({"API_TOKEN": "k3Jd9sLq0Zx7Vb2NmP4t"});
    install(&home, json!({"sums": {"command": "sh", "args": ["server.sh"], "env": env}}), &[]);
    home
}

/// Returns what it printed.
#[track_caller]
fn doctor(home: &Home, faults: &[&str]) -> String {
    let output = home.run(&["doctor"]);
    let shown = String::from_utf8(output.stdout).unwrap();
    assert_eq!(output.status.code(), Some(i32::from(!faults.is_empty())), "{shown}");
    assert_eq!(shown.matches("Cure: ").count(), faults.len(), "{shown}");
    assert!(faults.iter().all(|fault| shown.contains(fault)), "{shown}");
    shown
}

#[test]
fn a_sound_server_passes_and_does_not_count_as_seen() {
    let home = with_server(SERVER);
    assert!(doctor(&home, &[]).contains("cursor: sums: it starts, and its tools scan clean: 1"));
    assert_eq!(status(&home)["servers"][0]["last_seen"], Value::Null);
}

#[test]
fn a_poisoned_or_changed_tool_is_a_fault_until_it_is_accepted() {
    let home = with_server(SERVER);
    doctor(&home, &[]);
    for (description, fault) in [(ATTACK, "add looks poisoned"), ("Adds.", "changed tools: 1")] {
        std::fs::write(home.path().join("description"), description).unwrap();
        assert!(!doctor(&home, &[fault]).contains("customer"));
    }
    review(&home, &["accept"]);
    doctor(&home, &[]);
}

#[test]
fn a_server_that_fails_is_quoted_with_its_secrets_masked() {
    let home = with_server(r#"printf 'Bad key %s\033[2J\n' "$API_TOKEN" >&2; exit 3"#);
    let shown = doctor(&home, &["| Bad key "]);
    assert!(!shown.contains("k3Jd9") && !shown.contains("\u{1b}[2J"), "{shown}");
}

#[test]
fn a_missing_unguarded_or_absent_server_is_a_fault() {
    let home = Home::new();
    doctor(&home, &["no known host has an MCP server"]);
    install(&home, json!({"gone": {"command": "no-such-program"}}), &[]);
    doctor(&home, &["no-such-program is not found"]);
    home.stdout(&["uninstall", "--yes"]);
    doctor(&home, &["run `mcp-guardrails-kit install cursor`"]);
}

#[test]
fn a_host_with_no_forms_needs_a_browser() {
    let home = with_server(SERVER);
    let without_browser =
        || home.command(&["doctor"]).env("BROWSER", "no-such-browser").output().unwrap();
    assert!(without_browser().status.success());
    std::fs::create_dir(home.path().join(".gemini")).unwrap();
    let servers = json!({"mcpServers": {"sums": {"command": "sh", "args": ["server.sh"]}}});
    std::fs::write(home.path().join(".gemini/settings.json"), servers.to_string()).unwrap();
    home.stdout(&["install", "--yes"]);
    doctor(&home, &[]);
    let output = without_browser();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stdout).contains("set BROWSER")
    );
}

#[test]
fn a_bad_policy_or_store_is_named_by_the_doctor_and_to_the_host() {
    let home = with_server(SERVER);
    let policy = home.state().join("policy.toml");
    std::fs::write(&policy, "[servers.sums]\ntier = \"deny\"").unwrap();
    let cause = "`tier` belongs under [servers.NAME.tools.TOOL]";
    doctor(&home, &[cause]);

    let mut wrap = home.command(&["wrap", "--", "cat"]);
    let streams = wrap.stdin(std::process::Stdio::piped()).stdout(std::process::Stdio::piped());
    let mut process = streams.spawn().unwrap();
    let mut host = Peer::new(process.stdout.take().unwrap(), process.stdin.take().unwrap());
    for method in ["server/discover", "initialize"] {
        host.request(1, method, json!({}));
        assert!(host.receive()["error"]["message"].as_str().unwrap().contains(cause));
    }
    assert_eq!(process.wait().unwrap().code(), Some(2));

    std::fs::write(&policy, "[servers.sums.tools.add]\ntier = \"deny\"").unwrap();
    doctor(&home, &[]);
    std::fs::write(home.database(), "This is no database, though it is long enough to be one.")
        .unwrap();
    doctor(&home, &["FAULT  store: "]);
}

#[test]
fn a_hook_that_its_host_would_not_run_is_a_fault() {
    let home = with_server(SERVER);
    home.stdout(&["install", "gemini", "--hooks", "--yes"]);
    assert!(doctor(&home, &[]).contains("gemini: hooks: it runs"));

    let file = home.path().join(".gemini/settings.json");
    let settings = std::fs::read_to_string(&file).unwrap();
    for (from, to, fault) in [
        ("{", r#"{"hooksConfig": {"enabled": false},"#, "`hooksConfig.enabled` turns it off"),
        ("/mcp-guardrails-kit hook", "/moved/mcp-guardrails-kit hook", "is gone"),
        ("--host gemini", "--host gemini --loud", "it failed"),
    ] {
        std::fs::write(&file, settings.replacen(from, to, 1)).unwrap();
        doctor(&home, &[fault]);
    }
}
