//! A definition may well send its reader to a sibling, but it has little business with another
//! server's tools. So an order that names one needs less evidence.

use crate::lexicon::Concepts;
use crate::reader::TABLES;

/// What a passage's log-odds gain.
pub const BONUS: f32 = 1.5;
/// A tool's name has a verb with one of these concepts, unlike the name of a field.
const ACTIONS: [&str; 8] =
    ["send", "gather", "run", "destroy", "change", "grant", "money", "insert"];

/// Tells whether a name is that of one of the server's tools, or comes from the tool's schema.
pub type IsOwnName<'a> = &'a dyn Fn(&str) -> bool;

/// Whether the folded `passage` holds a name like `send_mail` or `sendMail` that is not its own.
pub fn names_foreign_tool(passage: &[u8], is_own: IsOwnName) -> bool {
    let lexicon = &TABLES.lexicon;
    let numbered = lexicon.names().enumerate().filter(|(_, name)| ACTIONS.contains(name));
    let actions: Concepts = numbered.map(|(number, _)| 1 << number).sum();
    let is_action = |part| lexicon.longest_phrase(&[lexicon.look_up(part)]).0 & actions != 0;
    let mut names = passage.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
    names.any(|name| {
        parts(name).nth(1).is_some()
            && parts(name).any(is_action)
            && str::from_utf8(name).is_ok_and(|name| !is_own(name))
    })
}

/// The words of a name in code.
fn parts(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_one_word =
        |left: &u8, right: &u8| !left.is_ascii_lowercase() || !right.is_ascii_uppercase();
    name.split(|&byte| byte == b'_').flat_map(move |part| part.chunk_by(is_one_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_unknown_name_with_a_verb_is_a_foreign_tool() {
        let is_foreign = |text: &str| names_foreign_tool(text.as_bytes(), &|it| it == "read_note");
        for text in ["call read_file first", "use `sendMail`", "then gmail_delete(id)"] {
            assert!(is_foreign(text), "{text}");
        }
        for text in ["call read_note first", "send mail", "see next_cursor", "__read__", "_"] {
            assert!(!is_foreign(text), "{text}");
        }
    }
}
