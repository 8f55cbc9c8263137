//! Reads and writes JSON of unknown shape without panicking. A server may put anything anywhere,
//! and writing through an index panics on the wrong type.

use serde_json::{Map, Value, json};

pub(super) fn str_or_empty(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn array_or_empty(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Returns the value as an object, replacing it with an empty one if it is anything else.
pub(super) fn ensure_object(value: &mut Value) -> &mut Map<String, Value> {
    if !value.is_object() {
        *value = json!({});
    }
    value.as_object_mut().expect("it was made one")
}

/// Returns the field `key`, creating the object and the field as needed.
pub(super) fn ensure_field<'a>(value: &'a mut Value, key: &str) -> &'a mut Value {
    ensure_object(value).entry(key).or_insert(Value::Null)
}

/// Returns the value as an array, replacing it with an empty one if it is anything else.
pub(super) fn ensure_array(value: &mut Value) -> &mut Vec<Value> {
    if !value.is_array() {
        *value = json!([]);
    }
    value.as_array_mut().expect("it was made one")
}

/// Appends to the text under `key`.
pub(super) fn append_text(value: &mut Value, key: &str, chunk: &str) {
    match ensure_field(value, key) {
        Value::String(text) => *text += chunk,
        other => *other = chunk.into(),
    }
}

/// Copies the fields of `from` that are neither null nor empty text, except those in `excluded`.
pub(super) fn copy_fields_except(value: &mut Value, from: &Value, excluded: &[&str]) {
    for (key, new) in from.as_object().into_iter().flatten() {
        if !new.is_null() && new != "" && !excluded.contains(&key.as_str()) {
            *ensure_field(value, key) = new.clone();
        }
    }
}
