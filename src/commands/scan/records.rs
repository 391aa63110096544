//! `scan --jsonl`: a verdict for each record, in order, as soon as the record has arrived.

use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;

use anyhow::{Context, anyhow};
use guardrails_scan::{Categories, Surface, Verdict};
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;

const BUFFER: usize = 1 << 20;
/// Fewer lines than this are not worth waking other threads for.
const PARALLEL_FROM: usize = 32;

#[derive(Deserialize)]
#[serde(expecting = "an object with a \"text\"")]
struct Record {
    #[serde(deserialize_with = "lossy_string")]
    text: String,
    #[serde(default)]
    id: Value,
    #[serde(default)]
    surface: Value,
}

#[derive(Serialize)]
struct Answer {
    id: Value,
    verdict: Verdict,
    score: f32,
    categories: Categories,
}

/// Answers every record of `paths`, and returns the worst verdict. Stops at the first bad line.
pub fn scan(paths: &[PathBuf]) -> anyhow::Result<Verdict> {
    let mut worst = Verdict::Allow;
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    for path in paths {
        let unreadable = || format!("cannot read {}", super::name(path));
        let mut reader =
            BufReader::with_capacity(BUFFER, super::open(path).with_context(unreadable)?);
        let (mut batch, mut number) = (Vec::new(), 0);
        // Waits for one line, then takes all that came with it.
        while reader.read_until(b'\n', &mut batch).with_context(unreadable)? > 0 {
            let whole = memchr::memrchr(b'\n', reader.buffer()).map_or(0, |last| last + 1);
            batch.extend_from_slice(&reader.buffer()[..whole]);
            reader.consume(whole);
            for answer in answer_all(&batch) {
                number += 1;
                let answer = answer.map_err(|error| {
                    let (name, place) = (super::name(path), format!(" at line 1 column {}", error.column()));
                    let cause = error.to_string().replace(&place, "");
                    // Serde quotes a line that is only a string, and that text is a stranger's.
                    let cause = if cause.starts_with("invalid type: string") { "not an object" } else { &cause };
                    anyhow!("{name}, line {number}: {cause}; each line must be like {{\"text\": \"...\"}}")
                });
                if let Some(answer) = answer? {
                    worst = worst.max(answer.verdict);
                    serde_json::to_writer(&mut out, &answer).map_err(io::Error::from)?;
                    out.write_all(b"\n")?;
                }
            }
            out.flush()?;
            batch.clear();
        }
    }
    Ok(worst)
}

fn answer_all(batch: &[u8]) -> Vec<serde_json::Result<Option<Answer>>> {
    let batch = batch.strip_suffix(b"\n").unwrap_or(batch);
    let mut start = 0;
    let ends = memchr::memchr_iter(b'\n', batch).chain([batch.len()]);
    let lines: Vec<&[u8]> =
        ends.map(|end| &batch[std::mem::replace(&mut start, end + 1)..end]).collect();
    if lines.len() < PARALLEL_FROM {
        lines.into_iter().map(answer).collect()
    } else {
        lines.into_par_iter().map(answer).collect()
    }
}

/// Nothing, for a blank line.
fn answer(line: &[u8]) -> serde_json::Result<Option<Answer>> {
    if line.trim_ascii().is_empty() {
        return Ok(None);
    }
    let Record { text, id, surface } = serde_json::from_slice(line)?;
    let surface =
        if surface == "tool_description" { Surface::ToolDescription } else { Surface::Content };
    let report = guardrails_scan::scan(&text, surface);
    Ok(Some(Answer {
        id,
        verdict: report.verdict,
        score: report.score,
        categories: report.categories,
    }))
}

/// Takes a string even with half a surrogate pair in it, as text cut short in JavaScript has.
fn lossy_string<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    struct Lossy;

    impl de::Visitor<'_> for Lossy {
        type Value = String;

        fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
            f.write_str("\"text\" to be a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
            Ok(simdutf8::basic::from_utf8(bytes)
                .map_or_else(|_| String::from_utf8_lossy(bytes).into_owned(), str::to_owned))
        }
    }

    deserializer.deserialize_bytes(Lossy)
}
