//! The Python package, beside the Rust scanner and Defender. `python.py` times the Python side.

use std::io::{BufRead, BufReader, Write};
use std::process::{ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use guardrails_scan::{Surface, scan};
use serde_json::json;

use crate::targets::Bench;
use crate::texts::Texts;
use crate::{median, quantile};

/// Defender takes seconds for each large text.
const FOR_DEFENDER: usize = 24;

pub fn compare(bench: &Bench) -> Result<()> {
    let texts = Texts::load(&bench.work)?;
    let mut process = Command::new(bench.work.join("python/bin/python"))
        .arg("bench/speed/python.py")
        .env("GUARDRAILS_HOME", bench.home("python"))
        .env("ORT_DISABLE_TELEMETRY", "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let mut python = Python {
        input: process.stdin.take().context("no pipe")?,
        output: BufReader::new(process.stdout.take().context("no pipe")?),
    };
    println!("\n| From Python, ms | p50 | p99 |\n|---|--:|--:|");
    row("`import`", &python.time_each("import", &vec![String::new(); 30])?);
    for (bytes, calls) in [(1_000, 4000), (100_000, 400)] {
        let slices: Vec<_> =
            texts.passing(bytes).take(calls).map(|n| texts.slice(n, bytes)).collect();
        for what in ["`invoke`", "`ainvoke`", "`invoke`, shared state"] {
            row(&format!("{what}, {} KB", bytes / 1000), &python.time_each(what, &slices)?);
        }
        scans(&mut python, bytes, &slices)?;
    }
    drop(python);
    process.wait()?;
    Ok(())
}

fn scans(python: &mut Python, bytes: usize, slices: &[String]) -> Result<()> {
    let (mut ours, mut native, size) = (Vec::new(), Vec::new(), bytes / 1000);
    // They take short turns, so that both meet the same noise.
    for round in slices.chunks(slices.len() / 100) {
        ours.extend(python.time_each("scan", round)?);
        native.extend(round.iter().map(|text| {
            let start = Instant::now();
            std::hint::black_box(scan(text, Surface::Content));
            start.elapsed()
        }));
    }
    row(&format!("`scan`, {size} KB"), &ours);
    let total = |times: &[Duration]| times.iter().sum::<Duration>().as_secs_f64();
    row(
        &format!(
            "the same from Rust: in all, Python takes {:.2} times as long",
            total(&ours) / total(&native)
        ),
        &native,
    );
    let theirs = python.time_each("Defender", &slices[..FOR_DEFENDER])?;
    let times = total(&theirs) / total(&ours[..FOR_DEFENDER]);
    row(&format!("Defender: {times:.0} times as long as `scan`"), &theirs);
    Ok(())
}

struct Python {
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

impl Python {
    /// How long `what` takes on each of `texts`.
    fn time_each(&mut self, what: &str, texts: &[String]) -> Result<Vec<Duration>> {
        self.input.write_all(format!("{}\n", json!([what, texts])).as_bytes())?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        let nanoseconds: Vec<u64> = serde_json::from_str(&line).context("Python has failed")?;
        Ok(nanoseconds.into_iter().map(Duration::from_nanos).collect())
    }
}

fn row(what: &str, times: &[Duration]) {
    println!("| {what} | {:.3} | {:.3} |", median(times), quantile(times, 0.99));
}
