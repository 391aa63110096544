//! What the Python class `Gateway` calls. Schemas and the trail cross as JSON text.

use std::path::PathBuf;
use std::sync::Arc;

use guardrails_gate::ledger::{self, Allowance, Approval, Choice, Query, is_grant_time};
use guardrails_gate::targets::Allowed;
use guardrails_gate::{Call, Confirmer, Refusal, Reply, Route, Tool, Untrusted};
use guardrails_setup::directions;
use jiff::{SignedDuration, Timestamp};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;
use serde_json::Value;

use crate::admission::Admission;
use crate::consent::{Grant, PROGRAM, Question, choice};
use crate::engine::Engine;
use crate::outcome::{Outcome, Screened};
use crate::{arguments, detached, utf8};

#[pyclass(frozen, module = "mcp_guardrails_kit._native")]
pub struct Gate(Arc<Engine>);

#[derive(IntoPyObject)]
enum Ruling {
    Run(Admission),
    Stop(Outcome),
}

#[pymethods]
impl Gate {
    #[new]
    fn new(
        py: Python<'_>,
        name: String,
        agent: String,
        policy: Option<PathBuf>,
        shared: bool,
    ) -> PyResult<Self> {
        detached(py, || Engine::start(name, agent, policy, shared)).map(Self)
    }

    fn declare(
        &self,
        py: Python<'_>,
        name: &str,
        description: &str,
        schema: &str,
        read_only: bool,
        open_world: bool,
    ) -> PyResult<()> {
        let of_tier = if read_only { Tool::read_only } else { Tool::sensitive };
        let tool = of_tier(name, description, serde_json::from_str(schema).map_err(value_error)?);
        detached(py, || self.0.declare(tool.annotate("openWorldHint", open_world)));
        Ok(())
    }

    fn tools(&self, py: Python<'_>) -> PyResult<String> {
        self.0.run(py, async |gateway| Value::from(gateway.declared_tools()).to_string())
    }

    /// `decision` is a person's answer about this very call, if the program has one.
    fn admit(
        &self,
        py: Python<'_>,
        tool: &Bound<'_, PyString>,
        arguments: &Bound<'_, PyAny>,
        decision: Option<&str>,
    ) -> PyResult<Ruling> {
        let tool = &*utf8(tool)?;
        match arguments::read(arguments, self.0.size_limit()) {
            Ok(arguments) => self.rule(py, Call::new(tool, arguments), decision),
            Err(problem) => {
                let refusal = Refusal::InvalidArguments(problem);
                self.0.run(py, async |gateway| gateway.record_refusal(tool, refusal.reason()))?;
                Ok(Ruling::Stop(Outcome::new(&self.0, refusal.into(), None)))
            }
        }
    }

    /// The same for a call that came back pending, whose arguments are not read again.
    fn admit_again(
        &self,
        py: Python<'_>,
        pending: &Outcome,
        decision: Option<&str>,
    ) -> PyResult<Ruling> {
        self.rule(
            py,
            pending.call.clone().ok_or_else(|| value_error("it is not pending"))?,
            decision,
        )
    }

    fn question(
        &self,
        py: Python<'_>,
        tool: &str,
        arguments: &Bound<'_, PyAny>,
    ) -> PyResult<Option<Question>> {
        let Ok(arguments) = arguments::read(arguments, self.0.size_limit()) else {
            return Ok(None);
        };
        let call = Call::new(tool, arguments);
        let asked = self.0.run(py, async |gateway| gateway.question(&call).await)?;
        Ok(asked.map(|approval| Question::new(&self.0, approval)))
    }

    fn screen(
        &self,
        py: Python<'_>,
        text: &Bound<'_, PyString>,
        source: &str,
    ) -> PyResult<Screened> {
        let text = &*utf8(text)?;
        if text.len() > self.0.size_limit() {
            return Err(value_error(format!("the text is over {} bytes", self.0.size_limit())));
        }
        self.0.run(py, async |gateway| {
            Screened(gateway.screen(source, Route::ToolResult, Untrusted::text(text)).await)
        })
    }

    fn pending(&self, py: Python<'_>) -> PyResult<Vec<Question>> {
        let all = self.0.on_ledger(py, async |ledger| ledger.pending().await)?.into_iter();
        let own = all.filter(|it| self.is_own(&it.agent, &it.server));
        Ok(own.map(|approval| Question::new(&self.0, approval)).collect())
    }

    fn grants(&self, py: Python<'_>) -> PyResult<Vec<Grant>> {
        let all = self.0.on_ledger(py, async |ledger| ledger.grants().await)?.into_iter();
        let own = all.filter(|it| self.is_own(&it.agent, &it.server));
        Ok(own.map(|grant| Grant::new(&self.0, grant)).collect())
    }

    fn allow(
        &self,
        py: Python<'_>,
        tool: Option<&str>,
        under: Option<&str>,
        origin: Option<&str>,
        values: Vec<(String, String)>,
        days: f64,
    ) -> PyResult<Grant> {
        let places = under.map(Allowed::folder).into_iter().chain(origin.map(Allowed::origin));
        let values =
            values.iter().map(|(argument, value)| Ok(Allowed::value(Some(argument), value)));
        let targets: Vec<_> =
            places.chain(values).collect::<Result<_, _>>().map_err(value_error)?;
        if tool.is_none() && targets.is_empty() {
            return Err(value_error("name a tool, a folder, an origin or a value to allow"));
        }
        let time = SignedDuration::try_from_secs_f64(days * 86_400.0).ok();
        let time = time.filter(is_grant_time);
        let time = time.ok_or_else(|| value_error("`days` must be above 0, and at most 365"))?;
        let Engine { agent, name, .. } = &*self.0;
        let grant = ledger::Grant::new(agent, name, Allowance::new(tool, targets), time, PROGRAM);
        self.0.on_ledger(py, async |ledger| ledger.allow(&grant).await)?;
        Ok(Grant::new(&self.0, grant))
    }

    fn trail(&self, py: Python<'_>, last: usize) -> PyResult<String> {
        let (agent, server) = (Some(self.0.agent.clone()), Some(self.0.name.clone()));
        let query = Query { agent, server, limit: Some(last), ..Query::default() };
        let lines = self.0.on_ledger(py, async |ledger| {
            ledger.flush().await?;
            ledger.events(&query).await
        })?;
        let events: Vec<_> = lines.into_iter().map(|(_, event)| event).collect();
        serde_json::to_string(&events).map_err(value_error)
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        // The writer reports its own failures, and tries again.
        self.0.run(py, async |gateway| drop(gateway.ledger().flush().await))
    }

    fn close(&self, py: Python<'_>) {
        detached(py, || self.0.close());
    }
}

impl Gate {
    fn rule(&self, py: Python<'_>, call: Call, decision: Option<&str>) -> PyResult<Ruling> {
        let answer = decision.map(choice).transpose()?;
        let program = Program { answer, since: Timestamp::now(), is_shared: self.0.is_shared };
        let admitted = self.0.run(py, async |gateway| match answer {
            Some(Choice::Deny) => Err(gateway.decline(&call, PROGRAM).await),
            _ => gateway.admit(call.clone(), &program).await,
        })?;
        Ok(match admitted {
            Ok((permit, admitted)) => Ruling::Run(Admission::new(&self.0, permit, admitted)),
            Err(stopped) => Ruling::Stop(Outcome::new(&self.0, stopped, None).of(call)),
        })
    }

    fn is_own(&self, agent: &str, server: &str) -> bool {
        agent == self.0.agent && server == self.0.name
    }
}

/// Passes on the answer that the program has, if any, and never waits.
struct Program {
    answer: Option<Choice>,
    since: Timestamp,
    is_shared: bool,
}

impl Confirmer for Program {
    async fn ask(&self, approval: &Approval) -> Reply {
        let Some(answer) = self.answer else { return Reply::Later };
        // If the question was put just now, the person saw an earlier one, which has expired or is in
        // another process's memory. Their yes holds for the call, but not for a grant or for passages.
        let is_as_shown = approval.at < self.since && approval.choices.contains(&answer);
        let choice = if is_as_shown { answer } else { Choice::Approve };
        Reply::Chose { choice, by: PROGRAM.into() }
    }

    fn directions(&self, approval: &Approval) -> String {
        if self.is_shared { directions::to_review(approval) } else { String::new() }
    }
}

fn value_error(error: impl ToString) -> PyErr {
    PyValueError::new_err(error.to_string())
}
