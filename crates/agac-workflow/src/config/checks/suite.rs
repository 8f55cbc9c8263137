//! The rules that a schema holds.

use crate::config::node::{YamlKind, YamlNode};
use agac_base::diagnostic::{Code, Findings, SpannedText};

const EXPECTATIONS_KEY: &str = "expectations";

/// A rule, and the field that it is written under.
pub(super) type RawRule = (YamlNode, Option<SpannedText>);

/// Those under its fields, and then those at its top level.
pub(super) fn collect_rules(schema: &YamlNode, findings: &mut Findings) -> Vec<RawRule> {
    let members = schema.get("fields").or(schema.get("properties")).unwrap_or(schema);
    let owners: Vec<_> = match &members.kind {
        YamlKind::List(items) => {
            items.iter().map(|item| (item, item.text_at("id").or(item.text_at("name")))).collect()
        }
        _ => (members.non_null_entries())
            .map(|(name, entry)| {
                (
                    &entry.value,
                    Some(SpannedText { value: name.into(), span: entry.key_span.clone() }),
                )
            })
            .collect(),
    };
    let (mut rules, mut reached) = (Vec::new(), Vec::new());
    for (owner, field) in owners.into_iter().chain([(schema, None)]) {
        // As text, it is the type of a field of that name.
        if let Some(list) = owner.get(EXPECTATIONS_KEY).filter(|list| list.string().is_none()) {
            rules.extend(list.items().iter().map(|rule| (rule.clone(), field.clone())));
            reached.push(list);
        }
    }
    reject_nested_rules(schema, &reached, findings);
    rules
}

fn reject_nested_rules(node: &YamlNode, reached: &[&YamlNode], findings: &mut Findings) {
    if let YamlKind::List(items) = &node.kind {
        items.iter().for_each(|item| reject_nested_rules(item, reached, findings));
    }
    for (name, entry) in node.non_null_entries() {
        if reached.iter().any(|list| std::ptr::eq(*list, &entry.value)) {
            continue;
        }
        if name == EXPECTATIONS_KEY && matches!(entry.value.kind, YamlKind::List(_)) {
            let finding =
                Code::InvalidRule.error_at(&entry.key_span, "rules reach top-level fields only");
            findings.push(
                finding.with_hint_text("move them to the outer field, or use an `expression` rule"),
            );
        } else {
            reject_nested_rules(&entry.value, reached, findings);
        }
    }
}
