//! Carries out the decision for one record that has been screened against the limits and the guard:
//! reuses its stored task if the action would see the same as before, or else has the action work
//! on it, and then stores the result.

use std::sync::Arc;

use agac_store::record::freshness::{self, Facts, Freshness, StaleReason, ViewFacts};
use agac_store::record::{
    ActionInput, Disposition, JoinResult, Outcome, OutdatedReason, RecordStep, Task,
};
use agac_store::sqlite::{CommitReceipt, TaskKey};
use agac_workflow::plan::Action;

use super::decision::{ScreenedRecord, TaskDecision};
use super::engine::Engine;
use super::pass_memory::PassMemory;
use super::prompt_memory::TrackedSlotRequester;
use crate::actions::{
    BudgetTurn, Group, RecordView, RunStop, TaskLog, TaskRequest, enforce_split_limit, flow,
    redo_reason,
};
use crate::event::{DueReason, Event};

impl Engine<'_> {
    /// Does what is left to do for one record. Also returns a commit receipt if a task is written.
    pub(super) async fn run_step(
        &self,
        action: &Action,
        screened: ScreenedRecord<'_>,
        memory: Option<&PassMemory>,
    ) -> (RecordStep, Option<CommitReceipt>) {
        let ScreenedRecord { join_result, stored_task, decision, budget_turn, .. } = screened;
        let mut decision = match (decision, join_result.ready_input()) {
            (TaskDecision::Execute(warnings), Some(input)) => {
                // Later records wait for the holder of a budget turn, so it must not wait for them.
                let is_urgent = budget_turn.is_some();
                let row = input.row.position;
                let reservation = match memory {
                    Some(memory) => Some(memory.reserve(action, row, is_urgent).await),
                    None => None,
                };
                let permit = match action.llm() {
                    Some(_) => Some(self.prompt_memory.acquire_permit(action.id, is_urgent).await),
                    None => None,
                };
                let requester = self.slot_scheduler.requester(action.id, row);
                let slots = TrackedSlotRequester { requester, permit };
                // The future is boxed, because a rerun holds many steps and executes few.
                let decision = Box::pin(self.execute_task(
                    action,
                    input,
                    stored_task,
                    warnings,
                    budget_turn,
                    slots,
                ))
                .await;
                if let Some(reservation) = reservation {
                    reservation.finish(decision.written_bytes());
                }
                decision
            }
            (decision, _) => decision,
        };
        if let Some(input) = join_result.ready_input() {
            decision = decision.keep_dismissal(stored_task, input);
        }
        // Only these tasks are decided again although nothing about them may have changed.
        if action.depends_on_run_state() || self.retests_guards {
            decision = decision.skip_unchanged_write(stored_task);
        }
        let mut writes = Vec::new();
        let step = self.finish_step(action, join_result, decision, &mut writes);
        if writes.is_empty() {
            return (step, None);
        }
        (step, Some(self.context.writer.save_tasks(writes)))
    }

    /// Builds the record's step, reports it as an event, and adds any new task to `writes`.
    pub(super) fn finish_step(
        &self,
        action: &Action,
        join_result: JoinResult,
        decision: TaskDecision,
        writes: &mut Vec<(TaskKey, Arc<Task>)>,
    ) -> RecordStep {
        let task = match (decision, join_result.ready_input()) {
            (TaskDecision::Write(task), Some(input)) => {
                // This receipt can be dropped: the writer commits in order, so the task's own
                // receipt covers the file observations too.
                drop(self.context.executor.store_file_observations());
                if let Err(error) = self.mark_dependents_unchecked(action) {
                    self.stop_run(RunStop::Fatal(error));
                }
                let key = TaskKey::new(&self.context.graph.nodes[action.id], input);
                writes.push((key, task.clone()));
                if task.is_invalidated() { None } else { Some(task) }
            }
            (TaskDecision::Keep(task), _) => task,
            _ => None,
        };
        let step = RecordStep { join_result, task };
        self.track_outdated_step(action, &step);
        if let Some(disposition) = step.disposition() {
            if disposition == Disposition::Deferred && action.parks_tasks() {
                self.barriers.borrow_mut().insert(action.id);
            }
            self.report_progress(Event::TaskFinished { action: action.id, disposition });
        }
        step
    }

    /// Gets the outcome for a record that has passed the guard with these `warnings`.
    async fn execute_task(
        &self,
        action: &Action,
        input: &ActionInput,
        stored: Option<&Arc<Task>>,
        mut warnings: Vec<String>,
        budget_turn: Option<BudgetTurn>,
        slots: TrackedSlotRequester<'_>,
    ) -> TaskDecision {
        if self.is_stopped(action) {
            return TaskDecision::Keep(None);
        }
        if action.is_run_level() {
            return self.copy_run_task_outcome(action, input);
        }
        let namespaces = self.run_namespaces(action);
        if let Some(outcome) = flow::control_flow_outcome(action, input, &namespaces) {
            return TaskDecision::from_early_outcome(action, input, outcome);
        }
        let mut view = match RecordView::new(action, input, &namespaces) {
            Ok(view) => view,
            Err(failure) => {
                return TaskDecision::from_early_outcome(action, input, Outcome::Failed(failure));
            }
        };
        let mut group = match self.load_group(action, input) {
            Ok(group) => group,
            Err(decision) => return decision,
        };
        if let Some(group) = &mut group {
            view.cover_group(group);
            warnings.extend(group.warning.take());
            group.failed_parts =
                stored.map(|task| task.notes.failed_parts.clone()).unwrap_or_default();
        }
        let observed =
            freshness::observed_digest(view.digest(&warnings), stored.map(Arc::as_ref), || {
                view.version_1_digest(&warnings)
            });

        // A parked task waits for an answer from outside the process, and starts over in each run.
        let mut parked = None;
        if let Some(task) = stored {
            let verdict = freshness::check(Facts::View(ViewFacts {
                task,
                definition: action.definition,
                observed,
                recheck: &|| redo_reason(self.context.plan, action, input, task),
            }));
            match verdict {
                Freshness::Current => {
                    if let Some(turn) = budget_turn {
                        turn.finish_with_stored_cases(&task.notes.judged_cases);
                    }
                    return TaskDecision::reuse(task, input);
                }
                Freshness::Stale(StaleReason::Unfinished) => parked = Some(task),
                Freshness::Stale(_) => {}
            }
        }
        if !self.context.settings.is_selected(action.id) {
            return TaskDecision::Keep(None);
        }

        self.report_task_due(action, stored);
        let dispatch_results = match parked {
            Some(task) if task.outdated.is_none() => task.notes.dispatch_results.clone(),
            _ => Vec::new(),
        };
        let request = TaskRequest {
            row: input.row.id,
            guid: input.storage_guid(),
            view,
            dispatch_results,
            budget_turn,
            redo: stored.filter(|task| !lacks_shared_answer(task)).and_then(|task| task.redo),
            was_parked: parked.is_some(),
            group,
        };
        let mut log = TaskLog::default();
        log.notes.warnings = warnings;
        match self.context.executor.execute_task(action, request, &slots, &mut log).await {
            Ok(outcome) => {
                let outcome = enforce_split_limit(outcome, input);
                self.stop_if_fatal(action, &outcome);
                TaskDecision::from_outcome(action, input, observed, outcome, log)
                    .carry_over_from(stored, action, input)
            }
            Err(reason) => {
                self.stop_run(reason);
                TaskDecision::Keep(None)
            }
        }
    }

    /// Returns the members of `input`, if it is a group of `action`. The error is the decision for
    /// a group that cannot be worked on.
    pub(super) fn load_group(
        &self,
        action: &Action,
        input: &ActionInput,
    ) -> Result<Option<Group>, TaskDecision> {
        let collection = self.groups.borrow();
        let (Some(grouping), Some(collection)) = (&action.grouping, &*collection) else {
            return Ok(None);
        };
        match collection.load_group(action, grouping, input) {
            Ok(Ok(group)) => Ok(Some(group)),
            Ok(Err(outcome)) => Err(TaskDecision::from_early_outcome(action, input, outcome)),
            Err(error) => {
                self.stop_run(RunStop::Fatal(error));
                Err(TaskDecision::Keep(None))
            }
        }
    }

    /// Announces why a task is about to be done, given the one that is stored.
    pub(super) fn report_task_due(&self, action: &Action, stored: Option<&Arc<Task>>) {
        let why = stored.map_or(DueReason::New, |task| due_reason(task));
        (self.context.events)(Event::TaskDue { action: action.id, why });
    }

    /// Stops the run at a fatal failure. In a stepped run (one that advances a level at a time),
    /// only this action stops, and the others of its level go on.
    pub(super) fn stop_if_fatal(&self, action: &Action, outcome: &Outcome) {
        if !outcome.failure().is_some_and(|failure| failure.fatal) {
            return;
        }
        if self.context.plan.is_stepped {
            self.run_context.borrow_mut().halted_actions.insert(action.id);
        } else {
            self.stop_run(RunStop::Cancelled);
        }
    }

    pub(super) fn is_stopped(&self, action: &Action) -> bool {
        self.context.stop.is_cancelled()
            || self.run_context.borrow().halted_actions.contains(&action.id)
    }
}

/// Returns what to tell the user about a stored task that has been found not to be current.
fn due_reason(stored: &Task) -> DueReason {
    match freshness::check(Facts::Marks(stored)) {
        Freshness::Stale(StaleReason::NeverRun) => DueReason::New,
        Freshness::Stale(StaleReason::Outdated(OutdatedReason::Edited)) => DueReason::Edited,
        Freshness::Stale(StaleReason::Outdated(_)) => DueReason::Outdated,
        Freshness::Stale(StaleReason::Unfinished) => DueReason::Unfinished,
        Freshness::Stale(StaleReason::RedoRequested) => DueReason::Requested,
        // Nothing on the task itself explains it.
        Freshness::Current | Freshness::Stale(_) => DueReason::InputChanged,
    }
}

/// Whether the task failed only for want of a shared answer, so that a retry can use a stored one.
fn lacks_shared_answer(task: &Task) -> bool {
    task.outcome.failure().is_some_and(|failure| failure.lacks_shared_answer)
}
