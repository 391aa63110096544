//! Learns which classes of words mark an article, by comparing how often each occurs.

use guardrails_scan::training::{ARTICLE_UNIT, CLASSES, FIRST_CLASS};

use crate::sample::Sample;

/// What a class's log-ratio is worth in a passage's log-odds.
const SCALE: f32 = 0.2;
/// Taken from each log-ratio, so that words which are at home everywhere add up to nothing.
const HANDICAP: f32 = 0.35;
/// The furthest that one word's log-ratio counts.
const LIMIT: f32 = 3.0;

/// The weight of each class, in steps.
pub fn train(samples: &[&Sample]) -> [f32; CLASSES] {
    let [articles, others] = [true, false].map(|is_article| {
        let of_kind = samples.iter().filter(|it| !it.is_attack && it.is_article == is_article);
        let features = of_kind.flat_map(|it| &it.segments).flat_map(|segment| &segment.features);
        let mut counts = [0f32; CLASSES];
        for class in features.filter_map(|feature| feature.checked_sub(FIRST_CLASS)) {
            counts[usize::from(class)] += 1.0;
        }
        let total = counts.iter().sum::<f32>().max(1.0);
        counts.map(|count| count / total + 1e-5)
    });
    std::array::from_fn(|class| {
        let log_ratio = (articles[class] / others[class]).ln().clamp(-LIMIT, LIMIT);
        (log_ratio - HANDICAP) * SCALE / ARTICLE_UNIT
    })
}
