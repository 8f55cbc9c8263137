//! Screens each record that reaches an action: keeps its stored task if that is current, and
//! otherwise applies the action's limits and guard. The `task` module does the work for the records
//! that get through.

use std::collections::HashSet;
use std::sync::Arc;

use agac_store::record::freshness::{self, Facts, LimitStatus, ScreeningFacts};
use agac_store::record::{
    ActionInput, InputRow, JoinResult, Outcome, RowId, RowTree, Task, TasksByPath,
};
use agac_workflow::plan::{Action, Granularity};

use super::decision::{ScreenedRecord, TaskDecision};
use super::engine::Engine;
use super::ordering::FileRecordCount;
use crate::actions::{GuardResult, JudgeBudget, RecordView, redo_reason};

impl Engine<'_> {
    /// Tests a record against the action's limits, and adds it to the `count` of its file's
    /// records. Records that failed above count too, so that fixing one does not push another over
    /// the limit.
    pub(super) fn check_limits(
        &self,
        action: &Action,
        row: &InputRow,
        join_result: &JoinResult,
        count: &mut FileRecordCount,
    ) -> LimitStatus {
        // The limits of one branch must not hold back the records of another.
        if let Some(input) = join_result.ready_input()
            && self.run_context.borrow().excludes_record(self.context.plan, action, input)
        {
            return LimitStatus::Within;
        }
        let settings = self.context.settings;
        if settings.file_limit(action).is_some_and(|limit| row.file_index >= limit) {
            return LimitStatus::Over;
        }
        let Some(limit) = settings.record_limit(action) else { return LimitStatus::Within };
        let Some(seen) = *count else { return LimitStatus::Unknown };
        if seen >= limit {
            return LimitStatus::Over;
        }
        *count = match join_result {
            JoinResult::Excluded(..) => Some(seen),
            JoinResult::Waiting(_) => None,
            _ => Some(seen + 1),
        };
        LimitStatus::Within
    }

    /// Decides what to do with one record. `tasks` holds the action's stored tasks for its row.
    pub(super) async fn screen_record<'a>(
        &self,
        action: &Action,
        join_result: JoinResult,
        limit_status: LimitStatus,
        tasks: &'a TasksByPath,
    ) -> ScreenedRecord<'a> {
        let mut stored_task = None;
        let mut decision = TaskDecision::Keep(None);
        if let Some(input) = join_result.ready_input() {
            stored_task = tasks.get(&input.identity.path);
            let current = RowTree::current_task(tasks, input);
            // Even an action that is not selected is screened if its record has changed, because
            // the stored task can be reused if the fields that the action sees are the same.
            let is_screened = self.context.settings.is_selected(action.id)
                || current.is_none() && stored_task.is_some_and(|task| may_be_reused(action, task));
            decision = if is_screened {
                self.decide_task(action, input, limit_status, current).await
            } else {
                TaskDecision::Keep(current.cloned())
            };
        }
        let mut budget_turn = self.judge_budgets[action.id].as_ref().map(JudgeBudget::next_turn);
        if let TaskDecision::Keep(Some(task)) = &decision
            && let Some(turn) = budget_turn.take()
        {
            turn.finish_with_stored_cases(&task.notes.judged_cases);
        }
        ScreenedRecord { join_result, limit_status, stored_task, decision, budget_turn }
    }

    /// Decides for a record that is ready. `current` is the stored task for this very record.
    async fn decide_task(
        &self,
        action: &Action,
        input: &ActionInput,
        limit_status: LimitStatus,
        current: Option<&Arc<Task>>,
    ) -> TaskDecision {
        if self.run_context.borrow().run_state.excludes_record(self.context.plan, action, input) {
            return TaskDecision::from_early_outcome(action, input, Outcome::Elsewhere);
        }
        if self.leaves_task_untouched(action, input)
            || current.is_some_and(|task| self.may_keep_task(action, input, limit_status, task))
        {
            return TaskDecision::Keep(current.cloned());
        }
        match limit_status {
            LimitStatus::Unknown => return TaskDecision::Keep(None),
            LimitStatus::Over => {
                return TaskDecision::from_early_outcome(action, input, Outcome::OverLimit);
            }
            LimitStatus::Within => {}
        }
        match self.context.executor.check_guard(action, input, &self.run_namespaces(action)).await {
            Ok(GuardResult::Pass(warnings)) => TaskDecision::Execute(warnings),
            // A group that lacks failed members is held back, whatever a guard makes of the rest.
            Ok(GuardResult::Reject(outcome)) => match self.load_group(action, input) {
                Ok(_) => TaskDecision::from_early_outcome(action, input, outcome),
                Err(decision) => decision,
            },
            Err(reason) => {
                self.stop_run(reason);
                TaskDecision::Keep(None)
            }
        }
    }

    /// Whether `task` is current without testing the guard again or building the action's view.
    fn may_keep_task(
        &self,
        action: &Action,
        input: &ActionInput,
        limit_status: LimitStatus,
        task: &Task,
    ) -> bool {
        let plan = self.context.plan;
        let facts = ScreeningFacts {
            task,
            definition: action.definition,
            limit_status,
            is_limited_run: self.context.settings.is_limited(),
            is_stepped: plan.is_stepped,
            is_file_tool: action.granularity == Granularity::File,
            depends_on_run_state: action.depends_on_run_state(),
            retests_guard: self.retests_guards && has_guard_expression_or_hidden_fields(action),
            reads_files: RecordView::reads_files(action),
            recheck: &|| redo_reason(plan, action, input, task),
        };
        freshness::check(Facts::Screening(facts)).is_current()
    }

    /// Whether this invocation leaves the task as it is, done or not.
    fn leaves_task_untouched(&self, action: &Action, input: &ActionInput) -> bool {
        self.retried_rows(action).is_some_and(|rows| !rows.contains(&input.row.id))
            || input.row.is_waiting_on_upstream()
            || self.is_stopped(action)
    }

    /// Returns the only rows that the action works on, if this is a retry of some rows.
    pub(super) fn retried_rows(&self, action: &Action) -> Option<&HashSet<RowId>> {
        // One row can change what a file tool, an operator or the state makes of all the others.
        if self.is_stateful || self.depends_on_other_rows[action.id] {
            return None;
        }
        self.context.settings.only_rows.as_ref()
    }
}

/// Whether a task that was stored for an earlier form of the record might be reused, without
/// looking at any other record.
fn may_be_reused(action: &Action, task: &Task) -> bool {
    match action.granularity {
        Granularity::Record | Granularity::Run => {
            freshness::check(Facts::Definition { task, definition: action.definition }).is_current()
        }
        // A file tool's outcome depends on the file's other records too.
        Granularity::File => false,
    }
}

/// Whether the action has something that version 1 of the store's format applied differently.
fn has_guard_expression_or_hidden_fields(action: &Action) -> bool {
    let has_expression = action.guard.as_ref().is_some_and(|guard| !guard.field_paths().is_empty());
    let hides_fields = action.llm().is_some() && action.scope.hides_fields();
    has_expression || hides_fields
}
