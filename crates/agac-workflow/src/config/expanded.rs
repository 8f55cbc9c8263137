//! Writes a loaded workflow out again, as JSON or YAML, with its defaults, versions and flow
//! entries (`include`, `route`, `join`, `loop`) expanded, so that nothing is left to look up or
//! inherit.

use serde_json::{Map, Value, json};

use super::action::ActionConfig;
use super::action_kind::WorkConfig;
use super::flow::FlowGate;
use super::sets::OperatorConfig;
use super::workflow::WorkflowConfig;

pub fn expanded_workflow_json(workflow: &WorkflowConfig) -> Value {
    let actions: Vec<_> = workflow.actions.iter().map(expanded_action_json).collect();
    json!({"name": workflow.name, "description": workflow.description, "actions": actions})
}

fn expanded_action_json(action: &ActionConfig) -> Map<String, Value> {
    let mut keys = Map::from_iter([("name".to_owned(), json!(action.name.value))]);
    let expanded_keys = ["name", "versions", "version_consumption", "schema_name"];
    let merged_entries = action.merged_yaml.iter().flat_map(|node| node.non_null_entries());
    let kept = merged_entries.filter(|(key, _)| !expanded_keys.contains(key));
    keys.extend(kept.map(|(key, entry)| (key.to_owned(), entry.value.to_json())));

    let mut set = |key: &str, value: Value| {
        keys.insert(key.to_owned(), value);
    };
    // Anything but a variable's name may be a pasted API key, which must not be shown.
    let key = action.merged_yaml.as_ref().and_then(|node| node.string_at("api_key"));
    if key.is_some_and(|key| !key.is_empty() && agac_base::secret::variable_name(&key).is_none()) {
        set("api_key", "[key]".into());
    }
    if let Some(version) = &action.version {
        set("version", version.variables()["version"].clone());
    }
    if !action.dependencies.is_empty() {
        let names = action.dependencies.iter().map(|name| name.value.as_str());
        set("dependencies", names.collect::<indexmap::IndexSet<_>>().into_iter().collect());
    }
    if let Some(guard) = &action.guard {
        let mut block =
            json!({"condition": guard.condition.value, "on_false": guard.on_false.name()});
        if guard.function.is_some() {
            block["passthrough_on_error"] = guard.passthrough_on_error.unwrap_or(false).into();
        }
        set("guard", block);
    }
    match &action.flow.gate {
        Some(FlowGate::Case { router, case }) => {
            set("case", json!({"route": router, "is": case.value}));
        }
        Some(FlowGate::NextRound { after }) => set("unless_done_after", json!(after)),
        None => {}
    }
    if let Some(until) = &action.flow.until {
        set("done_if", json!(until.value));
    }
    if let Some(instance) = &action.flow.branch_instance {
        let names = instance.aliases.iter().map(|(short, alias)| (short, json!(alias.target())));
        set("short_names", names.collect());
    }
    if let Some(schema) = action.work.schema() {
        set("schema", schema.value.clone());
    }
    match &action.work {
        WorkConfig::Llm(llm) => {
            if let Some(prompt) = &llm.prompt {
                set("prompt", prompt.source().into());
            }
        }
        WorkConfig::Route(route) => {
            let cases: Vec<_> = route.cases.iter().map(|case| &case.value).collect();
            set(
                "route",
                json!({"on": route.on.value, "cases": cases, "filters": route.filters_unmatched}),
            );
        }
        WorkConfig::BuilderNode(_) => set("kind", "node".into()),
        WorkConfig::Operator(operator) => set(operator.kind(), operator_json(operator)),
        WorkConfig::Join => set("kind", "join".into()),
        WorkConfig::Upstream { workflow, .. } => set("upstream", json!(workflow)),
        WorkConfig::Tool(_) | WorkConfig::Mcp(_) | WorkConfig::Review(_) | WorkConfig::Unknown => {}
    }
    keys
}

fn operator_json(operator: &OperatorConfig) -> Value {
    let fields: Vec<_> = operator.fields().iter().map(|field| &field.value).collect();
    match operator {
        OperatorConfig::Unnest { list } => json!({"of": list.value}),
        OperatorConfig::Dedupe { ignored, .. } => json!({"on": fields, "ignore": ignored.names()}),
        OperatorConfig::Take { count, order_by, per } => {
            let per: Vec<_> = per.iter().map(|field| &field.value).collect();
            let order_by: Vec<_> = order_by.iter().map(ToString::to_string).collect();
            json!({"count": count, "order_by": order_by, "per": per})
        }
    }
}

/// Formats a value as YAML that reads back the same under the rules of both YAML 1.1 and 1.2.
pub fn to_yaml(value: &Value) -> String {
    let mut text = String::new();
    write_yaml(value, "", &mut text);
    text
}

/// Appends `value` to `out`. Its first line continues the current one, and the others start with
/// `indent`.
fn write_yaml(value: &Value, indent: &str, out: &mut String) {
    let deeper = format!("{indent}  ");
    let line_start = |index| if index == 0 { "" } else { indent };
    match value {
        Value::Object(entries) if is_nested(value) => {
            for (index, (key, value)) in entries.iter().enumerate() {
                *out += &format!("{}{}:", line_start(index), format_scalar(key));
                *out += &if is_nested(value) { format!("\n{deeper}") } else { " ".to_owned() };
                write_yaml(value, &deeper, out);
            }
        }
        Value::Array(items) if is_nested(value) => {
            for (index, item) in items.iter().enumerate() {
                *out += &format!("{}- ", line_start(index));
                write_yaml(item, &deeper, out);
            }
        }
        Value::String(text) if can_use_block_scalar(text) => {
            *out += if text.ends_with('\n') { "|\n" } else { "|-\n" };
            for line in text.lines() {
                *out += &format!("{}{line}\n", if line.is_empty() { "" } else { indent });
            }
        }
        Value::String(text) => *out += &format!("{}\n", format_scalar(text)),
        _ => *out += &format!("{value}\n"),
    }
}

/// Returns whether `value` is a map or a list that is not empty.
fn is_nested(value: &Value) -> bool {
    value.as_object().is_some_and(|entries| !entries.is_empty())
        || value.as_array().is_some_and(|items| !items.is_empty())
}

/// Returns whether YAML would break a line at `c`, or a terminal would treat it as a control
/// character.
fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
        || matches!(c, '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn can_use_block_scalar(text: &str) -> bool {
    let body = text.strip_suffix('\n').unwrap_or(text);
    text.contains('\n')
        && !body.is_empty()
        && body.trim() == body
        && !body.contains(|c| c != '\n' && needs_escape(c))
}

fn format_scalar(text: &str) -> String {
    let keywords = ["y", "n", "yes", "no", "on", "off", "true", "false", "null"];
    let is_plain = text.starts_with(char::is_alphabetic)
        && !text.ends_with(' ')
        && text.chars().all(|c| c.is_alphanumeric() || " _-./*?!,()=<>'".contains(c))
        && !keywords.iter().any(|keyword| keyword.eq_ignore_ascii_case(text));
    if is_plain {
        return text.to_owned();
    }
    let escape = |c| if needs_escape(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    Value::from(text).to_string().chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use agac_base::diagnostic::{Findings, SourceFile};
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn values() -> impl Strategy<Value = Value> {
        let text = || {
            let pieces =
                "(a|é|No|~|1|0x1| |\n|\n|\r|\t|: |#|- |\"|'|\\\\|\\||\u{85}|\u{2028}){0,6}";
            proptest::string::string_regex(pieces).unwrap()
        };
        let leaf = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<i32>().prop_map(Value::from),
            text().prop_map(Value::from),
            text().prop_map(|text| format!("a{text}\n{text}b").into()),
        ];
        leaf.prop_recursive(4, 30, 4, move |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        #[test]
        fn yaml_reads_back_the_same(value in values()) {
            let value = json!({"top": value});
            let file = Arc::new(SourceFile { path: String::new(), text: to_yaml(&value) });
            let read = crate::config::yaml::parse_file(&file, &mut Findings::default());
            prop_assert_eq!(read.ok().map(|node| node.to_json()), Some(value), "{}", file.text);
        }
    }
}
