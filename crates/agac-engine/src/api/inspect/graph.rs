//! The view of `agac inspect dependencies`: the actions that each action waits for, those whose
//! fields it also reads, and those that wait for it.

use agac_workflow::plan::{Action, Plan};
use anyhow::Result;
use serde_json::{Value, json};

use super::view::PlanView;
use crate::output::describe::{
    dependency_names, find_action, implicit_dependencies, output_fields, reference_labels,
};
use crate::output::format::table;

/// Returns an action's links to others, under the keys that Agent Actions gives them.
pub(super) fn links_json(plan: &Plan, action: &Action) -> Value {
    json!({
        "input_sources": dependency_names(plan, action),
        "context_sources": implicit_dependencies(plan, action),
        "dependents": dependents(plan, action),
        "context_scope": {
            "observe": reference_labels(&action.scope.observe),
            "passthrough": reference_labels(&action.scope.passthrough),
            "drop": reference_labels(&action.scope.drop),
        },
        "output_fields": output_fields(action),
    })
}

fn dependents<'a>(plan: &'a Plan, action: &Action) -> Vec<&'a str> {
    let below = plan.actions.iter().filter(|other| other.needs.contains(&action.id));
    below.map(|other| other.name.as_str()).collect()
}

/// Returns the view of all actions, or of just the action named by `only`.
pub fn dependencies_view(plan: &Plan, only: Option<&str>) -> Result<PlanView> {
    let only = only.map(|name| find_action(plan, name)).transpose()?;
    let chosen = only.map_or(&plan.actions[..], std::slice::from_ref);
    let row = |action: &Action| {
        let lists = [
            dependency_names(plan, action),
            implicit_dependencies(plan, action),
            dependents(plan, action),
        ];
        let cells = lists.map(|names| if names.is_empty() { "-".into() } else { names.join(", ") });
        [action.name.clone()].into_iter().chain(cells).collect()
    };
    let rows: Vec<_> = chosen.iter().map(row).collect();
    let actions = chosen.iter().map(|action| (action.name.clone(), links_json(plan, action)));
    let json = json!({
        "workflow": plan.name,
        "execution_order": plan.actions.iter().map(|action| &action.name).collect::<Vec<_>>(),
        "actions": actions.collect::<Value>(),
    });
    Ok(PlanView { text: table(&["action", "waits for", "also reads", "feeds"], &rows), json })
}
