//! Questions for a person, and the grants that their answers give.

use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use guardrails_gate::ledger::{self, Approval, Choice};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};

use crate::engine::Engine;
use crate::repr;

/// Who decided, for the trail, unless the program names a person.
pub const PROGRAM: &str = "the Python program";

/// A call that waits for a person. `str()` gives all that they need to judge it, safe for a terminal.
#[pyclass(frozen, module = "mcp_guardrails_kit")]
pub struct Question {
    engine: Arc<Engine>,
    approval: Approval,
}

impl Question {
    pub fn new(engine: &Arc<Engine>, approval: Approval) -> Self {
        Self { engine: engine.clone(), approval }
    }
}

#[pymethods]
impl Question {
    /// What the trail has under `call` for each step of this call.
    #[getter]
    fn id(&self) -> &str {
        &self.approval.id
    }

    /// The tool's name.
    #[getter]
    fn tool(&self) -> &str {
        &self.approval.tool
    }

    /// The call's arguments, with secrets masked. They may be a stranger's text.
    #[getter]
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.import("json")?.call_method1("loads", (&self.approval.arguments,))
    }

    /// Each possible answer and what it does, from no to the widest yes.
    #[getter]
    fn choices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let described = |&choice: &Choice| (choice.to_string(), self.approval.describe(choice));
        self.approval.choices.iter().map(described).into_py_dict(py)
    }

    /// Whether it still waits for an answer.
    fn is_pending(&self, py: Python<'_>) -> PyResult<bool> {
        self.engine.on_ledger(py, async |ledger| ledger.is_pending(&self.approval).await)
    }

    /// Records one of its `choices`. After a yes, the identical call runs, once. Returns False if
    /// the question was already answered, or has expired.
    #[pyo3(signature = (choice, *, by = None))]
    fn answer(&self, py: Python<'_>, choice: &str, by: Option<&str>) -> PyResult<bool> {
        let (choice, by) = (one_of(&self.approval.choices, choice)?, by.unwrap_or(PROGRAM));
        self.engine.on_ledger(py, async |ledger| ledger.answer(&self.approval, choice, by).await)
    }

    fn __str__(&self) -> String {
        self.approval.question()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, &["tool", "arguments", "choices"])
    }
}

/// Lets some of the agent's calls run unasked. `str()` says which.
#[pyclass(frozen, module = "mcp_guardrails_kit")]
pub struct Grant {
    engine: Arc<Engine>,
    grant: ledger::Grant,
}

impl Grant {
    pub fn new(engine: &Arc<Engine>, grant: ledger::Grant) -> Self {
        Self { engine: engine.clone(), grant }
    }
}

#[pymethods]
impl Grant {
    /// When the last of it ends.
    #[getter]
    fn expires(&self) -> SystemTime {
        UNIX_EPOCH + self.grant.expires.as_duration().unsigned_abs()
    }

    /// Ends it, with any targets that were added since. Returns False if it had already ended.
    fn revoke(&self, py: Python<'_>) -> PyResult<bool> {
        let ended = self
            .engine
            .on_ledger(py, async |ledger| ledger.revoke(&self.grant, None, PROGRAM).await);
        Ok(ended?.is_some())
    }

    fn __str__(&self) -> String {
        self.grant.to_string()
    }

    fn __repr__(&self) -> String {
        format!("<Grant {}>", self.grant)
    }
}

/// Any answer that a question about a program's own tool may offer.
pub fn choice(word: &str) -> PyResult<Choice> {
    one_of(&[Choice::Deny, Choice::Approve, Choice::Allow, Choice::ApproveAndResume], word)
}

fn one_of(choices: &[Choice], word: &str) -> PyResult<Choice> {
    choices.iter().copied().find(|choice| choice.to_string() == word).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(Choice::to_string).collect();
        PyValueError::new_err(format!("{word:?} is not among the choices: {}", words.join(", ")))
    })
}
