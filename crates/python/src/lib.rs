//! `mcp_guardrails_kit._native`: the scanner and the gate, for the Python package beside this folder.
//!
//! Rust never calls a tool or a callback. Python asks the gate to admit a call, runs the tool on its
//! own thread or event loop, and hands the result back.

mod admission;
mod arguments;
mod consent;
mod engine;
mod fork;
mod gate;
mod log;
mod outcome;
mod scan;

use pyo3::create_exception;
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyString;

create_exception!(
    mcp_guardrails_kit,
    GuardrailsError,
    PyException,
    "The base of the kit's errors."
);
create_exception!(mcp_guardrails_kit, PolicyError, GuardrailsError, "The policy cannot be used.");
create_exception!(
    mcp_guardrails_kit,
    StateError,
    GuardrailsError,
    "The shared state cannot be used."
);

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        GuardrailsError, PolicyError, StateError,
        admission::Admission,
        consent::{Grant, Question},
        engine::close_all,
        fork::{after_fork_in_child, after_fork_in_parent, before_fork},
        gate::Gate,
        outcome::{Outcome, Screened},
        scan::{Finding, Report, scan},
    };

    #[pymodule_init]
    fn start(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::log::collect();
        module.add("__version__", env!("CARGO_PKG_VERSION"))
    }
}

/// Does `work` while other Python threads run. All work of the scanner and the gate goes through here.
fn detached<T: Send>(py: Python<'_>, work: impl FnOnce() -> T + Send) -> T {
    let done = py.detach(|| {
        let _busy = fork::Busy::start();
        work()
    });
    log::forward(py);
    done
}

/// The text of a `str`. Each lone surrogate, which UTF-8 cannot hold, becomes one `?`.
fn utf8(text: &Bound<'_, PyString>) -> PyResult<PyBackedStr> {
    text.extract().or_else(|_| {
        text.call_method1("encode", ("utf-8", "replace"))?.call_method0("decode")?.extract()
    })
}

fn labels(categories: guardrails_scan::Categories) -> Vec<&'static str> {
    categories.iter().map(guardrails_scan::Category::label).collect()
}

/// `Class(field=value, ...)`, with each value as Python writes it.
fn repr(object: &Bound<'_, PyAny>, fields: &[&str]) -> PyResult<String> {
    let field = |name: &&str| Ok(format!("{name}={}", object.getattr(*name)?.repr()?));
    let fields: PyResult<Vec<_>> = fields.iter().map(field).collect();
    Ok(format!("{}({})", object.get_type().name()?, fields?.join(", ")))
}
