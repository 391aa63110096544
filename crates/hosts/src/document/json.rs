//! Reads and edits JSON with comments.

use std::collections::HashMap;

use anyhow::{Context, anyhow};
use guardrails_gate::surrogates;
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{
    CstArray, CstInputValue, CstNode, CstObject, CstObjectProp, CstRootNode, ObjectPropName,
};
use serde_json::{Map, Value, json};

use super::{Member, item_changes, member_changes};

/// Allows comments and trailing commas. No host accepts anything looser, so neither does this.
const SYNTAX: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The parser rejects an unpaired surrogate, so during an edit its `\u` is replaced with this. No
/// program writes this mix of letter cases, so it can safely be changed back afterwards.
const UNPAIRED: &str = "\\uFffD";

fn tree(text: &str) -> anyhow::Result<CstRootNode> {
    let text = surrogates::replace_unpaired(text, |digits| format!("{UNPAIRED}{digits}"));
    CstRootNode::parse(&text, &SYNTAX).map_err(|error| {
        anyhow!("line {}: {}; correct that and try again", error.line_display(), error.kind())
    })
}

pub fn parse(text: &str) -> anyhow::Result<Value> {
    Ok(tree(text)?.to_serde_value().unwrap_or(json!({})))
}

pub fn count_comments(text: &str) -> usize {
    fn count(node: &CstNode) -> usize {
        usize::from(node.is_comment()) + node.children().iter().map(count).sum::<usize>()
    }
    tree(text).map_or(0, |root| count(&root.into()))
}

pub fn edit(text: &str, old: &Value, new: &Value) -> anyhow::Result<String> {
    let root = tree(text)?;
    patch(&root.object_value_or_set().into(), old, new).context("it cannot be edited safely")?;
    Ok(root.to_string().replace(UNPAIRED, "\\u"))
}

/// Changes `node` from `old` to `new`.
fn patch(node: &CstNode, old: &Value, new: &Value) -> Option<()> {
    match (old, new) {
        _ if old == new => Some(()),
        (Value::Object(old), Value::Object(new)) => patch_object(&node.as_object()?, old, new),
        (Value::Array(old), Value::Array(new)) => patch_array(&node.as_array()?, old, new),
        _ => {
            let parent = node.parent()?;
            if let Some(property) = parent.as_object_prop() {
                property.set_value(input(new));
            } else {
                parent.as_array()?.insert(node.element_index()?, input(new));
                node.clone().remove();
            }
            Some(())
        }
    }
}

fn patch_object(
    object: &CstObject,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
) -> Option<()> {
    // If two members have the same name, hosts use the last one.
    let named = |property: CstObjectProp| Some((property.decoded_name()?, property));
    let mut properties: HashMap<_, _> = object.properties().into_iter().filter_map(named).collect();
    for change in member_changes(old, new) {
        match change {
            Member::Change { old: (old_key, old), new: (key, new) } => {
                let property = properties.remove(old_key)?;
                patch(&property.value()?, old, new)?;
                if let ObjectPropName::String(name) = property.name()?
                    && key != old_key
                {
                    name.set_raw_value(json!(key).to_string());
                }
                properties.insert(key.to_owned(), property);
            }
            Member::Remove(key) => properties.remove(key)?.remove(),
            Member::Add { key, value, after } => {
                let neighbour = after.and_then(|after| properties.get(after));
                let index = neighbour.map_or(0, |property| property.property_index() + 1);
                properties.insert(key.to_owned(), object.insert(index, key, input(value)));
            }
        }
    }
    Some(())
}

fn patch_array(array: &CstArray, old: &[Value], new: &[Value]) -> Option<()> {
    let (stretch, items) = item_changes(old, new);
    let elements = array.elements();
    let elements = elements.get(stretch.clone())?;
    if elements.len() == items.len() {
        let mut pairs = elements.iter().zip(&old[stretch]).zip(items);
        return pairs.try_for_each(|((element, old), new)| patch(element, old, new));
    }
    let padding = || array.child_at_index(1)?.as_whitespace();
    let was_padded = padding().is_some();
    for (offset, item) in items.iter().enumerate() {
        array.insert(stretch.start + offset, input(item));
    }
    elements.iter().cloned().for_each(CstNode::remove);
    // Removing the first element leaves the space that followed its comma.
    if let Some(space) = padding().filter(|_| !was_padded) {
        space.remove();
    }
    Some(())
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(members) => CstInputValue::Object(
            members.iter().map(|(key, value)| (key.clone(), input(value))).collect(),
        ),
    }
}
