//! Helpers that read and change the keywords of a JSON Schema.

use serde_json::{Map, Value, json};

/// Returns whether `names` is `name`, or a list that contains it.
pub(super) fn is_or_contains(names: &Value, name: &str) -> bool {
    names == name || names.as_array().is_some_and(|names| names.iter().any(|listed| listed == name))
}

/// Returns whether a schema has a keyword that can constrain or declare more than its `type` and
/// `properties` show.
pub(super) fn is_composite(node: &Map<String, Value>) -> bool {
    ["$ref", "anyOf", "oneOf", "allOf", "not", "if", "const"]
        .iter()
        .any(|key| node.contains_key(*key))
}

/// Changes a schema so that it accepts null as well.
pub(super) fn allow_null(node: &mut Map<String, Value>) {
    if is_composite(node) {
        let rest = std::mem::take(node);
        node.insert("anyOf".into(), json!([rest, {"type": "null"}]));
        return;
    }
    match node.get_mut("type") {
        Some(kind) if is_or_contains(kind, "null") => {}
        Some(Value::Array(kinds)) => kinds.push("null".into()),
        Some(kind) => *kind = json!([kind, "null"]),
        None => {}
    }
    if let Some(Value::Array(choices)) = node.get_mut("enum")
        && !choices.contains(&Value::Null)
    {
        choices.push(Value::Null);
    }
}
