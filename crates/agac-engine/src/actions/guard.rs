//! Tests a record against an action's guard.

use indexmap::IndexMap;

use super::policy::action_leniency;
use super::{Executor, RunNamespaces, RunStop, TaskExit, verdict};
use crate::workers::CallConvention;
use agac_store::record::{ActionInput, Outcome, RecordFailure};
use agac_workflow::plan::{Action, GuardCondition, OnFalse};

// Stored tasks are recognized by these words, so they must not change.
pub(super) const GUARD_ERROR_PREFIX: &str = "the guard broke";
pub(super) const GUARD_PASSTHROUGH_PREFIX: &str = "let through, as the guard broke";

pub(crate) enum GuardResult {
    /// The action works on the record. The warnings go with its outcome.
    Pass(Vec<String>),
    Reject(Outcome),
}

impl Executor<'_> {
    /// Tests the verdicts that the action requires, and its guard.
    pub(crate) async fn check_guard(
        &self,
        action: &Action,
        input: &ActionInput,
        globals: &RunNamespaces,
    ) -> Result<GuardResult, RunStop> {
        match verdict::blocking_outcome(action, input, &|name| globals.namespace(input, name)) {
            None => self.evaluate_guard_condition(action, input, globals).await,
            // A record that takes another case must stay free to reach the join.
            Some(stop) if action.starts_case_or_round() => {
                Ok(match self.evaluate_guard_condition(action, input, globals).await? {
                    GuardResult::Pass(_) => GuardResult::Reject(stop),
                    turned => turned,
                })
            }
            Some(stop) => Ok(GuardResult::Reject(stop)),
        }
    }

    async fn evaluate_guard_condition(
        &self,
        action: &Action,
        input: &ActionInput,
        globals: &RunNamespaces,
    ) -> Result<GuardResult, RunStop> {
        let Some(guard) = &action.guard else { return Ok(GuardResult::Pass(Vec::new())) };
        let holds = match &guard.condition {
            GuardCondition::Expr(expr) => {
                let tested = expr.evaluate(&|name| match name {
                    "version" => action.scope.version.as_ref(),
                    _ => globals.namespace(input, name),
                });
                match tested {
                    Ok(holds) => holds,
                    Err(error) => {
                        let failure = RecordFailure::new(format!(
                            "`{}` cannot be tested",
                            guard.text
                        ))
                        .detail(error.to_string())
                        .hint("fix the value, or rule it out in the condition with `!=` and `AND`");
                        return Ok(GuardResult::Reject(Outcome::Failed(failure)));
                    }
                }
            }
            GuardCondition::Function { function, .. } => {
                let version = action.scope.version.iter().map(|version| ("version", version));
                let content: IndexMap<_, _> = input.content().chain(version).collect();
                let limit = action.function_timeout();
                let call = self.python.call(function, CallConvention::Guard, [content], limit);
                match Box::pin(call).await.map_err(TaskExit::from) {
                    Ok(value) => value == true,
                    Err(TaskExit::Stop(stop)) => return Err(stop),
                    Err(TaskExit::Outcome(Outcome::Failed(failure))) => {
                        return Ok(guard_error_result(action, failure));
                    }
                    Err(TaskExit::Outcome(outcome)) => return Ok(GuardResult::Reject(outcome)),
                }
            }
        };
        if holds != guard.is_inverted {
            return Ok(GuardResult::Pass(Vec::new()));
        }
        let reason = format!("guard `{}` is {holds}", guard.text);
        Ok(match guard.on_false {
            OnFalse::Filter => GuardResult::Reject(Outcome::Filtered { reason }),
            OnFalse::Skip => GuardResult::Reject(Outcome::Skipped { reason }),
            OnFalse::SendElsewhere => GuardResult::Reject(Outcome::Elsewhere),
            OnFalse::Warn => GuardResult::Pass(vec![reason]),
        })
    }
}

/// What becomes of a record whose guard function failed.
fn guard_error_result(action: &Action, failure: RecordFailure) -> GuardResult {
    let leniency = action_leniency(action);
    if leniency.guard_errors {
        return GuardResult::Pass(vec![format!("{GUARD_PASSTHROUGH_PREFIX}: {}", failure.cause)]);
    }
    let cause = format!("{GUARD_ERROR_PREFIX}: {}", failure.cause);
    GuardResult::Reject(Outcome::Failed(RecordFailure { cause, ..failure }.with_leniency(leniency)))
}
