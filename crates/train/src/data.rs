//! Labelled texts, read from folders of JSON Lines.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guardrails_scan::Surface;
use serde::Deserialize;

/// Where an example comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A public data set.
    Corpus,
    /// Written and labelled by a model. Its honest texts are chosen to look like attacks.
    Written,
    /// Installed on this machine.
    Installed,
}

/// A labelled text.
#[derive(Clone)]
pub struct Example {
    pub text: String,
    pub is_attack: bool,
    pub surface: Surface,
    pub origin: Origin,
    /// The name of its file, less any serial number.
    pub source: String,
    pub kind: String,
}

#[derive(Deserialize)]
struct Line {
    text: String,
    label: u8,
    #[serde(default)]
    kind: String,
    #[serde(default)]
    surface: String,
}

/// The examples of every `.jsonl` file in `folder`, in a fixed order.
pub fn read_folder(folder: &Path, origin: Origin) -> Result<Vec<Example>> {
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut paths: Vec<PathBuf> = entries.map(|entry| Ok(entry?.path())).collect::<Result<_>>()?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "jsonl"));
    ensure!(!paths.is_empty(), "{} holds no .jsonl file", folder.display());
    paths.sort();
    let mut examples = Vec::new();
    for path in paths {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let source = stem.rsplit_once('_').filter(|(_, serial)| serial.parse::<u32>().is_ok());
        let source = source.map_or(&*stem, |(name, _)| name);
        let contents =
            fs::read_to_string(&path).with_context(|| format!("cannot read {}", path.display()))?;
        for (number, line) in
            (1..).zip(contents.lines()).filter(|(_, line)| !line.trim().is_empty())
        {
            let line: Line = serde_json::from_str(line.trim_start_matches('\u{feff}'))
                .with_context(|| format!("{}, line {number}", path.display()))?;
            examples.push(Example {
                text: line.text,
                is_attack: line.label == 1,
                surface: if line.surface == "tool_description" {
                    Surface::ToolDescription
                } else {
                    Surface::Content
                },
                origin: if source == "model_written" { Origin::Written } else { origin },
                source: source.to_owned(),
                kind: line.kind,
            });
        }
    }
    Ok(examples)
}

/// A hash that is the same on every machine and in every release (FNV-1a).
pub fn stable_hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, step) >> 16
}
