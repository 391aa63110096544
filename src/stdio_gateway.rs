//! Runs a gateway on standard input and output, for `wrap` and for the desk.

use std::io::{BufRead, BufReader, IsTerminal, Read, Write};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use guardrails_console::Tabs;
use guardrails_gate::Gateway;
use guardrails_relay::stdio::{self, Ended};
use guardrails_relay::{Asking, Connection, Upstream, spans};
use guardrails_setup::directions;
use serde_json::{Value, json};
use tokio::sync::oneshot;

/// How long, and for how much, a gateway that cannot start listens to its host.
const OPENING_WAIT: Duration = Duration::from_secs(1);
const MAX_OPENING_BYTES: u64 = 1 << 20;
const CONSOLE_STOP: Duration = Duration::from_secs(2);

/// Where a person is asked.
#[derive(Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Ask {
    /// In the host's form if it has them, else in the browser
    #[default]
    Auto,
    /// Always in the browser
    Browser,
}

pub async fn run(
    streams: stdio::Streams,
    gateway: Gateway<Upstream>,
    server: Connection,
    ask: Ask,
    limit: usize,
    shutdown: impl Future<Output = ()>,
) -> anyhow::Result<ExitCode> {
    let _export = spans::Export::from_environment();
    let ledger = gateway.ledger().clone();
    let (tabs, opener) = Tabs::new(ledger.clone());
    let (stop_opener, stopped) = oneshot::channel::<()>();
    let opener = tokio::spawn(opener.run(stopped));
    // On the desk, a caller's own flag is enough unless the browser was asked for.
    let uses_browser = ledger.is_shared() || ask == Ask::Browser;
    let asking = Asking {
        avoid_forms: ask == Ask::Browser,
        notifier: uses_browser.then(|| Arc::new(tabs) as _),
        directions: ledger.is_shared().then_some(directions::to_review),
        unanswered_form: "The form went unanswered. If this host shows no forms, the cure is to \
            start the gateway with `--ask browser`."
            .into(),
    };
    let ended = stdio::serve(streams, (gateway, asking), server, limit, shutdown).await;
    drop(stop_opener);
    let _ = tokio::time::timeout(CONSOLE_STOP, opener).await;
    ledger.flush_at_exit().await;
    if ended == Ended::Server {
        bail!("the server stopped; its own messages, if any, are above");
    }
    Ok(ExitCode::SUCCESS)
}

/// Answers the host's opening requests with why the gateway cannot start. A host shows that, while
/// of a process that just ends it says only that the connection closed.
pub fn tell_host(error: &anyhow::Error) {
    if std::io::stdin().is_terminal() {
        return;
    }
    let message =
        format!("Guardrails Kit cannot start: {error:#}. Run `mcp-guardrails-kit doctor`.");
    let (sender, requests) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        let lines =
            BufReader::new(std::io::stdin().take(MAX_OPENING_BYTES)).lines().map_while(Result::ok);
        lines
            .filter_map(|line| serde_json::from_str::<Value>(&line).ok())
            .try_for_each(|it| sender.send(it))
    });
    // A host that is refused `server/discover` tries `initialize` next.
    while let Ok(request) = requests.recv_timeout(OPENING_WAIT) {
        let error = json!({"code": -32603, "message": message});
        let reply = json!({"jsonrpc": "2.0", "id": request["id"], "error": error});
        let is_sent = !request["id"].is_null() && writeln!(std::io::stdout(), "{reply}").is_ok();
        if !is_sent || request["method"] != "server/discover" {
            return;
        }
    }
}
