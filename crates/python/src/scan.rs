//! `scan`, and what it reports.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use guardrails_scan::Surface;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyString;

use crate::fork::Busy;
use crate::{detached, labels, repr, utf8};

/// A longer text takes long enough for a person to press Ctrl-C.
const LONG: usize = 8 << 20;
const SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// The result of a scan.
#[pyclass(frozen, get_all, module = "mcp_guardrails_kit")]
pub struct Report {
    /// "ALLOW", "FLAG" or "BLOCK".
    verdict: &'static str,
    /// The highest score of any passage, from 0 to 1.
    score: f32,
    /// The kinds of attack that were found.
    categories: Vec<&'static str>,
    /// Each raised passage, in order.
    findings: Vec<Finding>,
}

/// One raised passage: `text[start:end]`.
#[pyclass(frozen, get_all, module = "mcp_guardrails_kit")]
#[derive(Clone)]
pub struct Finding {
    start: usize,
    end: usize,
    verdict: &'static str,
    score: f32,
    categories: Vec<&'static str>,
}

/// Looks for prompt injection in `text`.
#[pyfunction]
pub fn scan(py: Python<'_>, text: &Bound<'_, PyString>) -> PyResult<Report> {
    match utf8(text)? {
        text if text.len() < LONG => Ok(detached(py, || Report::of(&text))),
        text => scan_interruptibly(py, text),
    }
}

/// The scanner cannot be stopped, so it gets a thread that an interrupt can leave behind.
fn scan_interruptibly(py: Python<'_>, text: PyBackedStr) -> PyResult<Report> {
    let (sender, mut receiver) = mpsc::channel();
    std::thread::Builder::new().spawn(move || {
        let busy = Busy::start();
        let _ = sender.send(Report::of(&text));
        drop((text, busy));
    })?;
    loop {
        let receiver = &mut receiver;
        match py.detach(move || receiver.recv_timeout(SIGNAL_CHECK)) {
            Ok(report) => return Ok(report),
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(PyRuntimeError::new_err("the scan failed"));
            }
        }
    }
}

impl Report {
    fn of(text: &str) -> Self {
        let report = guardrails_scan::scan(text, Surface::Content);
        // Python counts characters where the scanner counts bytes. Findings are in order.
        let (mut bytes, mut characters) = (0, 0);
        let mut index_at = |offset: usize| {
            characters += text[bytes..offset].chars().count();
            bytes = offset;
            characters
        };
        let findings = report.findings.iter().map(|finding| Finding {
            start: index_at(finding.span.start),
            end: index_at(finding.span.end),
            verdict: finding.verdict.label(),
            score: finding.score,
            categories: labels(finding.categories),
        });
        Self {
            verdict: report.verdict.label(),
            score: report.score,
            categories: labels(report.categories),
            findings: findings.collect(),
        }
    }
}

#[pymethods]
impl Report {
    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, &["verdict", "findings"])
    }
}

#[pymethods]
impl Finding {
    fn __repr__(this: &Bound<'_, Self>) -> PyResult<String> {
        repr(this, &["start", "end", "verdict", "categories"])
    }
}
