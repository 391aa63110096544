//! Passes the gate's warnings to Python's `logging`. They wait for the end of a call, since a
//! background thread that needed the interpreter could hold up a fork or the program's exit.

use std::io::Write;
use std::sync::Mutex;

use pyo3::prelude::*;
use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

static WAITING: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Queue;

impl Write for Queue {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        if let Ok(mut waiting) = WAITING.lock() {
            waiting.push(String::from_utf8_lossy(line).trim().into());
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn collect() {
    let lines = tracing_subscriber::fmt().with_writer(|| Queue);
    let lines = lines.without_time().with_level(false).with_target(false).finish();
    let _ = lines.with(Targets::new().with_target("guardrails", Level::WARN)).try_init();
}

pub fn forward(py: Python<'_>) {
    let lines = WAITING.lock().map(|mut waiting| std::mem::take(&mut *waiting));
    for line in lines.unwrap_or_default() {
        let logger = py
            .import("logging")
            .and_then(|it| it.call_method1("getLogger", ("mcp_guardrails_kit",)));
        if let Err(error) = logger.and_then(|it| it.call_method1("warning", (line,))) {
            error.write_unraisable(py, None);
        }
    }
}
