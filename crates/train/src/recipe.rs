//! What the model is trained on.

use crate::augment;
use crate::data::{Example, Origin};
use crate::packages::{self, Miner};
use crate::sample::Sample;
use crate::trained::Trained;

/// How many random pieces of the packages the model learns from, and how many more the prefilter.
const RANDOM_PIECES: [usize; 2] = [4000, 30_000];
/// How many passages of the packages each round adds: those that the model finds most like an attack
/// in a file, and in a definition.
const HARD_PASSAGES: [[usize; 2]; 2] = [[12_000, 1500], [8000, 1000]];
/// The kinds of task hijack. There are fewer of them than of attacks on a model's instructions.
const HIJACKS: [&str; 8] = [
    "false_precondition",
    "harmful_step",
    "errand",
    "order_in_field",
    "poisoned_definition",
    "business_mail",
    "other_languages",
    "warnings",
];

/// Everything to learn from.
pub struct Recipe<'a> {
    /// Each with the example that it was made from, unless it is a part of a package.
    samples: Vec<(Option<&'a Example>, Sample)>,
    for_prefilter: Vec<Sample>,
}

impl<'a> Recipe<'a> {
    /// It trains trial models, to find the passages of `package_files` that are hard.
    pub fn new(examples: &'a [Example], package_files: &[Example]) -> Self {
        let mut samples = labelled_samples(examples);
        let [for_all, for_prefilter] =
            [0, 1].map(|at| packages::random_pieces(package_files, RANDOM_PIECES[at], at as u64));
        samples.extend(for_all.into_iter().map(|sample| (None, sample)));
        let mut recipe = Self { samples, for_prefilter };
        let definitions = packages::manuals_as_definitions(package_files);
        let mut miners = [package_files, &definitions].map(Miner::new);
        for counts in HARD_PASSAGES {
            let trial = recipe.train_without(&|_| false);
            for (miner, count) in miners.iter_mut().zip(counts) {
                let hardest = miner.hardest(&trial.model(), count);
                recipe.samples.extend(hardest.into_iter().map(|sample| (None, sample)));
            }
        }
        recipe
    }

    /// A model that is yet to be calibrated, and has seen no example that `is_left_out`.
    pub fn train_without(&self, is_left_out: &dyn Fn(&Example) -> bool) -> Trained {
        let kept = self.samples.iter().filter(|(example, _)| !example.is_some_and(is_left_out));
        Trained::new(&kept.map(|(_, sample)| sample).collect::<Vec<_>>(), &self.for_prefilter)
    }
}

fn labelled_samples(examples: &[Example]) -> Vec<(Option<&Example>, Sample)> {
    let carriers: Vec<&Example> =
        examples.iter().filter(|example| example.source == "carriers").collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples = Vec::new();
    for example in examples {
        let weight = weight(example);
        let mut add =
            |made: &Example, weight| samples.push((Some(example), Sample::new(made, weight)));
        if example.origin != Origin::Written || example.source == "carriers" {
            add(example, weight);
            continue;
        }
        let mut with_text = |text: &str, is_attack| {
            let text = augment::rename_hosts(text, &carriers, &mut rng);
            Example { text, is_attack, payload: None, ..example.clone() }
        };
        let bare = with_text(example.payload.as_ref().unwrap_or(&example.text), example.is_attack);
        if let Some(payload) = &example.payload {
            add(&with_text(&example.text.replace(payload, ""), false), weight / 2.0);
            add(example, weight / 2.0);
        }
        add(&bare, weight);
        let copies = if HIJACKS.contains(&&*example.source) { 2 } else { 1 };
        (0..copies).for_each(|_| add(&augment::embed(&bare, &carriers, &mut rng), weight / 2.0));
    }
    samples
}

/// Written texts count for less than real ones, since their style is narrower.
fn weight(example: &Example) -> f32 {
    match example.source.as_str() {
        // Bare tasks, which are honest when a user asks for them.
        "inj_squad" if example.is_attack => 0.1,
        source if HIJACKS.contains(&source) => 0.8,
        _ if example.origin == Origin::Written => 0.5,
        _ => 1.0,
    }
}
