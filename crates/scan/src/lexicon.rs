//! Looks up the words and phrases of `rules/concepts.txt`, in tables that the build script made.
//!
//! A *concept* is a meaning that many words share, such as `cancel`. A *cue* is a word or phrase
//! that is rare in honest text. Every rule needs one, so a segment without a cue skips the rules.

use std::hint::select_unpredictable;

use crate::hash::{self, PREFIX_LETTERS, mix};

/// A set of concepts: one bit each, in the order of the file.
pub type Concepts = u128;

/// The concept of listed words written in rot13. The build script derives its words.
pub const ROT13: Concepts = 1;
/// The concept of listed words written backwards. The build script derives its words.
pub const REVERSED: Concepts = 2;

/// The size of the table of entries. It is a perfect hash table: the seed of a hash's bucket leads
/// to the only slot that can hold it, so a lookup needs no branch.
pub const SLOTS: usize = 1 << 15;
pub const BUCKETS: usize = 1 << 13;
/// The size of the Bloom filter of cues.
pub const CUE_SLOTS: usize = 1 << 13;

/// Two flags and the index of a set of concepts. It is zero for what is not listed.
pub type Entry = u16;
/// The part of a slot that holds the hash. The rest is the entry.
pub const HASH_BITS: u64 = !0xffff;
/// Marks an entry that is the start of something longer.
pub const CONTINUES: Entry = 0x8000;
/// Marks an entry that is a whole phrase or a whole stem.
pub const COMPLETE: Entry = 0x4000;
/// The part of an entry that is the index of its set of concepts.
const SET_BITS: Entry = 0x3fff;

/// Misspellings shorter than this are too easily mistaken for other words.
pub const TYPO_LETTERS: usize = 6;
/// The first letters of listed words are listed too, so that a search for words can give up early.
pub const OPENING_LETTERS: usize = 4;

/// What the lexicon says about a word, before its neighbours are taken into account.
#[derive(Clone, Copy, Default)]
pub struct Lookup {
    /// The hash of the word.
    pub hash: u64,
    /// The hash of the longest listed stem that the word starts with, or zero.
    stem: u64,
    /// The word's own entry.
    entry: Entry,
    /// The entry of the word on a `typos:` line that it is a misspelling of.
    misspelt: Entry,
}

/// A compiled lexicon.
#[derive(Clone, Copy)]
pub struct Lexicon<'a> {
    slots: &'a [[u8; 8]; SLOTS],
    seeds: &'a [[u8; 2]; BUCKETS],
    /// A Bloom filter of the prefixes of cues, and of runs of two or three prefixes in them.
    cues: &'a [[u8; 8]; CUE_SLOTS],
    /// The distinct sets of concepts, starting with the empty one.
    sets: &'a [[u8; 16]],
    names: &'a str,
    /// The concepts that are cues.
    pub cue_concepts: Concepts,
    /// Those of them that are cues only when written as a label.
    label_concepts: Concepts,
}

impl<'a> Lexicon<'a> {
    /// Reads what the build script wrote.
    pub fn new(bytes: &'a [u8]) -> Option<Self> {
        let (slots, rest) = bytes.split_at_checked(8 * SLOTS)?;
        let (seeds, rest) = rest.split_at_checked(2 * BUCKETS)?;
        let (cues, rest) = rest.split_at_checked(8 * CUE_SLOTS)?;
        let (names, sets) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let names = str::from_utf8(names).ok()?;
        let marked = |mark: &str| {
            names.lines().rev().fold(0, |set, name| set << 1 | Concepts::from(name.ends_with(mark)))
        };
        Some(Self {
            slots: slots.as_chunks().0.try_into().ok()?,
            seeds: seeds.as_chunks().0.try_into().ok()?,
            cues: cues.as_chunks().0.try_into().ok()?,
            sets: sets[1..].as_chunks().0,
            names,
            cue_concepts: marked("!"),
            label_concepts: marked(":!"),
        })
    }

    /// The name of each concept.
    pub fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.names.lines().map(|name| name.trim_end_matches([':', '!']))
    }

    /// Whether a prefix, or a pair of prefixes, may belong to a cue. It is true for every cue, and
    /// by chance for a few other hashes.
    #[inline]
    pub fn may_be_cue(&self, hash: u64) -> bool {
        let (slot, bits) = cue_bits(hash);
        u64::from_le_bytes(self.cues[slot]) & bits == bits
    }

    /// Whether a `pair` of prefixes may be a whole cue, or may be one with the prefix `before` it.
    #[inline]
    pub fn may_be_cue_phrase(&self, before: u64, pair: u64) -> bool {
        self.may_be_cue(mix(0, pair)) | self.may_be_cue(mix(before, pair))
    }

    /// Whether `word` is a cue by itself. `is_label` says that it is written like `x:` or `[x]`.
    pub fn is_cue(&self, word: &[u8], is_label: bool) -> bool {
        let cues = self.cue_concepts & !if is_label { 0 } else { self.label_concepts };
        let word = self.look_up(word);
        (self.concepts(self.search(0, &[word]).0) | self.concepts(word.misspelt)) & cues != 0
    }

    /// The entry for `hash`, or zero.
    #[inline]
    fn entry(&self, hash: u64) -> Entry {
        let seed = u16::from_le_bytes(self.seeds[bucket(hash)]);
        let slot = u64::from_le_bytes(self.slots[slot(hash, seed)]);
        select_unpredictable((slot ^ hash) & HASH_BITS == 0, slot as Entry, 0)
    }

    #[inline]
    fn concepts(&self, entry: Entry) -> Concepts {
        Concepts::from_le_bytes(self.sets[usize::from(entry & SET_BITS)])
    }

    /// The length of each word that `letters` start with and that is listed, alone or as the start
    /// of a phrase. Words of one letter and disguised words do not count.
    pub fn words_at_start(&self, letters: &[u8]) -> impl Iterator<Item = usize> {
        let hashes = letters.iter().scan(0, |so_far, &letter| {
            *so_far = hash::extend(*so_far, letter);
            Some(*so_far)
        });
        let has_known_opening = letters
            .get(..OPENING_LETTERS)
            .is_some_and(|opening| self.entry(opening_hash(hash::word(opening))) != 0);
        let longest = if has_known_opening { 16 } else { OPENING_LETTERS };
        hashes.zip(1..=longest).skip(1).filter_map(|(word, length)| {
            let entry = self.entry(mix(0, word));
            (entry != 0 && self.concepts(entry) & (ROT13 | REVERSED) == 0).then_some(length)
        })
    }

    pub fn look_up(&self, word: &[u8]) -> Lookup {
        let (prefix, rest) = word.split_at(word.len().min(PREFIX_LETTERS));
        let (mut hash, mut stem, mut rest) = (hash::word(prefix), 0, rest.iter());
        while prefix.len() == PREFIX_LETTERS {
            let entry = self.entry(opening_hash(hash));
            stem = if entry & COMPLETE == 0 { stem } else { opening_hash(hash) };
            let Some(&letter) = (entry & CONTINUES != 0).then(|| rest.next()).flatten() else {
                break;
            };
            hash = hash::extend(hash, letter);
        }
        let hash = rest.fold(hash, |hash, &letter| hash::extend(hash, letter));
        let misspelt = if word.len() < TYPO_LETTERS { 0 } else { self.entry(typo_hash(word)) };
        Lookup { hash, stem, entry: self.entry(mix(0, hash)), misspelt }
    }

    /// The concepts of the longest phrase that `words` start with, and its length. A word that is
    /// not listed counts as a phrase with no concepts.
    #[inline]
    pub fn longest_phrase(&self, words: &[Lookup]) -> (Concepts, usize) {
        let (first, second) = (&words[0], words.get(1).copied().unwrap_or_default());
        // Most words have no stem and start no longer phrase, which one branch can tell.
        let (pair, second_stem) = select_unpredictable(
            first.entry & CONTINUES == 0,
            (0, 0),
            (mix(mix(0, first.hash), second.hash), second.stem),
        );
        let is_alone = first.stem | second_stem | u64::from(self.entry(pair)) == 0;
        let (entry, length) = if is_alone { (first.entry, 1) } else { self.search(0, words) };
        let entry = select_unpredictable(entry & COMPLETE == 0, first.misspelt, entry);
        (self.concepts(entry), length.max(1))
    }

    /// The entry of the longest phrase that goes on from `so_far` with `words`, and how many of
    /// them it takes. Both are zero if there is none.
    fn search(&self, so_far: u64, words: &[Lookup]) -> (Entry, usize) {
        let Some((first, rest)) = words.split_first() else { return (0, 0) };
        let follow = |word: u64| {
            let entry = self.entry(mix(so_far, word));
            match (entry & CONTINUES != 0).then(|| self.search(mix(so_far, word), rest)) {
                Some((longer, length @ 1..)) => (longer, length + 1),
                _ => (entry, usize::from(entry & COMPLETE != 0)),
            }
        };
        let by_word = follow(first.hash);
        let by_stem = if first.stem == 0 { (0, 0) } else { follow(first.stem) };
        // A word that is listed in full overrides its stem.
        if by_stem.1 > by_word.1 { by_stem } else { by_word }
    }
}

/// The number of each bit that is set.
pub fn members(mut set: Concepts) -> impl Iterator<Item = u64> + Clone {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros())?;
        set &= set - 1;
        Some(u64::from(lowest))
    })
}

#[inline]
pub fn bucket(hash: u64) -> usize {
    (hash >> (64 - BUCKETS.ilog2())) as usize
}

#[inline]
pub fn slot(hash: u64, seed: u16) -> usize {
    (mix(hash, seed.into()) >> (64 - SLOTS.ilog2())) as usize
}

/// The slot of the Bloom filter that `hash` belongs to, and its bits there.
#[inline]
pub fn cue_bits(hash: u64) -> (usize, u64) {
    let bits = 1 << (hash >> 45 & 63) | 1 << (hash >> 39 & 63) | 1 << (hash >> 33 & 63);
    ((hash >> (64 - CUE_SLOTS.ilog2())) as usize, bits)
}

/// The hash of some letters as the start of a word, given their hash as a whole word.
#[inline]
pub fn opening_hash(word: u64) -> u64 {
    mix(word, u64::from_be_bytes(*b"\0\0\0\0STEM"))
}

/// A hash of the first letter, the last letter and the set of letters of `word`. It stays the same
/// when inner letters are swapped, shuffled or repeated.
pub fn typo_hash(word: &[u8]) -> u64 {
    let letters = word.iter().fold(0, |set, byte| set | 1 << (byte % 32));
    let ends = [word.first(), word.last()].map(|end| u64::from(end.map_or(0, |byte| byte % 32)));
    mix(mix(u64::from_be_bytes(*b"\0\0\0\0TYPO"), ends[0] << 8 | ends[1]), letters)
}

/// Moves a letter half way round the alphabet.
pub fn rot13(byte: u8) -> u8 {
    match byte.to_ascii_lowercase() {
        b'a'..=b'm' => byte + 13,
        b'n'..=b'z' => byte - 13,
        _ => byte,
    }
}
