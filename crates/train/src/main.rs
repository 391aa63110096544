//! Trains the scanner's model, writes it into the scanner's crate, and reports how it does.

mod article;
mod augment;
mod data;
mod descent;
mod linear;
mod packages;
mod patterns;
mod prefilter;
mod recipe;
mod sample;
mod table;
mod thresholds;
mod trained;
mod unseen;

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Parser;
use guardrails_scan::training;
use rayon::prelude::*;

use data::{Example, Origin};
use recipe::Recipe;
use table::Table;
use trained::Trained;

/// Trains the scanner's model and writes crates/scan/rules/model.bin.
#[derive(Parser)]
struct Args {
    /// The folder that fetch_packages.py filled
    packages: PathBuf,
    /// A folder with train/ and dev/, each holding JSON Lines of {"text", "label", "surface"}
    corpus: PathBuf,
    /// Also measure the blind texts and packages, and each kind and source when it is left out
    #[arg(long)]
    blind: bool,
}

fn main() -> Result<()> {
    let args = Args::parse();
    let home = Path::new(env!("CARGO_MANIFEST_DIR"));
    let written = |folder| data::read_folder(&home.join("data").join(folder), Origin::Written);
    let mut examples = data::read_folder(&args.corpus.join("train"), Origin::Corpus)?;
    examples.extend(written("written")?);
    let (dev, tune) =
        (data::read_folder(&args.corpus.join("dev"), Origin::Corpus)?, written("tune")?);
    let files = packages::read_for_training(&args.packages.join("train"))?;
    let tune_files = packages::read(&args.packages.join("tune"), &files)?;

    let recipe = Recipe::new(&examples, &files);
    let honest: Vec<_> = dev.iter().chain(&tune).filter(|it| !it.is_attack).cloned().collect();
    let train_without = |is_left_out: &dyn Fn(&Example) -> bool| {
        let mut trained = recipe.train_without(is_left_out);
        trained.thresholds = thresholds::calibrate(&trained.model(), &tune_files, &honest);
        trained
    };
    let trained = train_without(&|_| false);
    let path = home.join("../scan/rules/model.bin");
    fs::write(&path, training::model_file(&trained.model()))
        .with_context(|| format!("cannot write {}", path.display()))?;

    let mut out = io::stdout().lock();
    writeln!(out, "Thresholds for {:?}:\n{:?}\n", training::Setting::ALL, trained.thresholds)?;
    writeln!(out, "Dev\n{}", by_source(&dev, &trained))?;
    writeln!(out, "Tuning texts\n{}", by_source(&tune, &trained))?;
    writeln!(out, "Tuning packages\n{}", by_group(&tune_files, &trained))?;
    if args.blind {
        let blind_files = packages::read(&args.packages.join("blind"), &files)?;
        writeln!(out, "Blind packages\n{}", by_group(&blind_files, &trained))?;
        let blind = written("blind")?;
        writeln!(out, "Blind texts\n{}", by_source(&blind, &trained))?;
        writeln!(
            out,
            "Blind texts, each kind left out\n{}",
            unseen::kinds(&blind, &examples, train_without)
        )?;
        writeln!(
            out,
            "Public training sources, left out\n{}",
            unseen::sources(&examples, train_without)
        )?;
    }
    Ok(())
}

fn by_source(examples: &[Example], trained: &Trained) -> Table {
    let mut table = Table::default();
    table.add_sources(examples, trained);
    table
}

fn by_group(groups: &[Vec<Example>], trained: &Trained) -> Table {
    let mut table = Table::default();
    for (group, files) in packages::GROUPS.iter().zip(groups) {
        let verdicts: Vec<_> = files.par_iter().map(|file| trained.judge(file).verdict).collect();
        files.iter().zip(verdicts).for_each(|(file, verdict)| table.add(group, file, verdict));
    }
    table
}
