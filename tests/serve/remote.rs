//! Servers that are at a URL.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::common::unfenced;
use crate::{Team, team};

#[test]
fn a_remote_server_works_in_both_eras_with_the_policys_credential() {
    let remote = Team::start("");
    let policy = format!(
        "[servers.far]\nurl = '{}/mcp/mail'\nfence = false\nheaders.Authorization = 'Bearer ${{FAR}}'",
        remote.served.url
    );
    let key = team::token("bob");
    let near = Team::start_with(&policy, |serve| _ = serve.env("FAR", format!("{key}\n")));
    let ann = near.served.client("ann").at("/mcp/far");
    for host in [ann.legacy(false), ann.clone()] {
        let text = host.call("read", json!({"say": format!("It is {key}.")})).result_text();
        assert!(unfenced(&text).starts_with("It is ") && !text.contains(&key), "{text}");
    }
    assert_eq!(
        ann.with("mcp-param-say", "west").call("mirror", json!({"say": "west"})).outcome(),
        (200, 0)
    );
    assert_eq!(remote.backend.runs(&json!({"say": "west"})), 1);
    assert_eq!(remote.served.logged("a session began")["agent"], "bob");

    drop(remote);
    assert!(ann.refuses("read", json!({})).contains("did not run"));
    assert_eq!(near.served.client("ann").status(), 200);
}

#[test]
fn none_of_a_callers_headers_go_upstream() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let policy = format!("servers.far.url = 'http://{}/mcp'\n", listener.local_addr().unwrap());
    let heard = Arc::<Mutex<Vec<String>>>::default();
    let hearing = heard.clone();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().map_while(Result::ok) {
            let lines = BufReader::new(&socket).lines().map_while(Result::ok);
            hearing.lock().unwrap().extend(lines.take_while(|line| !line.is_empty()));
            let _ = write!(socket, "HTTP/1.0 401 \r\nwww-authenticate: Bearer realm=far\r\n\r\n");
        }
    });
    let team = Team::start(&policy);
    let ann = team.served.client("ann").at("/mcp/far").with("cookie", "private=1");
    // Nor does the server's challenge come back, which a host would answer with a token for it.
    for reply in [ann.initialize("test", false), ann.request("tools/list", json!({}))] {
        assert_eq!(reply.header("www-authenticate"), "");
        assert_eq!(reply.outcome(), (200, -32603));
    }
    let heard = heard.lock().unwrap().join("\n").to_lowercase();
    assert!(heard.contains("mcp-method: tools/list"), "{heard}");
    assert!(
        !heard.contains("authorization:")
            && !heard.contains("private")
            && !heard.contains(&team::token("ann"))
    );
}
