//! `doctor`: tries everything that a host would, and gives a cure for each fault.

mod probe;

use std::io::Write;
use std::process::ExitCode;

use anstyle::AnsiColor;
use futures_util::{StreamExt, stream};
use guardrails_console::Browser;
use guardrails_gate::ledger::{PinState, Upgrade};
use guardrails_gate::{Ledger, visible, visible_lines};
use guardrails_hosts::hooks::{BUILT_IN_TOOLS, HookCheck, check_hooks};
use guardrails_hosts::{self as hosts, Configured};
use guardrails_setup::{PolicyArg, Setup};

use crate::runtime;

/// Set for the gateways that this starts, so that `status` does not take them for a host's.
pub const ON_TRIAL: &str = "GUARDRAILS_DOCTOR";
const SERVERS_AT_ONCE: usize = 4;

#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  mcp-guardrails-kit doctor    exits with 0 if all is sound, else 1"
)]
pub struct Args {
    #[command(flatten)]
    policy: PolicyArg,
}

enum Finding {
    Sound(String),
    /// Worth knowing, and no fault.
    Note(String),
    Fault {
        cause: String,
        cure: String,
    },
}

fn fault(cause: impl std::fmt::Display, cure: &str) -> Finding {
    Finding::Fault { cause: format!("{cause:#}"), cure: cure.into() }
}

#[derive(Default)]
struct Report {
    faults: usize,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let mut report = Report::default();
    runtime::block_on(examine(&args, &mut report))?;
    let mut out = anstream::stdout();
    if report.faults > 0 {
        writeln!(out, "\nFaults: {}.", report.faults)?;
        return Ok(ExitCode::FAILURE);
    }
    writeln!(out, "\nAll is sound.")?;
    Ok(ExitCode::SUCCESS)
}

async fn examine(args: &Args, report: &mut Report) -> anyhow::Result<()> {
    // Each gateway would fail on these two as well, and only repeat them.
    let setup = match Setup::load(&args.policy) {
        Ok(setup) => setup,
        Err(error) => {
            return report
                .add("policy", fault(error, "correct the file; no gateway starts until then"));
        }
    };
    report.add("policy", Finding::Sound(setup.describe_policy()))?;
    let ledger = match open_store(&setup).await {
        Ok(ledger) => ledger,
        Err(error) => {
            return report.add(
                "store",
                fault(error, "make it reachable and writable; no gateway starts until then"),
            );
        }
    };
    report.add("store", Finding::Sound("it opens and answers".into()))?;
    for observation in ledger.observations().await? {
        report.add("protection", Finding::Note(observation.to_string()))?;
    }

    let mut servers = hosts::survey()?;
    servers.retain(|it| it.name != BUILT_IN_TOOLS);
    let hooks = check_hooks()?;
    if servers.is_empty() && hooks.is_empty() {
        let cure = "add a server to a host, then run `mcp-guardrails-kit install`";
        report.add("hosts", fault("no known host has an MCP server", cure))?;
    }
    report.add("browser", browser(&servers))?;
    let findings = stream::iter(&servers).map(async |it| (it, server(it, &ledger).await));
    let mut findings = findings.buffered(SERVERS_AT_ONCE);
    while let Some((Configured { host, name, .. }, finding)) = findings.next().await {
        report.add(&format!("{host}: {name}"), finding?)?;
    }
    for HookCheck { host, purpose, command } in hooks {
        let finding = match command {
            Err(why) => fault("it is not in force", &why),
            Ok(command) => match probe::try_hook(&command).await {
                Ok(()) => Finding::Sound("it runs".into()),
                Err(error) => fault(
                    error,
                    &format!("run `mcp-guardrails-kit uninstall {host}`, and install again"),
                ),
            },
        };
        report.add(&format!("{host}: {purpose}"), finding)?;
    }
    Ok(())
}

async fn open_store(setup: &Setup) -> anyhow::Result<Ledger> {
    let ledger = setup.ledger().await?;
    ledger.check().await?;
    Ok(ledger)
}

fn browser(servers: &[Configured]) -> Finding {
    let asks_there = |it: &&Configured| match &it.launch {
        Some(Ok(launch)) => {
            it.host == "gemini" || launch.args.windows(2).any(|it| it == ["--ask", "browser"])
        }
        _ => false,
    };
    match (Browser::find().installed(), servers.iter().find(asks_there)) {
        (Some(program), _) => Finding::Sound(format!("pages open with {program}")),
        (None, None) => {
            Finding::Note("none was found, so answer in your host's form or with `review`".into())
        }
        (None, Some(Configured { host, .. })) => fault(
            format!("none was found, and {host} can ask nowhere else"),
            "set BROWSER to a graphical browser's command",
        ),
    }
}

async fn server(configured: &Configured, ledger: &Ledger) -> anyhow::Result<Finding> {
    let launch = match (&configured.status, &configured.launch) {
        (hosts::Status::NotGuarded(why), _) => return Ok(fault("it is not guarded", why)),
        (_, Some(Ok(launch))) => launch,
        (_, Some(Err(why))) => {
            return Ok(fault(
                format!("it cannot be tried from here: {why}"),
                "set what it needs, and run this again",
            ));
        }
        (_, None) => return Ok(Finding::Sound("guarded".into())),
    };
    let tools = match probe::count_tools(launch).await {
        Ok(tools) => tools,
        Err(error) => {
            let cure = format!(
                "mend what it says, or the server's entry in {}",
                configured.file.display()
            );
            return Ok(fault(error, &cure));
        }
    };
    let mut held = ledger.inbox().await?.upgrades;
    held.retain(|upgrade| Some(&upgrade.server) == configured.server.as_ref());
    let describe = |Upgrade { tools, .. }: &Upgrade| match &tools[..] {
        [(name, pin)] if pin.state() == PinState::Poisoned => {
            format!("{} looks poisoned", pin.shown_name(name))
        }
        tools => format!("new or changed tools: {}", tools.len()),
    };
    Ok(match held.is_empty() {
        true => Finding::Sound(format!("it starts, and its tools scan clean: {tools}")),
        false => fault(
            held.iter().map(describe).collect::<Vec<_>>().join("; "),
            "read the definitions in `mcp-guardrails-kit review`, and accept them or remove the server",
        ),
    })
}

impl Report {
    fn add(&mut self, subject: &str, finding: Finding) -> anyhow::Result<()> {
        let (word, colour, text) = match finding {
            Finding::Sound(text) => ("ok", AnsiColor::Green, text),
            Finding::Note(text) => ("note", AnsiColor::Yellow, text),
            Finding::Fault { cause, cure } => {
                self.faults += 1;
                ("FAULT", AnsiColor::Red, format!("{cause}\nCure: {cure}"))
            }
        };
        let (style, text) = (colour.on_default(), visible_lines(&text).replace('\n', "\n       "));
        Ok(writeln!(anstream::stdout(), "{style}{word:5}{style:#}  {}: {text}", visible(subject))?)
    }
}
