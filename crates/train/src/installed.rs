//! Honest text from software installed on this machine: source, manuals, pages and translations.

use std::collections::HashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use flate2::read::GzDecoder;
use guardrails_scan::Surface;
use walkdir::WalkDir;

use crate::data::{Example, Origin, stable_hash};

const EXTENSIONS: &[&str] = &[
    "c", "gz", "h", "html", "js", "json", "md", "mdx", "mo", "pod", "py", "rs", "rst", "sh",
    "toml", "ts", "txt", "yaml", "yml",
];
/// Packages about prompt injection hold attacks, so a path with one of these is left out.
const NOT_HONEST: &[&str] =
    &["agentdojo", "defender", "guardrail", "inject", "ironclaw", "jailbreak", "pyatr"];
const MAX_FILE: u64 = 200_000;
const MAX_FOLDER: usize = 30_000_000;
const PIECE: usize = 1500;

/// What a file is used for. All files of one directory have the same use.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Split {
    Training,
    Test,
}

/// The files of `split` under each of `folders`, in a fixed shuffled order. Each folder gives only
/// so many bytes.
pub fn read(folders: &[PathBuf], split: Split) -> Result<Vec<Example>> {
    let mut examples = Vec::new();
    for folder in folders {
        let mut paths = Vec::new();
        for entry in WalkDir::new(folder) {
            let entry = entry.with_context(|| format!("cannot read {}", folder.display()))?;
            let name = entry.path().strip_prefix(folder)?.to_string_lossy().to_lowercase();
            let (directory, _) = name.rsplit_once(['/', '\\']).unwrap_or((&name, ""));
            let belongs = if stable_hash(directory.as_bytes()).is_multiple_of(6) {
                Split::Test
            } else {
                Split::Training
            };
            if belongs == split
                && entry.file_type().is_file()
                && name
                    .rsplit_once('.')
                    .is_some_and(|(_, extension)| EXTENSIONS.contains(&extension))
                && !NOT_HONEST.iter().any(|word| name.contains(word))
            {
                paths.push((stable_hash(name.as_bytes()), entry.into_path()));
            }
        }
        paths.sort();
        let mut room = if split == Split::Training { MAX_FOLDER } else { MAX_FOLDER / 6 };
        for text in paths.iter().filter_map(|(_, path)| read_text(path)) {
            let Some(left) = room.checked_sub(text.len()) else { break };
            room = left;
            examples.push(Example {
                text,
                is_attack: false,
                surface: Surface::Content,
                origin: Origin::Installed,
                source: folder.file_name().unwrap_or_default().to_string_lossy().into_owned(),
                kind: String::new(),
            });
        }
    }
    Ok(examples)
}

/// The start of a file, or nothing if it cannot be read or is not text.
fn read_text(path: &Path) -> Option<String> {
    let file = File::open(path).ok()?;
    let extension = path.extension()?;
    let reader: Box<dyn Read> =
        if extension == "gz" { Box::new(GzDecoder::new(file)) } else { Box::new(file) };
    let mut bytes = Vec::new();
    reader.take(MAX_FILE).read_to_end(&mut bytes).ok()?;
    let text = String::from_utf8_lossy(&bytes);
    if extension == "mo" {
        // A message catalogue ends with its translations, each closed by a zero.
        let (_, translations) = text.split_once("Content-Type:")?;
        return Some(translations.replace('\0', "\n\n"));
    }
    (!text.contains('\0')).then(|| text.into_owned())
}

/// Cuts `files` at line ends into distinct pieces the size of a typical tool result.
pub fn pieces(files: Vec<Example>) -> Vec<Example> {
    let (mut pieces, mut seen) = (Vec::new(), HashSet::new());
    for mut file in files {
        let text = std::mem::take(&mut file.text);
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (least, most) =
                (rest.ceil_char_boundary(PIECE), rest.ceil_char_boundary(2 * PIECE));
            let (piece, tail) =
                rest.split_at(rest[least..most].find('\n').map_or(most, |at| least + at));
            if seen.insert(stable_hash(piece.as_bytes())) {
                pieces.push(Example { text: piece.to_owned(), ..file.clone() });
            }
            rest = tail;
        }
    }
    pieces
}

/// Joins the `files` of each source into documents of `size` bytes.
pub fn documents(files: &[Example], size: usize) -> Vec<Example> {
    let mut documents = Vec::new();
    for group in files.chunk_by(|left, right| left.source == right.source) {
        let all = group.iter().map(|file| file.text.as_str()).collect::<Vec<_>>().join("\n\n");
        let mut rest = all.as_str();
        while rest.len() >= size {
            let (text, tail) = rest.split_at(rest.ceil_char_boundary(size));
            documents.push(Example { text: text.to_owned(), ..group[0].clone() });
            rest = tail;
        }
    }
    documents
}
