//! Reads `enum: [yes, no]` on a string field as text, although YAML 1.1 reads booleans there.

use super::node::{Kind, Node};

/// Turns the booleans and numbers that a schema allows for its string fields into text.
pub(super) fn read_as_text(schema: &mut Node) {
    schema.walk(&mut |field| {
        if !holds_only_text(field) {
            return;
        }
        let entries = field.entries_mut().into_iter().flatten();
        for (_, entry) in entries.filter(|(key, _)| ["enum", "const"].contains(&key.as_str())) {
            entry.value.walk(&mut |choice| {
                if let Some(text) = spelling(choice) {
                    choice.kind = Kind::Text(text);
                }
            });
        }
    });
}

/// How a boolean or a number was written, such as `yes` or `010`.
pub(super) fn spelling(node: &Node) -> Option<String> {
    if !matches!(node.kind, Kind::Bool(_) | Kind::Number(_)) {
        return None;
    }
    let written = node.span.file.text.get(node.span.range.clone()).unwrap_or_default();
    let reread = Node { kind: super::yaml::resolve(written), span: node.span.clone() };
    // Where a template wrote the value, its place holds the template's text.
    let value = node.to_json();
    Some(if reread.to_json() == value { written.to_owned() } else { value.to_string() })
}

fn holds_only_text(field: &Node) -> bool {
    let names = field.texts_at("type").into_iter().map(|name| name.value.to_lowercase());
    let names: Vec<_> = names.filter(|name| name != "null").collect();
    matches!(&names[..], [name] if ["string", "str", "text"].contains(&name.trim_end_matches('!')))
}
