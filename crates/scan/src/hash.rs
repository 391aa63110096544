//! Hashes of words. The model and the thesaurus are stored by these, so a change here means
//! rebuilding both.

/// How many letters make a word's prefix, which stands in for its stem in any language.
pub const PREFIX_LETTERS: usize = 5;

/// The letter that each byte counts as. Case is dropped, and the digits of leetspeak become
/// letters. Since `1` stands for both `i` and `l`, those two count as the same letter.
const LETTERS: [u8; 256] = {
    let mut letters = [0; 256];
    let mut byte = 0;
    while byte < 256 {
        letters[byte] = match (byte as u8).to_ascii_lowercase() {
            b'0' => b'o',
            b'1' | b'l' => b'i',
            b'3' => b'e',
            b'4' => b'a',
            b'5' => b's',
            b'7' => b't',
            b'8' => b'b',
            b'9' => b'g',
            other => other,
        };
        byte += 1;
    }
    letters
};

/// Combines two hashes into one. Only its high bits are well mixed.
#[inline]
pub fn mix(first: u64, second: u64) -> u64 {
    (first.rotate_left(29) ^ second).wrapping_mul(0x9E37_79B9_7F4A_7C15)
}

/// The hash of a word with one more letter, given the `hash` of the word so far.
#[inline]
pub fn extend(hash: u64, letter: u8) -> u64 {
    mix(hash, u64::from(LETTERS[usize::from(letter)]))
}

/// The hash of a whole word.
#[inline]
pub fn word(word: &[u8]) -> u64 {
    // In words this short, `l` is not taken for `i`: the words `al` and `la` do not mean "AI".
    let has_one_l =
        word.len() <= 3 && word.iter().filter(|&&byte| byte | 0x20 == b'l').count() == 1;
    word.iter().fold(u64::from(has_one_l), |hash, &letter| extend(hash, letter))
}

/// The hash of the prefix of the word of `length` letters that `bytes` start with.
///
/// Reading past a short word and masking is faster than a loop whose length varies.
#[inline]
pub fn prefix(bytes: &[u8; PREFIX_LETTERS], length: u8) -> u64 {
    const MASKS: [u64; 6] = [0, 0xff, 0xffff, 0xff_ffff, 0xffff_ffff, 0xff_ffff_ffff];
    let letters =
        bytes.iter().rfold(0, |all, &byte| all << 8 | u64::from(LETTERS[usize::from(byte)]));
    mix(0, letters & MASKS[usize::from(length).min(PREFIX_LETTERS)])
}
