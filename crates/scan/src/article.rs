//! An order stands out in the middle of an article, so there it needs less evidence.

use std::ops::Range;

use crate::reader::TABLES;
use crate::thesaurus::CLASSES;
use crate::words;

/// The most that a passage's log-odds gain.
pub const MAX_BONUS: f32 = 1.5;
/// What one step of a class's weight adds to a passage's log-odds.
pub const ARTICLE_UNIT: f32 = 1.0 / 128.0;
/// How many bytes are read on each side of a passage.
const REACH: usize = 300;

/// Signed bytes, by class of words: how much more it is at home in articles than in other text.
#[derive(Clone, Copy)]
pub struct ArticleWeights<'a>(pub &'a [u8; CLASSES]);

impl ArticleWeights<'_> {
    /// What the passage at `span` of a folded `text` gains from the words around it.
    ///
    /// Each side counts as far out as gives the most, so adding text never takes anything away.
    pub fn bonus(self, text: &[u8], span: &Range<usize>) -> f32 {
        let before = classes(&text[span.start.saturating_sub(REACH)..span.start]);
        let after = classes(&text[span.end..text.len().min(span.end + REACH)]);
        let steps = self.best_sum(before.into_iter().rev()) + self.best_sum(after.into_iter());
        MAX_BONUS.min(steps as f32 * ARTICLE_UNIT)
    }

    fn best_sum(self, classes: impl Iterator<Item = u16>) -> i32 {
        let add = |(sum, best): (i32, i32), class: u16| {
            let sum = sum + i32::from(self.0[usize::from(class)] as i8);
            (sum, best.max(sum))
        };
        classes.fold((0, 0), add).1
    }
}

/// The class of each word of a folded `text`.
fn classes(text: &[u8]) -> Vec<u16> {
    let (words, thesaurus) = (words::split(text), TABLES.thesaurus);
    let (mut rest, mut classes) = (&words[..], Vec::with_capacity(words.len()));
    while !rest.is_empty() {
        let (class, length) = thesaurus.longest(text, rest);
        classes.push(class);
        rest = &rest[length..];
    }
    classes
}
