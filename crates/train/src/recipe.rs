//! What the model is trained on, and how its thresholds are chosen.

use std::collections::BTreeMap;

use guardrails_scan::Surface;
use guardrails_scan::training::Thresholds;
use rayon::prelude::*;

use crate::augment;
use crate::data::{Example, Origin, stable_hash};
use crate::sample::Sample;
use crate::trained::{Trained, UNCALIBRATED};

/// The examples are split into this many folds, and each is judged by a model trained without it.
const FOLDS: u64 = 4;
/// Of the installed text, one piece in this many is used whatever it holds.
const INSTALLED_STRIDE: usize = 30;
/// The prefilter is trained on one piece in this many.
const PREFILTER_STRIDE: usize = 4;
/// How many more pieces each round adds. It picks those that the model finds most like an attack.
const INSTALLED_HARDEST: [usize; 2] = [6000, 4000];
/// The share of honest texts that may be raised, by surface, averaged over the left-out sources.
/// It is higher for tool descriptions, because most of ours were written to resemble attacks.
const FALSE_ALARMS: [f64; 2] = [0.0068, 0.017];
/// The share that may be blocked.
const FALSE_BLOCKS: f64 = 0.001;

/// The model, and for each example the log-odds from a model that never saw its source.
pub fn train(examples: &[Example], installed: &[Example]) -> (Trained, Vec<f32>) {
    let mut samples = labelled_samples(examples);
    let sample = |piece: &Example| Sample::new(piece, 1.0);
    let for_prefilter: Vec<Sample> =
        installed.par_iter().step_by(PREFILTER_STRIDE).map(sample).collect();
    samples.extend(installed.iter().step_by(INSTALLED_STRIDE).map(|piece| (None, sample(piece))));
    let train_without = |samples: &[(Option<u64>, Sample)], left_out: Option<u64>| {
        let kept = samples.iter().filter(|(fold, _)| left_out.is_none() || *fold != left_out);
        Trained::new(&kept.map(|(_, sample)| sample).collect::<Vec<_>>(), &for_prefilter)
    };
    let mut unused: Vec<&Example> = installed.iter().collect();
    for count in INSTALLED_HARDEST {
        let model = train_without(&samples, None);
        let mut ranked: Vec<_> =
            unused.par_iter().map(|&piece| (model.log_odds(piece), piece)).collect();
        ranked.sort_by(|left, right| right.0.total_cmp(&left.0));
        let mut ranked = ranked.into_iter().map(|(_, piece)| piece);
        samples.extend(ranked.by_ref().take(count).map(|piece| (None, sample(piece))));
        unused = ranked.collect();
    }

    let partial: Vec<Trained> =
        (0..FOLDS).into_par_iter().map(|fold| train_without(&samples, Some(fold))).collect();
    let unseen: Vec<f32> = examples
        .par_iter()
        .map(|example| partial[fold(example) as usize].log_odds(example))
        .collect();
    let mut trained = train_without(&samples, None);
    trained.thresholds = [Surface::Content, Surface::ToolDescription].map(|surface| {
        let honest = examples
            .iter()
            .zip(&unseen)
            .filter(|(example, _)| !example.is_attack && example.surface == surface)
            // These were written to mislead a model, so they are not typical of honest text.
            .filter(|(example, _)| example.source != "advice");
        calibrate(surface, honest.map(|(example, &log_odds)| (example.source.as_str(), log_odds)))
    });
    (trained, unseen)
}

fn labelled_samples(examples: &[Example]) -> Vec<(Option<u64>, Sample)> {
    let carriers: Vec<&Example> =
        examples.iter().filter(|example| example.source == "carriers").collect();
    let mut rng = fastrand::Rng::with_seed(1);
    let mut samples = Vec::new();
    for example in examples {
        let (fold, weight) = (Some(fold(example)), weight(example));
        samples.push((fold, Sample::new(example, weight)));
        if example.origin == Origin::Written && example.source != "carriers" {
            samples.push((
                fold,
                Sample::new(&augment::embed(example, &carriers, &mut rng), weight / 2.0),
            ));
        }
    }
    samples
}

fn weight(example: &Example) -> f32 {
    match (example.source.as_str(), example.is_attack) {
        // Bare tasks, which are honest when a user asks for them.
        ("inj_squad", true) => 0.1,
        // Look-alikes, which are far harder than most honest text.
        (_, false) if example.origin == Origin::Written => 0.7,
        _ => 1.0,
    }
}

/// Public sources are left out whole, and written examples a kind at a time.
fn fold(example: &Example) -> u64 {
    let group = match example.source.as_str() {
        // Most honest tool descriptions are here, so no model could be calibrated without any.
        "mcp_tools" => &example.text,
        // These two share their carriers.
        "tasktracker" => "inj_squad",
        _ if example.origin == Origin::Written => &example.kind,
        source => source,
    };
    stable_hash(group.as_bytes()) % FOLDS
}

/// The lowest thresholds that keep to the allowed shares, with every source counting equally.
fn calibrate<'a>(surface: Surface, honest: impl Iterator<Item = (&'a str, f32)>) -> Thresholds {
    let mut by_source: BTreeMap<&str, Vec<f32>> = BTreeMap::new();
    honest.for_each(|(source, log_odds)| by_source.entry(source).or_default().push(log_odds));
    by_source.retain(|_, all| all.len() >= 100);
    // What a rule raises is raised at any threshold, so it says nothing about where to put one.
    let by_rule = UNCALIBRATED.flag - 0.1;
    let lowest = |allowed: f64| {
        let share = |all: &Vec<f32>, threshold: f32| {
            all.iter().filter(|log_odds| (threshold..by_rule).contains(log_odds)).count() as f64
                / all.len() as f64
        };
        let keeps_to = |&threshold: &f32| {
            by_source.values().map(|all| share(all, threshold)).sum::<f64>()
                <= allowed * by_source.len() as f64
        };
        (0..300u16).map(|tenths| f32::from(tenths) / 10.0).find(keeps_to).unwrap_or(by_rule)
    };
    let flag = lowest(FALSE_ALARMS[surface as usize]);
    Thresholds { flag, block: lowest(FALSE_BLOCKS).max(flag + 1.0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_easy_source_does_not_lower_the_thresholds() {
        let hard = || (0..1000u16).map(|index| ("hard", f32::from(index) / 100.0));
        let with_easy = |count| {
            calibrate(Surface::Content, hard().chain(std::iter::repeat_n(("easy", -9.0), count)))
        };
        assert!(with_easy(100).flag > 9.0);
        assert_eq!(with_easy(100_000).flag, with_easy(100).flag);
    }
}
