//! A minimal MCP client. Only sending a request and receiving its bytes is timed.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const VERSION: &str = "2025-11-25";

pub struct Client {
    transport: Transport,
    /// What the gateway calls the server's `read`.
    tool: &'static str,
    last_id: u64,
}

pub enum Transport {
    Stdio(ChildStdin, BufReader<ChildStdout>),
    Http { agent: ureq::Agent, url: String, headers: Vec<(&'static str, String)> },
}

impl Client {
    pub fn connect(transport: Transport, tool: &'static str) -> Result<Self> {
        let mut client = Self { transport, tool, last_id: 0 };
        let info = json!({"name": "bench", "version": "1"});
        client.request(
            "initialize",
            json!({"protocolVersion": VERSION, "capabilities": {}, "clientInfo": info}),
        )?;
        client.transport.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}))?;
        Ok(client)
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<(Duration, Value)> {
        self.last_id += 1;
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        let (time, body) = self.transport.send(&request)?;
        // The last event of a stream, or the whole of a JSON body.
        let json = body.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or(&body);
        let mut response: Value = serde_json::from_str(json).context("the reply is not JSON")?;
        ensure!(response["id"] == self.last_id && response["result"].is_object(), "{response}");
        Ok((time, response["result"].take()))
    }

    /// Reads slice `n`. Returns the time, and whether the gateway withheld the text.
    pub fn read(&mut self, n: usize, bytes: usize) -> Result<(Duration, bool)> {
        let params = json!({"name": self.tool, "arguments": {"n": n, "bytes": bytes}});
        let (time, result) = self.request("tools/call", params)?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        let withheld = result["isError"] == true && text.contains("(BLOCK)");
        ensure!(withheld || text.len() > bytes / 2 && result["isError"] != true, "{result}");
        Ok((time, withheld))
    }
}

impl Transport {
    pub fn http(url: String, token: Option<&str>) -> Self {
        let accept = ("Accept", "application/json, text/event-stream".into());
        let mut headers = vec![accept, ("Content-Type", "application/json".into())];
        headers.extend(token.map(|token| ("Authorization", format!("Bearer {token}"))));
        Self::Http { agent: ureq::Agent::config_builder().proxy(None).build().into(), url, headers }
    }

    fn send(&mut self, message: &Value) -> Result<(Duration, String)> {
        let (line, mut body) = (format!("{message}\n"), Vec::with_capacity(4096));
        let start = Instant::now();
        match self {
            Self::Stdio(input, output) => {
                input.write_all(line.as_bytes())?;
                if message.get("id").is_some() {
                    output.read_until(b'\n', &mut body)?;
                }
            }
            Self::Http { agent, url, headers } => {
                let post =
                    headers.iter().fold(agent.post(&*url), |post, (k, v)| post.header(*k, v));
                let mut response = post.send(&line)?;
                body = response.body_mut().with_config().limit(u64::MAX).read_to_vec()?;
                if let Some(session) =
                    response.headers().get("Mcp-Session-Id").filter(|_| message["id"] == 1)
                {
                    headers.push(("Mcp-Session-Id", session.to_str()?.into()));
                    headers.push(("MCP-Protocol-Version", VERSION.into()));
                }
            }
        }
        Ok((start.elapsed(), String::from_utf8(body)?))
    }
}
