//! Reads and edits TOML.

use anyhow::{Context, anyhow};
use imara_diff::{Algorithm, Diff, InternedInput};
use serde_json::{Map, Value};
use toml_edit::{Array, DocumentMut, Item, Key, RawString, TableLike};

use super::{Member, item_changes, member_changes};

pub fn parse(text: &str) -> anyhow::Result<Value> {
    let document = toml_edit::Document::parse(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        let line = before.filter(|&byte| byte == b'\n').count() + 1;
        anyhow!("line {line}: {}; correct that and try again", error.message())
    })?;
    Ok(value_of(document.as_item()))
}

/// Converts an item to JSON. Unlike the `toml` crate's own tables, this keeps the file's order.
fn value_of(item: &Item) -> Value {
    if let Some(table) = item.as_table_like() {
        return table.iter().map(|(key, item)| (key, value_of(item))).collect();
    }
    match item.clone().into_value() {
        Ok(toml_edit::Value::String(text)) => text.into_value().into(),
        Ok(toml_edit::Value::Boolean(flag)) => flag.into_value().into(),
        Ok(toml_edit::Value::Array(items)) => {
            items.into_iter().map(|value| value_of(&Item::Value(value))).collect()
        }
        Ok(toml_edit::Value::Integer(number)) => number.into_value().into(),
        Ok(toml_edit::Value::Float(number)) => number.into_value().into(),
        // A date, which no server's entry has.
        _ => Value::Null,
    }
}

pub fn count_comments(text: &str) -> usize {
    let source = toml_parser::Source::new(text);
    source.lex().filter(|token| token.kind() == toml_parser::lexer::TokenKind::Comment).count()
}

pub fn edit(text: &str, old: &Value, new: &Value) -> anyhow::Result<String> {
    let mut document: DocumentMut = text.parse()?;
    patch(document.as_item_mut(), old, new).context("it cannot be edited safely")?;
    Ok(with_line_ends_of(text, &document.to_string()))
}

/// Changes `item` from `old` to `new`.
fn patch(item: &mut Item, old: &Value, new: &Value) -> Option<()> {
    match (old, new) {
        _ if old == new => {}
        (Value::Object(old), Value::Object(new)) => {
            let gap = closing_gap(item, RawString::default());
            patch_table(item.as_table_like_mut()?, old, new)?;
            gap.and_then(|gap| closing_gap(item, gap));
        }
        (Value::Array(old), Value::Array(new)) => patch_array(item.as_array_mut()?, old, new)?,
        _ => {
            let value = item.as_value_mut()?;
            let decor = value.decor().clone();
            *value = input(new)?;
            *value.decor_mut() = decor;
        }
    }
    Some(())
}

/// Replaces the space before an inline table's `}`, which belongs to whichever value is last.
fn closing_gap(item: &mut Item, gap: RawString) -> Option<RawString> {
    let (_, last) = item.as_inline_table_mut()?.iter_mut().last()?;
    let old = last.decor().suffix().cloned();
    last.decor_mut().set_suffix(gap);
    old
}

fn patch_table(
    table: &mut dyn TableLike,
    old: &Map<String, Value>,
    new: &Map<String, Value>,
) -> Option<()> {
    // A table cannot rename or insert a member in place, so all are taken out and put back.
    let mut members: Vec<(Key, Item)> = Vec::new();
    for (name, item) in table.iter() {
        members.push((table.key(name)?.clone(), item.clone()));
    }
    for change in member_changes(old, new) {
        let index_of = |name: &str| members.iter().position(|(key, _)| key.get() == name);
        match change {
            Member::Change { old: (old_name, old), new: (name, new) } => {
                let index = index_of(old_name)?;
                let (key, item) = &mut members[index];
                patch(item, old, new)?;
                if name != old_name {
                    *key = Key::new(name).with_leaf_decor(key.leaf_decor().clone());
                }
            }
            Member::Remove(name) => drop(members.remove(index_of(name)?)),
            Member::Add { key, value, after } => {
                let index = after.and_then(index_of).map_or(0, |index| index + 1);
                members.insert(index, (Key::new(key), Item::Value(input(value)?)));
            }
        }
    }
    table.clear();
    for (key, item) in members {
        table.entry_format(&key).or_insert(item);
    }
    Some(())
}

fn patch_array(array: &mut Array, old: &[Value], new: &[Value]) -> Option<()> {
    let (stretch, items) = item_changes(old, new);
    let prefix = |value: &toml_edit::Value| {
        value.decor().prefix().and_then(|prefix| prefix.as_str()).unwrap_or_default().to_owned()
    };
    let opening = array.get(0).map(prefix).unwrap_or_default();
    let gap = opening.rfind('\n').map_or(" ", |newline| &opening[newline..]);
    for index in stretch.clone().rev() {
        array.remove(index);
    }
    for (offset, item) in items.iter().enumerate() {
        array.insert_formatted(stretch.start + offset, input(item)?.decorated(gap, ""));
    }
    // In an array on one line, every item but the first has a space before it.
    if !opening.contains('\n') {
        for (index, value) in array.iter_mut().enumerate() {
            if index == 0 || (stretch.start == 0 && index == items.len()) {
                value.decor_mut().set_prefix(if index == 0 { &opening } else { gap });
            }
        }
    }
    Some(())
}

fn input(value: &Value) -> Option<toml_edit::Value> {
    Some(match value {
        Value::Null => return None,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => number.to_string().parse().ok()?,
        Value::String(text) => text.into(),
        Value::Array(items) => items.iter().map(input).collect::<Option<_>>()?,
        Value::Object(members) => {
            members.iter().map(|(key, value)| Some((key, input(value)?))).collect::<Option<_>>()?
        }
    })
}

/// `edited` with the line ends of `original`, since `toml_edit` ends every line with LF.
fn with_line_ends_of(original: &str, edited: &str) -> String {
    let usual_end = if original.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines = InternedInput::default();
    lines.update_before(original.lines());
    lines.update_after(edited.lines());
    let diff = Diff::compute(Algorithm::Myers, &lines);
    let mut kept = original.split_inclusive('\n').zip(0..).filter(|&(_, at)| !diff.is_removed(at));
    let mut text = String::new();
    for (line, at) in edited.lines().zip(0..) {
        match (!diff.is_added(at)).then(|| kept.next()).flatten() {
            Some((whole, _)) if whole.ends_with('\n') => text.push_str(whole),
            _ => text.extend([line, usual_end]),
        }
    }
    if !original.ends_with('\n') {
        text.truncate(text.trim_end_matches(['\r', '\n']).len());
    }
    text
}
