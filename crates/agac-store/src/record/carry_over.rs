//! Keeps using an earlier result while the attempt to redo it has failed or is still waiting for an
//! answer, so that asking for new answers never loses a good one.

use super::freshness::{self, Facts, Freshness, StaleReason};
use super::{Outcome, RunTask, Task};

impl Task {
    /// Copies what is still needed from `earlier`, the task that this one replaces. A parked
    /// (waiting) task inherits the redo request. A failed or parked task keeps the earlier result
    /// if that was for the same work and `is_acceptable` under the action's present checks.
    pub fn carry_over_from(&mut self, earlier: &Self, is_acceptable: bool) {
        match self.outcome {
            Outcome::Parked { .. } => self.redo = earlier.redo,
            Outcome::Failed(_) => {}
            _ => return,
        }
        let is_same_work =
            freshness::check(Facts::Replacement { earlier, replacement: self }).is_current();
        let has_result = matches!(
            earlier.effective_outcome(),
            Outcome::Done(_) | Outcome::Skipped { .. } | Outcome::Consumed | Outcome::Unclaimed
        );
        if is_same_work && has_result && is_acceptable {
            self.notes.keep_outcome(earlier.effective_outcome());
        }
    }
}

impl RunTask {
    /// Whether `other` had the same definition, state and records as this task.
    pub fn is_same_work_as(&self, other: &Self) -> bool {
        freshness::check(Facts::RunTaskKey { task: other, key: self.key })
            != Freshness::Stale(StaleReason::RunInputChanged)
    }

    /// Keeps the result of `earlier`, which this task was meant to redo, if this task has no result
    /// itself.
    pub fn keep_result_of(&mut self, earlier: &Self) {
        if self.is_done() || !self.is_same_work_as(earlier) {
            return;
        }
        let mut result = earlier.notes.kept_outcome.as_deref();
        if result.is_none() && earlier.is_done() && earlier.redo.is_some() {
            result = earlier.outcome.as_ref();
        }
        if let Some(result) = result {
            self.notes.keep_outcome(result);
            self.patch.clone_from(&earlier.patch);
            self.chosen_actions.clone_from(&earlier.chosen_actions);
        }
    }
}
