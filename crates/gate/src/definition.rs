//! Compares tool definitions by what they mean, since servers do not write them the same way twice.

use serde_json::Value;

/// JSON Schema keywords whose list is a set.
const SETS: [&str; 6] = ["required", "enum", "type", "anyOf", "oneOf", "allOf"];
/// Keywords whose value maps names that the tool chose to schemas, or to sets of names.
const MAPS: [&str; 6] = [
    "properties",
    "patternProperties",
    "$defs",
    "definitions",
    "dependentRequired",
    "dependencies",
];
/// Keywords whose value is data, in which order counts.
const DATA: [&str; 3] = ["default", "const", "examples"];

/// Whether two definitions differ only in the order of keys, or of the sets in their schemas.
pub fn are_equivalent(a: &Value, b: &Value) -> bool {
    a == b || in_order(a.clone()) == in_order(b.clone())
}

/// `definition` with its keys and its schemas' sets sorted.
pub fn in_order(mut definition: Value) -> Value {
    definition.sort_all_objects();
    for schema in ["inputSchema", "outputSchema"] {
        definition.get_mut(schema).map(sort_sets);
    }
    definition
}

fn sort_sets(schema: &mut Value) {
    let sort = |set: &mut Value| {
        if let Value::Array(set) = set {
            set.sort_by_cached_key(Value::to_string);
        }
    };
    match schema {
        Value::Array(schemas) => schemas.iter_mut().for_each(sort_sets),
        Value::Object(keywords) => {
            for (keyword, value) in keywords.iter_mut().map(|(key, value)| (key.as_str(), value)) {
                if let Some(named) = value.as_object_mut().filter(|_| MAPS.contains(&keyword)) {
                    named.values_mut().for_each(sort_sets);
                    named.values_mut().for_each(sort);
                } else if !DATA.contains(&keyword) && keyword != "enum" {
                    sort_sets(value);
                }
                if SETS.contains(&keyword) {
                    sort(value);
                }
            }
        }
        _ => {}
    }
}
