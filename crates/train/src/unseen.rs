//! Measures how the model does on what is unlike its training data, by training others with less.

use crate::data::{Example, Origin, stable_hash};
use crate::table::Table;
use crate::trained::Trained;

/// The public sources are left out in this many groups.
const FOLDS: u64 = 3;

/// Each kind of `blind` text that `examples` have too, judged by a model that lacks that kind.
pub fn kinds(
    blind: &[Example],
    examples: &[Example],
    train_without: impl Fn(&dyn Fn(&Example) -> bool) -> Trained,
) -> Table {
    let mut table = Table::default();
    for of_kind in blind.chunk_by(|left, right| left.source == right.source) {
        let is_of_kind = |example: &Example| example.source == of_kind[0].source;
        if examples.iter().any(is_of_kind) {
            table.add_sources(of_kind, &train_without(&is_of_kind));
        }
    }
    table
}

/// Each public source among `examples`, judged by a model that lacks that source.
pub fn sources(
    examples: &[Example],
    train_without: impl Fn(&dyn Fn(&Example) -> bool) -> Trained,
) -> Table {
    let mut table = Table::default();
    for left_out in 0..FOLDS {
        let is_left_out = |it: &Example| it.origin == Origin::Corpus && fold(it) == left_out;
        table.add_sources(
            examples.iter().filter(|it| is_left_out(it)),
            &train_without(&is_left_out),
        );
    }
    table
}

fn fold(example: &Example) -> u64 {
    let group = match example.source.as_str() {
        // Most real tool descriptions are here, so it is left out a part at a time.
        "mcp_tools" => &example.text,
        // These two share their carriers.
        "tasktracker" => "inj_squad",
        source => source,
    };
    stable_hash(group.bytes()) % FOLDS
}
