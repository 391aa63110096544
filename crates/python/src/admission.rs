//! A call that the gate has admitted, while Python runs its tool.

use std::sync::{Arc, Mutex};

use guardrails_gate::{Admitted, NoReply, Permit, Untrusted};
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString};

use crate::engine::{Engine, lock};
use crate::outcome::Outcome;
use crate::{arguments, utf8};

#[pyclass(frozen, module = "mcp_guardrails_kit._native")]
pub struct Admission {
    engine: Arc<Engine>,
    permit: Permit,
    admitted: Mutex<Option<Box<Admitted>>>,
}

#[pymethods]
impl Admission {
    /// The arguments as the gate read them. The tool gets these, and not the caller's own objects.
    fn arguments<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        arguments::write(py, self.permit.arguments())
    }

    fn returned(
        &self,
        py: Python<'_>,
        text: &Bound<'_, PyString>,
        is_error: bool,
        exception: Option<Py<PyAny>>,
    ) -> PyResult<Outcome> {
        let (text, limit) = (utf8(text)?, self.engine.size_limit());
        let reply = match is_error {
            _ if text.len() > limit => {
                Err(NoReply::Unknown(format!("its result was over {limit} bytes")))
            }
            true => Ok(Untrusted::error(&*text)),
            false => Ok(Untrusted::text(&*text)),
        };
        self.conclude(py, reply, exception)
    }

    /// `why` reaches the model and the trail unscreened, so it must hold nothing of the call's.
    fn not_run(&self, py: Python<'_>, why: String, exception: Py<PyAny>) -> PyResult<Outcome> {
        self.conclude(py, Err(NoReply::NotSent(why)), Some(exception))
    }

    fn interrupted(&self, py: Python<'_>) -> PyResult<Outcome> {
        self.conclude(py, Err(NoReply::Unknown("it was interrupted".into())), None)
    }
}

impl Admission {
    pub fn new(engine: &Arc<Engine>, permit: Permit, admitted: Admitted) -> Self {
        Self { engine: engine.clone(), permit, admitted: Mutex::new(Some(admitted.into())) }
    }

    fn conclude(
        &self,
        py: Python<'_>,
        reply: Result<Untrusted, NoReply>,
        exception: Option<Py<PyAny>>,
    ) -> PyResult<Outcome> {
        let admitted = lock(&self.admitted).take();
        let admitted =
            admitted.ok_or_else(|| PyRuntimeError::new_err("the call has already ended"))?;
        let outcome =
            self.engine.run(py, async |gateway| gateway.conclude(*admitted, reply).await)?;
        Ok(Outcome::new(&self.engine, outcome, exception))
    }
}
