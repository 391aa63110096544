//! What `invoke` and `screen` return.

use std::sync::Arc;

use guardrails_gate::{self as gate, NoReply};
use pyo3::prelude::*;
use pyo3::{PyTraverseError, PyVisit};

use crate::consent::Question;
use crate::engine::Engine;
use crate::{labels, repr};

/// What became of a call. Give `text` to the model, whatever happened.
#[pyclass(frozen, module = "mcp_guardrails_kit")]
pub struct Outcome {
    engine: Arc<Engine>,
    outcome: gate::Outcome,
    /// The call, if it was not admitted.
    pub call: Option<gate::Call>,
    /// What the tool raised, if anything. Its message is not screened.
    #[pyo3(get)]
    exception: Option<Py<PyAny>>,
}

impl Outcome {
    pub fn new(engine: &Arc<Engine>, outcome: gate::Outcome, exception: Option<Py<PyAny>>) -> Self {
        Self { engine: engine.clone(), outcome, call: None, exception }
    }

    pub fn of(self, call: gate::Call) -> Self {
        Self { call: Some(call), ..self }
    }

    fn screened(&self) -> Option<&gate::Screened> {
        if let gate::Outcome::Ran(screened) = &self.outcome { Some(screened) } else { None }
    }
}

#[pymethods]
impl Outcome {
    /// Whether the tool was called.
    #[getter]
    fn ran(&self) -> bool {
        matches!(self.outcome, gate::Outcome::Ran(_) | gate::Outcome::Failed(NoReply::Unknown(_)))
    }

    /// For the model: the fenced result, or why there is none.
    #[getter]
    fn text(&self) -> String {
        self.outcome.text()
    }

    /// Whether the call did not run, its tool failed, or all that it read was withheld.
    #[getter]
    fn is_error(&self) -> bool {
        self.screened().is_none_or(gate::Screened::is_error)
    }

    /// The scanner's verdict on the result, if there is one.
    #[getter]
    fn verdict(&self) -> Option<&'static str> {
        self.screened().map(|it| it.verdict().label())
    }

    /// The kinds of attack that were found in the result.
    #[getter]
    fn categories(&self) -> Vec<&'static str> {
        self.screened().map(|it| labels(it.categories())).unwrap_or_default()
    }

    /// What a person must answer, if the call waits for one.
    #[getter]
    fn question(&self) -> Option<Question> {
        let gate::Outcome::Pending { approval, .. } = &self.outcome else { return None };
        Some(Question::new(&self.engine, (**approval).clone()))
    }

    /// The screened result without its fence, for a program to parse. Do not give it to a model.
    #[getter]
    fn dangerous_unfenced_text(&self) -> Option<String> {
        self.screened().map(gate::Screened::dangerous_unfenced_text)
    }

    fn __str__(&self) -> String {
        self.text()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        match &this.get().outcome {
            gate::Outcome::Ran(_) => repr(this, &["ran", "is_error", "verdict", "text"]),
            gate::Outcome::Pending { .. } => repr(this, &["ran", "question"]),
            _ => repr(this, &["ran", "text"]),
        }
    }

    /// The exception's traceback often leads back to this outcome.
    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.exception)
    }
}

/// Text that has passed through the gate.
#[pyclass(frozen, module = "mcp_guardrails_kit")]
pub struct Screened(pub gate::Screened);

#[pymethods]
impl Screened {
    /// For the model: the fenced text, or a notice that it was withheld.
    #[getter]
    fn text(&self) -> String {
        self.0.text()
    }

    /// "ALLOW", "FLAG" or "BLOCK".
    #[getter]
    fn verdict(&self) -> &'static str {
        self.0.verdict().label()
    }

    /// The kinds of attack that were found.
    #[getter]
    fn categories(&self) -> Vec<&'static str> {
        labels(self.0.categories())
    }

    fn __str__(&self) -> String {
        self.text()
    }

    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, &["verdict", "text"])
    }
}
