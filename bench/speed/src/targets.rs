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
use crate::server::{Listing, Server};

/// One way for a call to reach the server.
#[derive(Clone, Copy, PartialEq)]
pub struct Target {
    pub name: &'static str,
    program: Program,
    is_modern: bool,
    is_on_postgres: bool,
    /// Whether the tool is a sensitive one, which a person has allowed.
    is_granted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Program {
    Direct,
    DirectHttp,
    Floor,
    Wrap,
    WrapUrl,
    Serve,
    McpProxy,
    Lasso,
    FastMcp,
}

pub const DIRECT: Target = Target::new("a direct stdio call (total, not added)", Program::Direct);
pub const WRAP: Target = Target::new("`wrap`", Program::Wrap);
pub const SERVE: Target = Target::new("`serve`", Program::Serve);
pub const LASSO: Target =
    Target::new("`mcp-gateway` 1.2.1 (Lasso), secret regexes", Program::Lasso);
pub const ALL: [Target; 12] = [
    DIRECT,
    Target::new("a bare byte relay", Program::Floor),
    Target::new("a direct HTTP call", Program::DirectHttp),
    WRAP,
    Target { name: "`wrap`, modern era", is_modern: true, ..WRAP },
    Target::new("`wrap --url`", Program::WrapUrl),
    SERVE,
    Target { name: "`serve`, modern era", is_modern: true, ..SERVE },
    Target { name: "`serve` on PostgreSQL", is_on_postgres: true, ..SERVE },
    Target::new("`mcp-proxy` 0.6.0, HTTP, no guards", Program::McpProxy),
    LASSO,
    Target::new("`fastmcp` 4.2.12 proxy, no guards", Program::FastMcp),
];
pub const GRANTED: [Target; 2] = [
    Target { name: "SQLite", is_granted: true, ..WRAP },
    Target { name: "PostgreSQL", is_granted: true, is_on_postgres: true, ..WRAP },
];

impl Target {
    const fn new(name: &'static str, program: Program) -> Self {
        Self { name, program, is_modern: false, is_on_postgres: false, is_granted: false }
    }

    /// What the gateway calls the server's tool.
    fn tool(self) -> &'static str {
        match self.program {
            Program::McpProxy => "bench/read",
            Program::Lasso => "bench_read",
            _ if self.is_granted => "send",
            _ => "read",
        }
    }

    pub fn is_gateway(self) -> bool {
        !matches!(self.program, Program::Direct | Program::DirectHttp)
    }
}

pub struct Bench {
    pub work: PathBuf,
    kit: PathBuf,
    /// Under `work`, since the system's temporary folder may not be on a disk.
    pub scratch: TempDir,
    /// Where the server answers over HTTP.
    server_url: String,
    /// Two agents of `serve`: the token of each, and the policy lines that admit it.
    agents: Vec<(String, String)>,
}

/// A gateway's process.
pub struct Running {
    target: Target,
    process: Child,
    /// The endpoint, if it speaks HTTP.
    url: Option<String>,
    /// One for each agent, if it needs any.
    tokens: Vec<String>,
}

impl Bench {
    pub fn new(work: &Path, kit: &Path) -> Result<Self> {
        let scratch = tempfile::tempdir_in(work)?;
        let server_url = Server::new(work, Listing::USUAL)?.serve_http()?;
        let (work, kit, agents) = (work.into(), kit.into(), Vec::new());
        let bench = Self { work, kit, scratch, server_url, agents };
        Ok(Self { agents: vec![bench.token("ann")?, bench.token("bob")?], ..bench })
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

    fn token(&self, agent: &str) -> Result<(String, String)> {
        let output = self.kit("token").args(["token", agent]).output()?;
        let token = String::from_utf8(output.stderr)?.lines().last().context("no token")?.into();
        Ok((token, String::from_utf8(output.stdout)?))
    }

    pub fn start(&self, target: Target, home: &str) -> Result<Running> {
        self.start_listing(target, home, Listing::USUAL)
    }

    pub fn start_listing(&self, target: Target, home: &str, listing: Listing) -> Result<Running> {
        let [this, work] =
            [&std::env::current_exe()?, &self.work].map(|it| it.display().to_string());
        let [tools, per_page] = [listing.tools, listing.per_page].map(|it| it.to_string());
        let server = [this, "server".into(), work, tools, per_page];
        let entry = json!({"command": server[0], "args": server[1..]});
        let config = self.scratch.path().join("config.toml");
        let mut policy = String::new();
        if target.is_on_postgres {
            policy += "database_url = '${TEST_POSTGRES_URL}/postgres'\n";
        }
        let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
        let (mut url, mut tokens) = (None, Vec::new());
        let mut command = match target.program {
            Program::Direct | Program::DirectHttp | Program::Floor => Command::new(&server[0]),
            Program::Wrap | Program::WrapUrl | Program::Serve => self.kit(home),
            Program::McpProxy => Command::new(self.work.join("mcp-proxy/bin/mcp-proxy")),
            Program::Lasso => Command::new(self.work.join("lasso/bin/mcp-gateway")),
            Program::FastMcp => Command::new(self.work.join("fastmcp/bin/python")),
        };
        match target.program {
            Program::Direct => command.args(&server[1..]),
            Program::DirectHttp => {
                url = Some(self.server_url.clone());
                command.args(&server[1..])
            }
            Program::Floor => command.arg("relay").args(&server),
            Program::Wrap => {
                std::fs::write(&config, policy)?;
                command.args(["wrap", "--name", "bench", "--policy"]).arg(config);
                command.arg("--").args(&server)
            }
            Program::WrapUrl => {
                command.args(["wrap", "--name", "bench", "--url", &self.server_url])
            }
            Program::Serve => {
                for (token, lines) in &self.agents {
                    tokens.push(token.clone());
                    policy += lines;
                }
                policy += &format!("\n[servers.bench]\ncommand = {}", json!(server));
                std::fs::write(&config, policy)?;
                url = Some(format!("http://127.0.0.1:{port}/mcp/bench"));
                command
                    .args(["serve", "--listen", &format!("127.0.0.1:{port}"), "--policy"])
                    .arg(config)
            }
            Program::McpProxy => {
                let (program, args) = (&entry["command"], &entry["args"]);
                let settings = format!(
                    "proxy = {{ name = 'bench', listen = {{ host = '127.0.0.1', port = {port} }} }}
                    backends = [{{ name = 'bench', transport = 'stdio', command = {program}, args = {args} }}]"
                );
                std::fs::write(&config, settings)?;
                url = Some(format!("http://127.0.0.1:{port}/"));
                command.arg("--config").arg(config)
            }
            Program::Lasso => {
                let config = config.with_extension("json");
                let gateway = json!({"command": "mcp-gateway", "servers": {"bench": entry}});
                std::fs::write(
                    &config,
                    json!({"mcpServers": {"mcp-gateway": gateway}}).to_string(),
                )?;
                command.args(["--plugin", "basic", "--mcp-json-path"]).arg(config)
            }
            Program::FastMcp => {
                let script = "import json, sys; from fastmcp.server import create_proxy; \
                    create_proxy(json.loads(sys.argv[1])).run(show_banner=False)";
                command.env("FASTMCP_CHECK_FOR_UPDATES", "off");
                command.args(["-c", script, &json!({"mcpServers": {"bench": entry}}).to_string()])
            }
        };
        let output = if url.is_some() { Stdio::null() } else { Stdio::piped() };
        command.current_dir(self.scratch.path()).env("HOME", self.scratch.path());
        let process = command.stdin(Stdio::piped()).stdout(output).stderr(Stdio::null()).spawn()?;
        let running = Running { target, process, url, tokens };
        let started = Instant::now();
        let listens = matches!(target.program, Program::Serve | Program::McpProxy);
        while listens && TcpStream::connect(("127.0.0.1", port)).is_err() {
            ensure!(started.elapsed().as_secs() < 30, "{} did not start", target.name);
            std::thread::sleep(Duration::from_micros(200));
        }
        Ok(running)
    }
}

impl Running {
    /// Shakes hands. Over HTTP there can be many clients.
    pub fn client(&mut self) -> Result<Client> {
        self.client_of_agent(0)
    }

    pub fn client_of_agent(&mut self, agent: usize) -> Result<Client> {
        let transport = match &self.url {
            Some(url) => Transport::http(url.clone(), self.tokens.get(agent)),
            None => {
                let pipes = self.process.stdin.take().zip(self.process.stdout.take());
                let (input, output) = pipes.context("it already has its client")?;
                Transport::Stdio(input, BufReader::with_capacity(1 << 20, output))
            }
        };
        Client::connect(transport, self.target.tool(), self.target.is_modern)
            .context(self.target.name)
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
