//! Prepares a schema for a small model: a description for its prompt, and a grammar that constrains
//! its decoding.

use serde_json::{Value, json};

/// Describes the fields in words, because a small model that is shown the raw schema copies it into
/// its reply.
pub(super) fn describe_schema(schema: &Value) -> String {
    let mut text = "Reply in JSON with these fields:".to_owned();
    describe_fields(schema, "", &mut text);
    text
}

fn describe_fields(schema: &Value, indent: &str, text: &mut String) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        let inner = field.get("items").unwrap_or(field);
        text.push_str(&format!("\n{indent}- {name}"));
        if let Some(description) = field["description"].as_str() {
            text.push_str(&format!(": {description}"));
        }
        if let Some(values) = inner["enum"].as_array() {
            let values: Vec<_> = values.iter().map(Value::to_string).collect();
            text.push_str(&format!(" (one of {})", values.join(", ")));
        }
        describe_fields(inner, &format!("{indent}  "), text);
    }
}

/// Requires every field that the schema lists and allows no other. With optional fields, a small
/// model closes the object either immediately or never.
pub(super) fn tighten_schema(schema: &Value) -> Value {
    let mut schema = schema.clone();
    close_objects(&mut schema);
    schema
}

fn close_objects(schema: &mut Value) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some(items) = schema.get_mut("items") {
        close_objects(items);
    }
    // These keywords also decide which fields belong, so such an object is left as it is.
    let field_keywords =
        ["allOf", "anyOf", "oneOf", "not", "if", "$ref", "minProperties", "maxProperties"];
    let has_field_keyword = field_keywords.iter().any(|keyword| schema.contains_key(*keyword));
    let required = schema.get("required").and_then(Value::as_array).cloned().unwrap_or_default();
    let Some(Value::Object(fields)) = schema.get_mut("properties") else { return };
    for field in fields.values_mut() {
        close_objects(field);
    }
    let is_listed = |name: &Value| name.as_str().is_some_and(|name| fields.contains_key(name));
    if has_field_keyword || fields.is_empty() || !required.iter().all(is_listed) {
        return;
    }
    // An optional `$ref` stays optional, since requiring it could make a recursive schema infinite.
    let wanted = fields.iter().filter(|(name, field)| {
        required.iter().any(|entry| entry == *name)
            || **field != false && field.get("$ref").is_none()
    });
    let wanted = wanted.map(|(name, _)| name.clone()).collect();
    schema.insert("required".into(), wanted);
    schema.insert("additionalProperties".into(), false.into());
}

pub(super) fn build_grammar(schema: &Value) -> llguidance::api::TopLevelGrammar {
    let mut schema = if schema.is_object() { schema.clone() } else { json!({}) };
    schema["x-guidance"] = json!({
        // Free whitespace lets a small model loop for ever.
        "whitespace_flexible": false,
        "item_separator": ", ",
        "key_separator": ": ",
        // What decoding cannot enforce is checked afterwards, as for any vendor.
        "lenient": true,
        "coerce_one_of": true,
    });
    llguidance::api::TopLevelGrammar::from_json_schema(schema)
}
