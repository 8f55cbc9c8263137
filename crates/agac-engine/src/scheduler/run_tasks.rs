//! Executes the run tasks at the start and the end of each level (the actions at one depth of the
//! graph) of a workflow that has state.
//!
//! A *run task* is what an action does once in a run: the work of a run-level action, whose output
//! patches the state, and the choice of the branches to follow, by a `condEdge`. A *stepped* run is
//! one that the user advances one level at a time.

use std::rc::Rc;

use agac_base::digest::{Digest, DigestBuilder};
use agac_base::error::UserError;
use agac_store::record::freshness::{self, Facts};
use agac_store::record::{
    ActionInput, CallId, Disposition, InputRow, JoinResult, NO_ROW, NOT_OBSERVED, Outcome,
    OutdatedReason, RecordFailure, RecordPath, RecordStep, RowId, RunState, RunTask,
};
use agac_store::sqlite::TreeSelection;
use agac_workflow::plan::{Action, Granularity, StateValues};
use anyhow::{Result, anyhow};
use serde_json::Value;

use super::decision::TaskDecision;
use super::engine::{Engine, EngineContext};
use crate::actions::{
    GuardResult, RecordView, RunNamespaces, RunStop, TaskLog, TaskRequest, outcome_follows_checks,
    state_patch,
};
use crate::event::{DueReason, Event};

/// The records that a run task depends on: those that reached a run-level action, or those that
/// came out of a per-record action that has a `condEdge`.
enum ReachedRecords {
    /// Some records are still on their way.
    Unknown,
    None,
    Some {
        /// A digest of all the records.
        digest: Digest,
        first: (RowId, RecordPath),
    },
}

/// Whether one record is among the [`ReachedRecords`].
enum RecordReach {
    Reached,
    NotReached,
    Unknown,
}

impl Engine<'_> {
    pub(super) fn run_namespaces(&self, action: &Action) -> Rc<RunNamespaces> {
        self.run_context.borrow().namespaces[action.id].clone()
    }

    /// Executes the level's run-level actions, one after another.
    pub(super) async fn begin_level(&self, level: &[Action]) -> Result<(), RunStop> {
        self.run_context.borrow_mut().enter_level(self.context.plan, level);
        let mut has_failed = false;
        for action in level.iter().filter(|action| action.is_run_level()) {
            if !self.run_context.borrow().is_blocked {
                has_failed |= self.update_run_task(action).await?.is_some();
            }
        }
        self.run_context.borrow_mut().is_blocked |= has_failed;
        Ok(())
    }

    /// Evaluates the `condEdge` of each per-record action in the level, and stores the run's state.
    pub(super) async fn finish_level(&self, level: &[Action]) -> Result<(), RunStop> {
        for action in level {
            if action.cond_edge.is_none() || action.is_run_level() {
                continue;
            }
            // No record has this failure, so the summary would not show it. Return it as an error
            // instead.
            if let Some(failure) = self.update_run_task(action).await?
                && !self.context.plan.is_stepped
            {
                let hint = failure.hint.as_deref().unwrap_or("fix the function, and run again");
                return Err(RunStop::Fatal(anyhow!(
                    UserError::invalid(failure.reason()).with_hint(hint)
                )));
            }
        }
        self.commit_run_state(|_| {})
    }

    /// Brings the action's run task up to date, and returns its failure if it has one.
    async fn update_run_task(&self, action: &Action) -> Result<Option<RecordFailure>, RunStop> {
        let EngineContext { plan, settings, .. } = &self.context;
        let state = self.run_context.borrow().run_state.state.clone();
        let stored = self.run_context.borrow().run_state.run_tasks.get(&action.name).cloned();
        let finished = stored.clone().filter(|task| self.has_usable_outcome(action, task));
        // In a stepped run, a finished run task is kept, whatever has changed since.
        let final_task = if plan.is_stepped { finished.as_ref() } else { None };
        if action.is_run_level() {
            let visible = final_task.map_or(&state, |task| &task.guard_state);
            self.run_context.borrow_mut().set_visible_state(action, visible);
        }

        let reached = self.find_reached_records(action).await?;
        if final_task.is_some() {
            let first = match reached {
                ReachedRecords::Some { first, .. } => Some(first),
                ReachedRecords::Unknown | ReachedRecords::None => None,
            };
            self.run_context.borrow_mut().resolved_actions.insert(action.id, first);
            return Ok(None);
        }
        let (key, first) = match reached {
            ReachedRecords::None => {
                self.run_context.borrow_mut().run_state.run_tasks.shift_remove(&action.name);
                return Ok(None);
            }
            ReachedRecords::Unknown => {
                self.run_context.borrow_mut().is_blocked = true;
                return Ok(None);
            }
            ReachedRecords::Some { digest, first } => (run_task_key(action, &state, digest), first),
        };

        let is_selected = settings.is_selected(action.id);
        let is_current =
            |task: &RunTask| freshness::check(Facts::RunTaskKey { task, key }).is_current();
        let run_task = match finished {
            Some(task) if is_current(&task) || !is_selected => task,
            _ if is_selected => self.renew_run_task(action, key, state, stored).await?,
            _ => {
                self.run_context.borrow_mut().is_blocked = true;
                return Ok(None);
            }
        };
        self.apply_run_task(action, run_task, first)
    }

    /// Whether a stored run task has a result that the action's present checks accept.
    fn has_usable_outcome(&self, action: &Action, task: &RunTask) -> bool {
        let recheck = &|| match action.granularity {
            Granularity::Run => {
                let follows_checks =
                    outcome_follows_checks(action, task.outcome.as_ref()?, &task.notes);
                (!follows_checks).then_some(OutdatedReason::Rules)
            }
            // The run task is only a choice, and the checks apply to the records' own tasks.
            Granularity::Record | Granularity::File => None,
        };
        let is_stepped = self.context.plan.is_stepped;
        freshness::check(Facts::RunTaskOutcome { task, is_stepped, recheck }).is_current()
    }

    /// Executes the run task and replaces the stored one. It is first stored as unfinished, in case
    /// the process dies.
    async fn renew_run_task(
        &self,
        action: &Action,
        key: Digest,
        state: StateValues,
        stored: Option<RunTask>,
    ) -> Result<RunTask, RunStop> {
        let why = match &stored {
            None => DueReason::New,
            Some(task) if task.is_done() => DueReason::InputChanged,
            Some(_) => DueReason::Unfinished,
        };
        (self.context.events)(Event::TaskDue { action: action.id, why });
        let started = RunTask {
            key,
            guard_state: action.visible_state(&state),
            redo: stored.as_ref().and_then(|task| task.redo),
            ..RunTask::default()
        };
        let earlier = stored.filter(|task| started.is_same_work_as(task)).unwrap_or_default();
        let mut unfinished = started.clone();
        unfinished.keep_result_of(&earlier);
        self.commit_run_state(|run_state| {
            run_state.run_tasks.insert(action.name.clone(), unfinished);
        })?;
        let dispatch_results = earlier.notes.dispatch_results.clone();
        let mut run_task = self.execute_run_task(action, started, state, dispatch_results).await?;
        run_task.keep_result_of(&earlier);
        Ok(run_task)
    }

    /// Stores the run task together with its patch of the state, and returns its failure.
    fn apply_run_task(
        &self,
        action: &Action,
        run_task: RunTask,
        first_record: (RowId, RecordPath),
    ) -> Result<Option<RecordFailure>, RunStop> {
        let failure = run_task.outcome.as_ref().and_then(Outcome::failure).cloned();
        {
            let mut run_context = self.run_context.borrow_mut();
            run_context.is_blocked |= !run_task.is_done() && failure.is_none();
            run_context.resolved_actions.insert(action.id, Some(first_record));
        }
        self.commit_run_state(|run_state| {
            run_state.state.extend(run_task.patch.clone());
            run_state.run_tasks.insert(action.name.clone(), run_task);
        })?;
        Ok(failure)
    }

    /// Does the action's run-level work if it has any, and then makes its choice if it has one.
    async fn execute_run_task(
        &self,
        action: &Action,
        mut run_task: RunTask,
        mut state: StateValues,
        dispatch_results: Vec<Value>,
    ) -> Result<RunTask, RunStop> {
        let executor = self.context.executor;
        let mut log = TaskLog::default();
        let mut outcome = Outcome::Done(Vec::new());
        if action.is_run_level() {
            let input = ActionInput::for_run_level();
            outcome = match RecordView::new(action, &input, &self.run_namespaces(action)) {
                Ok(view) => {
                    let request = TaskRequest {
                        dispatch_results,
                        redo: run_task.redo,
                        ..TaskRequest::new(NO_ROW, input.identity.guid, view)
                    };
                    let slots = self.slot_scheduler.requester(action.id, 0);
                    executor.execute_run_level(action, request, &state, &slots, &mut log).await?
                }
                Err(failure) => Outcome::Failed(failure),
            };
            run_task.patch = state_patch(action, &outcome);
        }
        if let Some(receipt) = executor.store_file_observations() {
            receipt.committed().await.map_err(RunStop::Fatal)?;
        }
        if let Some(choice) = &action.cond_edge
            && matches!(outcome, Outcome::Done(_) | Outcome::Skipped { .. })
        {
            state.extend(run_task.patch.clone());
            match executor.choose_branches(action, choice, &state).await? {
                Ok(chosen) => run_task.chosen_actions = chosen,
                Err(choice_outcome) => {
                    outcome = choice_outcome;
                    run_task.patch = StateValues::new();
                }
            }
        }
        match &mut outcome {
            Outcome::Failed(failure) => failure.fatal = true,
            Outcome::Parked { .. } => {}
            _ => log.notes.dispatch_results.clear(),
        }
        // A parked task has not yet got the new answers that `redo` asks for, so it keeps the
        // request.
        if !matches!(outcome, Outcome::Parked { .. }) {
            run_task.redo = None;
        }
        let calls = log.calls.iter().map(|call| call.key).collect();
        Ok(RunTask { outcome: Some(outcome), notes: log.notes, calls, ..run_task })
    }

    /// Applies `change` to the run's state, and stores the result.
    fn commit_run_state(&self, change: impl FnOnce(&mut RunState)) -> Result<(), RunStop> {
        let run_state = &mut self.run_context.borrow_mut().run_state;
        change(run_state);
        self.context.store.save_setting(run_state).map_err(RunStop::Fatal)
    }

    /// Walks the whole input to find the records that the action's run task depends on.
    async fn find_reached_records(&self, action: &Action) -> Result<ReachedRecords, RunStop> {
        let EngineContext { graph, store, stop, .. } = &self.context;
        let selection = TreeSelection {
            cutoffs: Some(self.cutoffs.borrow().clone()),
            ..TreeSelection::resolving(&graph.nodes[action.id], self.tree_cache.clone())
        };
        // The records' digests are summed, so that moving a row changes nothing.
        let mut sum = 0u128;
        let mut first = None;
        for tree in store.selected_row_trees(graph, selection).map_err(RunStop::Fatal)? {
            let mut tree = tree.map_err(RunStop::Fatal)?;
            if stop.is_cancelled() {
                return Err(RunStop::Cancelled);
            }
            for step in tree.steps(&graph.nodes[action.id]) {
                match self.record_reach(action, &tree.row, step).await? {
                    RecordReach::Unknown => return Ok(ReachedRecords::Unknown),
                    RecordReach::NotReached => continue,
                    RecordReach::Reached => {}
                }
                if let Some(input) = step.join_result.ready_input() {
                    sum = sum.wrapping_add(u128::from_le_bytes(input.digest.0));
                    first.get_or_insert_with(|| (input.row.id, input.identity.path.clone()));
                }
            }
            // The action's own pass may still change its results, so cache the tree without them.
            tree.remove_action(action.id);
            self.tree_cache.insert_if_room(tree);
        }
        Ok(match first {
            Some(first) => ReachedRecords::Some { digest: Digest(sum.to_le_bytes()), first },
            None => ReachedRecords::None,
        })
    }

    /// Decides whether a record passes the guard of a run-level action, or has got through an
    /// action that works on records.
    async fn record_reach(
        &self,
        action: &Action,
        row: &InputRow,
        step: &RecordStep,
    ) -> Result<RecordReach, RunStop> {
        let EngineContext { plan, executor, .. } = &self.context;
        let disposition = step.disposition();
        // A limited run will not finish the rows past its limit, so it must not wait for them.
        if disposition == Some(Disposition::Pending) && self.is_past_limit(row) {
            if step.task.is_none() {
                return Ok(RecordReach::NotReached);
            }
            if !action.is_run_level() {
                return Ok(RecordReach::Reached);
            }
        }
        Ok(match (&step.join_result, disposition) {
            (JoinResult::Waiting(_), _) => RecordReach::Unknown,
            (JoinResult::Ready(input), _) if action.is_run_level() => {
                if self.run_context.borrow().run_state.excludes_record(plan, action, input) {
                    return Ok(RecordReach::NotReached);
                }
                match executor.check_guard(action, input, &self.run_namespaces(action)).await? {
                    GuardResult::Pass(_) => RecordReach::Reached,
                    GuardResult::Reject(_) => RecordReach::NotReached,
                }
            }
            (_, Some(Disposition::Pending | Disposition::Deferred)) => RecordReach::Unknown,
            (_, Some(Disposition::Success | Disposition::Passthrough)) => RecordReach::Reached,
            _ => RecordReach::NotReached,
        })
    }

    /// Gives a record its copy of what a run-level action did. Only the first record's task lists
    /// the calls, so that they count once.
    pub(super) fn copy_run_task_outcome(
        &self,
        action: &Action,
        input: &ActionInput,
    ) -> TaskDecision {
        let run_context = self.run_context.borrow();
        let Some(first) = run_context.resolved_actions.get(&action.id) else {
            return TaskDecision::Keep(None);
        };
        let Some(RunTask { outcome: Some(outcome), notes, calls, .. }) =
            run_context.run_state.run_tasks.get(&action.name)
        else {
            return TaskDecision::Keep(None);
        };
        let mut log = TaskLog { notes: notes.clone(), calls: Vec::new() };
        if let Some((row, path)) = first
            && *row == input.row.id
            && *path == input.identity.path
        {
            log.calls.extend(calls.iter().map(|&key| CallId { owner: NO_ROW, key }));
        }
        TaskDecision::from_outcome(action, input, NOT_OBSERVED, outcome.clone(), log)
    }
}

/// Returns the digest of all that a run task depends on. `records` is the digest of the records
/// that reached it.
fn run_task_key(action: &Action, state: &StateValues, records: Digest) -> Digest {
    let state = serde_json::to_string(state).unwrap_or_default();
    let choice = action.cond_edge.as_ref().map(|choice| choice.callback.digest);
    DigestBuilder::new()
        .add_part(action.definition)
        .add_part(choice.unwrap_or_default())
        .add_part(state)
        .add_part(records)
        .finish()
}
