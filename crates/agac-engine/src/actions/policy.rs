//! Decides whether a stored outcome is one that the action's present policies would give. Policies
//! are settings such as `on_exhausted`, `on_schema_mismatch` and `passthrough_on_error`.
//!
//! The digest of an action's definition cannot decide this. A policy's strict default and its
//! lenient setting give the same digest, so that tasks stored by earlier versions still match. The
//! digest also leaves out which actions read a verdict.

use agac_lang::checks::{BuiltinCheck, ExpectRule, RuleOutcome, Verdict};
use agac_lang::schema::Schema;
use agac_store::record::{ActionInput, Outcome, OutdatedReason, Task, TaskNotes, TaskOutput};
use agac_store::watch::{ProjectFiles, WatchStatus};
use agac_workflow::plan::{
    Action, ActionWork, Expectations, ExpectedReply, OnMismatch, Plan, ReplySpec, RuleTest,
};
use serde_json::Value;

use super::leniency::{
    GUARD_ERROR_PREFIX, GUARD_PASSTHROUGH_PREFIX, KEPT_FAILING_WARNING, KEPT_MISMATCH_WARNING,
    action_leniency,
};
use super::required_verdict::{
    blocking_outcome, blocking_reason, rejection_outcome, stops_own_rejections,
};

/// Returns why `task` must be done again even though its action and its input are unchanged.
pub(crate) fn redo_reason(
    plan: &Plan,
    action: &Action,
    input: &ActionInput,
    task: &Task,
) -> Option<OutdatedReason> {
    if !outcome_follows_policy(action, input, task) {
        return Some(OutdatedReason::Rules);
    }
    let files_read = &task.notes.files_read;
    if files_read.is_empty() {
        return None;
    }
    match ProjectFiles::from_plan(plan).check_for_changes(files_read) {
        WatchStatus::Changed(_) => Some(OutdatedReason::Files),
        _ => None,
    }
}

/// Returns false if `task`, which `action` did on `input`, must be done again. Doing so is cheap,
/// because the new task finds the model's answers among the stored calls.
pub(crate) fn outcome_follows_policy(action: &Action, input: &ActionInput, task: &Task) -> bool {
    match task.outcome {
        Outcome::Elsewhere | Outcome::OverLimit | Outcome::Dismissed { .. } => true,
        _ => {
            follows_guard(action, task)
                && follows_verdicts(action, input, task)
                && outcome_follows_checks(action, &task.outcome, &task.notes)
        }
    }
}

/// Tests the part of [`outcome_follows_policy`] that needs no record, and that therefore applies to
/// the outcome of a run-level action too.
pub(crate) fn outcome_follows_checks(
    action: &Action,
    outcome: &Outcome,
    notes: &TaskNotes,
) -> bool {
    let leniency = action_leniency(action);
    let outputs = match outcome {
        Outcome::Done(outputs) => outputs,
        Outcome::Failed(failure) => {
            return failure.leniency.is_none_or(|stored| stored == leniency);
        }
        _ => return true,
    };
    let has_warning = |text: &str| notes.warnings.iter().any(|warning| warning == text);
    if !leniency.failed_validations && has_warning(KEPT_FAILING_WARNING) {
        return false;
    }
    if !leniency.schema_mismatches && has_warning(KEPT_MISMATCH_WARNING) {
        return false;
    }
    if !outputs.iter().all(|output| follows_declared_fields(action, output)) {
        return false;
    }
    let Some(expect) = &action.checks.expect else { return true };
    // Each rule that fails leaves a warning, so most outputs need not be parsed.
    let needs_recheck = !notes.warnings.is_empty() || expect.rules.iter().any(has_condition);
    !needs_recheck || outputs.iter().all(|output| follows_rules(expect, output.data.value()))
}

/// Returns false if the task dealt with a failed guard function in a way that no longer applies.
fn follows_guard(action: &Action, task: &Task) -> bool {
    let has_warning =
        |prefix: &str| task.notes.warnings.iter().any(|warning| warning.starts_with(prefix));
    // Earlier versions filtered, skipped or warned about such a record. Now it fails.
    if let Outcome::Filtered { reason } | Outcome::Skipped { reason } = &task.outcome
        && reason.starts_with(GUARD_ERROR_PREFIX)
    {
        return false;
    }
    if has_warning(GUARD_ERROR_PREFIX) {
        return false;
    }
    !has_warning(GUARD_PASSTHROUGH_PREFIX) || action_leniency(action).guard_errors
}

/// Whether the stored task agrees with the current reviews and loops: they stopped the record then
/// if and only if they would stop it now.
fn follows_verdicts(action: &Action, input: &ActionInput, task: &Task) -> bool {
    // The run's state is not known here. The scheduler tests an action that reads it on every run.
    let can_evaluate = action.scope.state_keys.is_empty() && !action.is_run_level();
    let stored_reason = blocking_reason(&task.outcome);
    if can_evaluate
        && let Some(blocked) = blocking_outcome(action, input, &|name| input.namespace(name))
    {
        // At the start of a case or a round, a condition that cannot be tested fails the record
        // before any verdict applies.
        let failed_at_condition = action.starts_case_or_round() && task.outcome.failure().is_some();
        return stored_reason == blocking_reason(&blocked) || failed_at_condition;
    }
    let was_reviewed_here = task.notes.review_fields.is_some();
    match &task.outcome {
        Outcome::Done(outputs) if stops_own_rejections(action) => outputs
            .iter()
            .all(|output| rejection_outcome(&action.name, output.data.value()).is_none()),
        _ if stored_reason.is_some() && was_reviewed_here => stops_own_rejections(action),
        _ => stored_reason.is_none() || !can_evaluate,
    }
}

/// Returns false for an output that has none of the schema's fields, unless the action keeps such
/// outputs.
fn follows_declared_fields(action: &Action, output: &TaskOutput) -> bool {
    let leniency = action_leniency(action);
    let reprompt_keeps = action.checks.reprompt.as_ref().is_none_or(|policy| {
        policy.on_mismatch != OnMismatch::Reject
            && (leniency.schema_mismatches || leniency.failed_validations)
    });
    let expect_keeps = action.checks.expect.is_none() || leniency.failed_rules;
    let schema: &Schema = match &action.work {
        ActionWork::Llm(_) if reprompt_keeps && expect_keeps => return true,
        ActionWork::Llm(llm) => match &llm.reply {
            ReplySpec::Fixed(ExpectedReply::Json { schema: Some(schema) }) => schema,
            _ => return true,
        },
        ActionWork::Mcp(mcp) => &mcp.schema,
        _ => return true,
    };
    // If the schema has a required field, its presence was checked when the task ran. Most outputs
    // therefore need not be parsed.
    schema.fields().iter().any(|field| field.required)
        || schema.check_any_field(output.data.value()).is_none()
}

/// Whether a rule evaluates an expression, either to decide if it applies or as its test.
fn has_condition((rule, test): &(ExpectRule, RuleTest)) -> bool {
    rule.row_condition.is_some() || matches!(test, RuleTest::Builtin(BuiltinCheck::Expression(_)))
}

/// Whether `output` would be kept under the current rules, given the verdict that is stored inside
/// it.
fn follows_rules(expect: &Expectations, output: &Value) -> bool {
    let Some(verdict) = Verdict::from_output(output) else { return true };
    let is_enforced = |outcome: &RuleOutcome| match expect.repair {
        Some(_) => !expect.keeps_failing_output(),
        None => expect.enforced_rule_ids.contains(&outcome.id),
    };
    if verdict.outcomes.iter().any(|outcome| outcome.fails_record() && is_enforced(outcome)) {
        return false;
    }
    let mut rule_outcomes = expect.rules.iter().zip(&verdict.outcomes);
    verdict.is_structural()
        || rule_outcomes.all(|((rule, test), stored)| conditions_agree(rule, test, stored, output))
}

/// Whether a rule's expressions still give the stored outcome. A store may hold outcomes from a
/// version of agac that compared values differently.
fn conditions_agree(
    rule: &ExpectRule,
    test: &RuleTest,
    stored: &RuleOutcome,
    output: &Value,
) -> bool {
    let was_not_applicable = stored.passed && stored.skipped;
    match (rule.skip_reason(output), test) {
        (Err(_), _) => !stored.passed,
        (Ok(Some(_)), _) => was_not_applicable,
        (Ok(None), RuleTest::Builtin(check @ BuiltinCheck::Expression(_))) => {
            !was_not_applicable && check.check(output).is_ok() == stored.passed
        }
        (Ok(None), _) => !was_not_applicable,
    }
}
