//! Plays a host for long enough to get a server's tools, or a hook's answer.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use guardrails_gate::Secrets;
use guardrails_hosts::Launch;
use guardrails_hosts::hooks::HookCommand;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

/// A launcher may first have to download the server.
const PATIENCE: Duration = Duration::from_secs(60);
const EXIT_TIME: Duration = Duration::from_secs(5);
/// How many of the last lines on standard error are shown with a fault.
const LAST_LINES: usize = 6;
const MAX_PAGES: usize = 1000;

/// Starts a gateway, and returns how many tools it lists. The error ends with what it printed.
pub async fn count_tools(launch: &Launch) -> anyhow::Result<usize> {
    let mut command = Command::new(&launch.program);
    command
        .args(&launch.args)
        .env_clear()
        .envs(launch.env.iter().cloned())
        .env(super::ON_TRIAL, "1");
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let mut child = command.current_dir(&launch.cwd).spawn().context("it cannot be started")?;
    let (Some(input), Some(output), Some(errors)) =
        (child.stdin.take(), child.stdout.take(), child.stderr.take())
    else {
        bail!("its streams cannot be opened");
    };
    let printed = tokio::spawn(async move {
        let (mut errors, mut bytes) = (errors.take(1 << 20), Vec::new());
        let _ = errors.read_to_end(&mut bytes).await;
        String::from_utf8_lossy(&bytes).into_owned()
    });
    let mut host = Host { input, output: BufReader::new(output).lines(), last_id: 0 };
    let listed = timeout(PATIENCE, host.count_tools()).await;
    let listed = listed.unwrap_or_else(|_| Err(anyhow!("it listed no tools within {PATIENCE:?}")));
    drop(host);
    let _ = timeout(EXIT_TIME, child.wait()).await;
    let Err(error) = listed else { return listed };

    let printed = timeout(EXIT_TIME, printed).await.ok().and_then(Result::ok).unwrap_or_default();
    let lines: Vec<_> = printed.lines().filter(|line| !line.trim().is_empty()).collect();
    let last = lines[lines.len().saturating_sub(LAST_LINES)..].iter();
    let quoted: String = last.map(|line| format!("\n| {line}")).collect();
    // A server that fails often prints its settings.
    let variables = launch
        .env
        .iter()
        .filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_str()?.into())));
    let secrets = Secrets::new(variables.chain(Secrets::options(&launch.args)));
    Err(anyhow!(secrets.masked(&format!("{error:#}{quoted}"))))
}

/// Gives a hook a harmless event, to which a sound one says nothing.
pub async fn try_hook(HookCommand { program, args, input }: &HookCommand) -> anyhow::Result<()> {
    let mut command = Command::new(program);
    command.args(args).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().context("it cannot be started")?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it has already ended, what it printed says why.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let ended = timeout(PATIENCE, child.wait_with_output()).await.context("it does not end")??;
    let printed =
        String::from_utf8_lossy(&[&ended.stdout[..], &ended.stderr].concat()).into_owned();
    ensure!(ended.status.success() && ended.stdout.is_empty(), "it failed: {}", printed.trim());
    Ok(())
}

struct Host {
    input: ChildStdin,
    output: Lines<BufReader<ChildStdout>>,
    last_id: u64,
}

impl Host {
    async fn count_tools(&mut self) -> anyhow::Result<usize> {
        // Some servers list more tools to a host that can do more, and this list may be pinned.
        let capabilities =
            json!({"roots": {"listChanged": true}, "elicitation": {"form": {}, "url": {}}});
        let client =
            json!({"name": "mcp-guardrails-kit doctor", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "clientInfo": client});
        let mut params = json!({});
        let welcome = match self.request("initialize", &hello).await? {
            Ok(welcome) => {
                self.send(json!({"method": "notifications/initialized"})).await?;
                welcome
            }
            // A server of the modern era may know no other.
            Err(refusal) => {
                params["_meta"] = json!({
                    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
                    "io.modelcontextprotocol/clientCapabilities": capabilities,
                });
                let discovered = self.request("server/discover", &params).await;
                discovered.ok().and_then(Result::ok).ok_or(refusal)?
            }
        };
        if welcome["capabilities"]["tools"].is_null() {
            return Ok(0);
        }
        let mut tools = 0;
        for _ in 0..MAX_PAGES {
            let mut page = self.request("tools/list", &params).await??;
            tools += page["tools"].as_array().map_or(0, Vec::len);
            match page.get_mut("nextCursor").filter(|cursor| cursor.is_string()) {
                Some(cursor) => params["cursor"] = cursor.take(),
                None => return Ok(tools),
            }
        }
        bail!("its list of tools does not end")
    }

    /// The inner error is the reply's own.
    async fn request(
        &mut self,
        method: &str,
        params: &Value,
    ) -> anyhow::Result<anyhow::Result<Value>> {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params})).await?;
        loop {
            let line = self.output.next_line().await?.context("it stopped before it answered")?;
            let mut message: Value = serde_json::from_str(&line).unwrap_or_default();
            match (message["method"].as_str(), &message["id"]) {
                (None, id) if *id == self.last_id => {
                    return Ok(match message["error"]["message"].as_str() {
                        Some(why) => Err(anyhow!("`{method}` failed: {why}")),
                        None => Ok(message["result"].take()),
                    });
                }
                (None, _) | (_, Value::Null) => {}
                (Some("roots/list"), id) => {
                    self.send(json!({"id": id, "result": {"roots": []}})).await?
                }
                (Some(_), id) => {
                    let error = json!({"code": -32601, "message": "Method not found"});
                    self.send(json!({"id": id, "error": error})).await?;
                }
            }
        }
    }

    async fn send(&mut self, mut message: Value) -> anyhow::Result<()> {
        message["jsonrpc"] = "2.0".into();
        let sent = self.input.write_all(format!("{message}\n").as_bytes()).await;
        sent.map_err(|_| anyhow!("it stopped before it answered"))
    }
}
