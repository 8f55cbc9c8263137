//! Works out what the operators on sets mean for a whole plan: which rows each action works on, and
//! which actions a `take` may stop early.
//!
//! An action's *row set* is either the input or the groups of a `group_by` above it. Records of
//! different row sets never join.

use agac_base::diagnostic::{Code, Findings};
use serde_json::Value;

use crate::config::WorkflowConfig;
use crate::plan::{Action, ActionId, ActionWork, Granularity, GuardCondition, OnFalse, Plan};

/// Sets each action's `row_set`, `is_ordered_by_file_tool` and `stopped_by`, and reports the
/// actions that join different row sets.
pub(super) fn assign(workflow: &WorkflowConfig, plan: &mut Plan, findings: &mut Findings) {
    for id in 0..plan.actions.len() {
        let action = &plan.actions[id];
        let mut needs = action.needs.iter().map(|&need| &plan.actions[need]);
        let first = needs.next();
        let incoming = first.and_then(|first| first.row_set);
        if let Some(first) = first
            && let Some(other) = needs.find(|other| other.row_set != incoming)
        {
            report_mixed_sets(workflow, action, [first, other], findings);
        }
        let mut so_far = plan.actions[..=id].iter();
        let owner = so_far.find(|earlier| has_same_groups(earlier, action));
        let row_set = owner.map(|owner| owner.id).or(incoming);
        let is_below_file_tool = action.grouping.is_none()
            && action.needs.iter().any(|&need| plan.actions[need].is_ordered_by_file_tool);
        let action = &mut plan.actions[id];
        action.row_set = row_set;
        action.is_ordered_by_file_tool = is_below_file_tool || action.file_tool().is_some();
    }
    assign_stopping_takes(plan);
}

fn report_mixed_sets(
    workflow: &WorkflowConfig,
    action: &Action,
    [first, other]: [&Action; 2],
    findings: &mut Findings,
) {
    let mut configs = workflow.actions.iter();
    let Some(config) = configs.find(|config| config.name.value == action.name) else { return };
    let message = format!(
        "`{}` joins `{}` and `{}`, whose records are not grouped alike",
        action.name, first.name, other.name
    );
    let hint = "depend on one of them, or give both the same `group_by`, dependencies and guard";
    let span = config.span_of(&["dependencies"]);
    findings.push(Code::InvalidFlow.error_at(&span, message).with_hint_text(hint));
}

/// Whether two actions group the same records by the same fields, so that they share their groups.
fn has_same_groups(first: &Action, second: &Action) -> bool {
    let (Some(first_grouping), Some(second_grouping)) = (&first.grouping, &second.grouping) else {
        return false;
    };
    let sorted_needs = |action: &Action| {
        let mut needs = action.needs.clone();
        needs.sort_unstable();
        needs
    };
    let verdicts = |action: &Action| -> Vec<String> {
        action.required_verdicts.iter().map(|verdict| verdict.action.clone()).collect()
    };
    first_grouping.fields == second_grouping.fields
        && first.input_source == second.input_source
        && sorted_needs(first) == sorted_needs(second)
        && member_test(first) == member_test(second)
        && verdicts(first) == verdicts(second)
}

/// What decides which records a guard lets into a group.
#[derive(PartialEq)]
struct MemberTest<'a> {
    text: &'a str,
    paths: Vec<&'a [String]>,
    is_inverted: bool,
    on_false: OnFalse,
    /// The `version` namespace, if the guard reads it.
    version: Option<&'a Value>,
}

fn member_test(action: &Action) -> Option<MemberTest<'_>> {
    let tests_members = action.grouping.as_ref()?.guard_tests_members;
    let guard = action.guard.as_ref().filter(|_| tests_members)?;
    let paths = guard.field_paths();
    let reads_version = paths.iter().any(|path| path[0] == "version");
    Some(MemberTest {
        text: &guard.text,
        paths,
        is_inverted: guard.is_inverted,
        on_false: guard.on_false,
        version: action.scope.version.as_ref().filter(|_| reads_version),
    })
}

/// Marks each `take` that goes by input order, and the actions that only such a `take` needs.
fn assign_stopping_takes(plan: &mut Plan) {
    let mut dependents: Vec<Vec<ActionId>> = vec![Vec::new(); plan.actions.len()];
    for action in &plan.actions {
        for &need in &action.needs {
            dependents[need].push(action.id);
        }
    }
    for id in (0..plan.actions.len()).rev() {
        let action = &plan.actions[id];
        plan.actions[id].stopped_by = match &action.work {
            ActionWork::Take(take) => {
                let goes_by_input = take.order_by.is_empty() && take.per.is_empty();
                (goes_by_input && !action.is_ordered_by_file_tool).then_some(id)
            }
            _ => {
                let mut takes = dependents[id].iter().map(|&below| plan.actions[below].stopped_by);
                let take = takes.next().flatten();
                take.filter(|&take| {
                    takes.all(|other| other == Some(take)) && can_stop_early(plan, action)
                })
            }
        };
    }
}

/// Whether the action gives the first rows the same results with or without the later rows, as far
/// as the actions below it can tell.
fn can_stop_early(plan: &Plan, action: &Action) -> bool {
    if let ActionWork::Dedupe(_) = action.work {
        // Later rows change only a kept record's list of duplicates.
        return !plan.actions.iter().any(|other| {
            let condition = other.guard.as_ref().map(|guard| &guard.condition);
            let sees_whole_record = matches!(condition, Some(GuardCondition::Function { .. }));
            other.reads_namespace(&action.name)
                || sees_whole_record && plan.ancestors_of(other.id)[action.id]
        });
    }
    action.granularity == Granularity::Record
        && action.grouping.is_none()
        && action.cond_edge.is_none()
}
