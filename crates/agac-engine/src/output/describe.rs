//! The parts of a plan, in the words that the commands and the page share.

use anyhow::{Context, Result};
use serde_json::Value;

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_lang::schema::{Schema, SchemaField};
use agac_workflow::plan::{Action, ActionWork, ExpectedReply, FieldRef, Plan, ReplySpec};

pub fn find_action<'a>(plan: &'a Plan, name: &str) -> Result<&'a Action> {
    plan.actions.iter().find(|action| action.name == name).with_context(|| {
        let names = plan.actions.iter().map(|action| action.name.as_str());
        let hint = unknown_name_hint(name, names, &format!("see `agac inspect -a {}`", plan.name));
        UserError::not_found(format!("`{}` has no action `{name}`", plan.name)).with_hint(hint)
    })
}

pub fn dependency_names<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a str> {
    action.needs.iter().map(|need| plan.actions[*need].name.as_str()).collect()
}

/// The actions above, at any distance, in the plan's order.
pub fn ancestors<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a Action> {
    let mut above = vec![false; plan.actions.len()];
    for other in plan.actions[..=action.id].iter().rev() {
        if other.id == action.id || above[other.id] {
            other.needs.iter().for_each(|&need| above[need] = true);
        }
    }
    plan.actions.iter().filter(|other| above[other.id]).collect()
}

/// The actions that it reads without naming them as dependencies.
pub fn implicit_dependencies<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a str> {
    let scope = action.scope.observe.iter().chain(&action.scope.passthrough);
    let tested = tested_paths(action);
    let mut read: Vec<_> = scope.map(|reference| &reference.namespace).collect();
    read.extend(tested.iter().filter_map(|path| path.first()));
    let others = plan.actions[..action.id].iter().filter(|other| !action.needs.contains(&other.id));
    others.filter(|other| read.contains(&&other.name)).map(|other| other.name.as_str()).collect()
}

/// The paths that decide which way a record goes: those of its guard, and a router's field.
pub fn tested_paths(action: &Action) -> Vec<&[String]> {
    let mut paths = action.guard.as_ref().map(|guard| guard.field_paths()).unwrap_or_default();
    if let ActionWork::Route(route) = &action.work {
        paths.push(&route.field_path);
    }
    paths
}

/// `namespace.field` or `namespace.*`
pub fn reference_path(reference: &FieldRef) -> String {
    let path = if reference.path.is_empty() { "*".into() } else { reference.path.join(".") };
    format!("{}.{path}", reference.namespace)
}

/// As they would be written in a `context_scope`.
pub fn reference_labels(references: &[FieldRef]) -> Vec<String> {
    let mark = |reference: &FieldRef| if reference.default.is_some() { "?" } else { "" };
    references.iter().map(|reference| reference_path(reference) + mark(reference)).collect()
}

pub fn output_fields(action: &Action) -> Vec<&str> {
    action.output_fields.iter().map(|field| &*field.name).collect()
}

/// The schema that every output of the action must meet, if it has just one.
pub fn output_schema(action: &Action) -> Option<&Schema> {
    match &action.work {
        ActionWork::Tool(tool) => Some(&tool.schema),
        ActionWork::Mcp(mcp) => Some(&mcp.schema),
        ActionWork::Llm(llm) => match &llm.reply {
            ReplySpec::Fixed(ExpectedReply::Json { schema }) => schema.as_deref(),
            _ => None,
        },
        _ => None,
    }
}

pub fn field_type(field: &SchemaField) -> String {
    type_name(&field.schema)
}

/// `string`, `array[integer]`, `"low" | "high"`
fn type_name(schema: &Value) -> String {
    let either = |values: &[Value], show: &dyn Fn(&Value) -> String| {
        values.iter().map(show).collect::<Vec<_>>().join(" | ")
    };
    let word = |kind: &Value| match kind.as_str() {
        Some("array") if schema["items"].is_object() => {
            format!("array[{}]", type_name(&schema["items"]))
        }
        kind => kind.unwrap_or("any").to_owned(),
    };
    let choices = schema["anyOf"].as_array().or(schema["oneOf"].as_array());
    match (&schema["enum"], &schema["type"], choices) {
        (Value::Array(values), ..) => either(values, &Value::to_string),
        (_, Value::Array(kinds), _) => either(kinds, &word),
        (_, Value::Null, Some(choices)) => either(choices, &type_name),
        (_, kind, _) => word(kind),
    }
}

/// Labelled lines, less the empty ones. A value's later lines start under its first.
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
