//! The learned weights.

/// A trained scorer.
pub struct Model<'a>(pub &'a [u8]);

impl Model<'_> {
    pub fn interest(&self, head: u64) -> i32 {
        self.0.get(head as usize).map_or(0, |&weight| weight.into())
    }
}
