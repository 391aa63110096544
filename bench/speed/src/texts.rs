//! Slices of real text, never the same one twice in a row.

use std::path::Path;

use anyhow::Result;
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};

pub const KINDS: [&str; 4] = ["prose", "json", "source", "non-latin"];

pub struct Texts(Vec<String>);

impl Texts {
    pub fn load(work: &Path) -> Result<Self> {
        let read = |kind| std::fs::read_to_string(work.join("texts").join(kind));
        Ok(Self(KINDS.map(read).into_iter().collect::<Result<_, _>>()?))
    }

    /// Slice number `n`, of about `bytes`. The kinds take turns.
    pub fn slice(&self, n: usize, bytes: usize) -> &str {
        let text = &self.0[n % KINDS.len()];
        let start =
            SmallRng::seed_from_u64(n as u64).random_range(0..=text.len().saturating_sub(bytes));
        &text[text.floor_char_boundary(start)..text.floor_char_boundary(start + bytes)]
    }
}
