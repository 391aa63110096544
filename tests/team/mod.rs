//! Runs `serve`, with the test playing its callers and its servers.
#![allow(dead_code, reason = "each test program uses part of it")]

mod backend;
mod client;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};

pub use backend::Backend;
pub use client::{Approver, Client, Reply};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::common::{Home, eventually};

/// The token of the agent or approver called `name`.
pub fn token(name: &str) -> String {
    format!("the-test-token-of-{name}")
}

pub fn credentials(table: &str, name: &str) -> String {
    let digest: String = Sha256::digest(token(name)).iter().map(|b| format!("{b:02x}")).collect();
    format!("\n[{table}.{name}]\ntoken_sha256 = ['{digest}']\n")
}

/// The agents `ann` and `bob`, and the approver `pat`.
pub fn people() -> String {
    credentials("agents", "ann") + &credentials("agents", "bob") + &credentials("approvers", "pat")
}

/// `serve` with `policy`, on a free port.
pub fn command(home: &Home, policy: &str) -> Command {
    std::fs::write(home.path().join("team.toml"), policy).unwrap();
    home.command(&["serve", "--policy", "team.toml", "--listen", "127.0.0.1:0"])
}

/// A running `serve`.
pub struct Served {
    pub process: Child,
    pub url: String,
    log: Arc<Mutex<Vec<String>>>,
}

impl Served {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(process.stderr.take().unwrap()).lines().map_while(Result::ok);
        let log = Arc::<Mutex<Vec<String>>>::default();
        let written = log.clone();
        std::thread::spawn(move || lines.for_each(|line| written.lock().unwrap().push(line)));
        let mut served = Self { process, url: String::new(), log };
        served.url = served.logged("listening")["url"].as_str().unwrap().into();
        served
    }

    /// Each line of the log so far, all of which must be JSON.
    pub fn log(&self) -> Vec<Value> {
        let parse = |line: &String| serde_json::from_str(line).unwrap_or_else(|_| panic!("{line}"));
        self.log.lock().unwrap().iter().map(parse).collect()
    }

    /// Waits for a line that holds `text`.
    pub fn logged(&self, text: &str) -> Value {
        eventually(text, || self.log().into_iter().find(|line| line.to_string().contains(text)))
    }

    /// A modern client of the server `mail`, with the token of `agent`.
    pub fn client(&self, agent: &str) -> Client {
        Client::new(&self.url, &token(agent))
    }

    pub fn get(&self, path: &str) -> Reply {
        self.client("ann").without("authorization").at(path).send("GET", "")
    }

    pub fn approver(&self, name: &str) -> Option<Approver> {
        Approver::sign_in(&self.url, &token(name))
    }

    /// Sends SIGTERM.
    pub fn terminate(&self) {
        let kill = format!("kill {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn exit(&mut self) -> ExitStatus {
        eventually("the gateway to exit", || self.process.try_wait().unwrap())
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Drop for Served {
    fn drop(&mut self) {
        self.kill();
    }
}
