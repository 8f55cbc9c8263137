//! The view of `agac inspect action`: one action's settings, output fields and prompt, with its
//! defaults applied.

use agac_workflow::plan::{Action, Plan};
use anyhow::Result;
use serde_json::{Value, json};

use super::graph;
use super::view::PlanView;
use crate::output::describe::{self, field_type, labelled_lines};
use crate::output::profile;

/// Returns the action's name, with the first line of its intent.
pub(super) fn heading(action: &Action) -> String {
    match action.intent.lines().next().filter(|intent| !intent.is_empty()) {
        Some(intent) => format!("{}: {intent}", action.name),
        None => action.name.clone(),
    }
}

pub fn action_view(plan: &Plan, action_name: &str) -> Result<PlanView> {
    let action = describe::find_action(plan, action_name)?;
    let settings = profile::settings(action);
    let setting_lines = settings.iter().map(|(key, value)| match value {
        Value::String(text) => format!("{key}: {text}\n"),
        value => format!("{key}: {value}\n"),
    });
    let field_lines = action.output_fields.iter().map(|field| {
        let optional = if field.required { "" } else { " (optional)" };
        format!("{}: {}{optional}\n", field.name, field_type(field))
    });
    let mut rows = profile::summary(plan, action, profile::McpConstants::Shown);
    // The summary only names the output fields, and this view gives their types too.
    rows.retain(|(label, _)| *label != "yields");
    rows.extend([
        ("yields", field_lines.collect()),
        ("settings", setting_lines.collect()),
        ("prompt", action.llm().map(|llm| llm.prompt.source().to_owned()).unwrap_or_default()),
    ]);

    let mut json = json!({"workflow": plan.name, "action": action.name});
    let details = json!({
        "model": action.llm().map(|llm| &llm.model.name),
        "granularity": if action.file_tool().is_some() { "file" } else { "record" },
        "schema": describe::output_schema(action).map(|schema| schema.json_schema()),
        "settings": settings,
    });
    for part in [profile::to_json(plan, action), graph::links_json(plan, action), details] {
        if let (Some(all), Value::Object(part)) = (json.as_object_mut(), part) {
            all.extend(part);
        }
    }
    Ok(PlanView { text: format!("{}\n{}", heading(action), labelled_lines(2, &rows)), json })
}
