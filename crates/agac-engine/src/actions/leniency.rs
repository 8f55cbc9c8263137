//! An action's *leniency*: the failed checks that its settings tolerate. This file also has the
//! messages that mark a stored task whose failed check was tolerated.

use agac_store::record::{Leniency, RecordFailure};
use agac_workflow::plan::{Action, Expectations, GuardCondition, OnExhausted, OnMismatch};

// Stored tasks are recognized by these texts, so they must not change.
pub(super) const GUARD_ERROR_PREFIX: &str = "the guard broke";
pub(super) const GUARD_PASSTHROUGH_PREFIX: &str = "let through, as the guard broke";
pub(super) const KEPT_FAILING_WARNING: &str =
    "a reply that still fails its checks was kept (`on_exhausted: return_last`)";
pub(super) const KEPT_MISMATCH_WARNING: &str =
    "a reply that breaks the schema was kept (`on_schema_mismatch: warn`)";

/// Returns the kinds of failure that the action's settings tolerate.
pub(super) fn action_leniency(action: &Action) -> Leniency {
    let condition = action.guard.as_ref().map(|guard| &guard.condition);
    let reprompt = action.checks.reprompt.as_ref();
    Leniency {
        guard_errors: matches!(
            condition,
            Some(GuardCondition::Function { passthrough_on_error: Some(true), .. })
        ),
        failed_validations: reprompt
            .is_some_and(|policy| policy.on_exhausted == Some(OnExhausted::ReturnLast)),
        schema_mismatches: reprompt.is_some_and(|policy| policy.on_mismatch == OnMismatch::Warn),
        failed_rules: action.checks.expect.as_ref().is_some_and(Expectations::keeps_failing_output),
    }
}

/// Decides the result when no reply passed its checks. `last_parsed` is the last reply that could
/// be parsed, if there was one.
pub(super) fn apply_on_exhausted<T>(
    action: &Action,
    on_exhausted: OnExhausted,
    failure: RecordFailure,
    last_parsed: Option<T>,
) -> Result<T, RecordFailure> {
    let failure = failure.with_leniency(action_leniency(action));
    match on_exhausted {
        OnExhausted::Default => Err(failure),
        OnExhausted::ReturnLast => last_parsed.ok_or(failure),
        OnExhausted::Fail => Err(RecordFailure { exhausted: true, ..failure }),
        OnExhausted::Raise => Err(RecordFailure { exhausted: true, fatal: true, ..failure }),
    }
}
