//! `wrap`: guards any MCP server, over stdio.

use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::{Gateway, Secrets, visible};
use guardrails_relay::Upstream;
use guardrails_relay::stdio::{self, Launch};
use guardrails_setup::{PolicyArg, Setup, environment};
use url::Url;

use super::doctor;
use crate::stdio_gateway::Ask;
use crate::{runtime, stdio_gateway};
use guardrails_hosts::home::Home;
use guardrails_relay::remote::{self, Remote};

/// Programs that run the real server, which then gives the default name.
const RUNNERS: [&str; 10] =
    ["npx", "uvx", "uv", "pipx", "bunx", "bun", "deno", "node", "python", "python3"];

#[derive(clap::Args)]
#[command(after_help = "Examples:
  mcp-guardrails-kit wrap --name files -- npx -y @modelcontextprotocol/server-filesystem ~/notes
  mcp-guardrails-kit wrap --url https://mcp.example.com/mcp --header-env Authorization=MY_TOKEN")]
pub struct Args {
    /// The server's name in the policy, in prompts and in the log [default: from the command, or
    /// the URL's host]
    #[arg(long, allow_hyphen_values = true)]
    name: Option<String>,
    /// Who owns grants, known links and suspicion; an agent's gateways share them
    #[arg(long, default_value = "local")]
    agent: String,
    #[command(flatten)]
    policy: PolicyArg,
    /// Where to ask for approvals
    #[arg(long, value_enum, default_value_t)]
    ask: Ask,
    /// How long to hold a call for a person; keep it below the host's time limit [default: 45]
    #[arg(long, value_name = "SECONDS")]
    wait: Option<u16>,
    /// A remote server's Streamable HTTP address, in place of a command
    #[arg(long, conflicts_with = "command")]
    url: Option<String>,
    /// A header for the remote server, and the environment variable that holds its value
    #[arg(long, value_name = "HEADER=ENV_VAR", requires = "url", conflicts_with = "command")]
    header_env: Vec<String>,
    /// The environment variable that holds a bearer token for the remote server
    #[arg(long, value_name = "ENV_VAR", requires = "url", conflicts_with = "command")]
    bearer_env: Option<String>,
    /// The server's command and its arguments
    #[arg(last = true, required_unless_present = "url")]
    command: Vec<OsString>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut has_started = false;
    let ended = guard(args, &mut has_started);
    if let Err(error) = &ended
        && !has_started
    {
        stdio_gateway::tell_host(error);
    }
    ended
}

fn guard(args: Args, has_started: &mut bool) -> anyhow::Result<ExitCode> {
    let setup = Setup::load(&args.policy)?;
    let words: Vec<_> = args.command.iter().map(|word| word.to_string_lossy()).collect();
    let url = args.url.as_deref().map(remote::parse_url).transpose()?;
    let remote = url.as_ref().map(|url| open(url, &args, &setup.home)).transpose()?;
    let (origin, default_name) = match &url {
        Some(url) => (url.to_string(), url.host_str().unwrap_or_default().into()),
        None => (words.join("\0"), default_name(&words)),
    };
    let name = args.name.clone().unwrap_or(default_name);
    let servers = &setup.config.servers;
    ensure!(
        args.name.is_some()
            || args.policy.file.is_none()
            || servers.is_empty()
            || servers.contains_key(&name),
        "the policy has no [servers.{name}]; say which server this is with --name"
    );
    let settings = environment().chain(Secrets::options(&words));
    let gateway = Gateway::in_front_of(&name, &origin, Upstream)
        .with_agent(&args.agent)
        .with_secrets(Secrets::new(settings.chain(remote.iter().flat_map(Remote::secrets))));
    let gateway = setup.configure(gateway, ServerPolicy::default())?;
    let gateway = gateway.with_approval_wait(setup.config.limits.approval_wait(args.wait));
    let limit = setup.config.limits.message_bytes;

    runtime::block_on(async {
        let shutdown = runtime::terminated()?;
        // First, so that the server starts while the database opens.
        let launch = Launch { command: args.command.clone(), environment: None };
        let server = match &remote {
            Some(remote) => remote.connect(limit),
            None => stdio::spawn(&launch, limit)
                .with_context(|| format!("cannot start `{}`", visible(&words[0])))?,
        };
        match setup.ledger().await {
            Ok(ledger) => {
                *has_started = true;
                if std::env::var_os(doctor::ON_TRIAL).is_none() {
                    // Only `status` reads this, so a failure must not stop the gateway.
                    let _ = ledger.note_start(&args.agent, &name).await;
                }
                stdio_gateway::run(
                    stdio::standard_streams(),
                    gateway.with_ledger(ledger),
                    server,
                    args.ask,
                    limit,
                    shutdown,
                )
                .await
            }
            Err(error) => {
                server.close().await;
                Err(error)
            }
        }
    })
}

fn open(url: &Url, args: &Args, home: &Home) -> anyhow::Result<Remote> {
    let headers = args.header_env.iter().map(|option| {
        let pair = option.split_once('=');
        let (header, variable) =
            pair.context("--header-env takes HEADER=ENV_VAR, such as X-Api-Key=MY_KEY")?;
        Ok((header.into(), remote::secret_from(variable).context("--header-env has no value")?))
    });
    let bearer = args.bearer_env.iter().map(|variable| {
        let token = remote::secret_from(variable).context("--bearer-env has no value")?;
        ensure!(!token.is_empty(), "the variable that --bearer-env names is empty");
        Ok(("Authorization".into(), format!("Bearer {token}")))
    });
    Remote::new(url, headers.chain(bearer).collect::<anyhow::Result<_>>()?, &home.state)
}

/// `server-filesystem` for `npx -y @modelcontextprotocol/server-filesystem@1.2 ~/notes`.
fn default_name(command: &[impl AsRef<str>]) -> String {
    let stems =
        command.iter().map(AsRef::as_ref).filter(|word| !word.starts_with('-')).map(|word| {
            let file = Path::new(word).file_name().and_then(|file| file.to_str()).unwrap_or(word);
            file.split(['@', '=', '.']).next().unwrap_or(file)
        });
    let mut names =
        stems.filter(|stem| !stem.is_empty() && *stem != "run" && !RUNNERS.contains(stem));
    names.next().unwrap_or("server").into()
}
