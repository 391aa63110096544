//! A console on a loopback port, for the person at this machine.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use guardrails_gate::Ledger;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::Access;
use super::access::Local;

/// The ledger's note of the port lasts a day. This is short since timers stop while a laptop sleeps.
const RENEWAL: Duration = Duration::from_secs(60);

/// A running console.
pub struct Loopback {
    ledger: Ledger,
    port: u16,
    local: Arc<Local>,
    _tasks: JoinSet<()>,
}

impl Loopback {
    /// Listens on `port`, or on any free one for 0.
    pub async fn start(ledger: Ledger, port: u16) -> anyhow::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
        let listener = listener.with_context(|| format!("cannot listen on 127.0.0.1:{port}"))?;
        let port = listener.local_addr()?.port();
        ledger.open_console(port).await?;

        let local = Arc::new(Local::new(port));
        let shown_port = if port == 80 { String::new() } else { format!(":{port}") };
        let hosts = ["127.0.0.1", "localhost"].map(|host| format!("{host}{shown_port}"));
        let router = super::router(ledger.clone(), hosts.into(), Access::Local(local.clone()));
        let mut tasks = JoinSet::new();
        tasks.spawn(async { drop(axum::serve(listener, router).await) });
        tasks.spawn(keep_calls_off(port, ledger.clone()));
        Ok(Self { ledger, port, local, _tasks: tasks })
    }

    /// A fresh link to the approvals, with the one given on top. It holds a secret, good for one use.
    pub fn link(&self, first: Option<&str>) -> String {
        self.local.link(&first.map_or("approvals".into(), |id| format!("approvals?first={id}")))
    }

    /// Stops listening, and lets calls name the port again.
    pub async fn close(self) {
        if let Err(error) = self.ledger.close_console(self.port).await {
            tracing::warn!(%error, "cannot record that the console has stopped");
        }
    }
}

/// Renews the note by which every gateway refuses calls that name `port` on loopback.
pub async fn keep_calls_off(port: u16, ledger: Ledger) {
    loop {
        tokio::time::sleep(RENEWAL).await;
        if let Err(error) = ledger.open_console(port).await {
            tracing::warn!(%error, "cannot record that the console is still open");
        }
    }
}
