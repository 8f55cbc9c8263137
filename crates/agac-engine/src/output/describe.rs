//! Describes the parts of a plan, a compiled workflow, in the words that the commands and the web
//! page share: an action's dependencies, the fields that it reads, and the types of its outputs.

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_lang::schema::{Schema, SchemaField};
use agac_workflow::plan::{
    Action, ActionWork, ExpectedReply, FieldPath, FieldRef, Plan, ReplySpec, StatePatcher,
};
use anyhow::{Context, Result};
use serde_json::Value;

pub(crate) fn find_action<'a>(plan: &'a Plan, name: &str) -> Result<&'a Action> {
    plan.actions.iter().find(|action| action.name == name).with_context(|| {
        let names = plan.actions.iter().map(|action| action.name.as_str());
        let hint = unknown_name_hint(name, names, &format!("see `agac inspect -a {}`", plan.name));
        UserError::not_found(format!("`{}` has no action `{name}`", plan.name)).with_hint(hint)
    })
}

pub(crate) fn dependency_names<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a str> {
    action.needs.iter().map(|need| plan.actions[*need].name.as_str()).collect()
}

/// Returns the actions that `action` depends on, directly or through others, in the plan's order.
pub fn ancestors<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a Action> {
    let is_ancestor = plan.ancestors_of(action.id);
    plan.actions.iter().filter(|other| is_ancestor[other.id]).collect()
}

/// Returns the actions whose fields `action` reads without naming them as dependencies.
pub(crate) fn implicit_dependencies<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a str> {
    let scope = action.scope.observe.iter().chain(&action.scope.passthrough);
    let tested = action.tested_paths();
    let mut read: Vec<_> = scope.map(|reference| &reference.namespace).collect();
    read.extend(tested.iter().filter_map(|path| path.first()));
    let others = plan.actions[..action.id].iter().filter(|other| !action.needs.contains(&other.id));
    others.filter(|other| read.contains(&&other.name)).map(|other| other.name.as_str()).collect()
}

/// Formats a reference as `namespace.field`, or as `namespace.*` for all fields.
pub fn reference_path(reference: &FieldRef) -> String {
    let path = if reference.path.is_empty() { "*".into() } else { reference.path.join(".") };
    format!("{}.{path}", reference.namespace)
}

/// Formats references as a `context_scope` would list them, with `?` after an optional one.
pub(crate) fn reference_labels(references: &[FieldRef]) -> Vec<String> {
    let mark = |reference: &FieldRef| if reference.default.is_some() { "?" } else { "" };
    references.iter().map(|reference| reference_path(reference) + mark(reference)).collect()
}

pub(crate) fn output_fields(action: &Action) -> Vec<&str> {
    action.output_fields.iter().map(|field| &*field.name).collect()
}

/// Returns the schema that every output of the action must meet, if it has just one.
pub fn output_schema(action: &Action) -> Option<&Schema> {
    match &action.work {
        ActionWork::Tool(tool) => Some(&tool.schema),
        ActionWork::StatePatch(StatePatcher::Python { schema, .. }) => schema.as_deref(),
        ActionWork::Mcp(mcp) => Some(&mcp.schema),
        ActionWork::Llm(llm) => match &llm.reply {
            ReplySpec::Fixed(ExpectedReply::Json { schema }) => schema.as_deref(),
            _ => None,
        },
        _ => None,
    }
}

pub(crate) fn field_type(field: &SchemaField) -> String {
    type_name(&field.schema)
}

/// Formats a JSON Schema's type, such as `string`, `array[integer]` or `"low" | "high"`.
fn type_name(schema: &Value) -> String {
    let join_alternatives = |values: &[Value], show: &dyn Fn(&Value) -> String| {
        values.iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    let kind_name = |kind: &Value| match kind.as_str() {
        Some("array") if schema["items"].is_object() => {
            format!("array[{}]", type_name(&schema["items"]))
        }
        kind => kind.unwrap_or("any").to_owned(),
    };
    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    match (&schema["enum"], &schema["type"], choices) {
        (Value::Array(values), ..) => join_alternatives(values, &Value::to_string),
        (_, Value::Array(kinds), _) => join_alternatives(kinds, &kind_name),
        (_, Value::Null, Some(choices)) => join_alternatives(choices, &type_name),
        (_, kind, _) => kind_name(kind),
    }
}

/// Formats each value after its label, and leaves out empty values. A value's later lines start
/// under its first.
pub fn labelled_lines(indent: usize, rows: &[(&str, String)]) -> String {
    let mut text = String::new();
    for (label, value) in rows {
        for (index, line) in value.lines().enumerate() {
            let label = if index == 0 { label } else { "" };
            text += format!("{:indent$}{label:<8}  {line}", "").trim_end();
            text.push('\n');
        }
    }
    text
}

/// Describes what an operator on sets does, as in `dedupe on tag.value`.
pub(crate) fn set_operation(action: &Action) -> Option<String> {
    let list = |paths: &[FieldPath]| {
        paths.iter().map(|path| path.join(".")).collect::<Vec<_>>().join(", ")
    };
    Some(match (&action.work, &action.grouping) {
        (ActionWork::Unnest(path), _) => format!("unnest {}", path.join(".")),
        (ActionWork::Dedupe(dedupe), _) => format!("dedupe on {}", list(&dedupe.fields)),
        (ActionWork::Take(take), _) if take.per.is_empty() => format!("take {}", take.count),
        (ActionWork::Take(take), _) => format!("take {} per {}", take.count, list(&take.per)),
        (work, Some(grouping)) if grouping.fields.is_empty() => {
            format!("{} on all records", work.kind())
        }
        (work, Some(grouping)) => format!("{} grouped by {}", work.kind(), list(&grouping.fields)),
        _ => return None,
    })
}
