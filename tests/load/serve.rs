//! Callers of `serve` that take what they can and give nothing back.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::{Value, json};

use crate::common::{Home, PATIENCE, eventually, modern_meta, text_result};
use crate::team::{self, Backend, Served};
use crate::{MIB, Meter, prose};

/// More than the system's buffers take of a reply that nobody reads.
const MESSAGE_BYTES: usize = 6 * MIB;
/// An agent's share is an eighth of this for its requests, and an eighth for its replies.
const MEMORY_BYTES: usize = 96 * MIB;

struct Team {
    served: Served,
    /// The server `mail`. Bob's calls go to `notes`, since a backend that is stuck serves nobody.
    backend: Backend,
    meter: Meter,
    _home: Home,
}

impl Team {
    fn start() -> Self {
        let (home, backend) = (Home::new(), Backend::start());
        let limits = format!(
            "limits = {{ message_bytes = {MESSAGE_BYTES}, memory_bytes = {MEMORY_BYTES} }}"
        );
        let policy = limits + &team::people() + &backend.policy("mail");
        let policy = policy + &Backend::start().policy("notes");
        let served = Served::start(&mut team::command(&home, &policy));
        served.client("ann").runs("read", json!({}));
        Self { meter: Meter::on(&served.process), served, backend, _home: home }
    }

    fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(self.served.url.trim_start_matches("http://")).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    /// Posts `body` as Ann's modern call of `read`, and claims that it has `length` bytes.
    fn post(&self, body: &[u8], length: usize) -> TcpStream {
        let head = format!(
            "POST /mcp/mail HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {}\r\n\
             content-type: application/json\r\nmcp-protocol-version: 2026-07-28\r\n\
             mcp-method: tools/call\r\nmcp-name: read\r\ncontent-length: {length}\r\n\r\n",
            team::token("ann")
        );
        let mut socket = self.connect();
        // The gateway hangs up on a body that it refuses.
        let _ = socket.write_all(&[head.as_bytes(), body].concat());
        socket
    }

    fn post_call(&self, arguments: Value) -> TcpStream {
        let params = json!({"name": "read", "arguments": arguments, "_meta": modern_meta(false)});
        let call = json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params});
        let call = call.to_string();
        self.post(call.as_bytes(), call.len())
    }

    #[track_caller]
    fn assert_large_call_runs(&self, agent: &str) {
        let say = prose(MIB);
        assert!(
            self.served.client(agent).at("/mcp/notes").runs("read", json!({"say": say})) == say
        );
    }
}

fn status_line(socket: &TcpStream) -> String {
    BufReader::new(socket).lines().next().unwrap().unwrap()
}

#[test]
fn a_body_of_too_many_values_gets_413() {
    let team = Team::start();
    let call = |count| team.served.client("ann").call("read", json!({"a": vec![0; count]}));
    assert_eq!(call(500_000).status, 413);
    team.meter.assert_below(10 * MIB, "refusing 1 MB");
    assert_eq!(call(499_000).status, 200);
}

#[test]
fn a_costly_request_fits_beside_an_open_call_but_not_beside_another_like_it() {
    let team = Team::start();
    let (ann, values) = (team.served.client("ann"), json!(vec![0; 100_000]));
    let _open = team.post_call(json!({"hold": true}));
    team.backend.await_nth(2, "tools/call");
    let _costly = team.post_call(json!({"hold": true, "a": values}));
    team.backend.await_nth(3, "tools/call");
    assert_eq!(ann.call("read", json!({"a": values})).status, 503);
    assert_eq!(ann.status(), 200);
}

#[test]
fn unfinished_bodies_fill_only_their_agents_share() {
    let team = Team::start();
    let most = vec![b' '; MESSAGE_BYTES - 1];
    let unfinished: Vec<_> = (0..48).map(|_| team.post(&most, MESSAGE_BYTES)).collect();
    let is_refused = |socket: &&TcpStream| {
        let mut start = [0; 12];
        socket.set_nonblocking(true).unwrap();
        socket.peek(&mut start).is_ok() && start == *b"HTTP/1.1 503"
    };
    // The share has room for two.
    eventually("refusals", || (unfinished.iter().filter(is_refused).count() >= 46).then_some(()));
    team.meter.assert_below(MEMORY_BYTES / 2, "288 MiB of unfinished bodies");
    team.assert_large_call_runs("bob");

    drop(unfinished);
    eventually("the share to be free", || {
        (team.served.client("ann").status() == 200).then_some(())
    });
    team.assert_large_call_runs("ann");
}

#[test]
fn unread_replies_fill_only_their_agents_share() {
    let team = Team::start();
    let (mut unread, ids): (Vec<_>, Vec<_>) = (0..80)
        .map(|n| {
            let socket = team.post_call(json!({"hold": true}));
            (socket, team.backend.await_nth(n + 2, "tools/call")["id"].take())
        })
        .unzip();
    let (backend, (was_taken, taken)) = (team.backend.clone(), mpsc::channel());
    std::thread::spawn(move || {
        let result = text_result(&prose(MESSAGE_BYTES - 1000));
        ids.iter().try_for_each(|id| {
            backend.send(0, json!({"id": id, "result": result}));
            was_taken.send(())
        })
    });
    assert!(status_line(&unread[0]).contains("200"));
    // The gateway stops taking the server's replies. On a busy machine this ends early, and passes.
    while taken.recv_timeout(Duration::from_secs(2)).is_ok() {}
    team.assert_large_call_runs("bob");
    team.meter.assert_below(MEMORY_BYTES, "480 MiB of unread replies");

    let later = unread.remove(4);
    drop(unread);
    assert!(status_line(&later).contains("200"));
    // After ten silent seconds the status comes by itself, so only the text shows that it went on.
    let mut lines = BufReader::new(later).split(b',').map(Result::unwrap);
    assert!(lines.any(|piece| piece.ends_with(b"on Monday")));
}

#[test]
fn silent_connections_without_a_token_keep_no_agent_out() {
    // Fewer only where the system allows no more.
    let count = 10_000.min(rlimit::increase_nofile_limit(11_000).unwrap() - 500);
    let team = Team::start();
    let waiting = team.served.client("bob").legacy(false);
    let mut news = waiting.send("GET", "");
    let mut silent = Vec::new();
    for n in 1..=count {
        silent.push(team.connect());
        if n % 1000 == 0 {
            team.served.client("ann").runs("read", json!({}));
        }
    }
    // The stream was open before all of them, and has not had to give way.
    team.backend.send(1, json!({"method": "notifications/tools/list_changed"}));
    assert_eq!(news.message()["method"], "notifications/tools/list_changed");
    team.meter.assert_below(MEMORY_BYTES, "10,000 connections");
}
