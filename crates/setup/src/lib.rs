//! What the commands and the Python module share: the folders, the policy, the ledger, and a gateway
//! built from them.

pub mod config;
pub mod directions;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::{Gateway, Ledger};
pub use guardrails_hosts::home::Home;
use guardrails_store::SqlStore;

use crate::config::Config;

/// A name that no other file has, so that a call can be refused for it wherever it points.
const DATABASE: &str = "guardrails-state.db";

/// The `--policy` option.
#[derive(clap::Args, Default)]
pub struct PolicyArg {
    /// The policy file [default: policy.toml in the kit's own folder]
    #[arg(long = "policy", value_name = "FILE")]
    pub file: Option<PathBuf>,
}

/// A user's folders and policy.
pub struct Setup {
    /// Where the state and the default policy are.
    pub home: Home,
    /// The policy that is in force.
    pub config: Config,
    policy_file: PathBuf,
}

impl Setup {
    /// Reads the policy of the running process.
    pub fn load(policy: &PolicyArg) -> anyhow::Result<Self> {
        Self::load_from(Home::locate()?, policy)
    }

    /// The same for other folders.
    pub fn load_from(home: Home, policy: &PolicyArg) -> anyhow::Result<Self> {
        let policy_file = policy.file.clone().unwrap_or_else(|| home.policy.clone());
        let config = Config::load(&policy_file, policy.file.is_some())?;
        Ok(Self { home, config, policy_file })
    }

    /// Has every guard on, whatever the user's policy says.
    pub fn without_policy(home: Home) -> Self {
        Self { policy_file: home.policy.clone(), home, config: Config::default() }
    }

    /// Which policy is in force, for a person.
    pub fn describe_policy(&self) -> String {
        match self.policy_file.exists() {
            true => format!("{} is valid", self.policy_file.display()),
            false => format!("there is no {}, so every guard is on", self.policy_file.display()),
        }
    }

    /// Opens the ledger that all of this user's gateways, or all replicas, share.
    pub async fn ledger(&self) -> anyhow::Result<Ledger> {
        Ledger::open(Arc::new(self.store().await?)).await.context("cannot read the database")
    }

    /// The same, unless nothing has ever been stored. An empty one then does as well, and makes no file.
    pub async fn ledger_if_any(&self) -> anyhow::Result<Ledger> {
        let is_new = matches!(self.home.state.join(DATABASE).try_exists(), Ok(false));
        if is_new && !self.config.has_database_url() {
            Ok(Ledger::in_memory())
        } else {
            self.ledger().await
        }
    }

    /// Opens the database behind that ledger.
    pub async fn store(&self) -> anyhow::Result<SqlStore> {
        Ok(match self.config.database_url()? {
            Some(url) => SqlStore::postgres(&url).await?,
            None => SqlStore::sqlite(&self.home.state.join(DATABASE)).await?,
        })
    }

    /// [Restricts](Self::restrict) a gateway whose records people can review.
    pub fn configure<T: Sync>(
        &self,
        gateway: Gateway<T>,
        defaults: ServerPolicy,
    ) -> anyhow::Result<Gateway<T>> {
        Ok(self.restrict(gateway, defaults)?.with_way_out("with `mcp-guardrails-kit review`"))
    }

    /// Gives `gateway` the policy's rules on top of `defaults`, and keeps calls off the kit's files.
    pub fn restrict<T: Sync>(
        &self,
        gateway: Gateway<T>,
        defaults: ServerPolicy,
    ) -> anyhow::Result<Gateway<T>> {
        let policy = self.config.policy(gateway.server(), defaults)?;
        let settings = self.home.policy.parent().unwrap_or(&self.home.policy);
        let own_files =
            [&self.home.state, settings, &self.home.policy, &self.policy_file].map(PathBuf::from);
        Ok(gateway
            .with_policy(policy)
            .with_own_files(&own_files, &[DATABASE, &format!("{DATABASE}-wal")])
            .with_approval_wait(self.config.limits.approval_wait(None)))
    }
}

/// This process's variables, among which a gateway looks for secrets.
pub fn environment() -> impl Iterator<Item = (String, String)> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
}
