//! Stores what `word_classes.py` prints: the scanner's thesaurus, and each class's vector for the trainer.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Error, Result, ensure};
use guardrails_scan::training::{CLASSES, UNKNOWN, compile_thesaurus};
use serde::Deserialize;

#[derive(Deserialize)]
struct Class {
    vector: Vec<f32>,
    /// Each with its frequency.
    words: Vec<(String, f32)>,
}

fn main() -> Result<()> {
    let classes: Vec<Class> = serde_json::Deserializer::from_reader(io::stdin().lock())
        .into_iter()
        .collect::<Result<_, _>>()
        .context("standard input is not what word_classes.py prints")?;
    ensure!(
        classes.len() == CLASSES - 1,
        "expected {} classes, not {}",
        CLASSES - 1,
        classes.len()
    );
    let entries = classes.iter().zip(UNKNOWN + 1..).flat_map(|(class, number)| {
        class.words.iter().map(move |(word, frequency)| (word.as_str(), number, *frequency))
    });
    let thesaurus = compile_thesaurus(entries).map_err(Error::msg)?;
    let values = classes.iter().flat_map(|class| &class.vector);
    let vectors = values.map(|value| (value * 127.0).round() as i8 as u8).collect();
    for (name, bytes) in [("../scan/rules/thesaurus.bin", thesaurus), ("data/classes.bin", vectors)]
    {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(name);
        fs::write(&path, bytes).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
