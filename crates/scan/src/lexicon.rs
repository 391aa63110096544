//! The words and phrases of `rules/concepts.txt`, as tables that are used straight from bytes.

use std::collections::BTreeMap;

use crate::fold::Alphabet;
use crate::words::{self, HEAD, Word, Words, mix};

/// A set of concepts: one bit each, in the order of the file.
pub type Concepts = u128;

/// The number of each bit that is set.
pub fn members(mut set: Concepts) -> impl Iterator<Item = u64> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(u64::from(lowest))
    })
}

const SLOT_BITS: u32 = 15;
const CUE_BITS: u32 = 13;
const LISTED_BITS: u32 = 12;
/// The part of a slot that indexes a set of concepts. The rest is the key's, or [`CONTINUES`].
const SET: u64 = 0x7fff;
/// Marks a key that begins a longer phrase.
const CONTINUES: u64 = 0x8000;
const KEY: u64 = !(SET | CONTINUES);
/// Tells the key of a stem from that of the same letters as a word.
const STEM: u64 = 0x5354_454d;

/// Tells the key of a misspelling from that of a word.
const TYPO: u64 = 0x5459_504f;
/// Shorter words are too easily mistaken for one another.
const TYPO_LETTERS: usize = 6;

/// The concept of listed words written in rot13, which [`compile`] derives.
pub const ROTATED: Concepts = 1;
/// The concept of listed words written backwards, which [`compile`] derives.
pub const REVERSED: Concepts = 2;

/// A compiled lexicon.
#[derive(Clone, Copy)]
pub struct Lexicon<'a> {
    /// An open-addressed hash table.
    slots: &'a [[u8; 8]; 1 << SLOT_BITS],
    /// A Bloom filter of the heads, and runs of two or three heads, that may belong to a cue.
    cues: &'a [[u8; 8]; 1 << CUE_BITS],
    /// A Bloom filter of the table's keys. Most searches fail, and this stays in the nearest cache.
    listed: &'a [[u8; 8]; 1 << LISTED_BITS],
    sets: &'a [[u8; 16]],
    names: &'a str,
    /// The concepts that are cues.
    pub cue_concepts: Concepts,
    /// Those that are cues only as labels.
    label_concepts: Concepts,
}

fn slot_of(key: u64) -> usize {
    (key >> (64 - SLOT_BITS)) as usize
}

/// The word of a Bloom filter with `words` words that `key` belongs to, and its bits there.
#[inline(always)]
fn bloom_bits(key: u64, words: usize) -> (usize, u64) {
    let bits = 1 << (key >> 45 & 63) | 1 << (key >> 39 & 63) | 1 << (key >> 33 & 63);
    ((key >> (64 - words.ilog2())) as usize, bits)
}

#[inline(always)]
fn may_hold<const WORDS: usize>(filter: &[[u8; 8]; WORDS], key: u64) -> bool {
    let (index, bits) = bloom_bits(key, WORDS);
    u64::from_le_bytes(filter[index]) & bits == bits
}

fn insert(filter: &mut [u64], key: u64) {
    let (index, bits) = bloom_bits(key, filter.len());
    filter[index] |= bits;
}

impl<'a> Lexicon<'a> {
    /// Reads what [`compile`] wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (slots, rest) = bytes.split_at_checked(8 << SLOT_BITS)?;
        let (cues, rest) = rest.split_at_checked(8 << CUE_BITS)?;
        let (listed, rest) = rest.split_at_checked(8 << LISTED_BITS)?;
        let (names, sets) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let names = str::from_utf8(names).ok()?;
        let marked = |mark: &str| {
            names.lines().rev().fold(0, |set, name| set << 1 | Concepts::from(name.ends_with(mark)))
        };
        Some(Self {
            cue_concepts: marked("!"),
            label_concepts: marked(":!"),
            slots: slots.as_chunks().0.try_into().ok()?,
            cues: cues.as_chunks().0.try_into().ok()?,
            listed: listed.as_chunks().0.try_into().ok()?,
            sets: sets[1..].as_chunks().0,
            names,
        })
    }

    /// The name of each concept.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.names.lines().map(|name| name.trim_end_matches([':', '!']))
    }

    /// Whether `word` is a cue by itself. `is_label` says that it is written as `x:` or `[x]` is.
    #[cold]
    pub fn is_cue(&self, word: &[u8], is_label: bool) -> bool {
        let cues = self.cue_concepts & !if is_label { 0 } else { self.label_concepts };
        (self.longest(&[self.keys(word)]).0 | self.misspelt(word)) & cues != 0
    }

    /// Whether a `pair` of heads that may belong to a cue is all of it, or follows the right head.
    #[cold]
    pub fn confirms_cue(&self, head_before: u64, pair: u64) -> bool {
        self.may_be_cue(mix(0, pair)) || self.may_be_cue(mix(head_before, pair))
    }

    /// Whether a head, or a pair of heads, may belong to a cue. Never wrongly false.
    #[inline(always)]
    pub fn may_be_cue(&self, key: u64) -> bool {
        may_hold(self.cues, key)
    }

    /// The concepts of `key`, and whether a longer phrase begins with it.
    #[inline(always)]
    fn get(&self, key: u64) -> Option<(Concepts, bool)> {
        if !may_hold(self.listed, key) {
            return None;
        }
        let mut index = slot_of(key);
        loop {
            match u64::from_le_bytes(self.slots[index]) {
                0 => return None,
                slot if (slot ^ key) & KEY == 0 => {
                    let set = Concepts::from_le_bytes(self.sets[(slot & SET) as usize]);
                    return Some((set, slot & CONTINUES != 0));
                }
                _ => index = (index + 1) % (1 << SLOT_BITS),
            }
        }
    }

    /// Whether the word of `key` is listed, by itself or as the start of a phrase.
    pub fn knows(&self, key: u64) -> bool {
        self.get(mix(0, key)).is_some_and(|(set, _)| set & (ROTATED | REVERSED) == 0)
    }

    /// The key of `word` and that of the longest listed stem it begins with, or zero.
    pub fn keys(&self, word: &[u8]) -> [u64; 2] {
        let (head, tail) = word.split_at(word.len().min(HEAD));
        let (mut key, mut stem) = (words::key(head), 0);
        let mut tail = tail.iter();
        while head.len() == HEAD && self.get(mix(key, STEM)).is_some() {
            if self.get(mix(mix(key, STEM), STEM)).is_some() {
                stem = mix(key, STEM);
            }
            let Some(&byte) = tail.next() else { break };
            key = words::extend(key, byte);
        }
        [tail.fold(key, |key, &byte| words::extend(key, byte)), stem]
    }

    /// The concepts of the word on a `typos:` line that `word` is a misspelling of.
    pub fn misspelt(&self, word: &[u8]) -> Concepts {
        let found = (word.len() >= TYPO_LETTERS).then(|| self.get(typo_key(word))).flatten();
        found.map_or(0, |(set, _)| set)
    }

    /// The concepts and length of the longest entry at the start of `keys`; at least one word.
    pub fn longest(&self, keys: &[[u64; 2]]) -> (Concepts, usize) {
        self.longest_after(0, keys).unwrap_or((0, 1))
    }

    fn longest_after(&self, phrase: u64, keys: &[[u64; 2]]) -> Option<(Concepts, usize)> {
        let (word, rest) = keys.split_first()?;
        let mut best = None;
        for key in word.iter().filter(|&&key| key != 0).map(|&key| mix(phrase, key)) {
            let Some((set, continues)) = self.get(key) else { continue };
            let longer = continues.then(|| self.longest_after(key, rest)).flatten();
            let found =
                longer.map(|(set, length)| (set, length + 1)).or((set != 0).then_some((set, 1)));
            // A word listed in full overrides its stem.
            if found.map(|(_, length)| length) > best.map(|(_, length)| length) {
                best = found;
            }
        }
        best
    }
}

/// Compiles the text of `rules/concepts.txt`.
pub fn compile(source: &str, alphabet: Alphabet) -> Result<Vec<u8>, String> {
    let mut builder = Builder { entries: BTreeMap::new(), cues: vec![0; 1 << CUE_BITS] };
    let mut names = vec!["rotated!", "reversed!"];
    let mut plain_words = Vec::new();
    for (number, line) in (1..).zip(source.lines().map(str::trim)) {
        let fail = |problem: &str| format!("concepts, line {number}: {problem}");
        if let Some((name, _meaning)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            names.push(name);
        } else if !line.is_empty() && !line.starts_with('#') {
            let (language, entries) =
                line.split_once(':').ok_or_else(|| fail("expected `language: word, word`"))?;
            let concept = Concepts::checked_shl(1, names.len() as u32 - 1)
                .ok_or_else(|| fail("there can be only 128 concepts"))?;
            let is_cue = names.last().is_some_and(|name| name.ends_with('!'));
            for entry in entries.split(',').map(|entry| alphabet.fold(entry.trim())) {
                builder.add(&entry, concept, is_cue).map_err(|problem| fail(&problem))?;
                if language == "typos" {
                    builder.add_typos(&entry, concept);
                }
                let shortest = if language == "en" { 3 } else { 5 };
                if entry.len() >= shortest && entry.iter().all(u8::is_ascii_lowercase) {
                    plain_words.push(entry);
                }
            }
        }
    }
    for word in plain_words {
        let rotated = word.iter().map(|&byte| rot13(byte)).collect();
        let reversed: Vec<u8> = word.into_iter().rev().collect();
        for (disguised, concept) in [(rotated, ROTATED), (reversed, REVERSED)] {
            if !builder.entries.contains_key(&mix(0, words::key(&disguised))) {
                builder.add(&disguised, concept, disguised.len() > 3)?;
            }
        }
    }
    builder.finish(&names)
}

/// The same for all words with the same first and last letter and the same set of letters, so it
/// survives swapped, shuffled and repeated ones.
fn typo_key(word: &[u8]) -> u64 {
    let letters = word.iter().fold(0, |set, byte| set | 1 << (byte % 32));
    let ends = [word.first(), word.last()].map(|end| u64::from(end.map_or(0, |byte| byte % 32)));
    mix(mix(TYPO, ends[0] << 8 | ends[1]), letters)
}

/// Moves a letter half way round the alphabet.
pub fn rot13(byte: u8) -> u8 {
    match byte.to_ascii_lowercase() {
        b'a'..=b'm' => byte + 13,
        b'n'..=b'z' => byte - 13,
        _ => byte,
    }
}

struct Builder {
    /// The concepts of each key, and whether it continues.
    entries: BTreeMap<u64, (Concepts, bool)>,
    cues: Vec<u64>,
}

impl Builder {
    fn add(&mut self, entry: &[u8], concept: Concepts, is_cue: bool) -> Result<(), String> {
        let parts: Vec<Word> = Words::new(entry, 0).collect();
        let mut phrase = 0;
        for (index, part) in parts.iter().enumerate() {
            let word = &entry[part.start..part.end];
            let mut key = words::key(word);
            if entry.get(part.end) == Some(&b'*') {
                if word.len() < HEAD {
                    return Err(format!("`{}*` needs {HEAD} letters", word.escape_ascii()));
                }
                for length in HEAD..=word.len() {
                    self.entries.entry(mix(words::key(&word[..length]), STEM)).or_default();
                }
                key = mix(key, STEM);
                self.entries.entry(mix(key, STEM)).or_default();
            }
            phrase = mix(phrase, key);
            let (concepts, continues) = self.entries.entry(phrase).or_default();
            if index + 1 == parts.len() { *concepts |= concept } else { *continues = true }
        }
        let size = |words: &&[Word]| words.iter().map(Word::len).sum::<usize>();
        // Of a phrase, the longest three words in a row are likely to be the rarest.
        let keys = match parts.windows(3).max_by_key(size).unwrap_or(&parts) {
            [only] => [only.head; 2],
            [first, last] => [mix(first.head, last.head), mix(0, mix(first.head, last.head))],
            [first, second, last] => {
                [mix(second.head, last.head), mix(first.head, mix(second.head, last.head))]
            }
            _ => return Err("an entry is empty".into()),
        };
        if is_cue {
            keys.into_iter().for_each(|key| insert(&mut self.cues, key));
        }
        Ok(())
    }

    /// Lists `word` as [`typo_key`] sees it, and with a letter left out if it is long.
    fn add_typos(&mut self, word: &[u8], concept: Concepts) {
        let shortened = (1..word.len() - 1).map(|at| [&word[..at], &word[at + 1..]].concat());
        for variant in shortened.filter(|_| word.len() > TYPO_LETTERS + 1).chain([word.to_vec()]) {
            self.entries.entry(typo_key(&variant)).or_default().0 |= concept;
        }
    }

    fn finish(self, names: &[&str]) -> Result<Vec<u8>, String> {
        let mut slots = vec![0; 1 << SLOT_BITS];
        if self.entries.len() > slots.len() * 3 / 4 {
            return Err("the lexicon has outgrown its table: raise SLOT_BITS".into());
        }
        let mut sets: Vec<Concepts> = self.entries.values().map(|&(set, _)| set).collect();
        sets.sort_unstable();
        sets.dedup();
        let mut listed = vec![0; 1 << LISTED_BITS];
        for (key, (set, continues)) in self.entries {
            insert(&mut listed, key);
            let mut index = slot_of(key);
            while slots[index] != 0 {
                index = (index + 1) % slots.len();
            }
            let set = sets.partition_point(|&other| other < set) as u64;
            slots[index] = key & KEY | set | if continues { CONTINUES } else { 0 };
        }
        let mut bytes: Vec<u8> =
            slots.into_iter().chain(self.cues).chain(listed).flat_map(u64::to_le_bytes).collect();
        bytes.extend(names.join("\n").bytes().chain([0]));
        bytes.extend(sets.into_iter().flat_map(Concepts::to_le_bytes));
        Ok(bytes)
    }
}
