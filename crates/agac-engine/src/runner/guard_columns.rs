//! Refuses a run in which a guard, a route or a loop tests a column that no input row has, or a key
//! that the workflow's `state` cannot have. Such a test could reject every record, and the run
//! would look like a success.

use agac_base::diagnostic::unknown_name_hint;
use agac_base::error::UserError;
use agac_base::field_path::value_at;
use agac_lang::expr::Expr;
use agac_store::record::WorkflowGraph;
use agac_store::sqlite::Store;
use agac_workflow::plan::{Action, GuardCondition, Plan};
use anyhow::{Result, bail};
use indexmap::IndexMap;
use serde_json::Value;

pub(super) fn check(plan: &Plan, store: &Store) -> Result<()> {
    check_state_keys(plan)?;
    // Each column is reported once, for the first action that tests it, since an action's versions
    // and a loop's rounds repeat the same test.
    let mut unseen: IndexMap<&[String], &Action> = IndexMap::new();
    for action in &plan.actions {
        for path in tested_paths(action).into_iter().filter(|path| path[0] == "source") {
            unseen.entry(&path[1..]).or_insert(action);
        }
    }
    let mut first_row = None;
    for tree in store.row_trees(&WorkflowGraph::default())? {
        if unseen.is_empty() {
            return Ok(());
        }
        let row = tree?.row;
        unseen.retain(|path, _| !has_column(row.data.value(), path));
        first_row.get_or_insert(row);
    }
    if unseen.is_empty() {
        return Ok(());
    }
    let Some(first_row) = first_row else { return Ok(()) };
    let columns = first_row.data.value().as_object().into_iter().flatten().map(|(name, _)| &**name);
    let problems = unseen.iter().map(|(path, action)| {
        let column = path.join(".");
        let fallback_hint = match action.key_paths().iter().any(|key| key[1..] == **path) {
            true => "add it to the input".to_owned(),
            false => format!(
                "add it to the input, or allow for its absence with `source.{column} IS NULL` or \
                 `IS NOT NULL` in the same condition"
            ),
        };
        UserError::invalid(format!(
            "`{}` tests `source.{column}`, which no input row has",
            action.name
        ))
        .with_hint(unknown_name_hint(&column, columns.clone(), &fallback_hint))
    });
    UserError::combine(problems.collect()).map_or(Ok(()), |error| Err(error.into()))
}

/// Checks the keys of the state that conditions test, unless the state can gain keys during the run
/// or an action is named `state`.
fn check_state_keys(plan: &Plan) -> Result<()> {
    let may_gain_keys = plan.is_stepped || plan.actions.iter().any(|action| action.is_run_level());
    if may_gain_keys || plan.actions.iter().any(|action| action.name == "state") {
        return Ok(());
    }
    let state = Value::from(plan.initial_state.clone());
    for action in &plan.actions {
        let mut paths = condition_paths(action).into_iter();
        let Some(path) = paths.find(|path| path[0] == "state" && !has_column(&state, &path[1..]))
        else {
            continue;
        };
        let key = path[1..].join(".");
        let fallback_hint = "give it a value under `state:` or with `--set`";
        let message =
            format!("`{}` tests `state.{key}`, which the state does not have", action.name);
        let hint =
            unknown_name_hint(&key, plan.initial_state.keys().map(String::as_str), fallback_hint);
        bail!(UserError::invalid(message).with_hint(hint));
    }
    Ok(())
}

/// Returns the paths that the action's guard and its loop's `until` compare.
fn condition_paths(action: &Action) -> Vec<&[String]> {
    let guard = action.guard.as_ref().and_then(|guard| match &guard.condition {
        GuardCondition::Expr(condition) => Some(condition),
        GuardCondition::Function { .. } => None,
    });
    guard.into_iter().chain(&action.until).flat_map(required_paths).collect()
}

fn tested_paths(action: &Action) -> Vec<&[String]> {
    let mut paths = condition_paths(action);
    paths.extend(action.key_paths().into_iter().map(Vec::as_slice));
    paths
}

/// Returns the paths that a condition reads, except those that it tests with `IS NULL`, which may
/// be absent.
fn required_paths(condition: &Expr) -> Vec<&[String]> {
    let null_tested = condition.null_tested_paths();
    let paths = condition.fields().into_iter().map(|field| &field.path[..]);
    paths.filter(|path| !null_tested.iter().any(|optional| path.starts_with(optional))).collect()
}

/// Whether `row` has the field at `path`. A null or a too-short list along the path also counts,
/// since neither suggests a misspelled name.
fn has_column(row: &Value, path: &[String]) -> bool {
    value_at(row, path).is_some()
        || (1..path.len()).any(|steps| match value_at(row, &path[..steps]) {
            Some(Value::Null) => true,
            Some(Value::Array(items)) => {
                path[steps].parse::<usize>().is_ok_and(|position| position >= items.len())
            }
            _ => false,
        })
}
