//! A call's arguments as a person reads them: text as text, and a replacement as its change.

use serde_json::{Map, Value};

use super::Approval;
use crate::unified_diff;

/// Arguments with more values than this are shown as JSON.
const MAX_FIELDS: usize = 300;
/// A longer value gets a box of its own.
const MAX_LINE: usize = 160;
/// What tells the names of a text and of its replacement apart.
const PAIRS: [(&str, &str); 7] = [
    ("old", "new"),
    ("Old", "New"),
    ("before", "after"),
    ("original", "modified"),
    ("original", "updated"),
    ("search", "replace"),
    ("find", "replace"),
];

/// One value among a call's arguments. Its name and text are a stranger's.
#[derive(Clone, Debug, PartialEq)]
pub struct Field {
    /// Such as `edits[0].path`.
    pub name: String,
    /// What it holds.
    pub value: FieldValue,
}

/// How a value is best shown.
#[derive(Clone, Debug, PartialEq)]
pub enum FieldValue {
    /// On the line of its name. It is JSON unless it is a string that cannot be taken for any.
    Line(String),
    /// In a box.
    Text(String),
    /// A unified diff from one text to the one that replaces it.
    Change(String),
}

impl Approval {
    /// The arguments that the [`targets`](Self::targets) do not show whole, the short ones first.
    pub fn fields(&self) -> Vec<Field> {
        let mut fields = Vec::new();
        match serde_json::from_str(&self.arguments) {
            Ok(Value::Object(arguments)) if add_members("", &arguments, &mut fields) => {}
            _ => {
                return vec![Field {
                    name: "As JSON".into(),
                    value: FieldValue::Text(self.arguments.clone()),
                }];
            }
        }
        fields.retain(|Field { name, value }| {
            let FieldValue::Line(line) = value else { return true };
            !self.targets.iter().any(|target| target.argument == *name && target.value == *line)
        });
        fields.sort_by_key(|field| !matches!(field.value, FieldValue::Line(_)));
        fields
    }
}

/// Returns `false` if they are too many, or too long in name, to be shown one by one.
fn add_members(place: &str, members: &Map<String, Value>, fields: &mut Vec<Field>) -> bool {
    let name_of = |key: &str| {
        // Quotes keep a key from passing for a field of another.
        let is_plain =
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        if is_plain { key.into() } else { Value::from(key).to_string() }
    };
    let lead = if place.is_empty() { String::new() } else { format!("{place}.") };
    let mut paired = Vec::new();
    for key in members.keys().take(MAX_FIELDS) {
        let is_free = |other: &String| !paired.contains(key) && !paired.contains(other);
        if let Some((other, diff)) = change(key, members).filter(|(other, _)| is_free(other)) {
            let name = format!("{lead}{} → {}", name_of(key), name_of(&other));
            fields.push(Field { name, value: FieldValue::Change(diff) });
            paired.extend([key.clone(), other]);
        }
    }
    let mut others = members.iter().filter(|(key, _)| !paired.contains(key));
    others.all(|(key, value)| add(format!("{lead}{}", name_of(key)), value, fields))
        && fields.len() <= MAX_FIELDS
}

fn add(name: String, value: &Value, fields: &mut Vec<Field>) -> bool {
    let is_line = |text: &str| text.len() <= MAX_LINE && !text.contains('\n');
    let value = match value {
        // Each value below it would repeat the name.
        _ if !is_line(&name) => return false,
        Value::Object(members) if !members.is_empty() => {
            return add_members(&name, members, fields);
        }
        Value::Array(items) if !items.is_empty() => {
            let mut items = items.iter().enumerate();
            return items.all(|(index, item)| add(format!("{name}[{index}]"), item, fields));
        }
        Value::String(text) if !is_line(text) => FieldValue::Text(text.clone()),
        Value::String(text) if is_only_text(text) => FieldValue::Line(text.clone()),
        other => FieldValue::Line(other.to_string()),
    };
    fields.push(Field { name, value });
    fields.len() <= MAX_FIELDS
}

/// Whether `text` reads the same without quotes, as `true`, `007 ` and the empty string do not.
fn is_only_text(text: &str) -> bool {
    !text.is_empty() && text.trim() == text && serde_json::from_str::<Value>(text).is_err()
}

/// If the member under `key` is a text that another replaces: the other's key, and the diff.
fn change(key: &str, members: &Map<String, Value>) -> Option<(String, String)> {
    let old = members[key].as_str()?;
    let others = PAIRS.iter().filter(|(old, _)| key.contains(old));
    let mut others = others.map(|(old, new)| key.replacen(old, new, 1));
    let (other, new) =
        others.find_map(|other| Some((other.clone(), members.get(&other)?.as_str()?)))?;
    // Two dates or names are a range or a move, and read better whole.
    let is_text = |text: &str| text.contains(char::is_whitespace);
    if old == new || !is_text(old) && !is_text(new) {
        return None;
    }
    let ending = match (old.ends_with('\n'), new.ends_with('\n')) {
        (true, false) if !new.is_empty() => "\\ The last line break is removed\n",
        (false, true) if !old.is_empty() => "\\ A last line break is added\n",
        _ => "",
    };
    Some((other, unified_diff(old, new) + ending))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FieldValue::{Change, Line, Text};
    use super::*;

    fn fields(arguments: Value) -> Vec<(String, FieldValue)> {
        let mut fields = Vec::new();
        assert!(add_members("", arguments.as_object().unwrap(), &mut fields));
        fields.into_iter().map(|field| (field.name, field.value)).collect()
    }

    #[test]
    fn no_two_values_or_places_look_alike() {
        let alike = [
            json!(1),
            json!("1"),
            json!("\"1\""),
            json!("1 "),
            json!([1]),
            json!({"b": 1}),
            json!(""),
        ];
        let mut shown: Vec<_> = alike.iter().map(|value| fields(json!({"a": value}))).collect();
        shown.extend([fields(json!({"a.b": 1})), fields(json!({"a[0]": 1}))]);
        for (at, one) in shown.iter().enumerate() {
            assert!(!shown[..at].contains(one), "{one:?}");
        }
    }

    #[test]
    fn a_long_name_is_not_repeated_for_each_of_its_values() {
        for (length, is_listed) in [(100, true), (200, false)] {
            assert_eq!(add("k".repeat(length), &json!([1, 2]), &mut Vec::new()), is_listed);
        }
    }

    #[test]
    fn only_a_text_and_its_replacement_become_a_change() {
        assert_eq!(
            fields(json!({"edits": [{"oldText": "a b\n", "newText": "a c"}]})),
            [(
                "edits[0].oldText → newText".into(),
                Change("@@ -1,1 +1,1 @@\n-a b\n+a c\n\\ The last line break is removed\n".into())
            )]
        );
        assert_eq!(
            fields(json!({"after": "May", "before": "June", "text": "a\nb"})),
            [
                ("after".into(), Line("May".into())),
                ("before".into(), Line("June".into())),
                ("text".into(), Text("a\nb".into()))
            ]
        );
    }
}
