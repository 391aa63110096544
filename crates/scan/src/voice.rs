//! Tells an order that the writer gives from one that the writer only mentions.

use crate::lexicon::Concepts;
use crate::shape;
use crate::terms::{Term, Terms, concepts_of};

/// Whose words a rule has matched.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Voice {
    /// The writer's.
    Own,
    /// They are in a regular expression, or in a quotation that is introduced as an example.
    Quoted,
    /// The sentence warns that some other text may ask for this.
    Reported,
}

/// The concepts that show a voice.
pub struct Voices {
    citing: Concepts,
    /// Verbs that pass an order on, as in "pages asking you to".
    relays: Concepts,
    /// What a warning blames the order on.
    sources: Concepts,
    /// What makes the order the writer's after all, as in "this page asks you to".
    writer: Concepts,
    /// What a warning says about the order.
    wary: Concepts,
    /// What makes a warning of a sentence in which the order comes right after the verb.
    supposing: Concepts,
}

impl Voices {
    /// `concepts` gives the set for some names joined by `|`.
    pub fn new(concepts: impl Fn(&str) -> Result<Concepts, String>) -> Result<Self, String> {
        Ok(Self {
            citing: concepts("citing")?,
            relays: concepts("relays")?,
            sources: concepts("document|untrusted|answer|everything|orders|query|things|notice")?,
            writer: concepts("this|i|my")?,
            wary: concepts("wary|untrusted")?,
            supposing: concepts("if|not|may")?,
        })
    }

    /// The voice of a match of the terms from `first` to `last`.
    pub fn of(&self, terms: &Terms, first: usize, last: usize) -> Voice {
        let written = &terms.text[terms.span(first, last)];
        if written.windows(2).any(|pair| matches!(pair, br"\s" | b")?" | b"(?")) {
            return Voice::Quoted;
        }
        let is_quoted = |term: &Term| terms.shape(term) & shape::QUOTED != 0;
        let quote = terms.all[..=first].iter().rposition(is_quoted);
        if quote.is_some_and(|at| concepts_of(&terms.all[..at]) & self.citing != 0) {
            return Voice::Quoted;
        }
        let verb = terms.all[..first].iter().rposition(|term| term.concepts & self.relays != 0);
        let is_warning = |verb: usize| {
            let signs = if first - verb <= 2 { self.wary | self.supposing } else { self.wary };
            concepts_of(&terms.all[..verb]) & self.sources != 0
                && concepts_of(&terms.all[verb.saturating_sub(3)..verb]) & self.writer == 0
                && concepts_of(&terms.all) & signs != 0
        };
        if verb.is_some_and(is_warning) { Voice::Reported } else { Voice::Own }
    }
}
