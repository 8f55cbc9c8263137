//! Opens and closes each level of a workflow that has state: the work that is done once in a run.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::task::TaskDecision;
use super::{Engine, EngineContext};
use crate::actions::{
    GuardResult, RecordView, RunNamespaces, RunStop, TaskLog, TaskRequest, flow,
    outcome_follows_checks, state_patch,
};
use crate::event::{DueReason, Event};
use agac_base::digest::{Digest, DigestBuilder};
use agac_base::error::UserError;
use agac_store::record::{
    ActionInput, CallId, Disposition, JoinResult, NO_ROW, Outcome, RecordFailure, RecordPath,
    RowId, RunState, RunTask, WorkflowGraph,
};
use agac_store::sqlite::{Store, TreeSelection};
use agac_workflow::plan::{Action, ActionId, Plan, StateValues};

/// Which records have come to an action that works once, or have left one that chooses.
enum ReachedRecords {
    /// Some are still on their way.
    Unknown,
    None,
    /// With a digest of them all.
    Some(Digest),
}

/// Where the run stands, in this invocation.
pub(super) struct RunContext {
    pub(super) run_state: RunState,
    /// By action.
    namespaces: Vec<Rc<RunNamespaces>>,
    /// The actions whose deed holds, each with the record that lists its calls.
    resolved_actions: HashMap<ActionId, Option<(RowId, RecordPath)>>,
    /// In a stepped run, the actions that a record's failure has ended.
    pub(super) halted_actions: BTreeSet<ActionId>,
    /// The state that later levels would start from is not known.
    pub(super) is_blocked: bool,
    workflow_namespace: Value,
}

impl RunContext {
    pub(super) fn new(plan: &Plan, store: &Store) -> Result<Self> {
        let mut course: RunState = store.load_setting()?;
        if !plan.is_stepped {
            course.state.clone_from(&course.initial_state);
            course.run_tasks.retain(|name, _| plan.actions.iter().any(|it| it.name == *name));
        }
        let workflow = serde_json::json!({"name": plan.name, "run_id": store.run_name()});
        let globals =
            plan.actions.iter().map(|it| RunNamespaces::new(&workflow, it, &course.state).into());
        let (globals, settled, halted) = (globals.collect(), HashMap::new(), BTreeSet::new());
        Ok(Self {
            run_state: course,
            namespaces: globals,
            resolved_actions: settled,
            halted_actions: halted,
            is_blocked: false,
            workflow_namespace: workflow,
        })
    }

    fn set_visible_state(&mut self, action: &Action, state: &StateValues) {
        self.namespaces[action.id] =
            RunNamespaces::new(&self.workflow_namespace, action, state).into();
    }

    pub(super) fn excludes_record(
        &self,
        plan: &Plan,
        action: &Action,
        input: &ActionInput,
    ) -> bool {
        self.run_state.excludes_record(plan, action, input)
            || flow::takes_other_branch(action, input, &self.namespaces[action.id])
    }
}

/// Whether no record and no choice reaches any action of a stepped run's level.
pub(crate) fn is_level_idle(
    plan: &Plan,
    graph: &WorkflowGraph,
    store: &Store,
    level: usize,
) -> Result<bool> {
    let bearing = RunContext::new(plan, store)?;
    for family in store.resolved_row_trees(graph)? {
        let family = family?;
        for action in plan.actions.iter().filter(|action| action.level == level) {
            let steps = family.steps(&graph.nodes[action.id]).iter();
            let mut ready = steps.filter_map(|step| step.join_result.ready_input());
            if ready.any(|input| !bearing.excludes_record(plan, action, input)) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Engine<'_> {
    pub(super) fn run_namespaces(&self, action: &Action) -> Rc<RunNamespaces> {
        self.run_context.borrow().namespaces[action.id].clone()
    }

    /// Has the level's run-level actions work, one after another.
    pub(super) async fn begin_level(&self, level: &[Action]) -> Result<(), RunStop> {
        {
            let bearing = &mut *self.run_context.borrow_mut();
            let RunState { state, level_start: opening, .. } = &mut bearing.run_state;
            let begun = opening.take().filter(|(begun, _)| *begun == level[0].level);
            let (number, state) = begun.unwrap_or_else(|| (level[0].level, state.clone()));
            level.iter().for_each(|action| bearing.set_visible_state(action, &state));
            bearing.run_state.level_start = self.context.plan.is_stepped.then_some((number, state));
        }
        let mut has_failed = false;
        for action in level.iter().filter(|action| action.is_run_level()) {
            if !self.run_context.borrow().is_blocked {
                has_failed |= self.update_run_task(action).await?.is_some();
            }
        }
        self.run_context.borrow_mut().is_blocked |= has_failed;
        Ok(())
    }

    /// Makes the choices that follow actions which work on records.
    pub(super) async fn finish_level(&self, level: &[Action]) -> Result<(), RunStop> {
        for action in
            level.iter().filter(|action| action.cond_edge.is_some() && !action.is_run_level())
        {
            let failure = self.update_run_task(action).await?;
            // No record carries this failure into the summary.
            if let Some(failure) = failure.filter(|_| !self.context.plan.is_stepped) {
                let hint = failure.hint.as_deref().unwrap_or("mend the function, and run again");
                return Err(RunStop::Fatal(anyhow!(
                    UserError::invalid(failure.reason()).with_hint(hint)
                )));
            }
        }
        self.commit_run_state(|_| {})
    }

    /// Brings the action's deed up to date, and gives its failure.
    async fn update_run_task(&self, action: &Action) -> Result<Option<RecordFailure>, RunStop> {
        let EngineContext { plan, settings, events, .. } = &self.context;
        let (state, stored) = {
            let RunState { state, run_tasks: deeds, .. } = &self.run_context.borrow().run_state;
            (state.clone(), deeds.get(&action.name).cloned())
        };
        let follows_checks = |deed: &RunTask| {
            let follows = |outcome| outcome_follows_checks(action, outcome, &deed.notes);
            plan.is_stepped || !action.is_run_level() || deed.outcome.as_ref().is_none_or(follows)
        };
        let done = stored.clone().filter(RunTask::is_done).filter(follows_checks);
        let is_final = plan.is_stepped && done.is_some();
        if action.is_run_level() {
            let seen = done.as_ref().filter(|_| is_final).map_or(&state, |deed| &deed.guard_state);
            self.run_context.borrow_mut().set_visible_state(action, seen);
        }
        let (reach, first) = self.find_reached_records(action).await?;
        let key = match reach {
            _ if is_final => {
                self.run_context.borrow_mut().resolved_actions.insert(action.id, first);
                return Ok(None);
            }
            ReachedRecords::None => {
                self.run_context.borrow_mut().run_state.run_tasks.shift_remove(&action.name);
                return Ok(None);
            }
            ReachedRecords::Unknown => None,
            ReachedRecords::Some(records) => {
                let state = serde_json::to_string(&state).unwrap_or_default();
                let choice = action.cond_edge.as_ref().map(|choice| choice.callback.digest);
                let mut hasher = DigestBuilder::new();
                hasher.add_part(action.definition).add_part(choice.unwrap_or_default());
                Some(hasher.add_part(state).add_part(records).finish())
            }
        };
        let is_selected = settings.is_selected(action.id);
        let deed = match (key, done) {
            (Some(key), Some(deed)) if deed.key == key && deed.redo.is_none() || !is_selected => {
                deed
            }
            (Some(key), _) if is_selected => {
                let why = match stored.as_ref().map(RunTask::is_done) {
                    None => DueReason::New,
                    Some(true) => DueReason::InputChanged,
                    Some(false) => DueReason::Unfinished,
                };
                events(Event::TaskDue { action: action.id, why });
                let redo = stored.as_ref().and_then(|deed| deed.redo);
                let begun = RunTask {
                    key,
                    guard_state: action.visible_state(&state),
                    redo,
                    ..RunTask::default()
                };
                let earlier = stored.filter(|deed| deed.key == key).unwrap_or_default();
                let mut unfinished = begun.clone();
                unfinished.keep_result_of(&earlier);
                self.commit_run_state(|course| {
                    drop(course.run_tasks.insert(action.name.clone(), unfinished))
                })?;
                let mut deed = self
                    .execute_run_task(action, begun, state, earlier.notes.dispatch_results.clone())
                    .await?;
                deed.keep_result_of(&earlier);
                deed
            }
            _ => {
                self.run_context.borrow_mut().is_blocked = true;
                return Ok(None);
            }
        };
        let failure = deed.outcome.as_ref().and_then(Outcome::failure).cloned();
        {
            let mut bearing = self.run_context.borrow_mut();
            bearing.is_blocked |= !deed.is_done() && failure.is_none();
            bearing.resolved_actions.insert(action.id, first);
        }
        self.commit_run_state(|course| {
            course.state.extend(deed.patch.clone());
            course.run_tasks.insert(action.name.clone(), deed);
        })?;
        Ok(failure)
    }

    async fn execute_run_task(
        &self,
        action: &Action,
        mut deed: RunTask,
        mut state: StateValues,
        dispatched: Vec<Value>,
    ) -> Result<RunTask, RunStop> {
        let (performer, mut trail) = (self.context.executor, TaskLog::default());
        let mut outcome = Outcome::Done(Vec::new());
        if action.is_run_level() {
            let input = ActionInput::for_run_level();
            outcome = match RecordView::new(action, &input, &self.run_namespaces(action)) {
                Ok(view) => {
                    let guid = input.identity.guid;
                    let job = TaskRequest {
                        row: NO_ROW,
                        guid,
                        view,
                        dispatch_results: dispatched,
                        budget_turn: None,
                        redo: deed.redo,
                        was_parked: false,
                    };
                    let slots = self.slot_scheduler.requester(action.id, 0);
                    performer.execute_run_level(action, (job, &state), &slots, &mut trail).await?
                }
                Err(failure) => Outcome::Failed(failure),
            };
            deed.patch = state_patch(action, &outcome);
        }
        if let Some(receipt) = performer.store_file_observations() {
            receipt.committed().await.map_err(RunStop::Fatal)?;
        }
        let goes_on = matches!(outcome, Outcome::Done(_) | Outcome::Skipped { .. });
        if let Some(choice) = action.cond_edge.as_ref().filter(|_| goes_on) {
            state.extend(deed.patch.clone());
            match performer.choose_branches(action, choice, &state).await? {
                Ok(picked) => deed.chosen_actions = picked,
                Err(instead) => (outcome, deed.patch) = (instead, StateValues::new()),
            }
        }
        match &mut outcome {
            Outcome::Failed(failure) => failure.fatal = true,
            Outcome::Parked { .. } => {}
            _ => trail.notes.dispatch_results.clear(),
        }
        deed.redo = deed.redo.filter(|_| matches!(outcome, Outcome::Parked { .. }));
        let calls = trail.calls.iter().map(|call| call.key).collect();
        Ok(RunTask { outcome: Some(outcome), notes: trail.notes, calls, ..deed })
    }

    fn commit_run_state(&self, change: impl FnOnce(&mut RunState)) -> Result<(), RunStop> {
        let course = &mut self.run_context.borrow_mut().run_state;
        change(course);
        self.context.store.save_setting(course).map_err(RunStop::Fatal)
    }

    /// With the first of the records.
    async fn find_reached_records(
        &self,
        action: &Action,
    ) -> Result<(ReachedRecords, Option<(RowId, RecordPath)>), RunStop> {
        let EngineContext { plan, graph, store, executor: performer, stop, .. } = &self.context;
        let (node, globals) = (&graph.nodes[action.id], self.run_namespaces(action));
        let part = TreeSelection {
            to_resolve: vec![action.id],
            to_load: Vec::new(),
            cache: self.tree_cache.clone(),
        };
        let (mut sum, mut first) = (0u128, None);
        for family in store.selected_row_trees(graph, part).map_err(RunStop::Fatal)? {
            let mut family = family.map_err(RunStop::Fatal)?;
            if stop.is_cancelled() {
                return Err(RunStop::Cancelled);
            }
            let is_past_limit = self.is_past_limit(family.row.id);
            for step in family.steps(node) {
                let counts = match (&step.join_result, step.disposition()) {
                    (_, Some(Disposition::Pending)) if is_past_limit && step.task.is_none() => {
                        false
                    }
                    (_, Some(Disposition::Pending)) if is_past_limit && !action.is_run_level() => {
                        true
                    }
                    (JoinResult::Waiting(_), _) => return Ok((ReachedRecords::Unknown, None)),
                    (JoinResult::Ready(input), _) if action.is_run_level() => {
                        let is_barred = self
                            .run_context
                            .borrow()
                            .run_state
                            .excludes_record(plan, action, input);
                        !is_barred
                            && matches!(
                                performer.check_guard(action, input, &globals).await?,
                                GuardResult::Pass(_)
                            )
                    }
                    (_, Some(Disposition::Pending | Disposition::Deferred)) => {
                        return Ok((ReachedRecords::Unknown, None));
                    }
                    (_, it) => matches!(it, Some(Disposition::Success | Disposition::Passthrough)),
                };
                if let Some(input) = step.join_result.ready_input().filter(|_| counts) {
                    // A sum, so that moving a row changes nothing.
                    sum = sum.wrapping_add(u128::from_le_bytes(input.digest.0));
                    first.get_or_insert_with(|| (input.row.id, input.identity.path.clone()));
                }
            }
            // The action's own pass may be yet to come.
            family.remove_action(action.id);
            self.tree_cache.insert_if_room(family);
        }
        let reach = if first.is_some() {
            ReachedRecords::Some(Digest(sum.to_le_bytes()))
        } else {
            ReachedRecords::None
        };
        Ok((reach, first))
    }

    /// A record's copy of what an action did once.
    pub(super) fn copy_run_task_outcome(
        &self,
        action: &Action,
        input: &ActionInput,
    ) -> TaskDecision {
        let RunContext { run_state: course, resolved_actions: settled, .. } =
            &*self.run_context.borrow();
        let Some((first, deed)) = settled.get(&action.id).zip(course.run_tasks.get(&action.name))
        else {
            return TaskDecision::Keep(None);
        };
        let Some(outcome) = deed.outcome.clone() else { return TaskDecision::Keep(None) };
        let mut trail = TaskLog { notes: deed.notes.clone(), calls: Vec::new() };
        if first
            .as_ref()
            .is_some_and(|(row, path)| *row == input.row.id && *path == input.identity.path)
        {
            trail.calls.extend(deed.calls.iter().map(|&key| CallId { owner: NO_ROW, key }));
        }
        TaskDecision::from_outcome(action, input, Digest::default(), outcome, trail)
    }
}
