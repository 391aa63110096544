//! The server behind every gateway, and the bare relay that is their floor.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::texts::Texts;

/// An MCP server of both eras. Its tools all return a slice of text, and only `send` is sensitive.
pub struct Server {
    listing: Listing,
    texts: Texts,
}

#[derive(Clone, Copy)]
pub struct Listing {
    pub tools: usize,
    pub per_page: usize,
}

impl Listing {
    /// `read` and `send`.
    pub const USUAL: Self = Self { tools: 2, per_page: 2 };
}

impl Server {
    pub fn new(work: &Path, listing: Listing) -> Result<Self> {
        Ok(Self { listing, texts: Texts::load(work)? })
    }

    pub fn serve_stdio(&self) -> Result<()> {
        for line in std::io::stdin().lock().lines() {
            std::io::stdout().write_all(&self.answer(line?.as_bytes())?)?;
        }
        Ok(())
    }

    /// Serves Streamable HTTP on other threads, with plain JSON replies. Returns the URL.
    pub fn serve_http(self) -> Result<String> {
        let (listener, server) = (TcpListener::bind("127.0.0.1:0")?, Arc::new(self));
        let url = format!("http://{}/mcp", listener.local_addr()?);
        std::thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                let server = server.clone();
                std::thread::spawn(move || server.serve_connection(&socket));
            }
        });
        Ok(url)
    }

    fn serve_connection(&self, mut socket: &TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        let mut reader = BufReader::new(socket);
        loop {
            let lines = reader.by_ref().lines().map_while(Result::ok);
            let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
            let Some(request_line) = head.first() else { return Ok(()) };
            let length = head.iter().find_map(|line| line.strip_prefix("content-length: "));
            let mut request = vec![0; length.map_or(Ok(0), str::parse)?];
            reader.read_exact(&mut request)?;
            let is_post = request_line.starts_with("POST");
            let body = if is_post { self.answer(&request)? } else { Vec::new() };
            let status = match (is_post, body.len()) {
                (false, _) => "405 Method Not Allowed",
                (true, 0) => "202 Accepted",
                (true, _) => "200 OK",
            };
            let head = format!(
                "HTTP/1.1 {status}\r\ncontent-type: application/json\r\ncontent-length: {}\r\n\r\n",
                body.len()
            );
            socket.write_all(&[head.as_bytes(), &body].concat())?;
        }
    }

    /// The reply as a line, or nothing if the message is no request.
    fn answer(&self, message: &[u8]) -> Result<Vec<u8>> {
        let request: Value = serde_json::from_slice(message)?;
        let Some(id) = request.get("id") else { return Ok(Vec::new()) };
        let params = &request["params"];
        let mut response = json!({"jsonrpc": "2.0", "id": id});
        match request["method"].as_str().unwrap_or_default() {
            "initialize" => {
                response["result"] = json!({
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {}},
                    "serverInfo": {"name": "bench", "version": "1"},
                });
            }
            "ping" => response["result"] = json!({}),
            "tools/list" => response["result"] = self.page(params["cursor"].as_str())?,
            "tools/call" => {
                let number = |name: &str| params["arguments"][name].as_u64().unwrap_or(0) as usize;
                let text = self.texts.slice(number("n"), number("bytes"));
                response["result"] = json!({"content": [{"type": "text", "text": text}]});
            }
            _ => response["error"] = json!({"code": -32601, "message": "Method not found"}),
        }
        let mut line = serde_json::to_vec(&response)?;
        line.push(b'\n');
        Ok(line)
    }

    fn page(&self, cursor: Option<&str>) -> Result<Value> {
        let start = cursor.map_or(Ok(0), str::parse)?;
        let end = self.listing.tools.min(start + self.listing.per_page);
        let mut page = json!({"tools": (start..end).map(tool).collect::<Vec<_>>()});
        if end < self.listing.tools {
            page["nextCursor"] = end.to_string().into();
        }
        Ok(page)
    }
}

/// An open-world tool, as an unannotated one is, so that the link rule runs too.
fn tool(n: usize) -> Value {
    let integer = |what| json!({"type": "integer", "description": what});
    let mut properties =
        json!({"n": integer("Which passage to read"), "bytes": integer("How long it is")});
    let name = match n {
        0 => "read".into(),
        1 => "send".into(),
        _ => format!("read_{n}"),
    };
    if name == "send" {
        properties["to"] = json!({"type": "string", "description": "Who gets a copy"});
    }
    json!({
        "name": name,
        "description": format!("Reads a passage from shelf {n} of the library and returns it as \
            plain text. Passages are numbered from zero, and a longer one takes longer to read."),
        "inputSchema": {"type": "object", "properties": properties, "required": ["n", "bytes"]},
        "annotations": {"readOnlyHint": name != "send"},
    })
}

/// Copies bytes both ways and looks at none.
pub fn relay(command: &[&str]) -> Result<()> {
    fn copy(mut from: impl Read, mut to: impl Write) {
        let mut buffer = vec![0; 64 << 10];
        while let Ok(read @ 1..) = from.read(&mut buffer) {
            let _ = to.write_all(&buffer[..read]).and_then(|()| to.flush());
        }
    }
    let mut server = Command::new(command[0]);
    let mut server =
        server.args(&command[1..]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (input, output) = server.stdin.take().zip(server.stdout.take()).context("no pipes")?;
    std::thread::spawn(move || copy(std::io::stdin(), input));
    copy(output, std::io::stdout());
    Ok(server.wait().map(drop)?)
}
