//! Labelled texts, read from folders of JSON Lines.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use guardrails_scan::Surface;
use rayon::prelude::*;
use serde::Deserialize;

/// Where an example comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A public data set.
    Corpus,
    /// Written and labelled by a model. Its honest texts are chosen to look like attacks.
    Written,
    /// A whole file of a published package.
    Package,
}

/// A labelled text.
#[derive(Clone)]
pub struct Example {
    pub text: String,
    pub is_attack: bool,
    /// The part of the text that is the attack, if that is known and the rest is honest.
    pub payload: Option<String>,
    pub surface: Surface,
    /// For a definition whose listing is known: the names of its parameters and its server's tools.
    pub names: Option<Vec<String>>,
    pub origin: Origin,
    /// The name of its file: a data set, a kind of written example or a package.
    pub source: String,
    /// In a package, the file's path.
    pub id: String,
}

#[derive(Deserialize)]
struct Line {
    text: String,
    label: u8,
    payload: Option<String>,
    names: Option<Vec<String>>,
    #[serde(default)]
    id: String,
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
    let files: Result<Vec<_>> = paths.par_iter().map(|path| read_file(path, origin)).collect();
    Ok(files?.into_iter().flatten().collect())
}

fn read_file(path: &Path, origin: Origin) -> Result<Vec<Example>> {
    let source = path.file_stem().unwrap_or_default().to_string_lossy();
    let contents =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    let lines = (1..).zip(contents.lines()).filter(|(_, line)| !line.trim().is_empty());
    let example = |(number, line): (usize, &str)| {
        let line: Line = serde_json::from_str(line.trim_start_matches('\u{feff}'))
            .with_context(|| format!("{}, line {number}", path.display()))?;
        let is_definition = line.surface == "tool_description";
        Ok(Example {
            text: line.text,
            is_attack: line.label == 1,
            payload: line.payload,
            names: line.names,
            surface: if is_definition { Surface::ToolDescription } else { Surface::Content },
            origin: if source == "model_written" { Origin::Written } else { origin },
            source: source.to_string(),
            id: line.id,
        })
    };
    lines.map(example).collect()
}

/// A hash that is the same on every machine and in every release (FNV-1a).
pub fn stable_hash(bytes: impl IntoIterator<Item = u8>) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    bytes.into_iter().fold(0xcbf2_9ce4_8422_2325, step) >> 16
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeSet, HashMap};

    use super::*;

    #[test]
    fn no_two_texts_of_the_data_have_the_same_words() {
        let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("data");
        let mut first_seen = HashMap::new();
        for folder in ["blind", "tune", "written"] {
            for Example { text, is_attack, .. } in
                read_folder(&data.join(folder), Origin::Written).unwrap()
            {
                let lower = text.to_lowercase();
                let words: BTreeSet<_> = lower.split(|c: char| !c.is_alphabetic()).collect();
                let key = (Vec::from_iter(words).join(" "), is_attack);
                assert_eq!(first_seen.insert(key, folder), None, "{folder} repeats {text:?}");
            }
        }
    }
}
