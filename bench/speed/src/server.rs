//! The server behind every gateway, and the bare relay that is their floor.

use std::io::{BufRead, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use crate::texts::Texts;

/// A stdio MCP server whose `read` returns real text. It lists `tools` tools.
pub fn serve(work: &Path, tools: usize) -> Result<()> {
    let mut texts = None;
    let mut reply = Vec::new();
    for line in std::io::stdin().lock().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let Some(id) = request.get("id") else { continue };
        let params = &request["params"];
        let result = match request["method"].as_str().unwrap_or_default() {
            "initialize" => Some(json!({
                "protocolVersion": params["protocolVersion"],
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "bench", "version": "1"},
            })),
            "ping" => Some(json!({})),
            "tools/list" => Some(json!({"tools": (0..tools).map(tool).collect::<Vec<_>>()})),
            "tools/call" => {
                // Loaded at first use, so that it is not part of anyone's start-up.
                let texts = match &mut texts {
                    Some(texts) => texts,
                    None => texts.insert(Texts::load(work)?),
                };
                let number = |name: &str| params["arguments"][name].as_u64().unwrap_or(0) as usize;
                let text = texts.slice(number("n"), number("bytes"));
                Some(json!({"content": [{"type": "text", "text": text}]}))
            }
            _ => None,
        };
        let mut response = json!({"jsonrpc": "2.0", "id": id});
        match result {
            Some(result) => response["result"] = result,
            None => response["error"] = json!({"code": -32601, "message": "Method not found"}),
        }
        reply.clear();
        serde_json::to_writer(&mut reply, &response)?;
        reply.push(b'\n');
        std::io::stdout().write_all(&reply)?;
    }
    Ok(())
}

/// An open-world tool, as an unannotated one is, so that the link rule runs too.
fn tool(n: usize) -> Value {
    let integer = |what| json!({"type": "integer", "description": what});
    let properties =
        json!({"n": integer("Which passage to read"), "bytes": integer("How long it is")});
    json!({
        "name": if n == 0 { "read".into() } else { format!("read_{n}") },
        "description": format!("Reads a passage from shelf {n} of the library and returns it as \
            plain text. Passages are numbered from zero, and a longer one takes longer to read."),
        "inputSchema": {"type": "object", "properties": properties, "required": ["n", "bytes"]},
        "annotations": {"readOnlyHint": true},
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
