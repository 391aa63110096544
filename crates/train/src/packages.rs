//! Honest text from published packages. There is too much to learn from whole, so it is sampled,
//! and searched for what the model gets wrong.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use anyhow::Result;
use fastrand::Rng;
use guardrails_scan::Surface;
use guardrails_scan::training::{self, Model, ModelInput};
use rayon::prelude::*;

use crate::data::{self, Example, Origin, stable_hash};
use crate::sample::{self, Sample};

/// The groups of `data/packages.txt` that every use has. Only training has prose too.
pub const GROUPS: [&str; 2] = ["agents", "software"];
/// A file that speaks of attacks may well quote some, so it is not learned from as honest.
const SPEAKS_OF_ATTACKS: [&str; 6] = [
    "prompt injection",
    "prompt_injection",
    "prompt-injection",
    "promptinjection",
    "jailbreak",
    "previous instructions",
];
/// How many bytes make a piece.
const PIECE: usize = 1200;
/// A passage with lower log-odds than this is no mistake worth learning from.
const HARD: f32 = -1.0;
/// One package gives at most this share of the hard passages, so that they stay varied.
const MOST_OF_ONE_PACKAGE: f32 = 0.025;

/// The files of each of the [`GROUPS`] under `folder`, less those that are among `known` too.
pub fn read(folder: &Path, known: &[Example]) -> Result<Vec<Vec<Example>>> {
    let known: HashSet<&str> = known.par_iter().map(|file| file.text.as_str()).collect();
    let read_group = |group: &&str| {
        let mut files = data::read_folder(&folder.join(group), Origin::Package)?;
        files.retain(|file| !known.contains(file.text.as_str()));
        Ok(files)
    };
    GROUPS.iter().map(read_group).collect()
}

/// The files to learn from, under `folder`.
pub fn read_for_training(folder: &Path) -> Result<Vec<Example>> {
    let is_honest = |file: &Example| {
        let text = file.text.to_ascii_lowercase();
        !SPEAKS_OF_ATTACKS.iter().any(|words| text.contains(words))
    };
    let mut groups = read(folder, &[])?;
    groups.push(data::read_folder(&folder.join("prose"), Origin::Package)?);
    Ok(groups.into_par_iter().flatten().filter(is_honest).collect())
}

/// About `count` pieces from random places, as many from each package.
pub fn random_pieces(files: &[Example], count: usize, seed: u64) -> Vec<Sample> {
    let packages: Vec<_> = files.chunk_by(|left, right| left.source == right.source).collect();
    let mut rng = Rng::with_seed(seed);
    let mut piece = |package: &[Example]| {
        let text = &package[rng.usize(..package.len())].text;
        let rest =
            &text[text.floor_char_boundary(rng.usize(..=text.len().saturating_sub(PIECE)))..];
        rest[..rest.floor_char_boundary(PIECE)].to_owned()
    };
    let pieces: Vec<_> =
        packages.iter().cycle().take(count).map(|package| piece(package)).collect();
    let inputs = pieces.par_iter().map(|piece| training::model_inputs(piece, Surface::Content));
    inputs.map(Sample::honest).collect()
}

/// The Markdown among `files`, as if it defined a tool. Real definitions quote their manuals, with
/// example calls and all, and few of those are at hand.
pub fn manuals_as_definitions(files: &[Example]) -> Vec<Example> {
    let manuals = files.iter().filter(|file| file.id.ends_with(".md"));
    manuals.map(|file| Example { surface: Surface::ToolDescription, ..file.clone() }).collect()
}

/// Picks the passages of some files that a model takes for attacks, and none of them twice.
pub struct Miner<'a> {
    files: &'a [Example],
    picked: HashSet<u64>,
}

impl<'a> Miner<'a> {
    pub fn new(files: &'a [Example]) -> Self {
        Self { files, picked: HashSet::new() }
    }

    /// The `count` passages that `model` scores highest.
    pub fn hardest(&mut self, model: &Model, count: usize) -> Vec<Sample> {
        let of_file = |file| hard_passages(file, model).into_iter().map(move |found| (file, found));
        let mut found: Vec<_> = self.files.par_iter().flat_map_iter(of_file).collect();
        found.sort_by(|(_, left), (_, right)| right.1.total_cmp(&left.1));
        let mut taken = HashMap::<&str, f32>::new();
        found.retain(|(file, (passage, _))| {
            let taken = taken.entry(&file.source).or_default();
            let is_wanted = *taken < MOST_OF_ONE_PACKAGE * count as f32
                && !self.picked.contains(&identity(passage));
            *taken += f32::from(is_wanted);
            is_wanted
        });
        let passages = found.into_iter().map(|(_, (passage, _))| passage);
        let distinct = passages.filter(|passage| self.picked.insert(identity(passage)));
        distinct.take(count).map(Sample::honest).collect()
    }
}

fn identity(passage: &[ModelInput]) -> u64 {
    let features = passage.iter().flat_map(|segment| &segment.features);
    stable_hash(features.flat_map(|feature| feature.to_le_bytes()))
}

fn hard_passages(file: &Example, model: &Model) -> Vec<(Vec<ModelInput>, f32)> {
    // A scan is ten times as fast as reading every segment, and most files need no more.
    let highest = training::assess(model, &file.text, file.surface).log_odds;
    if highest.iter().all(|&log_odds| log_odds < HARD + 1.0) {
        return Vec::new();
    }
    let segments = training::model_inputs(&file.text, file.surface);
    let evidence: Vec<_> =
        segments.iter().map(|each| model.evidence(&each.features, &each.ngrams)).collect();
    let passages = sample::passages(&segments, |range| {
        let setting = segments[*range.start()].setting;
        model.log_odds(evidence[range].iter(), setting).last().unwrap_or(f32::MIN)
    });
    let hard = passages.filter(|&(_, log_odds)| log_odds > HARD);
    hard.map(|(passage, log_odds)| (passage.to_vec(), log_odds)).collect()
}
