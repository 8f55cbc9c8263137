//! Collects the rules that a schema file lists under `expectations`, at its top level or on its
//! fields.

use agac_base::diagnostic::{Code, Findings, SpannedText};

use crate::config::yaml_node::{YamlKind, YamlNode};

const EXPECTATIONS_KEY: &str = "expectations";

/// A rule as it is written.
pub(super) struct RawRule {
    pub(super) node: YamlNode,
    /// The field of a schema that the rule is written under.
    pub(super) parent_field: Option<SpannedText>,
}

/// Returns the rules under the schema's fields, followed by those at its top level.
pub(super) fn collect_rules(schema: &YamlNode, findings: &mut Findings) -> Vec<RawRule> {
    let fields = schema.get("fields").or(schema.get("properties")).unwrap_or(schema);
    let field_nodes: Vec<_> = match &fields.kind {
        YamlKind::List(items) => {
            items.iter().map(|item| (item, item.text_at("id").or(item.text_at("name")))).collect()
        }
        _ => (fields.non_null_entries())
            .map(|(name, entry)| {
                (
                    &entry.value,
                    Some(SpannedText { value: name.into(), span: entry.key_span.clone() }),
                )
            })
            .collect(),
    };
    let mut rules = Vec::new();
    let mut collected_lists = Vec::new();
    for (node, field) in field_nodes.into_iter().chain([(schema, None)]) {
        // If `expectations` is text, it is the type of a field of that name.
        if let Some(list) = node.get(EXPECTATIONS_KEY).filter(|list| list.string().is_none()) {
            rules.extend(
                list.items()
                    .iter()
                    .map(|rule| RawRule { node: rule.clone(), parent_field: field.clone() }),
            );
            collected_lists.push(list);
        }
    }
    reject_nested_rules(schema, &collected_lists, findings);
    rules
}

/// Refuses each list of rules in `node` that was not collected, and so would never run.
fn reject_nested_rules(node: &YamlNode, collected_lists: &[&YamlNode], findings: &mut Findings) {
    if let YamlKind::List(items) = &node.kind {
        for item in items {
            reject_nested_rules(item, collected_lists, findings);
        }
    }
    for (name, entry) in node.non_null_entries() {
        if collected_lists.iter().any(|list| std::ptr::eq(*list, &entry.value)) {
            continue;
        }
        if name == EXPECTATIONS_KEY && matches!(entry.value.kind, YamlKind::List(_)) {
            let finding =
                Code::InvalidRule.error_at(&entry.key_span, "rules reach top-level fields only");
            findings.push(
                finding.with_hint_text("move them to the outer field, or use an `expression` rule"),
            );
        } else {
            reject_nested_rules(&entry.value, collected_lists, findings);
        }
    }
}
