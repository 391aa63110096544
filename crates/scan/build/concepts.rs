//! Compiles `rules/concepts.txt` into the tables that [`crate::lexicon::Lexicon`] reads.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::fold::Alphabet;
use crate::hash::{self, PREFIX_LETTERS, mix};
use crate::lexicon::{
    self, BUCKETS, COMPLETE, CONTINUES, CUE_SLOTS, Concepts, Entry, OPENING_LETTERS, REVERSED,
    ROT13, SLOTS, TYPO_LETTERS, opening_hash, rot13, typo_hash,
};
use crate::words::{self, Word};

/// The bytes of the lexicon that `source` describes.
pub fn compile(source: &str, alphabet: Alphabet) -> Result<Vec<u8>, String> {
    let mut builder = Builder { entries: BTreeMap::new(), cues: vec![0; CUE_SLOTS] };
    let mut names = vec!["rot13!", "reversed!"];
    let mut latin_words = Vec::new();
    for (number, line) in (1..).zip(source.lines().map(str::trim)) {
        let fail = |problem: &str| format!("concepts, line {number}: {problem}");
        if let Some((name, _meaning)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            names.push(name);
        } else if !line.is_empty() && !line.starts_with('#') {
            let (language, phrases) =
                line.split_once(':').ok_or_else(|| fail("expected `language: word, word`"))?;
            let concept = Concepts::checked_shl(1, names.len() as u32 - 1)
                .ok_or_else(|| fail("there can be only 128 concepts"))?;
            let is_cue = names.last().is_some_and(|name| name.ends_with('!'));
            for phrase in phrases.split(',').map(|phrase| alphabet.fold(phrase.trim()).bytes) {
                builder.add(&phrase, concept, is_cue).map_err(|problem| fail(&problem))?;
                if language == "typos" {
                    builder.add_typos(&phrase, concept);
                }
                let shortest = if language == "en" { 3 } else { 5 };
                if phrase.len() >= shortest && phrase.iter().all(u8::is_ascii_lowercase) {
                    latin_words.push(phrase);
                }
            }
        }
    }
    for word in latin_words {
        let rotated = word.iter().map(|&byte| rot13(byte)).collect();
        let reversed: Vec<u8> = word.into_iter().rev().collect();
        for (disguised, concept) in [(rotated, ROT13), (reversed, REVERSED)] {
            if !builder.entries.contains_key(&mix(0, hash::word(&disguised))) {
                builder.add(&disguised, concept, disguised.len() > 3)?;
            }
        }
    }
    builder.finish(&names)
}

struct Builder {
    /// The concepts and the flags that go with each hash.
    entries: BTreeMap<u64, (Concepts, Entry)>,
    cues: Vec<u64>,
}

impl Builder {
    fn insert(&mut self, hash: u64, concepts: Concepts, flag: Entry) {
        let entry = self.entries.entry(hash).or_default();
        *entry = (entry.0 | concepts, entry.1 | flag);
    }

    fn add(&mut self, phrase: &[u8], concept: Concepts, is_cue: bool) -> Result<(), String> {
        let words = words::split(phrase);
        let mut so_far = 0;
        for (index, word) in words.iter().enumerate() {
            let letters = word.letters(phrase);
            let opening = |length: usize| opening_hash(hash::word(&letters[..length]));
            if phrase.get(word.end) == Some(&b'*') {
                if letters.len() < PREFIX_LETTERS {
                    return Err(format!(
                        "`{}*` needs {PREFIX_LETTERS} letters",
                        letters.escape_ascii()
                    ));
                }
                (PREFIX_LETTERS..letters.len())
                    .for_each(|at| self.insert(opening(at), 0, CONTINUES));
                self.insert(opening(letters.len()), 0, COMPLETE);
                so_far = mix(so_far, opening(letters.len()));
            } else {
                if index == 0 && letters.len() > OPENING_LETTERS && concept > REVERSED {
                    self.insert(opening(OPENING_LETTERS), 0, CONTINUES);
                }
                so_far = mix(so_far, hash::word(letters));
            }
            if index + 1 == words.len() {
                self.insert(so_far, concept, COMPLETE);
            } else {
                self.insert(so_far, 0, CONTINUES);
            }
        }
        for hash in cue_hashes(&words)?.into_iter().filter(|_| is_cue) {
            let (slot, bits) = lexicon::cue_bits(hash);
            self.cues[slot] |= bits;
        }
        Ok(())
    }

    /// Lists the misspellings of `word`. A long word may also lack one of its inner letters.
    fn add_typos(&mut self, word: &[u8], concept: Concepts) {
        let shortened = (1..word.len() - 1).map(|at| [&word[..at], &word[at + 1..]].concat());
        for variant in shortened.filter(|_| word.len() > TYPO_LETTERS + 1).chain([word.to_vec()]) {
            self.insert(typo_hash(&variant), concept, COMPLETE);
        }
    }

    fn finish(self, names: &[&str]) -> Result<Vec<u8>, String> {
        let mut sets: Vec<Concepts> = self.entries.values().map(|&(set, _)| set).collect();
        sets.sort_unstable();
        sets.dedup();
        let seeds = find_seeds(self.entries.keys().copied())
            .ok_or("the lexicon has outgrown its table: double SLOTS and BUCKETS")?;
        let mut slots = vec![0; SLOTS];
        for (hash, (set, flags)) in self.entries {
            let set = sets.partition_point(|&other| other < set) as Entry;
            slots[lexicon::slot(hash, seeds[lexicon::bucket(hash)])] =
                hash & lexicon::HASH_BITS | u64::from(flags | set);
        }
        let mut bytes: Vec<u8> = slots.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.extend(seeds.into_iter().flat_map(u16::to_le_bytes));
        bytes.extend(self.cues.into_iter().flat_map(u64::to_le_bytes));
        bytes.extend(names.join("\n").bytes().chain([0]));
        bytes.extend(sets.into_iter().flat_map(Concepts::to_le_bytes));
        Ok(bytes)
    }
}

/// The hashes by which the prefilter recognises a cue made of `words`.
fn cue_hashes(words: &[Word]) -> Result<[u64; 2], String> {
    let letters = |words: &&[Word]| words.iter().map(Word::len).sum::<usize>();
    // A long phrase goes by its longest three words in a row, which are likely to be the rarest.
    let (before, first, second) = match words.windows(3).max_by_key(letters).unwrap_or(words) {
        [only] => return Ok([only.prefix; 2]),
        [first, second] => (0, first, second),
        [before, first, second] => (before.prefix, first, second),
        _ => return Err("a phrase is empty".into()),
    };
    let pair = mix(first.prefix, second.prefix);
    Ok([pair, mix(before, pair)])
}

/// A seed for each bucket, such that no two `hashes` get the same slot ("hash and displace").
fn find_seeds(hashes: impl Iterator<Item = u64>) -> Option<Vec<u16>> {
    let mut buckets = vec![Vec::new(); BUCKETS];
    hashes.for_each(|hash| buckets[lexicon::bucket(hash)].push(hash));
    // The fullest buckets are the hardest to place, so they go first.
    buckets.sort_by_key(|bucket| Reverse(bucket.len()));
    let (mut seeds, mut taken) = (vec![0; BUCKETS], vec![false; SLOTS]);
    for bucket in buckets.iter().take_while(|bucket| !bucket.is_empty()) {
        let slots = |seed| bucket.iter().map(move |&hash| lexicon::slot(hash, seed));
        let seed = (0..=u16::MAX).find(|&seed| {
            let is_free =
                |slot: usize| !taken[slot] && slots(seed).filter(|&s| s == slot).count() == 1;
            slots(seed).all(is_free)
        })?;
        slots(seed).for_each(|slot| taken[slot] = true);
        seeds[lexicon::bucket(bucket[0])] = seed;
    }
    Some(seeds)
}
