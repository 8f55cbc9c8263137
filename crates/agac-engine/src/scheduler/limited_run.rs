//! Protects the results of file tools in a run that the command line limits to some records or
//! files. A file tool is given all the records of a file at once, and its result for the whole file
//! must not be replaced by a result for only a part.

use agac_store::record::freshness::LimitStatus;
use agac_store::record::{Outcome, RowTree, Task};
use agac_workflow::plan::Action;

use super::decision::{ScreenedRecord, TaskDecision};
use super::engine::Engine;

/// What a limit from the command line leaves out of one file. Later variants leave out more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum LimitExclusion {
    Nothing,
    /// The limit leaves out only rows that the action has no result for.
    Rows,
    /// The limit leaves out records that the action has results for.
    Results,
}

impl Engine<'_> {
    /// Removes the row trees that lie past the limit, and returns what that leaves out.
    pub(super) fn remove_rows_past_limit(
        &self,
        action: &Action,
        trees: &mut Vec<RowTree>,
    ) -> LimitExclusion {
        let mut left_out = LimitExclusion::Nothing;
        for tree in trees.extract_if(.., |tree| self.is_past_limit(&tree.row)) {
            let exclusion = if has_result(&tree, action) {
                LimitExclusion::Results
            } else {
                LimitExclusion::Rows
            };
            left_out = left_out.max(exclusion);
        }
        left_out
    }

    /// Whether the limit leaves out a record that has a stored result, which can happen when an
    /// earlier action split its row into several records.
    pub(super) fn limit_excludes_result(&self, record: &ScreenedRecord) -> bool {
        self.context.settings.is_limited()
            && record.limit_status == LimitStatus::Over
            && record.stored_task.is_some_and(|task| is_result(task))
    }
}

/// Leaves every record with what is stored for it, marked as outdated where the record has changed.
pub(super) fn keep_stored_tasks(records: &mut [ScreenedRecord]) {
    for record in records {
        record.decision = match (record.stored_task, record.join_result.ready_input()) {
            (Some(task), Some(input)) => TaskDecision::reuse(task, input).mark_provisional(),
            _ => TaskDecision::Keep(None),
        };
    }
}

fn has_result(tree: &RowTree, action: &Action) -> bool {
    tree.stored_tasks(action.id).any(|(_, task)| is_result(task))
}

fn is_result(task: &Task) -> bool {
    !matches!(task.outcome, Outcome::OverLimit)
}
