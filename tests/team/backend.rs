//! A stdio server of both eras, whose processes all report to the test.

use std::io::{BufRead, BufReader, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use crate::common::{eventually, standard_tools, text_result, tool};

/// A call's arguments script the reply: first the messages in `before`, and then `error`, or nothing
/// if `hold` is set, or else `say` as text. `mirror` is a tool with an `x-mcp-header`.
#[derive(Clone)]
pub struct Backend {
    port: u16,
    processes: Arc<Mutex<Vec<Process>>>,
}

struct Process {
    socket: TcpStream,
    received: Vec<Value>,
    is_running: bool,
}

impl Backend {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let backend =
            Self { port: listener.local_addr().unwrap().port(), processes: Arc::default() };
        let accepting = backend.clone();
        std::thread::spawn(move || {
            for socket in listener.incoming().map_while(Result::ok) {
                socket.set_nodelay(true).unwrap();
                let (backend, reader) = (accepting.clone(), socket.try_clone().unwrap());
                let mut processes = accepting.processes.lock().unwrap();
                let index = processes.len();
                processes.push(Process { socket, received: Vec::new(), is_running: true });
                std::thread::spawn(move || backend.serve(index, reader));
            }
        });
        backend
    }

    /// The policy's table for it, which ends in `env` so that more variables can follow.
    pub fn policy(&self, name: &str) -> String {
        self.policy_behind(name, &[])
    }

    /// The same with the words of `runner` before its command.
    pub fn policy_behind(&self, name: &str, runner: &[&str]) -> String {
        let program = std::env::current_exe().unwrap();
        let own =
            [program.to_str().unwrap(), "--exact", "common::bridge", "--ignored", "--nocapture"];
        let (command, port) = (json!([runner, &own].concat()), self.port);
        format!("\n[servers.{name}]\ncommand = {command}\nenv.TEST_BRIDGE_PORT = '{port}'\n")
    }

    fn serve(&self, index: usize, reader: TcpStream) {
        for line in BufReader::new(reader).lines().map_while(Result::ok) {
            let message: Value = serde_json::from_str(&line).unwrap();
            self.processes.lock().unwrap()[index].received.push(message.clone());
            replies(&message).into_iter().for_each(|reply| self.send(index, reply));
        }
        self.processes.lock().unwrap()[index].is_running = false;
    }

    /// Sends from the process that was started `index`th.
    pub fn send(&self, index: usize, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let line = format!("{message}\n");
        let _ = self.processes.lock().unwrap()[index].socket.write_all(line.as_bytes());
    }

    pub fn kill(&self, index: usize) {
        self.processes.lock().unwrap()[index].socket.shutdown(Shutdown::Both).unwrap();
    }

    pub fn started(&self) -> usize {
        self.processes.lock().unwrap().len()
    }

    pub fn await_running(&self, count: usize) {
        let running = || self.processes.lock().unwrap().iter().filter(|p| p.is_running).count();
        eventually("processes to start or stop", || (running() == count).then_some(()));
    }

    /// The messages with this method that any process has received. Responses have none.
    pub fn received(&self, method: impl Into<Value>) -> Vec<Value> {
        let (processes, method) = (self.processes.lock().unwrap(), method.into());
        let all = processes.iter().flat_map(|process| &process.received);
        all.filter(|message| message["method"] == method).cloned().collect()
    }

    /// Waits for the `nth` of those, counted from 1.
    pub fn await_nth(&self, nth: usize, method: impl Into<Value>) -> Value {
        let method = method.into();
        eventually("a message", || self.received(method.clone()).into_iter().nth(nth - 1))
    }

    /// How many calls with these arguments have reached it.
    pub fn runs(&self, arguments: &Value) -> usize {
        let calls = self.received("tools/call");
        calls.iter().filter(|call| call["params"]["arguments"] == *arguments).count()
    }
}

fn replies(request: &Value) -> Vec<Value> {
    let (id, arguments) = (&request["id"], &request["params"]["arguments"]);
    let mut replies = arguments["before"].as_array().cloned().unwrap_or_default();
    let (key, reply) = match request["method"].as_str().filter(|_| !id.is_null()) {
        None | Some("subscriptions/listen") => return replies,
        _ if arguments["hold"] == true => return replies,
        _ if arguments["error"].is_object() => ("error", arguments["error"].clone()),
        Some("initialize") if request["params"]["clientInfo"]["name"] == "unwelcome" => {
            ("error", json!({"code": -32602, "message": "no"}))
        }
        Some("initialize") => {
            ("result", json!({"protocolVersion": "2025-11-25", "capabilities": {}}))
        }
        Some("tools/list") => {
            let mut mirror = tool("mirror", json!({"readOnlyHint": true}));
            mirror["inputSchema"]["properties"] =
                json!({"say": {"type": "string", "x-mcp-header": "Say"}});
            ("result", json!({"tools": ([standard_tools(), vec![mirror]].concat())}))
        }
        Some("tools/call") => ("result", text_result(arguments["say"].as_str().unwrap_or("done"))),
        Some(_) => ("result", json!({})),
    };
    replies.push(json!({"id": id, key: reply}));
    replies
}
