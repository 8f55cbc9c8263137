//! Actions that only steer or hand on a record: routers, joins, and stand-ins for other workflows.

use serde_json::{Value, json};

use super::Globals;
use crate::field_path::dig;
use crate::plan::{Action, Condition, Guard, OnFalse, Route, Work};
use crate::record::{Failure, Gap, Input, Outcome};

/// `None` for an action that has real work to do.
pub(crate) fn outcome(action: &Action, input: &Input, globals: &Globals) -> Option<Outcome> {
    let hand_on = |value: &Value, from: &str| match value {
        Value::Null => Outcome::Skipped { reason: format!("skipped at {from}") },
        value => Outcome::Done(vec![value.clone().into()]),
    };
    Some(match &action.work {
        Work::Llm(_) | Work::Tool(_) | Work::Mcp(_) | Work::Patch(_) | Work::Review(_) => {
            return None;
        }
        Work::Route(route) => self::route(route, input, globals),
        Work::Pick => {
            let last = input.parents.last()?;
            hand_on(last.value(), &last.node.name)
        }
        Work::Upstream => {
            if let Some(failure) = upstream_failure(action, input) {
                return Some(Outcome::Failed(failure));
            }
            match input.carried().find(|(name, _)| *name == action.name) {
                Some((name, value)) => hand_on(value, name),
                None => {
                    Outcome::Filtered { reason: "it has no result in the other workflow".into() }
                }
            }
        }
    })
}

fn upstream_failure(action: &Action, input: &Input) -> Option<Failure> {
    let Gap::Failed { workflow, action, reason } = input.row.gaps.get(&action.name)? else {
        return None;
    };
    let failure = Failure::new(format!("it failed at `{action}` in the workflow `{workflow}`"));
    let hint = format!("run `agac retry -a {workflow}`, and then this workflow again");
    Some(failure.detail(reason).hint(hint))
}

/// Whether the action starts a case or a round that the record does not take.
pub(crate) fn goes_elsewhere(action: &Action, input: &Input, globals: &Globals) -> bool {
    let Some(Guard {
        condition: Condition::Expr(expr),
        inverted,
        on_false: OnFalse::Elsewhere,
        ..
    }) = &action.guard
    else {
        return false;
    };
    expr.holds(&|name| globals.namespace(input, name)) == Ok(*inverted)
}

fn route(Route { on, cases, filters }: &Route, input: &Input, globals: &Globals) -> Outcome {
    let field = || on.join(".");
    let value = on.split_first().and_then(|(name, path)| match globals.namespace(input, name)? {
        // Every field of a skipped action is null.
        Value::Null => Some(&Value::Null),
        namespace => dig(namespace, path),
    });
    let case = match value {
        Some(Value::String(text)) if cases.contains(text) => text,
        None | Some(Value::Null | Value::String(_)) if *filters => {
            return Outcome::Filtered { reason: format!("no case takes its `{}`", field()) };
        }
        Some(Value::Null | Value::String(_)) => "default",
        None => {
            let failure = Failure::new(format!("the routed field `{}` is missing", field()));
            return Outcome::Failed(failure.hint("make it required, or write `default: filter`"));
        }
        Some(other) => {
            let failure = Failure::new(format!("the routed field `{}` is not text", field()));
            let hint = "route on a string field, such as one with an `enum`";
            return Outcome::Failed(failure.detail(format!("it is {other}")).hint(hint));
        }
    };
    Outcome::Done(vec![json!({ "case": case }).into()])
}
