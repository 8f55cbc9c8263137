//! Decides whether one task's stored outcome still holds, and has it done if not.

use std::collections::HashSet;
use std::sync::Arc;

use super::Engine;
use super::family::LimitStatus;
use super::holdings::PassMemory;
use super::prompts::TrackedSlotRequester;
use crate::actions::{
    BudgetTurn, GuardResult, JudgeBudget, RecordView, RunStop, TaskLog, TaskRequest,
    enforce_split_limit, flow, outcome_follows_policy, redo_reason,
};
use crate::event::{DueReason, Event};
use agac_base::digest::Digest;
use agac_store::record::{
    ActionInput, Disposition, JoinResult, Outcome, OutdatedReason, RecordStep, RowId, RowTree,
    Task, TasksByPath,
};
use agac_store::sqlite::{CommitReceipt, TaskKey};
use agac_workflow::plan::Action;

/// A record that has met an action's limits and its guard.
pub(super) struct ScreenedRecord<'a> {
    pub(super) join_result: JoinResult,
    pub(super) limit_status: LimitStatus,
    /// The task stored for its path, which may be out of date.
    pub(super) stored_task: Option<&'a Arc<Task>>,
    pub(super) decision: TaskDecision,
    pub(super) budget_turn: Option<BudgetTurn>,
}

pub(super) enum TaskDecision {
    /// The store already says all there is to say.
    Keep(Option<Arc<Task>>),
    Write(Arc<Task>),
    /// It gets through, with the guard's warnings.
    Execute(Vec<String>),
}

impl ScreenedRecord<'_> {
    /// Whether it counts as coming in.
    pub(super) fn counts_as_input(&self) -> bool {
        match self.join_result {
            JoinResult::Excluded(..) => false,
            JoinResult::Ready(_) => self.limit_status != LimitStatus::Over,
            _ => true,
        }
    }
}

impl TaskDecision {
    pub(super) fn from_outcome(
        action: &Action,
        input: &ActionInput,
        observed: Digest,
        outcome: Outcome,
        trail: TaskLog,
    ) -> Self {
        let (TaskLog { mut notes, calls }, definition) = (trail, action.definition);
        if !matches!(outcome, Outcome::Parked { .. }) {
            notes.dispatch_results.clear();
        }
        let basis = input.digest;
        let task =
            Task { definition, basis, observed, outcome, notes, calls, outdated: None, redo: None };
        Self::Write(task.into())
    }

    /// An outcome that was reached before the action saw anything.
    pub(super) fn from_early_outcome(
        action: &Action,
        input: &ActionInput,
        outcome: Outcome,
    ) -> Self {
        Self::from_outcome(action, input, Digest::default(), outcome, TaskLog::default())
    }

    fn written_bytes(&self) -> Option<usize> {
        match self {
            Self::Write(task) => Some(task.bytes()),
            Self::Keep(_) | Self::Execute(_) => None,
        }
    }

    /// Spares the store a write that would change nothing.
    fn skip_unchanged_write(self, stored: Option<&Arc<Task>>) -> Self {
        let gist = |task: &Task| {
            let Task { definition, basis, observed, outcome, notes, calls, outdated, redo } = task;
            (
                serde_json::to_string(&(
                    definition, basis, observed, outcome, notes, outdated, redo,
                ))
                .ok(),
                calls.clone(),
            )
        };
        match (self, stored) {
            (Self::Write(new), Some(old)) if gist(&new) == gist(old) => Self::Keep(Some(new)),
            (decision, _) => decision,
        }
    }

    /// Carries over what must outlast the stored task, if a new one replaces it.
    pub(super) fn carry_over_from(
        mut self,
        stored: Option<&Arc<Task>>,
        action: &Action,
        input: &ActionInput,
    ) -> Self {
        if let (Self::Write(task), Some(stored)) = (&mut self, stored) {
            Arc::make_mut(task)
                .carry_over_from(stored, outcome_follows_policy(action, input, stored));
        }
        self
    }

    /// Marks a new task as made from an incomplete or outdated set of records.
    pub(super) fn mark_provisional(mut self) -> Self {
        if let Self::Write(task) = &mut self {
            Arc::make_mut(task).outdated = Some(OutdatedReason::Input);
        }
        self
    }

    /// Has a stored task stand for the record with this digest.
    pub(super) fn reuse(task: &Arc<Task>, basis: Digest) -> Self {
        if task.basis == basis {
            return Self::Keep(Some(task.clone()));
        }
        Self::Write(Task { basis, ..Task::clone(task) }.into())
    }
}

/// The digest of what an action sees: `current`, unless `stored` has it in the form of version 1.
pub(super) fn observed_digest(
    current: Digest,
    stored: Option<&Arc<Task>>,
    version_1: impl FnOnce() -> Option<Digest>,
) -> Digest {
    match stored {
        Some(task) if task.observed != current && version_1() == Some(task.observed) => {
            task.observed
        }
        _ => current,
    }
}

impl Engine<'_> {
    pub(super) async fn screen_record<'a>(
        &self,
        action: &Action,
        arrival: JoinResult,
        admission: LimitStatus,
        tasks: &'a TasksByPath,
    ) -> ScreenedRecord<'a> {
        let (stored, decision) = match arrival.ready_input() {
            Some(input) => {
                let (current, stored) =
                    (RowTree::current_task(tasks, input), tasks.get(&input.identity.path));
                // An action that is not selected may still find that a change above left it as it was.
                let may_hold = current.is_none()
                    && stored.is_some_and(|task| task.definition == action.definition);
                if self.context.settings.is_selected(action.id)
                    || may_hold && action.file_tool().is_none()
                {
                    (stored, self.decide_task(action, input, admission, current).await)
                } else {
                    (stored, TaskDecision::Keep(current.cloned()))
                }
            }
            None => (None, TaskDecision::Keep(None)),
        };
        let mut ticket = self.judge_budgets[action.id].as_ref().map(JudgeBudget::next_turn);
        if let TaskDecision::Keep(Some(task)) = &decision {
            ticket
                .take()
                .into_iter()
                .for_each(|ticket| ticket.finish_with_stored_cases(&task.notes.judged_cases));
        }
        ScreenedRecord {
            join_result: arrival,
            limit_status: admission,
            stored_task: stored,
            decision,
            budget_turn: ticket,
        }
    }

    async fn decide_task(
        &self,
        action: &Action,
        input: &ActionInput,
        admission: LimitStatus,
        current: Option<&Arc<Task>>,
    ) -> TaskDecision {
        if self.run_context.borrow().run_state.excludes_record(self.context.plan, action, input) {
            return TaskDecision::from_early_outcome(action, input, Outcome::Elsewhere);
        }
        // A file tool's outcome hangs on its other records too.
        let looks_again = action.file_tool().is_some() || RecordView::reads_files(action);
        let has_expression =
            action.guard.as_ref().is_some_and(|guard| !guard.field_paths().is_empty());
        let hides_fields = action.llm().is_some() && action.scope.hides_fields();
        let holds = |task: &Arc<Task>| match task.outcome {
            Outcome::OverLimit => admission == LimitStatus::Over,
            // A limit from the command line takes no result away.
            _ if admission == LimitStatus::Over && self.context.settings.is_limited() => true,
            _ if !task.is_up_to_date() => false,
            Outcome::Dismissed { .. } => true,
            Outcome::Parked { .. } => false,
            _ if self.context.plan.is_stepped && action.file_tool().is_none() => true,
            _ if action.depends_on_run_state() => false,
            _ if self.retests_guards && (has_expression || hides_fields) => false,
            _ if redo_reason(self.context.plan, action, input, task).is_some() => false,
            _ if looks_again && task.observed != Digest::default() => false,
            _ => admission == LimitStatus::Within && task.definition == action.definition,
        };
        if self.leaves_task_untouched(action, input) || current.is_some_and(holds) {
            return TaskDecision::Keep(current.cloned());
        }
        match admission {
            LimitStatus::Unknown => return TaskDecision::Keep(None),
            LimitStatus::Over => {
                return TaskDecision::from_early_outcome(action, input, Outcome::OverLimit);
            }
            LimitStatus::Within => {}
        }
        match self.context.executor.check_guard(action, input, &self.run_namespaces(action)).await {
            Ok(GuardResult::Pass(warnings)) => TaskDecision::Execute(warnings),
            Ok(GuardResult::Reject(outcome)) => {
                TaskDecision::from_early_outcome(action, input, outcome)
            }
            Err(why) => {
                self.stop_run(why);
                TaskDecision::Keep(None)
            }
        }
    }

    /// Whether this invocation leaves the task as it is, done or not.
    fn leaves_task_untouched(&self, action: &Action, input: &ActionInput) -> bool {
        self.retried_rows(action).is_some_and(|rows| !rows.contains(&input.row.id))
            || input.row.is_waiting_on_upstream()
            || self.is_stopped(action)
    }

    /// In a retry, the only rows that the action works on.
    pub(super) fn retried_rows(&self, action: &Action) -> Option<&HashSet<RowId>> {
        // One row can change what a file tool or the state makes of all the others.
        let rows = self.context.settings.only_rows.as_ref().filter(|_| !self.is_stateful);
        rows.filter(|_| !self.context.graph.nodes[action.id].is_ordered_by_file_tool)
    }

    pub(super) async fn run_step(
        &self,
        action: &Action,
        screened: ScreenedRecord<'_>,
        holdings: Option<&PassMemory>,
    ) -> (RecordStep, Option<CommitReceipt>) {
        let ScreenedRecord {
            join_result: arrival,
            stored_task: stored,
            decision,
            budget_turn: ticket,
            ..
        } = screened;
        let decision = match (decision, arrival.ready_input()) {
            (TaskDecision::Execute(warnings), Some(input)) => {
                // Later records wait for a ticket's holder, so it must not wait for them.
                let is_urgent = ticket.is_some();
                let row = input.row.position;
                let reservation = match holdings {
                    Some(holdings) => Some(holdings.reserve(action, row, is_urgent).await),
                    None => None,
                };
                let permit = match action.llm() {
                    Some(_) => Some(self.prompt_memory.acquire_permit(action.id, is_urgent).await),
                    None => None,
                };
                let claimant = self.slot_scheduler.requester(action.id, row);
                let slots = TrackedSlotRequester { requester: claimant, permit };
                // Boxed, because a rerun holds many steps and performs few.
                let decision =
                    Box::pin(self.execute_task(action, input, stored, warnings, ticket, slots))
                        .await;
                if let Some(reservation) = reservation {
                    reservation.finish(decision.written_bytes());
                }
                decision
            }
            (decision, _) => decision,
        };
        let may_repeat = action.depends_on_run_state() || self.retests_guards;
        let decision = if may_repeat { decision.skip_unchanged_write(stored) } else { decision };
        let mut writes = Vec::new();
        let step = self.finish_step(action, arrival, decision, &mut writes);
        (step, (!writes.is_empty()).then(|| self.context.writer.save_tasks(writes)))
    }

    /// Announces the step, and adds to `writes` what the store must learn of it.
    pub(super) fn finish_step(
        &self,
        action: &Action,
        arrival: JoinResult,
        decision: TaskDecision,
        writes: &mut Vec<(TaskKey, Arc<Task>)>,
    ) -> RecordStep {
        let task = match (decision, arrival.ready_input()) {
            (TaskDecision::Write(task), Some(input)) => {
                // The task's own receipt covers these, since the writer keeps their order.
                drop(self.context.executor.store_file_observations());
                self.mark_dependents_unchecked(action)
                    .unwrap_or_else(|error| self.stop_run(RunStop::Fatal(error)));
                writes.push((
                    TaskKey::new(&self.context.graph.nodes[action.id], input),
                    task.clone(),
                ));
                Some(task).filter(|task| task.basis == input.digest)
            }
            (TaskDecision::Keep(task), _) => task,
            _ => None,
        };
        let step = RecordStep { join_result: arrival, task };
        self.track_outdated_step(action, &step);
        if let Some(disposition) = step.disposition() {
            if disposition == Disposition::Deferred && action.parks_tasks() {
                self.barriers.borrow_mut().insert(action.id);
            }
            (self.context.events)(Event::TaskFinished { action: action.id, disposition });
        }
        step
    }

    async fn execute_task(
        &self,
        action: &Action,
        input: &ActionInput,
        stored: Option<&Arc<Task>>,
        warnings: Vec<String>,
        ticket: Option<BudgetTurn>,
        slots: TrackedSlotRequester<'_>,
    ) -> TaskDecision {
        if self.is_stopped(action) {
            return TaskDecision::Keep(None);
        }
        if action.is_run_level() {
            return self.copy_run_task_outcome(action, input);
        }
        if let Some(outcome) =
            flow::control_flow_outcome(action, input, &self.run_namespaces(action))
        {
            return TaskDecision::from_early_outcome(action, input, outcome);
        }
        let view = match RecordView::new(action, input, &self.run_namespaces(action)) {
            Ok(view) => view,
            Err(failure) => {
                return TaskDecision::from_early_outcome(action, input, Outcome::Failed(failure));
            }
        };
        let observed =
            observed_digest(view.digest(&warnings), stored, || view.version_1_digest(&warnings));
        let parked = stored.filter(|task| {
            matches!(task.outcome, Outcome::Parked { .. })
                && task.observed == observed
                && task.definition == action.definition
        });
        if let Some(task) = stored
            && parked.is_none()
            && task.is_reusable_for(action.definition, observed)
            && redo_reason(self.context.plan, action, input, task).is_none()
        {
            if let Some(ticket) = ticket {
                ticket.finish_with_stored_cases(&task.notes.judged_cases);
            }
            return TaskDecision::reuse(task, input.digest);
        }
        if !self.context.settings.is_selected(action.id) {
            return TaskDecision::Keep(None);
        }
        self.report_task_due(action, stored);
        let job = TaskRequest {
            row: input.row.id,
            guid: input.identity.guid,
            view,
            dispatch_results: parked
                .filter(|task| task.outdated.is_none())
                .map(|task| task.notes.dispatch_results.clone())
                .unwrap_or_default(),
            budget_turn: ticket,
            redo: stored.and_then(|task| task.redo),
            was_parked: parked.is_some(),
        };
        let mut trail = TaskLog::default();
        trail.notes.warnings = warnings;
        match self.context.executor.execute_task(action, job, &slots, &mut trail).await {
            Ok(outcome) => {
                let outcome = enforce_split_limit(outcome, input);
                self.stop_if_fatal(action, &outcome);
                TaskDecision::from_outcome(action, input, observed, outcome, trail)
                    .carry_over_from(stored, action, input)
            }
            Err(why) => {
                self.stop_run(why);
                TaskDecision::Keep(None)
            }
        }
    }

    /// Says why a task is about to be done, given the one that is stored.
    pub(super) fn report_task_due(&self, action: &Action, stored: Option<&Arc<Task>>) {
        let why = stored.map_or(DueReason::New, |task| match task.outcome {
            Outcome::OverLimit => DueReason::New,
            _ if task.outdated == Some(OutdatedReason::Edited) => DueReason::Edited,
            Outcome::Parked { .. } => DueReason::Unfinished,
            _ if task.redo.is_some() => DueReason::Requested,
            _ if task.outdated.is_some() => DueReason::Outdated,
            _ => DueReason::InputChanged,
        });
        (self.context.events)(Event::TaskDue { action: action.id, why });
    }

    /// In a stepped run, the other actions of the level go on.
    pub(super) fn stop_if_fatal(&self, action: &Action, outcome: &Outcome) {
        match outcome.failure().is_some_and(|failure| failure.fatal) {
            true if self.context.plan.is_stepped => {
                self.run_context.borrow_mut().halted_actions.insert(action.id);
            }
            true => self.stop_run(RunStop::Cancelled),
            false => {}
        }
    }

    fn is_stopped(&self, action: &Action) -> bool {
        self.context.stop.is_cancelled()
            || self.run_context.borrow().halted_actions.contains(&action.id)
    }
}
