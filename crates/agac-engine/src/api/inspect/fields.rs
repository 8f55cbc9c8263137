//! The views of `agac schema`: the fields that go into each action, and those that come out.

use agac_base::text::escape_controls;
use agac_workflow::plan::{Action, Plan, ReplySpec};
use indexmap::IndexSet;
use serde_json::{Value, json};

use super::view::PlanView;
use crate::output::describe::{self, field_type, labelled_lines, output_fields};
use crate::output::format::table;

/// Returns a table with a row for each action. The JSON has each action's whole JSON Schema too.
pub fn fields_view(plan: &Plan) -> PlanView {
    let rows: Vec<_> = plan.actions.iter().map(table_row).collect();
    let actions = plan.actions.iter().map(|action| (action.name.clone(), action_json(action)));
    PlanView { text: table(&["action", "kind", "input", "output"], &rows), json: actions.collect() }
}

/// Returns a paragraph for each action, with each output's type, description and readers.
pub fn field_details(plan: &Plan) -> String {
    let blocks: Vec<_> = plan.actions.iter().map(|action| format_details(plan, action)).collect();
    escape_controls(&blocks.join("\n")).into_owned()
}

fn table_row(action: &Action) -> Vec<String> {
    let mut outputs = output_fields(action).join(", ");
    if outputs.is_empty() {
        outputs = "(not declared)".into();
    }
    let inputs = InputFields::from_action(action).to_text();
    vec![action.name.clone(), action.work.kind().to_owned(), inputs, outputs]
}

/// The fields that an action reads, as `namespace.field`.
struct InputFields {
    /// A record that lacks one of these fails.
    required: IndexSet<String>,
    optional: IndexSet<String>,
}

impl InputFields {
    fn from_action(action: &Action) -> Self {
        let scope = &action.scope;
        let needed = scope.observe.iter().filter(|reference| reference.default.is_none());
        let required: IndexSet<_> = needed.map(describe::reference_path).collect();
        let listed = scope.observe.iter().chain(&scope.passthrough).map(describe::reference_path);
        let tested = action.tested_paths().into_iter().map(|path| path.join("."));
        let optional = listed.chain(tested).filter(|name| !required.contains(name)).collect();
        Self { required, optional }
    }

    fn to_text(&self) -> String {
        let optional = self.optional.iter().map(|name| format!("{name}?"));
        self.required.iter().cloned().chain(optional).collect::<Vec<_>>().join(", ")
    }
}

fn action_json(action: &Action) -> Value {
    let InputFields { required, optional } = InputFields::from_action(action);
    let is_dynamic = action.llm().is_some_and(|llm| matches!(llm.reply, ReplySpec::Dispatched(_)));
    json!({
        "kind": action.work.kind(),
        "input": {"required": required, "optional": optional},
        "output": {
            "fields": output_fields(action),
            "is_schemaless": action.output_fields.is_empty() && !is_dynamic,
            "is_dynamic": is_dynamic,
            "schema": describe::output_schema(action).map(|schema| schema.json_schema()),
        },
    })
}

fn format_details(plan: &Plan, action: &Action) -> String {
    let mut fields = String::new();
    for field in &action.output_fields {
        let optional = if field.required { "" } else { " (optional)" };
        fields += &format!("{}: {}{optional}\n", field.name, field_type(field));
        for line in field.schema["description"].as_str().unwrap_or_default().lines() {
            fields += &format!("  {line}\n");
        }
        let readers =
            plan.actions.iter().filter(|other| reads_field(other, &action.name, &field.name));
        let readers: Vec<_> = readers.map(|other| other.name.as_str()).collect();
        if !readers.is_empty() {
            fields += &format!("  read by {}\n", readers.join(", "));
        }
    }
    let rows = [("input", InputFields::from_action(action).to_text()), ("output", fields)];
    format!("{} ({})\n{}", action.name, action.work.kind(), labelled_lines(2, &rows))
}

/// Whether `action` observes, passes on or tests the field, or a part of it.
fn reads_field(action: &Action, namespace: &str, field: &str) -> bool {
    let touches = |name: &String, path: &[String]| {
        name == namespace && path.first().is_none_or(|first| first == field)
    };
    let scope = &action.scope;
    let is_dropped =
        scope.drop.iter().any(|drop| drop.path.len() < 2 && touches(&drop.namespace, &drop.path));
    let mut listed = scope.observe.iter().chain(&scope.passthrough);
    let mut tested = action.tested_paths().into_iter().filter_map(<[String]>::split_first);
    (!is_dropped && listed.any(|listed| touches(&listed.namespace, &listed.path)))
        || tested.any(|(name, path)| touches(name, path))
}
