//! Reads `enum: [yes, no]` on a string field as text, although YAML 1.1 reads booleans there.

use super::yaml_node::{YamlKind, YamlNode};

/// Turns the booleans and numbers that a schema allows for its string fields into text.
pub(super) fn convert_choices_to_text(schema: &mut YamlNode) {
    schema.walk(&mut |field| {
        if !is_string_field(field) {
            return;
        }
        let entries = field.entries_mut().into_iter().flatten();
        for (_, entry) in entries.filter(|(key, _)| ["enum", "const"].contains(&key.as_str())) {
            entry.value.walk(&mut |choice| {
                if let Some(text) = source_text(choice) {
                    choice.kind = YamlKind::Text(text);
                }
            });
        }
    });
}

/// Returns a boolean or a number as it was written, such as `yes` or `010`.
pub(super) fn source_text(node: &YamlNode) -> Option<String> {
    if !matches!(node.kind, YamlKind::Bool(_) | YamlKind::Number(_)) {
        return None;
    }
    let written = node.span.file.text.get(node.span.range.clone()).unwrap_or_default();
    let reread =
        YamlNode { kind: super::yaml::resolve_plain_scalar(written), span: node.span.clone() };
    // Where a template wrote the value, its place holds the template's text.
    let value = node.to_json();
    Some(if reread.to_json() == value { written.to_owned() } else { value.to_string() })
}

fn is_string_field(field: &YamlNode) -> bool {
    let names = field.texts_at("type").into_iter().map(|name| name.value.to_lowercase());
    let names: Vec<_> = names.filter(|name| name != "null").collect();
    matches!(&names[..], [name] if ["string", "str", "text"].contains(&name.trim_end_matches('!')))
}
