//! Reads the fields of an output schema as the user wrote them, in a `fields` list or a
//! `properties` map, and determines which of them are required.

use serde_json::Value;

use super::keywords::is_or_contains;

/// One entry of a `fields` list or of a `properties` map.
pub(super) struct WrittenField<'a> {
    /// The entry's key or list position.
    pub(super) path_segment: String,
    pub(super) name: Option<&'a str>,
    pub(super) definition: &'a Value,
}

/// Lists the entries under `fields` or `properties`. Returns `None` for a value of the wrong type.
pub(super) fn written_fields(fields: &Value) -> Option<Vec<WrittenField<'_>>> {
    Some(match fields {
        Value::Object(map) => map
            .iter()
            .map(|(name, definition)| WrittenField {
                path_segment: name.clone(),
                name: Some(name),
                definition,
            })
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, definition)| WrittenField {
                path_segment: index.to_string(),
                name: definition["id"].as_str().or(definition["name"].as_str()),
                definition,
            })
            .collect(),
        Value::Null => Vec::new(),
        _ => return None,
    })
}

/// Returns whether the schema says that a field is required, or `None` if it does not say. The
/// field's own `required` wins, then a `!` after its type or the object's `required` list, and then
/// `optional`.
pub(super) fn stated_requirement(
    name: &str,
    definition: &Value,
    written_required: &Value,
) -> Option<bool> {
    if let Some(required) = definition["required"].as_bool() {
        return Some(required);
    }
    let type_name = definition.as_str().or(definition["type"].as_str());
    if type_name.is_some_and(|type_name| type_name.ends_with('!'))
        || is_or_contains(written_required, name)
    {
        return Some(true);
    }
    definition["optional"].as_bool().map(|optional| !optional)
}
