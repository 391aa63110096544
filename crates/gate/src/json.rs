//! Walks, sizes and digests of JSON values.

use std::collections::HashMap;

use serde_json::Value;

/// Every key and string in `value`, in document order.
pub(crate) fn strings(value: &Value) -> Vec<&str> {
    fn collect<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
        match value {
            Value::String(text) => found.push(text),
            Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
            Value::Object(fields) => fields.iter().for_each(|(key, field)| {
                found.push(key);
                collect(field, found);
            }),
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(value, &mut found);
    found
}

/// Every string in `value`, with the key that it stands under. At the top that is `name`.
pub(crate) fn named_strings<'a>(name: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match value {
        Value::String(text) => vec![(name, text)],
        Value::Array(items) => items.iter().flat_map(|item| named_strings(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(k, v)| named_strings(k, v)).collect(),
        _ => Vec::new(),
    }
}

/// Offers every key and string to `replace`, in the order of [`strings`]. A string comes after the
/// key that it stands under, and a key after an empty name.
pub(crate) fn rewrite(value: &mut Value, replace: &mut impl FnMut(&str, &str) -> Option<String>) {
    fn walk(name: &str, value: &mut Value, replace: &mut impl FnMut(&str, &str) -> Option<String>) {
        match value {
            Value::String(text) => {
                if let Some(new) = replace(name, text) {
                    *text = new;
                }
            }
            Value::Array(items) => items.iter_mut().for_each(|item| walk(name, item, replace)),
            Value::Object(fields) => {
                let mut new_keys = HashMap::new();
                for (index, (key, field)) in fields.iter_mut().enumerate() {
                    new_keys.extend(replace("", key).map(|new| (index, new)));
                    walk(key, field, replace);
                }
                if !new_keys.is_empty() {
                    let old = std::mem::take(fields).into_iter().enumerate();
                    fields
                        .extend(old.map(|(i, (key, it))| (new_keys.remove(&i).unwrap_or(key), it)));
                }
            }
            _ => {}
        }
    }
    walk("", value, replace);
}

/// Takes a field out of an object, keeping the order of the rest.
pub fn remove(object: &mut Value, key: &str) -> Option<Value> {
    let field = object.get_mut(key)?.take();
    object.as_object_mut()?.retain(|name, _| name != key);
    Some(field)
}

/// About how many bytes `value` has as text.
pub fn size(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len() + 3,
        Value::Array(items) => items.iter().map(size).sum::<usize>() + 2,
        Value::Object(fields) => {
            fields.iter().map(|(key, it)| key.len() + 3 + size(it)).sum::<usize>() + 2
        }
        _ => 4,
    }
}

/// The most keys and values in one message. Parsed, each takes a hundred bytes or more, however few
/// it has as text.
pub const MAX_ITEMS: usize = 500_000;

/// At least as many as the keys and values of the JSON in `text`. It is far quicker than counting them.
pub fn most_items(text: &[u8]) -> usize {
    b",:[{".iter().map(|&byte| memchr::memchr_iter(byte, text).count()).sum()
}

/// Whether the JSON in `text` has more than [`MAX_ITEMS`] keys and values. It parses nothing.
pub fn has_too_many_items(text: &[u8]) -> bool {
    if text.len() <= MAX_ITEMS || most_items(text) <= MAX_ITEMS {
        return false;
    }
    let (mut items, mut at) = (0, 0);
    while items <= MAX_ITEMS && at < text.len() {
        match text[at] {
            b',' | b':' | b'[' | b'{' => items += 1,
            b'"' => {
                // To the closing quote, past each escaped character.
                while let Some(next) =
                    text.get(at + 1..).and_then(|it| memchr::memchr2(b'"', b'\\', it))
                {
                    at += next + 1;
                    if text[at] == b'"' {
                        break;
                    }
                    at += 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    items > MAX_ITEMS
}

/// `value` as indented JSON. What lies deep inside stays on one line, so that the text is never
/// much longer than the value.
pub(crate) fn indented(value: &Value) -> String {
    const MAX_LEVELS: usize = 8;
    fn write(value: &Value, level: usize, text: &mut String) {
        let (brackets, members): (_, Vec<(Option<&String>, &Value)>) = match value {
            Value::Array(items) if level < MAX_LEVELS => {
                (['[', ']'], items.iter().map(|it| (None, it)).collect())
            }
            Value::Object(fields) if level < MAX_LEVELS => {
                (['{', '}'], fields.iter().map(|(key, it)| (Some(key), it)).collect())
            }
            _ => (['[', ']'], Vec::new()),
        };
        if members.is_empty() {
            return text.push_str(&value.to_string());
        }
        for (index, (key, member)) in members.into_iter().enumerate() {
            text.extend([if index == 0 { brackets[0] } else { ',' }, '\n']);
            text.extend(std::iter::repeat_n("  ", level + 1));
            text.extend(key.map(|key| format!("{}: ", Value::from(key.as_str()))));
            write(member, level + 1, text);
        }
        text.push('\n');
        text.extend(std::iter::repeat_n("  ", level));
        text.push(brackets[1]);
    }
    let mut text = String::new();
    write(value, 0, &mut text);
    text
}

/// A digest of `value` that does not depend on the order of its keys.
pub(crate) fn digest_value(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    digest(&[&sorted.to_string()])
}

/// A 128-bit digest of a sequence of strings, in hex.
pub(crate) fn digest(parts: &[&str]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// 128 random bits, in hex.
pub(crate) fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
