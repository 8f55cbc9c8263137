//! The rules that decide whether a stored result is current. Within each function they are tried
//! from the top, and the first that applies decides.

use agac_base::digest::Digest;

use super::facts::{
    CheckedBy, Facts, LazyRecheck, LimitStatus, ScreeningFacts, UncheckedChange, ViewFacts,
};
use super::verdict::{Freshness, StaleReason};
use crate::record::special_digests::NOT_OBSERVED;
use crate::record::{ActionNode, Outcome, OutdatedReason, RunTask, Task};

/// `Ok` means that the result is current, so that `?` leaves at the first rule that fails.
type RuleResult = Result<(), StaleReason>;

/// Decides whether a stored result is current given `facts`, and says why not.
pub fn check(facts: Facts<'_>) -> Freshness {
    let result = match facts {
        Facts::Marks(task) => check_marks(task),
        Facts::Definition { task, definition } => require_same_definition(task, definition),
        Facts::Action { task, node, unchecked } => check_action(task, node, unchecked),
        Facts::Record { task, digest, has_fixed_content } => {
            check_record(task, digest, has_fixed_content)
        }
        Facts::Workflow { has_upstream_changed, recheck } => {
            check_workflow(has_upstream_changed, recheck)
        }
        Facts::Screening(facts) => check_screening(facts),
        Facts::View(facts) => check_view(facts),
        Facts::FileToolView(facts) => check_file_tool_view(facts),
        Facts::Replacement { earlier, replacement } => check_replacement(earlier, replacement),
        Facts::RunTaskOutcome { task, is_stepped, recheck } => {
            check_run_task_outcome(task, is_stepped, recheck)
        }
        Facts::RunTaskKey { task, key } => check_run_task_key(task, key),
        Facts::SharedData { stored, current } => {
            outdated_if(stored != current, OutdatedReason::SharedData)
        }
        Facts::Server { stored, current, is_default, checked_by } => {
            // A reader is often started without the environment variables of the job whose results
            // it reads.
            let is_known = checked_by == CheckedBy::Run || !is_default;
            outdated_if(is_known && stored != current, OutdatedReason::Server)
        }
    };
    match result {
        Ok(()) => Freshness::Current,
        Err(reason) => Freshness::Stale(reason),
    }
}

/// The order of these rules sets the reason that `agac plan` gives for a task that needs work.
fn check_marks(task: &Task) -> RuleResult {
    stale_if(matches!(task.outcome, Outcome::OverLimit), StaleReason::NeverRun)?;
    outdated_if(task.outdated == Some(OutdatedReason::Edited), OutdatedReason::Edited)?;
    require_not_parked(task)?;
    require_unmarked(task)
}

fn check_action(task: &Task, node: &ActionNode, unchecked: Option<UncheckedChange>) -> RuleResult {
    // A stepped run never redoes finished work, and no edit brings back a dismissed record.
    if node.keeps_results() || is_dismissed(task) {
        return Ok(());
    }
    require_same_definition(task, node.definition)?;

    // The definition leaves out whether the observed fields are sent beside the prompt.
    let sends_other_context =
        task.notes.sent_context.is_some_and(|sent| sent != node.sends_context);
    outdated_if(sends_other_context, OutdatedReason::Edited)?;

    // An automatic approval is valid only while the review still approves automatically.
    let auto_approves = node.review.as_ref().is_some_and(|review| review.auto_approves);
    outdated_if(task.notes.is_auto_approved() && !auto_approves, OutdatedReason::AutoApproved)?;

    outdated_by(task.outdated)?;
    match unchecked {
        Some(change) => outdated_if(change.task_written_in < change.seen_from, change.reason),
        None => Ok(()),
    }
}

fn check_record(task: &Task, digest: Digest, has_fixed_content: bool) -> RuleResult {
    // A dismissal survives edits to earlier actions, except after a split, where the same path may
    // come to hold another item, and in a keyed row, which may have been corrected.
    if is_dismissed(task) && has_fixed_content {
        return Ok(());
    }
    stale_if(task.basis != digest, StaleReason::OtherRecord)
}

fn check_workflow(has_upstream_changed: bool, recheck: LazyRecheck<'_>) -> RuleResult {
    outdated_if(has_upstream_changed, OutdatedReason::Input)?;
    outdated_by(recheck())
}

fn check_screening(facts: ScreeningFacts<'_>) -> RuleResult {
    let task = facts.task;
    // A record that is still past a limit needs no work, and a limit from the command line never
    // invalidates a stored result.
    if facts.limit_status == LimitStatus::Over
        && (matches!(task.outcome, Outcome::OverLimit) || facts.is_limited_run)
    {
        return Ok(());
    }
    check_marks(task)?;

    // No edit brings back a dismissed record. A stepped run keeps finished work, except that of a
    // file tool, which depends on the file's other records too.
    if is_dismissed(task) || (facts.is_stepped && !facts.is_file_tool) {
        return Ok(());
    }
    stale_if(facts.depends_on_run_state, StaleReason::DependsOnRunState)?;
    stale_if(facts.retests_guard, StaleReason::GuardsRetested)?;
    outdated_by((facts.recheck)())?;

    // Other records and files cannot change an outcome that was reached before the action saw any.
    let sees_more_than_record = facts.is_file_tool || facts.reads_files;
    stale_if(sees_more_than_record && task.observed != NOT_OBSERVED, StaleReason::ViewMayDiffer)?;

    stale_if(facts.limit_status != LimitStatus::Within, StaleReason::NotWithinLimit)?;
    require_same_definition(task, facts.definition)
}

/// [`StaleReason::Unfinished`] is given only for a task that was parked with the same definition
/// and view, so the caller may resume it.
fn check_view(facts: ViewFacts<'_>) -> RuleResult {
    require_same_work(facts.task, facts.definition, facts.observed)?;
    require_not_parked(facts.task)?;
    require_unmarked(facts.task)?;
    outdated_by((facts.recheck)())
}

/// There is no rule for a parked task here, since a file tool's judges are never batched.
fn check_file_tool_view(facts: ViewFacts<'_>) -> RuleResult {
    require_same_work(facts.task, facts.definition, facts.observed)?;
    require_unmarked(facts.task)?;
    outdated_by((facts.recheck)())
}

/// A request for new answers does not count here, since it is why the replacement was tried.
fn check_replacement(earlier: &Task, replacement: &Task) -> RuleResult {
    outdated_by(earlier.outdated)?;
    require_same_work(earlier, replacement.definition, replacement.observed)?;
    stale_if(replacement.observed == NOT_OBSERVED, StaleReason::ViewMayDiffer)
}

fn check_run_task_outcome(
    task: &RunTask,
    is_stepped: bool,
    recheck: LazyRecheck<'_>,
) -> RuleResult {
    stale_if(!task.is_done(), StaleReason::Unfinished)?;
    // A stepped run never redoes finished work.
    if is_stepped {
        return Ok(());
    }
    outdated_by(recheck())
}

fn check_run_task_key(task: &RunTask, key: Digest) -> RuleResult {
    stale_if(task.key != key, StaleReason::RunInputChanged)?;
    stale_if(task.redo.is_some(), StaleReason::RedoRequested)
}

fn require_same_definition(task: &Task, definition: Digest) -> RuleResult {
    outdated_if(task.definition != definition, OutdatedReason::Edited)
}

/// Requires that the action had this definition and saw this view.
fn require_same_work(task: &Task, definition: Digest, observed: Digest) -> RuleResult {
    require_same_definition(task, definition)?;
    stale_if(task.observed != observed, StaleReason::ViewChanged)
}

fn require_not_parked(task: &Task) -> RuleResult {
    stale_if(matches!(task.outcome, Outcome::Parked { .. }), StaleReason::Unfinished)
}

/// Requires that the task is marked neither for a redo nor as outdated.
fn require_unmarked(task: &Task) -> RuleResult {
    stale_if(task.redo.is_some(), StaleReason::RedoRequested)?;
    outdated_by(task.outdated)
}

fn is_dismissed(task: &Task) -> bool {
    matches!(task.outcome, Outcome::Dismissed { .. })
}

fn stale_if(condition: bool, reason: StaleReason) -> RuleResult {
    if condition { Err(reason) } else { Ok(()) }
}

fn outdated_if(condition: bool, reason: OutdatedReason) -> RuleResult {
    stale_if(condition, StaleReason::Outdated(reason))
}

fn outdated_by(reason: Option<OutdatedReason>) -> RuleResult {
    match reason {
        Some(reason) => Err(StaleReason::Outdated(reason)),
        None => Ok(()),
    }
}
