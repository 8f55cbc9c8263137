//! Decides whether an action works on a record. The record must meet the action's `guard`, and must
//! not have been stopped by a review or a loop above the action.

use agac_store::record::{ActionInput, Outcome, RecordFailure};
use agac_workflow::plan::{Action, Guard, GuardCondition, OnFalse, PythonFunction};
use indexmap::IndexMap;

use super::executor::Executor;
use super::group::is_member;
use super::leniency::{GUARD_ERROR_PREFIX, GUARD_PASSTHROUGH_PREFIX, action_leniency};
use super::required_verdict::blocking_outcome;
use super::run_namespaces::RunNamespaces;
use super::task::{RunStop, TaskExit};
use crate::workers::CallConvention;

pub(crate) enum GuardResult {
    /// The action works on the record. These warnings are stored with its outcome.
    Pass(Vec<String>),
    /// The record gets this outcome, and the action does no work on it.
    Reject(Outcome),
}

/// Returns the action's guard, if it applies to `input`. With `group_by`, a guard tests either the
/// members or the groups.
pub(super) fn guard_for<'a>(action: &'a Action, input: &ActionInput) -> Option<&'a Guard> {
    let applies = action
        .grouping
        .as_ref()
        .is_none_or(|grouping| grouping.guard_tests_members == is_member(action, input));
    action.guard.as_ref().filter(|_| applies)
}

impl Executor<'_> {
    /// Tests the reviews and loops that the record must have passed, and the action's guard.
    pub(crate) async fn check_guard(
        &self,
        action: &Action,
        input: &ActionInput,
        run_namespaces: &RunNamespaces,
    ) -> Result<GuardResult, RunStop> {
        match blocking_outcome(action, input, &|name| run_namespaces.namespace(input, name)) {
            None => self.evaluate_guard(action, input, run_namespaces).await,
            // The guard takes precedence over `blocked` here, because a record that takes another
            // case of a route must stay free to reach the join.
            Some(blocked) if action.starts_case_or_round() => {
                Ok(match self.evaluate_guard(action, input, run_namespaces).await? {
                    GuardResult::Pass(_) => GuardResult::Reject(blocked),
                    rejected => rejected,
                })
            }
            Some(blocked) => Ok(GuardResult::Reject(blocked)),
        }
    }

    async fn evaluate_guard(
        &self,
        action: &Action,
        input: &ActionInput,
        run_namespaces: &RunNamespaces,
    ) -> Result<GuardResult, RunStop> {
        let Some(guard) = guard_for(action, input) else {
            return Ok(GuardResult::Pass(Vec::new()));
        };
        match &guard.condition {
            GuardCondition::Expr(expr) => {
                let evaluated = expr.evaluate(&|name| match name {
                    "version" => action.scope.version.as_ref(),
                    _ => run_namespaces.namespace(input, name),
                });
                Ok(match evaluated {
                    Ok(holds) => result_from_condition(guard, holds),
                    Err(error) => untestable_expression_result(guard, error.to_string()),
                })
            }
            GuardCondition::Function { function, .. } => {
                match Box::pin(self.call_guard_function(action, function, input)).await {
                    Ok(holds) => Ok(result_from_condition(guard, holds)),
                    Err(exit) => Ok(match exit.into_outcome()? {
                        Outcome::Failed(failure) => failed_function_result(action, failure),
                        outcome => GuardResult::Reject(outcome),
                    }),
                }
            }
        }
    }

    /// Calls a Python guard with all of the record's namespaces.
    async fn call_guard_function(
        &self,
        action: &Action,
        function: &PythonFunction,
        input: &ActionInput,
    ) -> Result<bool, TaskExit> {
        let mut content: IndexMap<_, _> = input.content().collect();
        if let Some(version) = &action.scope.version {
            content.insert("version", version);
        }
        let timeout = action.function_timeout();
        let returned =
            self.python.call(function, CallConvention::Guard, [content], timeout).await?;
        Ok(returned == true)
    }
}

/// Returns the guard's result for a record, given whether the condition `holds` for it.
fn result_from_condition(guard: &Guard, holds: bool) -> GuardResult {
    if holds != guard.is_inverted {
        return GuardResult::Pass(Vec::new());
    }
    let reason = format!("guard `{}` is {holds}", guard.text);
    match guard.on_false {
        OnFalse::Filter => GuardResult::Reject(Outcome::Filtered { reason }),
        OnFalse::Skip => GuardResult::Reject(Outcome::Skipped { reason }),
        OnFalse::SendElsewhere => GuardResult::Reject(Outcome::Elsewhere),
        OnFalse::Warn => GuardResult::Pass(vec![reason]),
    }
}

fn untestable_expression_result(guard: &Guard, error: String) -> GuardResult {
    let failure = RecordFailure::new(format!("`{}` cannot be tested", guard.text))
        .detail(error)
        .hint("fix the value, or rule it out in the condition with `!=` and `AND`");
    GuardResult::Reject(Outcome::Failed(failure))
}

/// Fails a record whose guard function failed, unless `passthrough_on_error` lets it through.
fn failed_function_result(action: &Action, failure: RecordFailure) -> GuardResult {
    let leniency = action_leniency(action);
    if leniency.guard_errors {
        return GuardResult::Pass(vec![format!("{GUARD_PASSTHROUGH_PREFIX}: {}", failure.cause)]);
    }
    let cause = format!("{GUARD_ERROR_PREFIX}: {}", failure.cause);
    GuardResult::Reject(Outcome::Failed(RecordFailure { cause, ..failure }.with_leniency(leniency)))
}
