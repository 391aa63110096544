//! Sorts the words of many languages into classes of similar meaning, from `rules/thesaurus.bin`.
//!
//! The model sees classes rather than words, so what it learns of one word holds for its synonyms
//! and translations.

use std::collections::BTreeMap;

use crate::fold::Alphabet;
use crate::hash::{self, PREFIX_LETTERS, mix};
use crate::words::{self, Word};

/// How many classes there are.
pub const CLASSES: usize = 1 << 12;
/// The class of words that are not listed.
pub const UNKNOWN: u16 = 0;

const SLOT_BITS: u32 = 18;
/// A word is looked up by this many of its first letters, and failing that by its prefix.
const LETTERS: usize = 7;
/// The part of a slot that holds the class. The rest is a tag taken from the word's hash.
const CLASS_BITS: u32 = CLASSES as u32 - 1;

/// An open-addressed hash table, used straight from its bytes.
#[derive(Clone, Copy)]
pub struct Thesaurus<'a>(pub &'a [u8; 4 << SLOT_BITS]);

/// Where the search for `hash` starts, and the tag that its slot has.
fn place(hash: u64) -> (usize, u32) {
    ((hash >> (64 - SLOT_BITS)) as usize, (hash >> (32 - SLOT_BITS)) as u32 & !CLASS_BITS | 1 << 31)
}

fn word_hash(text: &[u8], word: &Word) -> u64 {
    hash::word(&text[word.start..word.end.min(word.start + LETTERS)])
}

/// The hashes of the first of `words`, the first two, and so on, while they are ideographs.
fn ideograph_hashes(text: &[u8], words: &[Word]) -> impl Iterator<Item = u64> {
    let ideographs = words.iter().take_while(|word| word.is_ideograph(text));
    ideographs.scan(0, |hash, word| {
        *hash = mix(*hash, word.prefix);
        Some(*hash)
    })
}

impl Thesaurus<'_> {
    fn get(&self, hash: u64) -> Option<u16> {
        let (mut index, tag) = place(hash);
        loop {
            match u32::from_le_bytes(self.0.as_chunks().0[index]) {
                0 => return None,
                slot if slot & !CLASS_BITS == tag => return Some((slot & CLASS_BITS) as u16),
                _ => index = (index + 1) % (1 << SLOT_BITS),
            }
        }
    }

    /// The class of the longest entry at the start of `words`, and how many of them it takes.
    pub fn longest(&self, text: &[u8], words: &[Word]) -> (u16, usize) {
        let word = &words[0];
        if word.is_ideograph(text) {
            let entries = ideograph_hashes(text, words).map_while(|hash| self.get(hash)).zip(1..);
            return entries.filter(|&(class, _)| class != UNKNOWN).last().unwrap_or((UNKNOWN, 1));
        }
        let by_prefix = || (word.len() >= PREFIX_LETTERS).then(|| self.get(word.prefix)).flatten();
        (self.get(word_hash(text, word)).or_else(by_prefix).unwrap_or(UNKNOWN), 1)
    }
}

/// The table for words with their class and frequency. Of words that fold alike, the commoner wins.
pub fn compile<'w>(
    entries: impl Iterator<Item = (&'w str, u16, f32)>,
    alphabet: Alphabet,
) -> Result<Vec<u8>, String> {
    let mut votes = BTreeMap::<u64, BTreeMap<u16, f32>>::new();
    let mut prefixes = BTreeMap::new();
    for (entry, class, frequency) in entries {
        let text = alphabet.fold(entry).bytes;
        let words = words::split(&text);
        let mut vote = |hash, class, weight| {
            *votes.entry(hash).or_default().entry(class).or_default() += weight;
        };
        for (hash, length) in ideograph_hashes(&text, &words).zip(1..) {
            // The start of an entry is listed too, so that a search knows to go on.
            if length == words.len() {
                vote(hash, class, frequency)
            } else {
                vote(hash, UNKNOWN, 0.0)
            }
        }
        if let [word] = &words[..]
            && !word.is_ideograph(&text)
        {
            vote(word_hash(&text, word), class, frequency);
            if word.len() >= PREFIX_LETTERS {
                vote(word.prefix, class, frequency);
                prefixes.insert(word_hash(&text, word), word.prefix);
            }
        }
    }
    let winner =
        |hash: &u64| votes[hash].iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|won| *won.0);
    // A word needs no slot of its own if its prefix leads to the same class.
    let needed =
        |hash: &&u64| prefixes.get(hash).is_none_or(|prefix| winner(prefix) != winner(hash));
    let mut slots = vec![0; 1 << SLOT_BITS];
    for (hash, count) in votes.keys().filter(needed).zip(1..) {
        if count > slots.len() * 3 / 4 {
            return Err("the thesaurus has outgrown its table: raise SLOT_BITS".into());
        }
        let (mut index, tag) = place(*hash);
        while slots[index] != 0 {
            index = (index + 1) % slots.len();
        }
        slots[index] = tag | u32::from(winner(hash).unwrap_or(UNKNOWN));
    }
    Ok(slots.into_iter().flat_map(u32::to_le_bytes).collect())
}
