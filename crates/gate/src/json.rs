//! Walks and digests of JSON values.

use std::collections::HashMap;

use serde_json::Value;

/// Every key and string in `value`, in document order.
pub fn strings(value: &Value) -> Vec<&str> {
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
pub fn named_strings<'a>(name: &'a str, value: &'a Value) -> Vec<(&'a str, &'a str)> {
    match value {
        Value::String(text) => vec![(name, text)],
        Value::Array(items) => items.iter().flat_map(|item| named_strings(name, item)).collect(),
        Value::Object(fields) => fields.iter().flat_map(|(k, v)| named_strings(k, v)).collect(),
        _ => Vec::new(),
    }
}

/// Offers every key and string to `replace`, in the order of [`strings`]. A string comes after the
/// key that it stands under, and a key after an empty name.
pub fn rewrite(value: &mut Value, replace: &mut impl FnMut(&str, &str) -> Option<String>) {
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

/// A digest of `value` that does not depend on the order of its keys.
pub fn digest_value(value: &Value) -> String {
    let mut sorted = value.clone();
    sorted.sort_all_objects();
    digest(&[&sorted.to_string()])
}

/// A 128-bit digest of a sequence of strings, in hex.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
    }
    hasher.finalize().to_hex()[..32].to_owned()
}

/// 128 random bits, in hex.
pub fn random_id() -> String {
    format!("{:032x}", rand::random::<u128>())
}
