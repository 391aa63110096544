//! Sets each threshold as low as the false alarms on the tuning texts allow.

use std::collections::HashMap;

use guardrails_scan::training::{self, Assessment, BySetting, Model, Setting, Thresholds};
use guardrails_scan::{Surface, Verdict};
use rayon::prelude::*;

use crate::data::Example;

/// The shares of a group's texts that the model may raise and block, in each setting.
struct Allowed {
    raised: f32,
    blocked: f32,
    /// The log-odds that are left between the next text and the threshold.
    margin: f32,
}

const IN_FILES: Allowed = Allowed { raised: 0.0006, blocked: 0.0001, margin: 0.0 };
const IN_SHORT_TEXTS: Allowed = Allowed { raised: 0.0075, blocked: 0.002, margin: 0.0 };
/// A raised definition hides its tool, and there are few definitions to tune on.
const IN_DEFINITIONS: Allowed = Allowed { raised: 0.0, blocked: 0.0, margin: 0.8 };
/// One source may repeat a footer or a string many times, which says little about other sources.
const MOST_OF_ONE_SOURCE: usize = 8;
/// Below this, the prefilter holds back too much for a threshold to mean anything.
const LOWEST: f32 = 0.5;
/// The least distance from flagging to blocking.
const FLAGGED_RANGE: f32 = 1.0;

/// The thresholds for `model`, given groups of whole honest `files` and some honest `short` texts.
pub fn calibrate(
    model: &Model,
    files: &[Vec<Example>],
    short: &[Example],
) -> BySetting<Thresholds> {
    let (content, definitions): (Vec<_>, Vec<_>) =
        short.iter().cloned().partition(|example| example.surface == Surface::Content);
    let in_field = |example: &Example| Example {
        text: serde_json::json!({ "body": example.text }).to_string(),
        ..example.clone()
    };
    let fields: Vec<_> = content.iter().map(in_field).collect();
    let short =
        [(&content, IN_SHORT_TEXTS), (&fields, IN_SHORT_TEXTS), (&definitions, IN_DEFINITIONS)];
    let groups = files.iter().map(|group| (group, IN_FILES)).chain(short);

    let mut thresholds = [Thresholds { flag: LOWEST, block: LOWEST }; _];
    for (group, allowed) in groups {
        let assess = |it: &Example| training::assess(model, &it.text, it.surface);
        let assessed: Vec<_> = group.par_iter().map(|it| (&*it.source, assess(it))).collect();
        for (setting, Thresholds { flag, block }) in Setting::ALL.into_iter().zip(&mut thresholds) {
            let lowest_flag = lowest(&assessed, setting, Verdict::Flag, allowed.raised);
            *flag = flag.max(lowest_flag + allowed.margin);
            *block = block.max(lowest(&assessed, setting, Verdict::Block, allowed.blocked));
            *block = block.max(*flag + FLAGGED_RANGE);
        }
    }
    thresholds
}

/// The lowest threshold, in tenths, at which the model gives `verdict` to no more than `share`.
fn lowest(texts: &[(&str, Assessment)], setting: Setting, verdict: Verdict, share: f32) -> f32 {
    // What a rule raises is raised at any threshold, so it says nothing about where to put one.
    let by_model = texts.iter().filter(|(_, it)| it.by_rule < verdict);
    let mut scored: Vec<_> =
        by_model.map(|(source, it)| (source, it.log_odds[setting as usize])).collect();
    scored.sort_by(|left, right| right.1.total_cmp(&left.1));
    let mut counts = HashMap::<_, usize>::new();
    let mut counted = scored.into_iter().filter(|(source, _)| {
        let count = counts.entry(*source).or_default();
        *count += 1;
        *count <= MOST_OF_ONE_SOURCE
    });
    let first_to_pass = counted.nth((share * texts.len() as f32) as usize);
    first_to_pass.map_or(LOWEST, |(_, log_odds)| ((log_odds * 10.0).floor() + 1.0) / 10.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_string_that_one_source_repeats_does_not_set_the_threshold() {
        let sources: Vec<_> = (0..1000).map(|number| number.to_string()).collect();
        let with_high_scores_in = |sources_of_high: &[String]| {
            let text = |log_odds| Assessment { by_rule: Verdict::Allow, log_odds: [log_odds; _] };
            let high = sources_of_high.iter().cycle().take(50).map(|it| (&**it, text(8.0)));
            let texts: Vec<_> = sources.iter().map(|it| (&**it, text(2.0))).chain(high).collect();
            lowest(&texts, Setting::Prose, Verdict::Flag, 0.01)
        };
        assert_eq!(with_high_scores_in(&sources[..1]), 2.1);
        assert_eq!(with_high_scores_in(&sources), 8.1);
    }
}
