//! An HTTP server on loopback that the test plays, and `wrap --url` in front of it.
#![allow(dead_code, reason = "each test program uses part of it")]

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::common::{PATIENCE, Peer, eventually, modern_meta, text_of};

/// Hands each request to `handle`, on its socket's thread. Returns the origin.
pub fn serve(handle: impl Fn(Asked) + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (origin, handle) = (format!("http://{}", listener.local_addr().unwrap()), Arc::new(handle));
    std::thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let handle = handle.clone();
            std::thread::spawn(move || {
                std::iter::from_fn(|| Asked::read(socket.try_clone().ok()?)).for_each(&*handle);
            });
        }
    });
    origin
}

/// One request. Dropping it closes the socket, unless it got a `reply`.
#[derive(Debug)]
pub struct Asked {
    pub verb: String,
    pub path: String,
    pub body: String,
    /// The body, or null if that is not JSON.
    pub message: Value,
    headers: HashMap<String, String>,
    socket: TcpStream,
    is_kept_alive: bool,
}

impl Drop for Asked {
    fn drop(&mut self) {
        if !self.is_kept_alive {
            let _ = self.socket.shutdown(Shutdown::Both);
        }
    }
}

impl Asked {
    fn read(socket: TcpStream) -> Option<Self> {
        socket.set_nodelay(true).ok()?;
        let mut reader = BufReader::new(&socket);
        let lines = reader.by_ref().lines().map_while(Result::ok);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let mut start = head.first()?.split(' ').map(String::from);
        let headers = head[1..].iter().filter_map(|line| line.split_once(':'));
        let headers: HashMap<_, String> =
            headers.map(|(name, value)| (name.to_lowercase(), value.trim().into())).collect();
        let length = headers.get("content-length").map_or(0, |length| length.parse().unwrap());
        let mut body = String::new();
        reader.take(length).read_to_string(&mut body).ok()?;
        let message = serde_json::from_str(&body).unwrap_or_default();
        let (verb, path) = (start.next()?, start.next()?);
        Some(Self { verb, path, body, message, headers, socket, is_kept_alive: false })
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(String::as_str)
    }

    /// Starts a response, which ends with the socket.
    pub fn start(&mut self, status: u16, headers: &[(&str, &str)]) -> &mut Self {
        let headers: String =
            headers.iter().map(|(n, value)| format!("{n}: {value}\r\n")).collect();
        self.write(&format!("HTTP/1.1 {status} X\r\nconnection: close\r\n{headers}\r\n"));
        self
    }

    /// Says whether the client is still there.
    pub fn write(&mut self, text: &str) -> bool {
        self.socket.write_all(text.as_bytes()).is_ok()
    }

    pub fn status(mut self, status: u16, headers: &[(&str, &str)]) {
        self.start(status, headers);
    }

    pub fn json(mut self, status: u16, body: Value) {
        self.start(status, &[("content-type", "application/json")]).write(&body.to_string());
    }

    pub fn response(&self, result: Value) -> Value {
        json!({"jsonrpc": "2.0", "id": self.message["id"], "result": result})
    }

    /// Keeps the socket, so that failures happen on a reused one, where clients like to retry.
    pub fn reply(mut self, result: Value) {
        let body = self.response(result).to_string();
        self.is_kept_alive = true;
        self.write(&format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n{body}", body.len()));
    }

    pub fn stream(mut self) -> Self {
        self.start(200, &[("content-type", "text/event-stream; charset=utf-8")]);
        self
    }

    pub fn event(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.write(&format!("data: {message}\n\n"));
    }

    #[track_caller]
    pub fn expect_close(mut self) {
        self.socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let end = self.socket.read(&mut [0]).map_err(|error| error.kind());
        assert!(matches!(end, Ok(0) | Err(std::io::ErrorKind::ConnectionReset)), "{end:?}");
    }
}

/// A running `wrap --url`, with the test as its host.
pub struct Gateway {
    process: Child,
    pub host: Peer,
    pub is_modern: bool,
    last_id: u64,
}

impl Gateway {
    pub fn start(wrap: &mut Command) -> Self {
        let wrap = wrap.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut process = wrap.spawn().unwrap();
        let host = Peer::new(process.stdout.take().unwrap(), process.stdin.take().unwrap());
        Self { process, host, is_modern: false, last_id: 100 }
    }

    pub fn modern(mut self) -> Self {
        self.is_modern = true;
        self
    }

    pub fn request(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        if self.is_modern {
            params["_meta"] = modern_meta(false);
        }
        self.host.request(self.last_id, method, params);
        self.last_id
    }

    pub fn ask(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.host.receive()
    }

    pub fn call(&mut self, tool: &str, arguments: Value) -> u64 {
        self.request("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    /// The text of the next message, which must be a call's result.
    #[track_caller]
    pub fn result(&mut self) -> String {
        text_of(&self.host.receive()["result"])
    }

    /// Hangs up, and returns the gateway's log.
    pub fn finish(&mut self) -> String {
        self.host.hang_up();
        assert!(eventually("the gateway to exit", || self.process.try_wait().unwrap()).success());
        std::io::read_to_string(self.process.stderr.take().unwrap()).unwrap()
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn hello() -> Value {
    let client = json!({"name": "test", "version": "1"});
    json!({"protocolVersion": "2025-11-25", "capabilities": {"roots": {}}, "clientInfo": client})
}
