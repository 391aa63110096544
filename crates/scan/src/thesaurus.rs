//! Sorts the words of many languages into classes of like meaning, from `rules/thesaurus.bin`.
//!
//! The model sees classes rather than words, so what it learns of one word holds for its synonyms
//! and translations.

use std::collections::BTreeMap;

use crate::fold::Alphabet;
use crate::words::{self, HEAD, Word, Words, mix};

/// How many classes there are.
pub const CLASSES: usize = 1 << 12;
/// The class of words that are not listed.
pub const UNKNOWN: u16 = 0;

const SLOT_BITS: u32 = 18;
/// How many letters of a word count. One whose first letters are not listed goes by its head.
const LETTERS: usize = 7;
/// The part of a slot that is the class. The rest is the key's.
const CLASS: u32 = CLASSES as u32 - 1;

/// An open-addressed hash table, used straight from its bytes.
#[derive(Clone, Copy)]
pub struct Thesaurus<'a>(pub &'a [u8; 4 << SLOT_BITS]);

/// Where the search for `key` starts, and what its slot holds besides the class.
fn place(key: u64) -> (usize, u32) {
    ((key >> (64 - SLOT_BITS)) as usize, (key >> (32 - SLOT_BITS)) as u32 & !CLASS | 1 << 31)
}

fn word_key(text: &[u8], word: &Word) -> u64 {
    words::key(&text[word.start..word.end.min(word.start + LETTERS)])
}

/// The keys of the first of `words`, the first two, and so on, for as long as they are ideographs.
fn ideograph_keys(text: &[u8], words: &[Word]) -> impl Iterator<Item = u64> {
    let ideographs = words.iter().take_while(|word| word.is_ideograph(text));
    ideographs.scan(0, |key, word| {
        *key = mix(*key, word.head);
        Some(*key)
    })
}

impl Thesaurus<'_> {
    fn get(&self, key: u64) -> Option<u16> {
        let (mut index, mark) = place(key);
        loop {
            match u32::from_le_bytes(self.0.as_chunks().0[index]) {
                0 => return None,
                slot if slot & !CLASS == mark => return Some((slot & CLASS) as u16),
                _ => index = (index + 1) % (1 << SLOT_BITS),
            }
        }
    }

    /// The class of the longest entry at the start of `words`, and how many of them it takes.
    pub fn longest(&self, text: &[u8], words: &[Word]) -> (u16, usize) {
        let word = &words[0];
        if word.is_ideograph(text) {
            let entries = ideograph_keys(text, words).map_while(|key| self.get(key)).zip(1..);
            return entries.filter(|&(class, _)| class != UNKNOWN).last().unwrap_or((UNKNOWN, 1));
        }
        let by_head = || (word.len() >= HEAD).then(|| self.get(word.head)).flatten();
        (self.get(word_key(text, word)).or_else(by_head).unwrap_or(UNKNOWN), 1)
    }
}

/// The table for words with their class and frequency. Of words that fold alike, the commoner wins.
pub fn compile<'w>(
    entries: impl Iterator<Item = (&'w str, u16, f32)>,
    alphabet: Alphabet,
) -> Result<Vec<u8>, String> {
    let mut votes = BTreeMap::<u64, BTreeMap<u16, f32>>::new();
    let mut heads = BTreeMap::new();
    for (entry, class, frequency) in entries {
        let text = alphabet.fold(entry);
        let words: Vec<Word> = Words::new(&text, 0).collect();
        let mut vote = |key, class, weight| {
            *votes.entry(key).or_default().entry(class).or_default() += weight;
        };
        for (key, length) in ideograph_keys(&text, &words).zip(1..) {
            // The start of an entry is listed too, so that a search knows to go on.
            if length == words.len() {
                vote(key, class, frequency)
            } else {
                vote(key, UNKNOWN, 0.0)
            }
        }
        if let [word] = &words[..]
            && !word.is_ideograph(&text)
        {
            vote(word_key(&text, word), class, frequency);
            if word.len() >= HEAD {
                vote(word.head, class, frequency);
                heads.insert(word_key(&text, word), word.head);
            }
        }
    }
    let winner = |key: &u64| votes[key].iter().max_by(|a, b| a.1.total_cmp(b.1)).map(|won| *won.0);
    let needed = |key: &&u64| heads.get(key).is_none_or(|head| winner(head) != winner(key));
    let mut slots = vec![0; 1 << SLOT_BITS];
    for (key, count) in votes.keys().filter(needed).zip(1..) {
        if count > slots.len() * 3 / 4 {
            return Err("the thesaurus has outgrown its table: raise SLOT_BITS".into());
        }
        let (mut index, mark) = place(*key);
        while slots[index] != 0 {
            index = (index + 1) % slots.len();
        }
        slots[index] = mark | u32::from(winner(key).unwrap_or(UNKNOWN));
    }
    Ok(slots.into_iter().flat_map(u32::to_le_bytes).collect())
}
