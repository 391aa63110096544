//! The gate itself. [`Gateway::invoke`] is the whole guarded path; the submodules are its steps.

mod browser;
mod confirm;
mod evidence;
mod granting;
mod host_tools;
mod judge;
mod known_tool;
mod leaks;
mod listing;
mod naming;
mod observing;
mod pausing;
mod pinning;
mod rounds;
mod screen;
mod trail;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use confirm::Authorization;
pub use host_tools::{HostCall, HostRuling, ScreenedTexts};
pub use judge::CONSOLE_PATH;
pub use listing::{ToolList, ToolListError};
pub use observing::{WOULD_ASK, WOULD_WITHHOLD};
use pinning::KnownTools;
pub use rounds::Paused;
use trail::Trail;

use crate::catalogue::{self, Entry, Identity};
use crate::guards::own_files::OwnFiles;
use crate::json::digest;
use crate::policy::{ServerPolicy, ToolRules};
use crate::{
    Call, Confirmer, Ledger, NoReply, Outcome, Permit, Registry, Secrets, Tool, Tools, Untrusted,
    WayOut,
};

/// How long a call waits for a person. It ends before the 60 seconds after which hosts give up.
pub const APPROVAL_WAIT: Duration = Duration::from_secs(45);

/// Guards one server's tools for one agent.
pub struct Gateway<T = Registry> {
    tools: T,
    agent: String,
    server: String,
    server_id: String,
    /// Unlike `server_id`, it changes with each word of the server's command.
    command_id: String,
    /// The server's package, program or site, for a person.
    origin: String,
    entry: Option<&'static Entry>,
    /// Held from when a browser's page is looked up until the call on it has run.
    browser_turn: Arc<tokio::sync::Mutex<()>>,
    policy: ServerPolicy,
    /// The rules for messages that belong to no tool.
    server_rules: ToolRules,
    ledger: Ledger,
    secrets: Secrets,
    own_files: OwnFiles,
    approval_wait: Duration,
    way_out: WayOut,
    may_decide: Arc<dyn Fn(&str) -> bool + Send + Sync>,
    may_observe: bool,
    known: KnownTools,
}

impl Gateway {
    /// Guards the program's own tools. `name` is the source that fences show.
    ///
    /// The agent is `local`, the policy has every guard on, and the ledger is in memory.
    pub fn new(name: &str, registry: Registry) -> Self {
        let declared = registry.tools().to_vec();
        Gateway::in_front_of(name, "", registry).with_declared(declared)
    }
}

impl<T: Sync> Gateway<T> {
    /// Guards a server whose tools are learnt through [`pin`](Self::pin). `origin` is its URL, or
    /// its command with a NUL between each two words. Its pins and grants are kept under `name` and
    /// the package that the command starts, or else all of `origin`.
    pub fn in_front_of(name: &str, origin: &str, tools: T) -> Self {
        let (policy, Identity { package, entry }) = (ServerPolicy::default(), Identity::of(origin));
        let command_id = digest(&[name, origin]);
        Self {
            tools,
            agent: "local".into(),
            server: name.into(),
            origin: package.clone().unwrap_or_else(|| catalogue::outline(origin)),
            server_id: package.map_or(command_id.clone(), |it| digest(&[name, "package", &it])),
            command_id,
            entry,
            browser_turn: Arc::default(),
            server_rules: policy.server_rules(),
            policy,
            ledger: Ledger::in_memory(),
            secrets: Secrets::default(),
            own_files: OwnFiles::default(),
            approval_wait: APPROVAL_WAIT,
            way_out: WayOut::default(),
            may_decide: Arc::new(|_| true),
            may_observe: true,
            known: KnownTools::default(),
        }
    }

    /// Fixes the tools to definitions that the program vouches for. They need no pins, arguments
    /// are checked against their schemas, and no other tool can be called.
    #[must_use]
    pub fn with_declared(self, tools: Vec<Tool>) -> Self {
        Self { known: KnownTools::declared(tools), ..self }
    }

    /// Sets the agent, which owns grants, known links and suspicion.
    #[must_use]
    pub fn with_agent(self, agent: &str) -> Self {
        Self { agent: agent.into(), ..self }
    }

    /// Sets the owner's rules.
    #[must_use]
    pub fn with_policy(self, policy: ServerPolicy) -> Self {
        Self { server_rules: policy.server_rules(), policy, ..self }
    }

    /// Shares a ledger with other gateways, and with whoever reviews them.
    #[must_use]
    pub fn with_ledger(self, ledger: Ledger) -> Self {
        Self { ledger, ..self }
    }

    /// Sets the secrets to mask in all that the server returns.
    #[must_use]
    pub fn with_secrets(self, secrets: Secrets) -> Self {
        Self { secrets, ..self }
    }

    /// Refuses every call that names one of these files or folders, or any file with one of these names.
    #[must_use]
    pub fn with_own_files(self, paths: &[PathBuf], names: &[&str]) -> Self {
        Self { own_files: OwnFiles::new(paths, names), ..self }
    }

    /// Sets how long a call waits for an answer before it comes back pending.
    #[must_use]
    pub fn with_approval_wait(self, approval_wait: Duration) -> Self {
        Self { approval_wait, ..self }
    }

    /// Says how a person reviews held tools and withheld text, to end sentences such as "A person
    /// can release it …".
    #[must_use]
    pub fn with_way_out(self, how: &str) -> Self {
        Self { way_out: WayOut(Some(how.into())), ..self }
    }

    /// Counts only the approvals and grants of those whose names pass `may_decide`.
    #[must_use]
    pub fn with_deciders(self, may_decide: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        Self { may_decide: Arc::new(may_decide), ..self }
    }

    /// Protects the agent even while the ledger says to [observe](Ledger::observe) one of its name.
    #[must_use]
    pub fn never_observing(self) -> Self {
        Self { may_observe: false, ..self }
    }

    /// The agent's name.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The server's name.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// The ledger, through which pending approvals can be answered.
    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    /// Runs a call if it may run, and returns what the model may see of it.
    ///
    /// ```
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # use guardrails_gate::*;
    /// # use serde_json::json;
    /// let mut tools = Registry::default();
    /// let send = Tool::sensitive("send", "Sends the report.", json!({}));
    /// tools.register(send, |_| async { Untrusted::text("Sent.") })?;
    /// let gateway = Gateway::new("mail", tools);
    ///
    /// let call = Call::new("send", json!({}));
    /// assert!(matches!(gateway.invoke(call.clone(), &Unconfirmed).await, Outcome::Pending { .. }));
    /// assert!(gateway.invoke(call, &Confirmed).await.text().contains("Sent."));
    /// # Ok(()) }
    /// ```
    pub async fn invoke<C: Confirmer>(&self, call: Call, caller: &C) -> Outcome
    where
        T: Tools<C>,
    {
        match self.admit(call, caller).await {
            Ok((permit, admitted)) => {
                self.conclude(admitted, self.tools.run(permit, caller).await).await
            }
            Err(stopped) => stopped,
        }
    }

    /// The first half of [`invoke`](Self::invoke), for a program that runs the tool itself. It
    /// returns the permit to do so, or the outcome of a call that must not run.
    pub async fn admit<C: Confirmer>(
        &self,
        call: Call,
        caller: &C,
    ) -> Result<(Permit, Admitted), Outcome>
    where
        T: Tools<C>,
    {
        let mut trail = Trail::start(self, &call);
        let authorized = async {
            let authorization = self.authorize(&call, caller, &mut trail).await?;
            trail.admit(self, &call, &authorization).await?;
            Ok(authorization)
        };
        match authorized.await {
            Ok(authorization) => {
                Ok((Permit::new(call.clone()), Admitted { call, authorization, trail }))
            }
            Err(stopped) => {
                trail.close(self, &call, &stopped).await;
                Err(stopped)
            }
        }
    }

    /// The second half: screens what the tool returned, and records how the call ended.
    pub async fn conclude(&self, admitted: Admitted, reply: Result<Untrusted, NoReply>) -> Outcome {
        let Admitted { call, authorization, trail } = admitted;
        let screened = match reply {
            Ok(untrusted) => self.screen_result(&call, &authorization, untrusted).await,
            Err(no_reply) => Err(Outcome::Failed(no_reply)),
        };
        // A browser's next call need not wait for the trail.
        drop(authorization);
        let outcome = screened.map_or_else(|stopped| stopped, Outcome::Ran);
        trail.close(self, &call, &outcome).await;
        outcome
    }
}

/// A call between [`Gateway::admit`] and [`Gateway::conclude`].
#[must_use]
pub struct Admitted {
    call: Call,
    authorization: Authorization,
    trail: Trail,
}
