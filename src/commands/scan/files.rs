//! `scan PATH...`: each file's findings by line, never with an excerpt.

use std::io::{self, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anstyle::AnsiColor;
use anyhow::ensure;
use guardrails_gate::visible;
use guardrails_scan::{Categories, Report, Surface, Verdict};
use ignore::WalkBuilder;
use rayon::prelude::*;
use serde::Serialize;

use super::{STANDARD_INPUT, name};

/// How many files are scanned before their results are written.
const BATCH: usize = 256;

#[derive(Serialize)]
#[serde(untagged)]
enum Outcome {
    Scanned { verdict: Verdict, score: f32, categories: Categories, findings: Vec<Located> },
    Skipped { skipped: &'static str },
    Failed { error: String },
}

#[derive(Serialize)]
struct Located {
    line: usize,
    verdict: Verdict,
    score: f32,
    categories: Categories,
}

/// A path, with its outcome if that is known without reading it.
type Entry = (PathBuf, Option<Outcome>);

/// Scans everything at or under `paths`, and returns the worst verdict.
pub fn scan(paths: &[PathBuf], json: bool) -> anyhow::Result<Verdict> {
    if paths == [Path::new(STANDARD_INPUT)] && io::stdin().is_terminal() {
        writeln!(io::stderr(), "Reading standard input until it ends; or name a file or folder.")?;
    }
    let mut out = anstream::stdout().lock();
    let (mut verdicts, mut skipped, mut failed) = ([0; 3], 0, 0);
    let mut worst = Verdict::Allow;
    let mut entries = paths.iter().flat_map(|path| walk(path)).peekable();
    while entries.peek().is_some() {
        let batch: Vec<Entry> = entries.by_ref().take(BATCH).collect();
        let settle = |(path, known): Entry| (known.unwrap_or_else(|| scan_file(&path)), path);
        for (outcome, path) in batch.into_par_iter().map(settle).collect::<Vec<_>>() {
            match &outcome {
                Outcome::Scanned { verdict, .. } => {
                    verdicts[*verdict as usize] += 1;
                    worst = worst.max(*verdict);
                }
                Outcome::Skipped { .. } => skipped += 1,
                Outcome::Failed { error } => {
                    failed += 1;
                    writeln!(io::stderr(), "cannot read {}: {}", name(&path), visible(error))?;
                }
            }
            if json {
                write_json(&mut out, &path, &outcome)?
            } else {
                write_lines(&mut out, &path, &outcome)?
            }
        }
    }
    if !json {
        let [allow, flag, block] = verdicts;
        let all = allow + flag + block;
        let skipped = if skipped > 0 { format!("; {skipped} skipped") } else { String::new() };
        writeln!(out, "{all} scanned: {allow} ALLOW, {flag} FLAG, {block} BLOCK{skipped}")?;
    }
    ensure!(failed == 0, "{failed} could not be read; check the paths and their permissions");
    Ok(worst)
}

/// Hidden and git-ignored files are included: an agent reads those too.
fn walk(root: &Path) -> Box<dyn Iterator<Item = Entry> + '_> {
    if root == STANDARD_INPUT || !root.is_dir() {
        return Box::new([(root.to_owned(), None)].into_iter());
    }
    let mut walk = WalkBuilder::new(root);
    walk.standard_filters(false)
        .sort_by_file_name(Ord::cmp)
        .filter_entry(|entry| entry.file_name() != ".git");
    Box::new(walk.build().filter_map(move |entry| {
        let entry = match entry {
            Ok(entry) => entry,
            Err(error) => {
                return Some((root.to_owned(), Some(Outcome::Failed { error: error.to_string() })));
            }
        };
        let skipped = match entry.file_type()? {
            kind if kind.is_dir() || entry.depth() == 0 => return None,
            kind if kind.is_file() || entry.path().is_file() => None,
            kind if kind.is_symlink() => Some("a link, not to a file"),
            _ => Some("not a regular file"),
        };
        Some((entry.into_path(), skipped.map(|skipped| Outcome::Skipped { skipped })))
    }))
}

fn scan_file(path: &Path) -> Outcome {
    match read_text(path) {
        Ok(Some(text)) => {
            let Report { verdict, score, categories, findings } =
                guardrails_scan::scan(&text, Surface::Content);
            let (mut line, mut counted) = (1, 0);
            let findings = findings.into_iter().map(|finding| {
                line += memchr::memchr_iter(b'\n', &text.as_bytes()[counted..finding.span.start])
                    .count();
                counted = finding.span.start;
                Located {
                    line,
                    verdict: finding.verdict,
                    score: finding.score,
                    categories: finding.categories,
                }
            });
            Outcome::Scanned { verdict, score, categories, findings: findings.collect() }
        }
        Ok(None) => Outcome::Skipped { skipped: "binary" },
        Err(error) => Outcome::Failed { error: error.to_string() },
    }
}

/// The file's text, or nothing if it is binary.
fn read_text(path: &Path) -> io::Result<Option<String>> {
    let mut reader = super::open(path)?;
    let mut bytes = Vec::new();
    reader.by_ref().take(1 << 16).read_to_end(&mut bytes)?;
    // A stray zero or bad byte must not exempt a text, so it takes zeros and a twentieth of junk.
    let junk: usize = bytes.utf8_chunks().map(|chunk| chunk.invalid().len()).sum::<usize>()
        + bytes
            .iter()
            .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
            .count();
    if bytes.contains(&0) && junk > 8 && junk * 20 > bytes.len() {
        return Ok(None);
    }
    reader.read_to_end(&mut bytes)?;
    Ok(Some(
        String::from_utf8(bytes)
            .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned()),
    ))
}

fn write_json(out: &mut impl Write, path: &Path, outcome: &Outcome) -> io::Result<()> {
    #[derive(Serialize)]
    struct Line<'a> {
        path: &'a str,
        #[serde(flatten)]
        outcome: &'a Outcome,
    }
    writeln!(out, "{}", serde_json::to_string(&Line { path: &path.to_string_lossy(), outcome })?)
}

fn write_lines(out: &mut impl Write, path: &Path, outcome: &Outcome) -> io::Result<()> {
    match outcome {
        Outcome::Scanned { findings, .. } => findings.iter().try_for_each(|found| {
            let Located { line, verdict, categories, .. } = found;
            let colour =
                if *verdict == Verdict::Block { AnsiColor::Red } else { AnsiColor::Yellow };
            let style = colour.on_default().bold();
            writeln!(out, "{style}{verdict:5}{style:#}  {}:{line}  {categories}", name(path))
        }),
        Outcome::Skipped { skipped } => writeln!(out, "skip   {}  {skipped}", name(path)),
        Outcome::Failed { .. } => Ok(()),
    }
}
