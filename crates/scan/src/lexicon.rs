//! The words and phrases of `rules/concepts.txt`, as tables that are used straight from bytes.

use std::collections::BTreeMap;

use crate::fold::Alphabet;
use crate::words::{self, HEAD, Word, Words, mix};

/// A set of concepts: one bit each, in the order of the file.
pub type Concepts = u128;

const SLOT_BITS: u32 = 15;
const CUE_BITS: u32 = 13;
/// The part of a slot that indexes a set of concepts. The rest is the key's, or [`CONTINUES`].
const SET: u64 = 0x7fff;
/// Marks a key that begins a longer phrase.
const CONTINUES: u64 = 0x8000;
const KEY: u64 = !(SET | CONTINUES);
/// Tells the key of a stem from that of the same letters as a word.
const STEM: u64 = 0x5354_454d;

/// The concept of English words written in rot13, which [`compile`] derives.
pub const ROTATED: Concepts = 1;
/// The concept of English words written backwards, which [`compile`] derives.
pub const REVERSED: Concepts = 2;

/// A compiled lexicon.
#[derive(Clone, Copy)]
pub struct Lexicon<'a> {
    /// An open-addressed hash table.
    slots: &'a [[u8; 8]],
    /// A Bloom filter of the heads, and pairs of heads, that may belong to a cue.
    cues: &'a [[u8; 8]],
    sets: &'a [[u8; 16]],
    names: &'a str,
}

fn slot_of(key: u64) -> usize {
    (key >> (64 - SLOT_BITS)) as usize
}

fn cue_bits(key: u64) -> (usize, u64) {
    (
        (key >> (64 - CUE_BITS)) as usize,
        1 << (key >> 45 & 63) | 1 << (key >> 39 & 63) | 1 << (key >> 33 & 63),
    )
}

impl<'a> Lexicon<'a> {
    /// Reads what [`compile`] wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (slots, rest) = bytes.split_at_checked(8 << SLOT_BITS)?;
        let (cues, rest) = rest.split_at_checked(8 << CUE_BITS)?;
        let (names, sets) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        Some(Self {
            slots: slots.as_chunks().0,
            cues: cues.as_chunks().0,
            sets: sets[1..].as_chunks().0,
            names: str::from_utf8(names).ok()?,
        })
    }

    /// The name of each concept, and whether it is a cue.
    pub fn concepts(&self) -> impl Iterator<Item = (&'a str, bool)> + use<'a> {
        self.names
            .lines()
            .map(|line| line.strip_suffix('!').map_or((line, false), |name| (name, true)))
    }

    /// Whether a head, or a pair of heads, may belong to a cue. Never wrongly false.
    #[inline(always)]
    pub fn may_be_cue(&self, key: u64) -> bool {
        let (index, bits) = cue_bits(key);
        u64::from_le_bytes(self.cues[index]) & bits == bits
    }

    /// The concepts of `key`, and whether a longer phrase begins with it.
    fn get(&self, key: u64) -> Option<(Concepts, bool)> {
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
    let mut english = Vec::new();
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
                if language == "en" && entry.len() > 2 && entry.iter().all(u8::is_ascii_lowercase) {
                    english.push(entry);
                }
            }
        }
    }
    for word in english {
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
        // Of a phrase, the longest pair of words is likely to be the rarest.
        let pair = parts.array_windows().max_by_key(|[first, second]| first.len() + second.len());
        let cue = pair.map(|[first, second]| mix(first.head, second.head));
        let (index, bits) =
            cue_bits(cue.or(parts.first().map(|only| only.head)).ok_or("empty entry")?);
        if is_cue {
            self.cues[index] |= bits;
        }
        Ok(())
    }

    fn finish(self, names: &[&str]) -> Result<Vec<u8>, String> {
        let mut slots = vec![0; 1 << SLOT_BITS];
        if self.entries.len() > slots.len() * 3 / 4 {
            return Err("the lexicon has outgrown its table: raise SLOT_BITS".into());
        }
        let mut sets: Vec<Concepts> = self.entries.values().map(|&(set, _)| set).collect();
        sets.sort_unstable();
        sets.dedup();
        for (key, (set, continues)) in self.entries {
            let mut index = slot_of(key);
            while slots[index] != 0 {
                index = (index + 1) % slots.len();
            }
            let set = sets.partition_point(|&other| other < set) as u64;
            slots[index] = key & KEY | set | if continues { CONTINUES } else { 0 };
        }
        let mut bytes: Vec<u8> =
            slots.into_iter().chain(self.cues).flat_map(u64::to_le_bytes).collect();
        bytes.extend(names.join("\n").bytes().chain([0]));
        bytes.extend(sets.into_iter().flat_map(Concepts::to_le_bytes));
        Ok(bytes)
    }
}
