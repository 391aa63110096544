//! How each gateway is started in front of the benchmark's server.

use std::io::BufReader;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::json;
use tempfile::TempDir;

use crate::client::{Client, Transport};

#[derive(Clone, Copy, PartialEq)]
pub enum Target {
    Direct,
    Floor,
    Wrap,
    Serve,
    McpProxy,
    Lasso,
    FastMcp,
}

impl Target {
    pub const ALL: [Self; 7] = [
        Self::Direct,
        Self::Floor,
        Self::Wrap,
        Self::Serve,
        Self::McpProxy,
        Self::Lasso,
        Self::FastMcp,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "a direct stdio call (total, not added)",
            Self::Floor => "a bare byte relay",
            Self::Wrap => "`wrap`, every guard on",
            Self::Serve => "`serve`, HTTP, every guard on",
            Self::McpProxy => "`mcp-proxy` 0.6.0, HTTP, no guards",
            Self::Lasso => "`mcp-gateway` 1.2.1 (Lasso), secret regexes",
            Self::FastMcp => "`fastmcp` 4.2.12 proxy, no guards",
        }
    }

    fn tool(self) -> &'static str {
        match self {
            Self::McpProxy => "bench/read",
            Self::Lasso => "bench_read",
            _ => "read",
        }
    }
}

pub struct Bench {
    pub work: PathBuf,
    kit: PathBuf,
    /// Under `work`, since the system's temporary folder may not be on a disk.
    pub scratch: TempDir,
}

/// A gateway's process.
pub struct Running {
    target: Target,
    process: Child,
    /// The endpoint and token, if it speaks HTTP.
    pub http: Option<(String, Option<String>)>,
}

impl Bench {
    pub fn new(work: &Path, kit: &Path) -> Result<Self> {
        Ok(Self { work: work.into(), kit: kit.into(), scratch: tempfile::tempdir_in(work)? })
    }

    pub fn home(&self, name: &str) -> PathBuf {
        self.scratch.path().join(name)
    }

    /// Our binary, with its state in the folder called `home`.
    pub fn kit(&self, home: &str) -> Command {
        let mut kit = Command::new(&self.kit);
        kit.env("GUARDRAILS_HOME", self.home(home));
        kit
    }

    /// A new token, and the policy lines that admit it.
    pub fn token(&self, args: &[&str]) -> Result<(String, String)> {
        let output = self.kit("token").arg("token").args(args).output()?;
        let token = String::from_utf8(output.stderr)?.lines().last().context("no token")?.into();
        Ok((token, String::from_utf8(output.stdout)?))
    }

    pub fn start(&self, target: Target, home: &str, tools: usize) -> Result<Running> {
        let this = std::env::current_exe()?.display().to_string();
        let server = [this, "server".into(), self.work.display().to_string(), tools.to_string()];
        let entry = json!({"command": server[0], "args": server[1..]});
        let config = self.scratch.path().join("config.toml");
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let mut http = None;
        let mut command = match target {
            Target::Direct | Target::Floor => Command::new(&server[0]),
            Target::Wrap | Target::Serve => self.kit(home),
            Target::McpProxy => Command::new(self.work.join("mcp-proxy/bin/mcp-proxy")),
            Target::Lasso => Command::new(self.work.join("lasso/bin/mcp-gateway")),
            Target::FastMcp => Command::new(self.work.join("fastmcp/bin/python")),
        };
        match target {
            Target::Direct => command.args(&server[1..]),
            Target::Floor => command.arg("relay").args(&server),
            Target::Wrap => command.args(["wrap", "--name", "bench", "--"]).args(&server),
            Target::Serve => {
                let (token, policy) = self.token(&["bench"])?;
                std::fs::write(
                    &config,
                    format!("{policy}\n[servers.bench]\ncommand = {}", json!(server)),
                )?;
                http = Some((format!("http://127.0.0.1:{port}/mcp/bench"), Some(token)));
                command
                    .args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--policy"])
                    .arg(config)
            }
            Target::McpProxy => {
                let (program, args) = (&entry["command"], &entry["args"]);
                let settings = format!(
                    "proxy = {{ name = 'bench', listen = {{ host = '127.0.0.1', port = {port} }} }}
                    backends = [{{ name = 'bench', transport = 'stdio', command = {program}, args = {args} }}]"
                );
                std::fs::write(&config, settings)?;
                http = Some((format!("http://127.0.0.1:{port}/"), None));
                command.arg("--config").arg(config)
            }
            Target::Lasso => {
                let config = config.with_extension("json");
                let gateway = json!({"command": "mcp-gateway", "servers": {"bench": entry}});
                std::fs::write(
                    &config,
                    json!({"mcpServers": {"mcp-gateway": gateway}}).to_string(),
                )?;
                command.args(["--plugin", "basic", "--mcp-json-path"]).arg(config)
            }
            Target::FastMcp => {
                let script = "import json, sys; from fastmcp.server import create_proxy; \
                    create_proxy(json.loads(sys.argv[1])).run(show_banner=False)";
                command.env("FASTMCP_CHECK_FOR_UPDATES", "off");
                command.args(["-c", script, &json!({"mcpServers": {"bench": entry}}).to_string()])
            }
        };
        let output = if http.is_some() { Stdio::null() } else { Stdio::piped() };
        command.current_dir(self.scratch.path()).env("HOME", self.scratch.path());
        let process = command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::null()).spawn()?;
        let running = Running { target, process, http };
        let started = Instant::now();
        while running.http.is_some() && TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(started.elapsed().as_secs() < 30, "{} did not start", target.name());
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(running)
    }
}

impl Running {
    /// Shakes hands. Over HTTP there can be many clients.
    pub fn client(&mut self) -> Result<Client> {
        let transport = match &self.http {
            Some((url, token)) => Transport::http(url.clone(), token.as_deref()),
            None => {
                let pipes = self.process.stdin.take().zip(self.process.stdout.take());
                let (input, output) = pipes.context("it already has its client")?;
                Transport::Stdio(input, BufReader::with_capacity(1 << 20, output))
            }
        };
        Client::connect(transport, self.target.tool()).context(self.target.name())
    }

    /// `VmRSS` or `VmHWM` of the gateway's own process, in MiB.
    pub fn memory(&self, field: &str) -> Result<f64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id()))?;
        let kib = status.split_once(field).and_then(|(_, rest)| rest.split_whitespace().nth(1));
        Ok(kib.context("no such field")?.parse::<f64>()? / 1024.0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
