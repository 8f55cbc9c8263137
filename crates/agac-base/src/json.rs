//! Walks through JSON values.

use serde_json::Value;

/// Calls `edit` on every string, number, boolean and null in `value`, at any depth.
pub fn edit_scalars(value: &mut Value, edit: &impl Fn(&mut Value)) {
    match value {
        Value::Array(items) => {
            for item in items {
                edit_scalars(item, edit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                edit_scalars(field, edit);
            }
        }
        scalar => edit(scalar),
    }
}

/// Replaces every string in `value` with what `replace` returns for it. Keys stay as they are.
pub fn replace_strings(value: &mut Value, replace: impl Fn(&str) -> String) {
    edit_scalars(value, &|scalar| {
        if let Value::String(text) = scalar {
            *text = replace(text);
        }
    });
}
