//! What the scheduler decides for one record at one action: to keep the stored task, to write
//! another, or to have the action do its work. A task is the stored result of one action's work on
//! one record.

use std::sync::Arc;

use agac_base::digest::Digest;
use agac_store::record::freshness::LimitStatus;
use agac_store::record::{ActionInput, JoinResult, NOT_OBSERVED, Outcome, OutdatedReason, Task};
use agac_workflow::plan::Action;

use crate::actions::{BudgetTurn, TaskLog, outcome_follows_policy};

/// A record that has been tested against an action's limits and its guard.
pub(super) struct ScreenedRecord<'a> {
    pub(super) join_result: JoinResult,
    pub(super) limit_status: LimitStatus,
    /// The task stored for the record's path, which may be out of date.
    pub(super) stored_task: Option<&'a Arc<Task>>,
    pub(super) decision: TaskDecision,
    /// The record's place in the queue for the action's `judge_budget`.
    pub(super) budget_turn: Option<BudgetTurn>,
}

pub(super) enum TaskDecision {
    /// Nothing is written. The record has this task, or is left without one.
    Keep(Option<Arc<Task>>),
    /// This task replaces whatever is stored.
    Write(Arc<Task>),
    /// The record has passed the guard, with these warnings, and the action is to work on it.
    Execute(Vec<String>),
}

impl ScreenedRecord<'_> {
    /// Whether the record counts as coming into the action.
    pub(super) fn counts_as_input(&self) -> bool {
        match self.join_result {
            JoinResult::Excluded(..) | JoinResult::NotNeeded(_) => false,
            JoinResult::Ready(_) => self.limit_status != LimitStatus::Over,
            _ => true,
        }
    }
}

impl TaskDecision {
    /// Writes a new task. `observed` is the digest of what the action saw of `input`.
    pub(super) fn from_outcome(
        action: &Action,
        input: &ActionInput,
        observed: Digest,
        outcome: Outcome,
        log: TaskLog,
    ) -> Self {
        let TaskLog { mut notes, calls } = log;
        if !matches!(outcome, Outcome::Parked { .. }) {
            notes.dispatch_results.clear();
        }
        Self::Write(Arc::new(Task {
            definition: action.definition,
            basis: input.digest,
            observed,
            outcome,
            notes,
            calls,
            outdated: None,
            redo: None,
        }))
    }

    /// Writes an outcome that was reached before the action saw anything.
    pub(super) fn from_early_outcome(
        action: &Action,
        input: &ActionInput,
        outcome: Outcome,
    ) -> Self {
        Self::from_outcome(action, input, NOT_OBSERVED, outcome, TaskLog::default())
    }

    /// Reuses a stored task as the result for `input`. It is written again only if it was stored
    /// for a record with another digest.
    pub(super) fn reuse(task: &Arc<Task>, input: &ActionInput) -> Self {
        match task.rebased(input.digest) {
            Some(rebased) => Self::Write(rebased.into()),
            None => Self::Keep(Some(task.clone())),
        }
    }

    /// Leaves the record without a task, and invalidates the stored one so that it is not mistaken
    /// for the record's result.
    pub(super) fn invalidate(stored: Option<&Arc<Task>>) -> Self {
        match stored.and_then(|task| task.invalidated()) {
            Some(invalidated) => Self::Write(invalidated.into()),
            None => Self::Keep(None),
        }
    }

    pub(super) fn written_bytes(&self) -> Option<usize> {
        match self {
            Self::Write(task) => Some(task.bytes()),
            Self::Keep(_) | Self::Execute(_) => None,
        }
    }

    /// Turns a `Write` into a `Keep` if the new task equals the stored one.
    pub(super) fn skip_unchanged_write(self, stored: Option<&Arc<Task>>) -> Self {
        let stored_form = |task: &Task| {
            let Task { definition, basis, observed, outcome, notes, calls, outdated, redo } = task;
            let fields = (definition, basis, observed, outcome, notes, outdated, redo);
            (serde_json::to_string(&fields).ok(), calls.clone())
        };
        match (self, stored) {
            (Self::Write(new), Some(old)) if stored_form(&new) == stored_form(old) => {
                Self::Keep(Some(new))
            }
            (decision, _) => decision,
        }
    }

    /// If a new task replaces the stored one, copies over what must be kept, such as the earlier
    /// result when the new task has failed or is parked.
    pub(super) fn carry_over_from(
        mut self,
        stored: Option<&Arc<Task>>,
        action: &Action,
        input: &ActionInput,
    ) -> Self {
        if let Self::Write(task) = &mut self
            && let Some(stored) = stored
        {
            let is_acceptable = outcome_follows_policy(action, input, stored);
            Arc::make_mut(task).carry_over_from(stored, is_acceptable);
        }
        self
    }

    /// Keeps a row dismissed that fails again before its action has seen anything, as it did when
    /// it was dismissed.
    pub(super) fn keep_dismissal(self, stored: Option<&Arc<Task>>, input: &ActionInput) -> Self {
        match (&self, stored) {
            (Self::Write(new), Some(stored))
                if matches!(stored.outcome, Outcome::Dismissed { .. })
                    && new.outcome.failure().is_some()
                    && [new.observed, stored.observed] == [NOT_OBSERVED; 2]
                    && (input.is_whole_row() || stored.basis == input.digest) =>
            {
                Self::reuse(stored, input)
            }
            _ => self,
        }
    }

    /// Marks a new task as made from an incomplete or outdated set of records.
    pub(super) fn mark_provisional(mut self) -> Self {
        if let Self::Write(task) = &mut self {
            Arc::make_mut(task).outdated = Some(OutdatedReason::Input);
        }
        self
    }
}
