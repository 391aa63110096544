//! Reads a configuration file as a JSON value, and writes a changed value back with the smallest
//! possible edit to the file's text.

mod json;
mod toml;

use std::mem::discriminant;
use std::ops::Range;

use anyhow::ensure;
use serde_json::{Map, Value};

/// A file's syntax.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// With comments and trailing commas.
    Json,
    Toml,
}

/// A file's text, together with the value that it parses to.
pub struct Document {
    format: Format,
    text: String,
    value: Value,
}

const BOM: char = '\u{feff}';

impl Document {
    /// Parses `text`. An error gives the line's number but not its text, which may hold a secret.
    pub fn parse(text: &str, format: Format) -> anyhow::Result<Self> {
        let body = text.trim_start_matches(BOM);
        let value = match format {
            Format::Json => json::parse(body)?,
            Format::Toml => toml::parse(body)?,
        };
        ensure!(value.is_object(), "line 1: expected an object; correct that and try again");
        Ok(Self { format, text: text.to_owned(), value })
    }

    pub fn value(&self) -> &Value {
        &self.value
    }

    /// Whether editing the text to `wanted` would remove a key that has a comment, and so lose it.
    pub fn would_lose_comment(&self, wanted: &Value) -> bool {
        let count = |text: &str| match self.format {
            Format::Json => json::count_comments(text),
            Format::Toml => toml::count_comments(text),
        };
        self.edited(wanted).is_ok_and(|edited| count(&edited) < count(&self.text))
    }

    /// The text, changed only where `wanted` differs from its value.
    pub fn edited(&self, wanted: &Value) -> anyhow::Result<String> {
        if *wanted == self.value {
            return Ok(self.text.clone());
        }
        let body = self.text.trim_start_matches(BOM);
        let edited = match self.format {
            Format::Json => json::edit(body, &self.value, wanted)?,
            Format::Toml => toml::edit(body, &self.value, wanted)?,
        };
        ensure!(
            Self::parse(&edited, self.format).is_ok_and(|reread| reread.value == *wanted),
            "it cannot be edited safely; look for a key that appears twice in a server's entry"
        );
        Ok(self.text[..self.text.len() - body.len()].to_owned() + &edited)
    }
}

/// One change to a member of an object.
enum Member<'a> {
    /// `old` is replaced by `new` in place, so that its comments are kept.
    Change {
        old: (&'a str, &'a Value),
        new: (&'a str, &'a Value),
    },
    Remove(&'a str),
    /// `after` is the member that it follows, if any.
    Add {
        key: &'a str,
        value: &'a Value,
        after: Option<&'a str>,
    },
}

/// The changes that turn `old` into `new`. If one key is removed and another with the same type of
/// value is added, that is treated as a rename, which keeps the key's place and comments.
fn member_changes<'a>(old: &'a Map<String, Value>, new: &'a Map<String, Value>) -> Vec<Member<'a>> {
    let mut gone: Vec<_> = old.iter().filter(|(key, _)| !new.contains_key(*key)).collect();
    let mut changes = Vec::new();
    let mut after = None;
    for (key, value) in new {
        let source = old.get_key_value(key).or_else(|| {
            let same_kind = |(_, old): &(_, &Value)| discriminant(*old) == discriminant(value);
            gone.iter().position(same_kind).map(|index| gone.remove(index))
        });
        match source {
            Some(source) if source == (key, value) => {}
            Some((old_key, old_value)) => {
                changes.push(Member::Change { old: (old_key, old_value), new: (key, value) });
            }
            None => changes.push(Member::Add { key, value, after }),
        }
        after = Some(key.as_str());
    }
    changes.extend(gone.into_iter().map(|(key, _)| Member::Remove(key)));
    changes
}

/// The single range of `old` to replace, and the items to put there.
fn item_changes<'a>(old: &[Value], new: &'a [Value]) -> (Range<usize>, &'a [Value]) {
    // Match the common end first, because wrapping adds its arguments at the front.
    let end = old.iter().rev().zip(new.iter().rev()).take_while(|(old, new)| old == new).count();
    let (old, new) = (&old[..old.len() - end], &new[..new.len() - end]);
    let start = old.iter().zip(new).take_while(|(old, new)| old == new).count();
    (start..old.len(), &new[start..])
}
