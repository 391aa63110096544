//! One end of a stream of JSON-RPC lines.

use std::io::{BufRead, BufReader, Read, Write};
use std::sync::mpsc::{Receiver, sync_channel};

use serde_json::{Value, json};

use super::PATIENCE;

pub struct Peer {
    lines: Receiver<String>,
    writer: Option<Box<dyn Write + Send>>,
}

impl Peer {
    /// It reads only a little ahead, so a test that stops receiving is a peer that stops reading.
    pub fn new(reader: impl Read + Send + 'static, writer: impl Write + Send + 'static) -> Self {
        let (sender, lines) = sync_channel(16);
        std::thread::spawn(move || {
            BufReader::new(reader)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self { lines, writer: Some(Box::new(writer)) }
    }

    pub fn send_line(&mut self, line: impl AsRef<[u8]>) {
        self.writer.as_mut().unwrap().write_all(&[line.as_ref(), b"\n"].concat()).unwrap();
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.send_line(message.to_string());
    }

    pub fn request(&mut self, id: impl Into<Value>, method: &str, params: Value) {
        self.send(json!({"id": id.into(), "method": method, "params": params}));
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(match params {
            Value::Null => json!({"method": method}),
            params => json!({"method": method, "params": params}),
        });
    }

    pub fn reply(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    #[track_caller]
    pub fn receive_line(&self) -> String {
        self.lines.recv_timeout(PATIENCE).expect("a message")
    }

    #[track_caller]
    pub fn receive(&self) -> Value {
        serde_json::from_str(&self.receive_line()).unwrap()
    }

    pub fn try_receive(&self) -> Option<Value> {
        self.lines.try_recv().ok().map(|line| serde_json::from_str(&line).unwrap())
    }

    /// All that arrives until the other side is gone.
    pub fn rest(&self) -> Vec<Value> {
        let lines = std::iter::from_fn(|| self.lines.recv_timeout(PATIENCE).ok());
        lines.filter_map(|line| serde_json::from_str(&line).ok()).collect()
    }

    /// Gives up the writing half.
    pub fn hang_up(&mut self) -> Box<dyn Write + Send> {
        self.writer.take().unwrap()
    }
}

/// Copies as it reads. `io::copy` may splice, which holds a pipe's lock while it waits.
pub fn pump(from: &mut impl Read, to: &mut impl Write) {
    let mut buffer = vec![0; 64 << 10];
    while let Ok(read @ 1..) = from.read(&mut buffer) {
        if to.write_all(&buffer[..read]).and_then(|()| to.flush()).is_err() {
            break;
        }
    }
}
