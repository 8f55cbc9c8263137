//! Decides whether a stored outcome is one that the action's present policies would give.
//!
//! An action's `definition` cannot tell. A default hashes as the lenient setting does, because
//! stored tasks carry that digest, and which actions read a verdict is no part of it.

use serde_json::Value;

use super::guard::{GUARD_ERROR_PREFIX, GUARD_PASSTHROUGH_PREFIX};
use super::reprompt::{KEPT_FAILING_WARNING, KEPT_MISMATCH_WARNING};
use super::verdict;
use agac_lang::checks::{BuiltinCheck, ExpectRule, RuleOutcome, Verdict};
use agac_lang::schema::Schema;
use agac_store::record::{
    ActionInput, Leniency, Outcome, OutdatedReason, Task, TaskNotes, TaskOutput,
};
use agac_store::watch::{ProjectFiles, WatchStatus};
use agac_workflow::plan::{
    Action, ActionWork, Expectations, ExpectedReply, GuardCondition, OnExhausted, OnMismatch, Plan,
    ReplySpec, RuleTest,
};

/// Why `task` must be done again although its digests hold.
pub(crate) fn redo_reason(
    plan: &Plan,
    action: &Action,
    input: &ActionInput,
    task: &Task,
) -> Option<OutdatedReason> {
    if !outcome_follows_policy(action, input, task) {
        return Some(OutdatedReason::Rules);
    }
    let read = &task.notes.files_read;
    let has_changed = !read.is_empty()
        && matches!(ProjectFiles::from_plan(plan).check_for_changes(read), WatchStatus::Changed(_));
    has_changed.then_some(OutdatedReason::Files)
}

/// False if `task`, which `action` did on `input`, must be done again. The new task then follows
/// the policies, and it finds the model's answers among the stored calls.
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

/// The part of [`outcome_follows_policy`] that holds for a run-level action's outcome too.
pub(crate) fn outcome_follows_checks(
    action: &Action,
    outcome: &Outcome,
    notes: &TaskNotes,
) -> bool {
    let allowed = action_leniency(action);
    let outputs = match outcome {
        Outcome::Done(outputs) => outputs,
        Outcome::Failed(failure) => return failure.leniency.is_none_or(|then| then == allowed),
        _ => return true,
    };
    let warned = |text: &str| notes.warnings.iter().any(|warning| warning == text);
    (allowed.failed_validations || !warned(KEPT_FAILING_WARNING))
        && (allowed.schema_mismatches || !warned(KEPT_MISMATCH_WARNING))
        && outputs.iter().all(|output| has_declared_field(action, output))
        && action.checks.expect.as_ref().is_none_or(|expect| {
            // Each rule that fails leaves a warning, so most outputs need not be parsed.
            let is_in_doubt = !notes.warnings.is_empty() || expect.rules.iter().any(has_condition);
            !is_in_doubt || outputs.iter().all(|output| follows_rules(expect, output.data.value()))
        })
}

/// The faults that the action's settings let a record get away with.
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

fn follows_guard(action: &Action, task: &Task) -> bool {
    let is_turned_away = matches!(
        &task.outcome,
        Outcome::Filtered { reason } | Outcome::Skipped { reason } if reason.starts_with(GUARD_ERROR_PREFIX)
    );
    let warned = |start: &str| task.notes.warnings.iter().any(|warning| warning.starts_with(start));
    !is_turned_away
        && !warned(GUARD_ERROR_PREFIX)
        && (!warned(GUARD_PASSTHROUGH_PREFIX) || action_leniency(action).guard_errors)
}

fn follows_verdicts(action: &Action, input: &ActionInput, task: &Task) -> bool {
    // The state is not known here. The engine screens an action that reads it on every run.
    let is_screened = action.scope.state_keys.is_empty() && !action.is_run_level();
    let stop = is_screened
        .then(|| verdict::blocking_outcome(action, input, &|name| input.namespace(name)));
    let stored = verdict::blocking_reason(&task.outcome);
    if let Some(Some(stop)) = &stop {
        // A gate that cannot be tested fails the record before any verdict is looked at.
        let failed_at_gate = action.starts_case_or_round() && task.outcome.failure().is_some();
        return stored == verdict::blocking_reason(stop) || failed_at_gate;
    }
    let is_decided_here = task.notes.review_fields.is_some();
    match &task.outcome {
        Outcome::Done(outputs) if verdict::stops_own_rejections(action) => (outputs.iter())
            .all(|output| verdict::rejection_outcome(&action.name, output.data.value()).is_none()),
        _ if stored.is_some() && is_decided_here => verdict::stops_own_rejections(action),
        _ => stored.is_none() || !is_screened,
    }
}

/// False for an output with none of the declared fields, unless the action keeps such outputs.
fn has_declared_field(action: &Action, output: &TaskOutput) -> bool {
    let allowed = action_leniency(action);
    let reprompt_keeps = action.checks.reprompt.as_ref().is_none_or(|policy| {
        policy.on_mismatch != OnMismatch::Reject
            && (allowed.schema_mismatches || allowed.failed_validations)
    });
    let expect_keeps = action.checks.expect.is_none() || allowed.failed_rules;
    let schema: &Schema = match &action.work {
        ActionWork::Llm(_) if reprompt_keeps && expect_keeps => return true,
        ActionWork::Llm(llm) => match &llm.reply {
            ReplySpec::Fixed(ExpectedReply::Json { schema: Some(schema) }) => schema,
            _ => return true,
        },
        ActionWork::Mcp(mcp) => &mcp.schema,
        _ => return true,
    };
    // A required field has been checked for, so most outputs need not be parsed.
    schema.fields().iter().any(|field| field.required)
        || schema.check_any_field(output.data.value()).is_none()
}

fn has_condition((rule, test): &(ExpectRule, RuleTest)) -> bool {
    rule.row_condition.is_some() || matches!(test, RuleTest::Builtin(BuiltinCheck::Expression(_)))
}

fn follows_rules(expect: &Expectations, output: &Value) -> bool {
    let Some(verdict) = Verdict::from_output(output) else { return true };
    let is_fatal = |ruling: &RuleOutcome| match expect.repair {
        Some(_) => !expect.keeps_failing_output(),
        None => expect.enforced_rule_ids.contains(&ruling.id),
    };
    let mut rulings = expect.rules.iter().zip(&verdict.outcomes);
    !verdict.outcomes.iter().any(|ruling| ruling.fails_record() && is_fatal(ruling))
        && (verdict.is_structural()
            || rulings.all(|((rule, test), ruling)| conditions_agree(rule, test, ruling, output)))
}

/// Whether a rule's conditions still give the stored ruling. A store may hold rulings from
/// a version that compared values differently.
fn conditions_agree(
    rule: &ExpectRule,
    test: &RuleTest,
    ruling: &RuleOutcome,
    output: &Value,
) -> bool {
    let was_waived = ruling.passed && ruling.skipped;
    match (rule.skip_reason(output), test) {
        (Err(_), _) => !ruling.passed,
        (Ok(Some(_)), _) => was_waived,
        (Ok(None), RuleTest::Builtin(test @ BuiltinCheck::Expression(_))) => {
            !was_waived && test.check(output).is_ok() == ruling.passed
        }
        (Ok(None), _) => !was_waived,
    }
}
