//! Keeps a limited run from replacing what a file tool made of a whole file.

use super::Engine;
use super::family::LimitStatus;
use super::task::{ScreenedRecord, TaskDecision};
use agac_store::record::{Outcome, RowTree, Task};
use agac_workflow::plan::Action;

/// What a limit from the command line leaves out of one file. Later variants leave out more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LimitExclusion {
    Nothing,
    /// Rows that the action has no result for.
    Rows,
    /// Records that it has results for.
    Results,
}

impl Engine<'_> {
    /// Removes the families that lie past the limit.
    pub(super) fn remove_rows_past_limit(
        &self,
        action: &Action,
        families: &mut Vec<RowTree>,
    ) -> LimitExclusion {
        let past = families.extract_if(.., |family| self.is_past_limit(family.row.id));
        let each = past.map(|family| match has_result(&family, action) {
            true => LimitExclusion::Results,
            false => LimitExclusion::Rows,
        });
        each.max().unwrap_or(LimitExclusion::Nothing)
    }

    /// Whether the limit leaves out a piece of a split row that has a result.
    pub(super) fn limit_excludes_result(&self, record: &ScreenedRecord) -> bool {
        self.context.settings.is_limited()
            && record.limit_status == LimitStatus::Over
            && record.stored_task.is_some_and(|task| is_result(task))
    }
}

/// Has every record keep what is stored for it, as outdated where the record has changed.
pub(super) fn keep_stored_tasks(records: &mut [ScreenedRecord]) {
    for record in records {
        let stored = record.stored_task.zip(record.join_result.ready_input());
        record.decision = stored.map_or(TaskDecision::Keep(None), |(task, input)| {
            TaskDecision::reuse(task, input.digest).mark_provisional()
        });
    }
}

fn has_result(family: &RowTree, action: &Action) -> bool {
    family.stored_tasks(action.id).any(|(_, task)| is_result(task))
}

fn is_result(task: &Task) -> bool {
    !matches!(task.outcome, Outcome::OverLimit)
}
