//! Actions that only steer or hand on a record: routers, joins, and stand-ins for other workflows.

use serde_json::{Value, json};

use super::RunNamespaces;
use agac_base::field_path::value_at;
use agac_store::record::{ActionInput, Outcome, RecordFailure, UpstreamGap};
use agac_workflow::plan::{Action, ActionWork, Guard, GuardCondition, OnFalse, RouteAction};

/// `None` for an action that has real work to do.
pub(crate) fn control_flow_outcome(
    action: &Action,
    input: &ActionInput,
    globals: &RunNamespaces,
) -> Option<Outcome> {
    let hand_on = |value: &Value, from: &str| match value {
        Value::Null => Outcome::Skipped { reason: format!("skipped at {from}") },
        value => Outcome::Done(vec![value.clone().into()]),
    };
    Some(match &action.work {
        ActionWork::Llm(_)
        | ActionWork::Tool(_)
        | ActionWork::Mcp(_)
        | ActionWork::StatePatch(_)
        | ActionWork::Review(_) => {
            return None;
        }
        ActionWork::Route(route) => self::route_record(route, input, globals),
        ActionWork::Join => {
            let last = input.parents.last()?;
            hand_on(last.value(), &last.node.name)
        }
        ActionWork::Upstream => {
            if let Some(failure) = upstream_failure(action, input) {
                return Some(Outcome::Failed(failure));
            }
            match input.upstream_namespaces().find(|(name, _)| *name == action.name) {
                Some((name, value)) => hand_on(value, name),
                None => {
                    Outcome::Filtered { reason: "it has no result in the other workflow".into() }
                }
            }
        }
    })
}

fn upstream_failure(action: &Action, input: &ActionInput) -> Option<RecordFailure> {
    let UpstreamGap::Failed { workflow, action, reason } =
        input.row.upstream_gaps.get(&action.name)?
    else {
        return None;
    };
    let failure =
        RecordFailure::new(format!("it failed at `{action}` in the workflow `{workflow}`"));
    let hint = format!("run `agac retry -a {workflow}`, and then this workflow again");
    Some(failure.detail(reason).hint(hint))
}

/// Whether the action starts a case or a round that the record does not take.
pub(crate) fn takes_other_branch(
    action: &Action,
    input: &ActionInput,
    globals: &RunNamespaces,
) -> bool {
    let Some(Guard {
        condition: GuardCondition::Expr(expr),
        is_inverted: inverted,
        on_false: OnFalse::SendElsewhere,
        ..
    }) = &action.guard
    else {
        return false;
    };
    expr.evaluate(&|name| globals.namespace(input, name)) == Ok(*inverted)
}

fn route_record(
    RouteAction { field_path: on, cases, filters_unmatched: filters }: &RouteAction,
    input: &ActionInput,
    globals: &RunNamespaces,
) -> Outcome {
    let field = || on.join(".");
    let value = on.split_first().and_then(|(name, path)| match globals.namespace(input, name)? {
        // Every field of a skipped action is null.
        Value::Null => Some(&Value::Null),
        namespace => value_at(namespace, path),
    });
    let case = match value {
        Some(Value::String(text)) if cases.contains(text) => text,
        None | Some(Value::Null | Value::String(_)) if *filters => {
            return Outcome::Filtered { reason: format!("no case takes its `{}`", field()) };
        }
        Some(Value::Null | Value::String(_)) => "default",
        None => {
            let failure = RecordFailure::new(format!("the routed field `{}` is missing", field()));
            return Outcome::Failed(failure.hint("make it required, or write `default: filter`"));
        }
        Some(other) => {
            let failure = RecordFailure::new(format!("the routed field `{}` is not text", field()));
            let hint = "route on a string field, such as one with an `enum`";
            return Outcome::Failed(failure.detail(format!("it is {other}")).hint(hint));
        }
    };
    Outcome::Done(vec![json!({ "case": case }).into()])
}
