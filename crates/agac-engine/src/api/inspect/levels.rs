//! A workflow's graph, level by level.

use serde_json::{Value, json};

use super::action;
use super::view::PlanView;
use crate::output::describe::labelled_lines;
use crate::output::format::pluralize;
use crate::output::profile;
use agac_workflow::config::display_path as relative;
use agac_workflow::plan::{Action, Plan};

pub fn levels_view(plan: &Plan) -> PlanView {
    let folder = || relative(&plan.root, &plan.source.folder);
    let input = plan.source.api.as_ref().map_or_else(folder, |api| api.display_url());
    let names =
        |level: &[Action]| level.iter().map(|action| action.name.clone()).collect::<Value>();
    let json = json!({
        "workflow": plan.name,
        "description": plan.description,
        "input": input,
        "levels": plan.levels().map(names).collect::<Value>(),
        "actions": plan.actions.iter().map(|one| profile::to_json(plan, one)).collect::<Value>(),
    });
    PlanView { text: format_outline(plan, &input), json }
}

fn format_outline(plan: &Plan, input: &str) -> String {
    let actions = pluralize(plan.actions.len() as u64, "action");
    let levels = pluralize(plan.levels().count() as u64, "level");
    let mut text = format!("{}: {actions} in {levels}\n", plan.name);
    if !plan.description.trim().is_empty() {
        text += &format!("{}\n", plan.description.trim());
    }
    text += &format!("Input: {input}\n");
    for (level, actions) in plan.levels().enumerate() {
        text += &format!("\nLevel {level}\n");
        for one in actions {
            text += &format!("  {}\n", action::heading(one));
            text += &labelled_lines(4, &profile::summary(plan, one));
        }
    }
    text
}
