//! Keeps a Rust gateway ready for one Python gateway: its tools, its ledger and a runtime.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use guardrails_gate::policy::ServerPolicy;
use guardrails_gate::store::StoreError;
use guardrails_gate::{Gateway, Ledger, Registry, Secrets, Tool};
use guardrails_setup::{Home, PolicyArg, Setup, environment};
use pyo3::prelude::*;
use tokio::runtime::{Builder, Runtime};

use crate::{PolicyError, StateError, detached};

/// The engines that use the shared state.
static SHARED: Mutex<Vec<Weak<Engine>>> = Mutex::new(Vec::new());

pub struct Engine {
    pub name: String,
    pub agent: String,
    pub is_shared: bool,
    setup: Setup,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    tools: Vec<Tool>,
    /// Built for the first call after the tools have changed or the records were closed.
    gateway: Option<Arc<Gateway>>,
    records: Option<Arc<Records>>,
}

/// A ledger, and the runtime that its store must stay on.
struct Records {
    ledger: Ledger,
    runtime: Runtime,
}

impl Engine {
    pub fn start(
        name: String,
        agent: String,
        file: Option<PathBuf>,
        is_shared: bool,
    ) -> PyResult<Arc<Self>> {
        let home = match Home::locate() {
            Ok(home) => home,
            Err(error) if is_shared => return Err(state_error(error)),
            // A service's account may have no home folder, and in memory nothing is kept there.
            Err(_) => {
                Home::under(std::env::temp_dir().join("mcp-guardrails-kit")).map_err(state_error)?
            }
        };
        // The program may change its working directory.
        let file = file.map(std::path::absolute).transpose()?;
        let setup = match is_shared || file.is_some() {
            true => Setup::load_from(home, &PolicyArg { file }).map_err(policy_error)?,
            false => Setup::without_policy(home),
        };
        // The gateway is built at the first call, but a policy that it would reject is an error now.
        setup.config.policy(&name, ServerPolicy::default()).map_err(policy_error)?;
        let engine = Arc::new(Self { name, agent, is_shared, setup, state: Mutex::default() });
        let records = engine.records(&mut lock(&engine.state))?;
        if is_shared {
            // Only `status` and `allow` read this, so a failure must not stop the gateway.
            let _ =
                records.runtime.block_on(records.ledger.note_start(&engine.agent, &engine.name));
            let mut shared = lock(&SHARED);
            shared.retain(|engine| engine.strong_count() > 0);
            shared.push(Arc::downgrade(&engine));
        }
        Ok(engine)
    }

    /// The most bytes that a call's arguments or its result may have.
    pub fn size_limit(&self) -> usize {
        self.setup.config.limits.message_bytes
    }

    /// Adds a tool, or replaces the one of that name.
    pub fn declare(&self, tool: Tool) {
        let mut state = lock(&self.state);
        match state.tools.iter_mut().find(|known| known.name() == tool.name()) {
            Some(known) => *known = tool,
            None => state.tools.push(tool),
        }
        state.gateway = None;
    }

    /// Does `work` on the gateway, while other Python threads run.
    pub fn run<T: Send>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce(&Gateway) -> T + Send,
    ) -> PyResult<T> {
        detached(py, || {
            let (records, gateway) = self.ready()?;
            Ok(records.runtime.block_on(work(&gateway)))
        })
    }

    /// The same for work on the ledger, which can fail.
    pub fn on_ledger<T: Send>(
        &self,
        py: Python<'_>,
        work: impl AsyncFnOnce(&Ledger) -> Result<T, StoreError> + Send,
    ) -> PyResult<T> {
        self.run(py, async move |gateway| work(gateway.ledger()).await)?.map_err(state_error)
    }

    /// Writes what is queued and lets go of the database. The next call opens it again.
    pub fn close(&self) {
        if self.is_shared {
            let mut state = lock(&self.state);
            (state.gateway, state.records) = (None, None);
        }
    }

    fn ready(&self) -> PyResult<(Arc<Records>, Arc<Gateway>)> {
        let mut state = lock(&self.state);
        let records = self.records(&mut state)?;
        if let Some(gateway) = &state.gateway {
            return Ok((records, gateway.clone()));
        }
        // Secrets are looked for this late because a program may load its `.env` after its imports.
        let gateway = Gateway::new(&self.name, Registry::default())
            .with_declared(state.tools.clone())
            .with_agent(&self.agent)
            .with_secrets(Secrets::new(environment()))
            .with_ledger(records.ledger.clone());
        let gateway = match self.is_shared {
            true => self.setup.configure(gateway, ServerPolicy::default()),
            false => self.setup.restrict(gateway, ServerPolicy::default()),
        };
        Ok((records, state.gateway.insert(gateway.map_err(policy_error)?.into()).clone()))
    }

    fn records(&self, state: &mut State) -> PyResult<Arc<Records>> {
        if let Some(records) = &state.records {
            return Ok(records.clone());
        }
        let records = if self.is_shared {
            // Its thread writes the lines of read-only calls while Python goes on.
            let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
            Records { ledger: runtime.block_on(self.setup.ledger()).map_err(state_error)?, runtime }
        } else {
            // It has no thread and no file, so a forked child can keep it.
            let runtime = Builder::new_current_thread().enable_time().build()?;
            Records { ledger: Ledger::in_memory(), runtime }
        };
        Ok(state.records.insert(records.into()).clone())
    }
}

impl Drop for Records {
    fn drop(&mut self) {
        self.runtime.block_on(self.ledger.flush_at_exit());
    }
}

/// Closes every database, before a fork or the program's exit.
#[pyfunction]
pub fn close_all() {
    lock(&SHARED).iter().filter_map(Weak::upgrade).for_each(|engine| engine.close());
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn policy_error(error: anyhow::Error) -> PyErr {
    PolicyError::new_err(format!("{error:#}"))
}

fn state_error(error: impl Into<anyhow::Error>) -> PyErr {
    StateError::new_err(format!("{:#}", error.into()))
}
