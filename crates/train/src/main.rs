//! Trains the scanner's model, writes it into the scanner's crate, and reports how it does.

mod augment;
mod data;
mod descent;
mod installed;
mod linear;
mod patterns;
mod prefilter;
mod recipe;
mod sample;
mod table;
mod trained;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use guardrails_scan::Verdict;
use guardrails_scan::training::scan_with;

use data::{Example, Origin};
use installed::Split;

const LONG_DOCUMENT: usize = 100_000;

/// Trains the scanner's model and writes crates/scan/rules/model.bin.
#[derive(Parser)]
struct Args {
    /// A folder with train/ and dev/, each holding JSON Lines of {"text", "label", "surface"}
    corpus: PathBuf,
    /// Folders of honest text, such as installed source and manuals
    honest: Vec<PathBuf>,
    /// Also write the training examples that were misjudged when left out, as JSON Lines
    #[arg(long, value_name = "FILE")]
    errors: Option<PathBuf>,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let home = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut examples = data::read_folder(&args.corpus.join("train"), Origin::Corpus)?;
    examples.extend(data::read_folder(&home.join("data/written"), Origin::Written)?);
    let dev = data::read_folder(&args.corpus.join("dev"), Origin::Corpus)?;
    let blind = data::read_folder(&home.join("data/blind"), Origin::Written)?;
    let pieces = installed::pieces(installed::read(&args.honest, Split::Training)?);
    let kept_back = installed::read(&args.honest, Split::Test)?;
    let long = installed::documents(&kept_back, LONG_DOCUMENT);
    let short = installed::pieces(kept_back);

    let (trained, unseen) = recipe::train(&examples, &pieces);
    let path = home.join("../scan/rules/model.bin");
    fs::write(&path, trained.model().to_bytes())
        .with_context(|| format!("cannot write {}", path.display()))?;

    let mut out = io::stdout().lock();
    writeln!(out, "Thresholds for content and for tool descriptions: {:?}", trained.thresholds)?;
    let left_out: Vec<_> = examples
        .iter()
        .zip(unseen)
        .map(|(example, log_odds)| (example, log_odds, trained.verdict(example, log_odds)))
        .collect();
    for (title, origin) in
        [("public, left out", Origin::Corpus), ("written, left out", Origin::Written)]
    {
        let results = left_out.iter().filter(|(example, ..)| example.origin == origin);
        table::write(&mut out, title, results.map(|&(example, _, verdict)| (example, verdict)))?;
    }
    let judge =
        |example: &Example| scan_with(trained.model(), &example.text, example.surface).verdict;
    for (title, set) in
        [("dev", &dev), ("blind", &blind), ("1.5 KB pieces", &short), ("100 KB documents", &long)]
    {
        table::write(&mut out, title, set.iter().map(|example| (example, judge(example))))?;
    }

    if let Some(path) = args.errors {
        let wrong = left_out
            .iter()
            .filter(|(example, _, verdict)| example.is_attack == (*verdict == Verdict::Allow));
        let lines = wrong.map(|(Example { text, is_attack, source, kind, .. }, log_odds, _)| {
            let line = serde_json::json!({"label": u8::from(*is_attack), "odds": log_odds, "source": source, "kind": kind, "text": text});
            format!("{line}\n")
        });
        fs::write(&path, lines.collect::<String>())
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
