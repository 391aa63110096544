//! Remote servers' entries.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;

use crate::*;

/// The head of the first request of the server `it`, which `entry` gives for a URL.
fn first_request(file: &str, entry: impl Fn(&str) -> String) -> Vec<String> {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut home =
        Home::with(&[(file, &entry(&format!("http://{}/mcp", listener.local_addr().unwrap())))]);
    home.variables.push(("MY_TOKEN", "abc".into()));
    home.run("install --yes");
    let server = std::thread::spawn(move || {
        let lines = BufReader::new(listener.accept().unwrap().0).lines().map(Result::unwrap);
        lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>()
    });
    let mut gateway = home.start(file, "it");
    writeln!(gateway.stdin.as_ref().unwrap(), "{}", request(1, "initialize")).unwrap();
    // The server hangs up, so this is an error that the gateway made.
    let reply = BufReader::new(gateway.stdout.take().unwrap()).lines().next();
    gateway.wait().unwrap();
    assert!(!reply.unwrap().unwrap().contains("cannot start"));
    server.join().unwrap()
}

#[test]
fn a_wrapped_remote_entry_sends_its_header() {
    let entry = |url: &str| {
        json!({ "mcpServers": { "it": { "url": url, "headers": { "X-Api-Key": "abc" } } } })
            .to_string()
    };
    assert!(first_request(CURSOR, entry).contains(&"x-api-key: abc".into()));
}

#[test]
fn codexs_bearer_token_is_sent_and_its_setting_comes_back() {
    let entry = |url: &str| {
        format!("[mcp_servers.it]\nurl = \"{url}\"\nbearer_token_env_var = \"MY_TOKEN\"\n")
    };
    assert!(first_request(CODEX, entry).contains(&"authorization: Bearer abc".into()));

    let home = Home::with(&[(CODEX, &entry(URL))]);
    home.run("install --yes");
    home.forget_backups();
    home.assert_undoes(CODEX, &entry(URL));
}

#[test]
fn remote_entries_keep_their_hosts_spelling_through_a_round_trip() {
    let headers = json!({ "Authorization": "Bearer ${TOKEN}", "X-A": "1", "X_A": "2" });
    let cases = [
        (
            CLAUDE,
            "claude-code --wait 1500",
            json!({ "type": "http", "url": URL, "headers": headers }),
        ),
        (CURSOR, "cursor", json!({ "url": URL, "headers": headers, "env": {}, "args": [] })),
        (CURSOR, "cursor", json!({ "type": "streamable-http", "url": URL, "headers": headers })),
        (GEMINI, "gemini --wait 0", json!({ "httpUrl": URL, "headers": headers, "timeout": 5 })),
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
        format!("wrap --name it --agent codex --wait 1500 --url {URL} --header-env X-Key=MY_KEY");
    assert_eq!(home.server(CODEX, "it"), for_codex(words(&args), &["MY_KEY"]));

    // Codex would not start with `cwd` on a remote entry.
    home.edit(CODEX, "env_vars", "cwd = \"/\"\nenv_vars");
    assert!(home.run("uninstall --yes").contains("`cwd`"));
    home.edit(CODEX, "cwd = \"/\"\n", "");
    // That `uninstall` kept the entry, but removed the hook.
    home.run("install --yes");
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
    let args = words(&format!("wrap --name far --agent codex --wait 1500 --url {URL}"));
    assert_eq!(home.server(CODEX, "far"), for_codex(args, &[]));
    home.edit(CODEX, "near", "close");
    home.assert_undoes(CODEX, &original.replace("near", "close"));
}
