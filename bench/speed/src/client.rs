//! A minimal MCP client. Only sending a request and receiving its bytes is timed.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

const LEGACY: &str = "2025-11-25";
const MODERN: &str = "2026-07-28";

pub struct Client {
    transport: Transport,
    /// What the gateway calls the server's tool.
    tool: &'static str,
    is_modern: bool,
    last_id: u64,
}

pub enum Transport {
    Stdio(ChildStdin, BufReader<ChildStdout>),
    Http { agent: ureq::Agent, url: String, headers: Vec<(&'static str, String)> },
}

impl Client {
    pub fn connect(transport: Transport, tool: &'static str, is_modern: bool) -> Result<Self> {
        let mut client = Self { transport, tool, is_modern, last_id: 0 };
        if !is_modern {
            let hello = json!({
                "protocolVersion": LEGACY,
                "capabilities": if tool == "send" { json!({"elicitation": {}}) } else { json!({}) },
                "clientInfo": {"name": "bench", "version": "1"},
            });
            client.request("initialize", hello)?;
            let done = json!({"jsonrpc": "2.0", "method": "notifications/initialized"});
            client.transport.send(&done)?;
        }
        Ok(client)
    }

    pub fn request(&mut self, method: &str, params: Value) -> Result<(Duration, Value)> {
        let (time, mut response) = self.send_request(method, params)?;
        ensure!(response["id"] == self.last_id && response["result"].is_object(), "{response}");
        Ok((time, response["result"].take()))
    }

    /// Reads slice `n`, and returns how long that took.
    pub fn read(&mut self, n: usize, bytes: usize) -> Result<Duration> {
        let (time, result) = self.request("tools/call", self.call(n, bytes))?;
        let text = result["content"][0]["text"].as_str().unwrap_or_default();
        ensure!(text.len() > bytes / 2 && result["isError"] != true, "{result}");
        Ok(time)
    }

    /// The parameters of the call that reads slice `n`.
    fn call(&self, n: usize, bytes: usize) -> Value {
        let mut arguments = json!({"n": n, "bytes": bytes});
        if self.tool == "send" {
            arguments["to"] = "ann@example.com".into();
        }
        json!({"name": self.tool, "arguments": arguments})
    }

    /// Asks for slice `n`, and answers the form with the last choice that allows more such calls.
    pub fn get_grant(&mut self, n: usize, bytes: usize) -> Result<()> {
        let (_, form) = self.send_request("tools/call", self.call(n, bytes))?;
        let choices =
            form["params"]["requestedSchema"]["properties"]["decision"]["enum"].as_array();
        let mut choices = choices.into_iter().flatten().filter_map(Value::as_str);
        let choice = choices.rfind(|choice| choice.starts_with("allow"));
        let choice = choice.with_context(|| format!("no grant is offered in {form}"))?;
        let answer = json!({"action": "accept", "content": {"decision": choice}});
        self.transport.send(&json!({"jsonrpc": "2.0", "id": form["id"], "result": answer}))?;
        Ok(())
    }

    /// Returns the time until the next message, and that message.
    fn send_request(&mut self, method: &str, mut params: Value) -> Result<(Duration, Value)> {
        self.last_id += 1;
        if self.is_modern {
            params["_meta"] = json!({
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
        }
        let request =
            json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params});
        let (time, body) = self.transport.send(&request)?;
        // The last event of a stream, or the whole of a JSON body.
        let json = body.lines().rev().find_map(|line| line.strip_prefix("data:")).unwrap_or(&body);
        Ok((time, serde_json::from_str(json).context("the reply is not JSON")?))
    }
}

impl Transport {
    pub fn http(url: String, token: Option<&String>) -> Self {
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
                let all = headers.iter().map(|(name, value)| (*name, value.as_str()));
                let all = all.chain(modern_headers(message));
                let post = all.fold(agent.post(&*url), |post, (k, v)| post.header(k, v));
                let mut response = post.send(&line)?;
                body = response.body_mut().with_config().limit(u64::MAX).read_to_vec()?;
                if let Some(session) =
                    response.headers().get("Mcp-Session-Id").filter(|_| message["id"] == 1)
                {
                    headers.push(("Mcp-Session-Id", session.to_str()?.into()));
                    headers.push(("MCP-Protocol-Version", LEGACY.into()));
                }
            }
        }
        Ok((start.elapsed(), String::from_utf8(body)?))
    }
}

/// What a request of the modern era repeats in its headers. Only those have `_meta` here.
fn modern_headers(message: &Value) -> impl Iterator<Item = (&'static str, &str)> {
    let is_modern = message["params"]["_meta"].is_object();
    let headers = [
        ("MCP-Protocol-Version", Some(MODERN)),
        ("Mcp-Method", message["method"].as_str()),
        ("Mcp-Name", message["params"]["name"].as_str()),
    ];
    headers.into_iter().filter(move |_| is_modern).filter_map(|(name, value)| Some((name, value?)))
}
