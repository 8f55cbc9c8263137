//! Gives the outcomes of actions that only steer a record or pass a value on: a router, which picks
//! a case; a join, where cases meet again; an `unnest`; and an action that imports another
//! workflow's result. It also finds out whether a record bypasses the first action of a case or of
//! a loop's round.
//!
//! A "namespace" is a named value that a record carries, such as `source` or an action's output.

use agac_base::field_path::value_at;
use agac_store::record::{ActionInput, Outcome, RecordFailure, UpstreamGap};
use agac_workflow::plan::{Action, ActionWork, GuardCondition, OnFalse, RouteAction};
use serde_json::{Value, json};

use super::guard::guard_for;
use super::operators;
use super::run_namespaces::RunNamespaces;

/// Returns the record's outcome, or `None` if the action has real work to do.
pub(crate) fn control_flow_outcome(
    action: &Action,
    input: &ActionInput,
    run_namespaces: &RunNamespaces,
) -> Option<Outcome> {
    match &action.work {
        ActionWork::Llm(_)
        | ActionWork::Tool(_)
        | ActionWork::Mcp(_)
        | ActionWork::StatePatch(_)
        | ActionWork::Review(_)
        | ActionWork::Dedupe(_)
        | ActionWork::Take(_) => None,
        ActionWork::Unnest(list) => Some(operators::unnest(list, input)),
        ActionWork::Route(route) => Some(route_record(route, input, run_namespaces)),
        ActionWork::Join => {
            // The parents are the branches that the record took, in the plan's order. After a route
            // there is only one parent. After a loop, the last round gives the result.
            let last = input.parents.last()?;
            Some(pass_on(last.value(), &last.node.name))
        }
        ActionWork::Upstream => Some(upstream_outcome(action, input)),
    }
}

/// Returns the outcome that repeats the output of the action `from`. A null output means that
/// `from` was skipped, so this action is skipped too.
fn pass_on(output: &Value, from: &str) -> Outcome {
    match output {
        Value::Null => Outcome::Skipped { reason: format!("skipped at {from}") },
        output => Outcome::Done(vec![output.clone().into()]),
    }
}

/// Returns the outcome that the record had at the action of the same name in another workflow.
fn upstream_outcome(action: &Action, input: &ActionInput) -> Outcome {
    if let Some(UpstreamGap::Failed { workflow, action: failed_at, reason }) =
        input.row.upstream_gaps.get(&action.name)
    {
        let cause = format!("it failed at `{failed_at}` in the workflow `{workflow}`");
        let hint = format!("run `agac retry -a {workflow}`, and then this workflow again");
        return Outcome::Failed(RecordFailure::new(cause).detail(reason).hint(hint));
    }
    match input.upstream_namespaces().find(|(name, _)| *name == action.name) {
        Some((name, output)) => pass_on(output, name),
        None => Outcome::Filtered { reason: "it has no result in the other workflow".into() },
    }
}

/// Whether the record bypasses `action`, which starts a case of a route or a round of a loop.
pub(crate) fn takes_other_branch(
    action: &Action,
    input: &ActionInput,
    run_namespaces: &RunNamespaces,
) -> bool {
    let Some(guard) = guard_for(action, input) else { return false };
    let GuardCondition::Expr(expr) = &guard.condition else { return false };
    if guard.on_false != OnFalse::SendElsewhere {
        return false;
    }
    // If the condition cannot be evaluated, the record goes on to the guard, which fails it.
    let Ok(value) = expr.evaluate(&|name| run_namespaces.namespace(input, name)) else {
        return false;
    };
    let passes = value != guard.is_inverted;
    !passes
}

/// Returns the outcome whose output names the case that the record takes.
fn route_record(
    route: &RouteAction,
    input: &ActionInput,
    run_namespaces: &RunNamespaces,
) -> Outcome {
    let field = || route.field_path.join(".");
    let case = match routed_value(route, input, run_namespaces) {
        Some(Value::String(text)) if route.cases.contains(text) => text,
        None | Some(Value::Null | Value::String(_)) if route.filters_unmatched => {
            return Outcome::Filtered { reason: format!("no case takes its `{}`", field()) };
        }
        Some(Value::Null | Value::String(_)) => "default",
        // Unlike a null, a missing field is more likely a mistake than a choice.
        None => {
            let failure = RecordFailure::new(format!("the routed field `{}` is missing", field()))
                .hint("make it required, or write `default: filter`");
            return Outcome::Failed(failure);
        }
        Some(other) => {
            let failure = RecordFailure::new(format!("the routed field `{}` is not text", field()))
                .detail(format!("it is {other}"))
                .hint("route on a string field, such as one with an `enum`");
            return Outcome::Failed(failure);
        }
    };
    Outcome::Done(vec![json!({ "case": case }).into()])
}

fn routed_value<'a>(
    route: &RouteAction,
    input: &'a ActionInput,
    run_namespaces: &'a RunNamespaces,
) -> Option<&'a Value> {
    let (name, path) = route.field_path.split_first()?;
    match run_namespaces.namespace(input, name)? {
        // Every field of a skipped action is null.
        Value::Null => Some(&Value::Null),
        namespace => value_at(namespace, path),
    }
}
