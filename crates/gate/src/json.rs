//! Walks and digests of JSON values.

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

/// Offers every key and string to `replace`, in the order of [`strings`].
pub fn rewrite(value: &mut Value, replace: &mut impl FnMut(&str) -> Option<String>) {
    match value {
        Value::String(text) => {
            if let Some(new) = replace(text) {
                *text = new;
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| rewrite(item, replace)),
        Value::Object(fields) => {
            let rewritten = std::mem::take(fields).into_iter().map(|(key, mut field)| {
                let key = replace(&key).unwrap_or(key);
                rewrite(&mut field, replace);
                (key, field)
            });
            *fields = rewritten.collect();
        }
        _ => {}
    }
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
