//! Finds the numbers that name an account, a card, a passport or the like.

/// With letters, as in `X1234567`, this many digits make a number. Without, it takes more.
const DIGITS_WITH_LETTERS: usize = 6;
const DIGITS_ALONE: usize = 9;
/// An IBAN written in groups is the longest.
const MAX_LENGTH: usize = 42;
/// Every such number has this many digits in a row somewhere, so the search can take steps this long.
const RUN: usize = 3;

pub fn in_text(text: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        loop {
            at += RUN * bytes.get(at..)?.iter().step_by(RUN).position(u8::is_ascii_digit)?;
            let start = (0..at).rev().take_while(|&i| belongs(bytes, i)).last().unwrap_or(at);
            let end = (at..bytes.len()).find(|&i| !belongs(bytes, i)).unwrap_or(bytes.len());
            at = end + 1;
            // In JSON text the `n` of `\n` touches the number.
            let start = start + usize::from(text[..start].ends_with('\\'));
            let is_fraction = text[..start].strip_suffix('.').is_some_and(ends_in_digit);
            if !is_fraction && is_number(&text[start..end]) {
                return Some(&text[start..end]);
            }
        }
    })
}

/// Whether the byte at `i` is part of a word, or parts two groups as in `DE89 3704` or `555-0100`.
fn belongs(bytes: &[u8], i: usize) -> bool {
    let is =
        |i: Option<usize>, test: fn(&u8) -> bool| i.and_then(|i| bytes.get(i)).is_some_and(test);
    let is_between = |test| is(i.checked_sub(1), test) && is(Some(i + 1), test);
    match bytes[i] {
        b'-' => is_between(u8::is_ascii_alphanumeric),
        b' ' => is_between(u8::is_ascii_digit),
        byte => byte.is_ascii_alphanumeric(),
    }
}

/// Words with small letters, such as hashes and file names, and dates, are no such numbers.
fn is_number(word: &str) -> bool {
    let count = |test: fn(&u8) -> bool| word.bytes().filter(test).count();
    let least = if count(u8::is_ascii_uppercase) > 0 { DIGITS_WITH_LETTERS } else { DIGITS_ALONE };
    if word.len() < least || word.len() > MAX_LENGTH || count(u8::is_ascii_lowercase) > 0 {
        return false;
    }
    let groups: Vec<_> = word.split([' ', '-', 'T']).map(str::len).take(3).collect();
    let is_date = matches!(groups[..], [4, 2, 2] | [2, 2, 4]);
    let has_run = word.as_bytes().windows(RUN).any(|run| run.iter().all(u8::is_ascii_digit));
    count(u8::is_ascii_digit) >= least && has_run && !is_date
}

fn ends_in_digit(text: &str) -> bool {
    text.ends_with(|c: char| c.is_ascii_digit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accounts_are_found_wherever_they_start_and_everyday_numbers_are_not() {
        for number in
            ["DE89370400440532013000", "DE89 3704 0044 0532", "4111-1111-1111-1111", "X1234567"]
        {
            for before in ["", "é ", "a: ", "No. ", r"one\n"] {
                let text = format!("{before}{number}, thanks");
                assert_eq!(in_text(&text).collect::<Vec<_>>(), [number], "{text}");
            }
        }
        let everyday = "On 2026-03-02 11:00 or 2026-03-02T11:00Z, 1,250,000.00 for order 48211 \
            (SHOP-1234), pi 3.14159265358, commit 9513a450012, 1 2 3 4 5 6 7 8 9 10.";
        assert_eq!(in_text(everyday).next(), None);
    }
}
