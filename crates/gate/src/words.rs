//! Lists of words, written as one string with spaces between, which keeps a long list short.

pub fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}
