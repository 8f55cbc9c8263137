//! Opens and closes each level of a workflow that has state: the work that is done once in a run.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::task::Decision;
use super::{Engine, Parts};
use crate::actions::{
    Globals, Job, Stop, Trail, Verdict, View, flow, outcome_follows_checks, patch_of,
};
use crate::digest::{Digest, Hasher};
use crate::error::UserError;
use crate::event::{Due, Event};
use crate::plan::{Action, ActionId, Plan, State};
use crate::record::{
    Arrival, CallId, Course, Deed, Disposition, Failure, Graph, Input, NO_ROW, Outcome, RecordPath,
    RowId,
};
use crate::store::{Part, Store};

/// Which records have come to an action that works once, or have left one that chooses.
enum Reach {
    /// Some are still on their way.
    Unknown,
    None,
    /// With a digest of them all.
    Some(Digest),
}

/// Where the run stands, in this invocation.
pub(super) struct Bearing {
    pub(super) course: Course,
    /// By action.
    globals: Vec<Rc<Globals>>,
    /// The actions whose deed holds, each with the record that lists its calls.
    settled: HashMap<ActionId, Option<(RowId, RecordPath)>>,
    /// In a stepped run, the actions that a record's failure has ended.
    pub(super) halted: BTreeSet<ActionId>,
    /// The state that later levels would start from is not known.
    pub(super) is_held: bool,
    workflow: Value,
}

impl Bearing {
    pub(super) fn new(plan: &Plan, store: &Store) -> Result<Self> {
        let mut course: Course = store.get()?;
        if !plan.is_stepped {
            course.state.clone_from(&course.initial);
            course.deeds.retain(|name, _| plan.actions.iter().any(|it| it.name == *name));
        }
        let workflow = serde_json::json!({"name": plan.name, "run_id": store.run_name()});
        let globals =
            plan.actions.iter().map(|it| Globals::new(&workflow, it, &course.state).into());
        let (globals, settled, halted) = (globals.collect(), HashMap::new(), BTreeSet::new());
        Ok(Self { course, globals, settled, halted, is_held: false, workflow })
    }

    fn show(&mut self, action: &Action, state: &State) {
        self.globals[action.id] = Globals::new(&self.workflow, action, state).into();
    }

    pub(super) fn turns_away(&self, plan: &Plan, action: &Action, input: &Input) -> bool {
        self.course.bars(plan, action, input)
            || flow::goes_elsewhere(action, input, &self.globals[action.id])
    }
}

/// Whether no record and no choice reaches any action of a stepped run's level.
pub(crate) fn is_idle(plan: &Plan, graph: &Graph, store: &Store, level: usize) -> Result<bool> {
    let bearing = Bearing::new(plan, store)?;
    for family in store.replay(graph)? {
        let family = family?;
        for action in plan.actions.iter().filter(|action| action.level == level) {
            let steps = family.steps(&graph.nodes[action.id]).iter();
            let mut ready = steps.filter_map(|step| step.arrival.ready());
            if ready.any(|input| !bearing.turns_away(plan, action, input)) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

impl Engine<'_> {
    pub(super) fn globals(&self, action: &Action) -> Rc<Globals> {
        self.bearing.borrow().globals[action.id].clone()
    }

    /// Has the level's run-level actions work, one after another.
    pub(super) async fn open(&self, level: &[Action]) -> Result<(), Stop> {
        {
            let bearing = &mut *self.bearing.borrow_mut();
            let Course { state, opening, .. } = &mut bearing.course;
            let begun = opening.take().filter(|(begun, _)| *begun == level[0].level);
            let (number, state) = begun.unwrap_or_else(|| (level[0].level, state.clone()));
            level.iter().for_each(|action| bearing.show(action, &state));
            bearing.course.opening = self.parts.plan.is_stepped.then_some((number, state));
        }
        let mut has_failed = false;
        for action in level.iter().filter(|action| action.once) {
            if !self.bearing.borrow().is_held {
                has_failed |= self.settle(action).await?.is_some();
            }
        }
        self.bearing.borrow_mut().is_held |= has_failed;
        Ok(())
    }

    /// Makes the choices that follow actions which work on records.
    pub(super) async fn close(&self, level: &[Action]) -> Result<(), Stop> {
        for action in level.iter().filter(|action| action.choice.is_some() && !action.once) {
            let failure = self.settle(action).await?;
            // No record carries this failure into the summary.
            if let Some(failure) = failure.filter(|_| !self.parts.plan.is_stepped) {
                let hint = failure.hint.as_deref().unwrap_or("mend the function, and run again");
                return Err(Stop::Broken(anyhow!(
                    UserError::invalid(failure.reason()).with_hint(hint)
                )));
            }
        }
        self.commit(|_| {})
    }

    /// Brings the action's deed up to date, and gives its failure.
    async fn settle(&self, action: &Action) -> Result<Option<Failure>, Stop> {
        let Parts { plan, settings, events, .. } = &self.parts;
        let (state, stored) = {
            let Course { state, deeds, .. } = &self.bearing.borrow().course;
            (state.clone(), deeds.get(&action.name).cloned())
        };
        let follows_checks = |deed: &Deed| {
            let follows = |outcome| outcome_follows_checks(action, outcome, &deed.notes);
            plan.is_stepped || !action.once || deed.outcome.as_ref().is_none_or(follows)
        };
        let done = stored.clone().filter(Deed::is_done).filter(follows_checks);
        let is_final = plan.is_stepped && done.is_some();
        if action.once {
            let seen = done.as_ref().filter(|_| is_final).map_or(&state, |deed| &deed.seen);
            self.bearing.borrow_mut().show(action, seen);
        }
        let (reach, first) = self.survey(action).await?;
        let key = match reach {
            _ if is_final => {
                self.bearing.borrow_mut().settled.insert(action.id, first);
                return Ok(None);
            }
            Reach::None => {
                self.bearing.borrow_mut().course.deeds.shift_remove(&action.name);
                return Ok(None);
            }
            Reach::Unknown => None,
            Reach::Some(records) => {
                let state = serde_json::to_string(&state).unwrap_or_default();
                let choice = action.choice.as_ref().map(|choice| choice.callback.digest);
                let mut hasher = Hasher::new();
                hasher.part(action.definition).part(choice.unwrap_or_default());
                Some(hasher.part(state).part(records).finish())
            }
        };
        let is_selected = settings.selects(action.id);
        let deed = match (key, done) {
            (Some(key), Some(deed)) if deed.key == key && deed.redo.is_none() || !is_selected => {
                deed
            }
            (Some(key), _) if is_selected => {
                let why = match stored.as_ref().map(Deed::is_done) {
                    None => Due::New,
                    Some(true) => Due::InputChanged,
                    Some(false) => Due::Unfinished,
                };
                events(Event::Due { action: action.id, why });
                let redo = stored.as_ref().and_then(|deed| deed.redo);
                let begun = Deed { key, seen: action.part_of(&state), redo, ..Deed::default() };
                let earlier = stored.filter(|deed| deed.key == key).unwrap_or_default();
                let mut unfinished = begun.clone();
                unfinished.keep_result_of(&earlier);
                self.commit(|course| drop(course.deeds.insert(action.name.clone(), unfinished)))?;
                let mut deed =
                    self.act(action, begun, state, earlier.notes.dispatched.clone()).await?;
                deed.keep_result_of(&earlier);
                deed
            }
            _ => {
                self.bearing.borrow_mut().is_held = true;
                return Ok(None);
            }
        };
        let failure = deed.outcome.as_ref().and_then(Outcome::failure).cloned();
        {
            let mut bearing = self.bearing.borrow_mut();
            bearing.is_held |= !deed.is_done() && failure.is_none();
            bearing.settled.insert(action.id, first);
        }
        self.commit(|course| {
            course.state.extend(deed.patch.clone());
            course.deeds.insert(action.name.clone(), deed);
        })?;
        Ok(failure)
    }

    async fn act(
        &self,
        action: &Action,
        mut deed: Deed,
        mut state: State,
        dispatched: Vec<Value>,
    ) -> Result<Deed, Stop> {
        let (performer, mut trail) = (self.parts.performer, Trail::default());
        let mut outcome = Outcome::Done(Vec::new());
        if action.once {
            let input = Input::of_run();
            outcome = match View::new(action, &input, &self.globals(action)) {
                Ok(view) => {
                    let guid = input.identity.guid;
                    let job = Job {
                        row: NO_ROW,
                        guid,
                        view,
                        dispatched,
                        ticket: None,
                        redo: deed.redo,
                        was_parked: false,
                    };
                    let slots = self.dispatcher.claimant(action.id, 0);
                    performer.once(action, (job, &state), &slots, &mut trail).await?
                }
                Err(failure) => Outcome::Failed(failure),
            };
            deed.patch = patch_of(action, &outcome);
        }
        if let Some(receipt) = performer.store_observations() {
            receipt.committed().await.map_err(Stop::Broken)?;
        }
        let goes_on = matches!(outcome, Outcome::Done(_) | Outcome::Skipped { .. });
        if let Some(choice) = action.choice.as_ref().filter(|_| goes_on) {
            state.extend(deed.patch.clone());
            match performer.choose(action, choice, &state).await? {
                Ok(picked) => deed.picked = picked,
                Err(instead) => (outcome, deed.patch) = (instead, State::new()),
            }
        }
        match &mut outcome {
            Outcome::Failed(failure) => failure.fatal = true,
            Outcome::Parked { .. } => {}
            _ => trail.notes.dispatched.clear(),
        }
        deed.redo = deed.redo.filter(|_| matches!(outcome, Outcome::Parked { .. }));
        let calls = trail.calls.iter().map(|call| call.key).collect();
        Ok(Deed { outcome: Some(outcome), notes: trail.notes, calls, ..deed })
    }

    fn commit(&self, change: impl FnOnce(&mut Course)) -> Result<(), Stop> {
        let course = &mut self.bearing.borrow_mut().course;
        change(course);
        self.parts.store.set(course).map_err(Stop::Broken)
    }

    /// With the first of the records.
    async fn survey(&self, action: &Action) -> Result<(Reach, Option<(RowId, RecordPath)>), Stop> {
        let Parts { plan, graph, store, performer, stop, .. } = &self.parts;
        let (node, globals) = (&graph.nodes[action.id], self.globals(action));
        let part =
            Part { settled: vec![action.id], unsettled: Vec::new(), kept: self.kept.clone() };
        let (mut sum, mut first) = (0u128, None);
        for family in store.families_in_part(graph, part).map_err(Stop::Broken)? {
            let mut family = family.map_err(Stop::Broken)?;
            if stop.is_cancelled() {
                return Err(Stop::Cancelled);
            }
            let is_past_limit = self.is_past_limit(family.row.id);
            for step in family.steps(node) {
                let counts = match (&step.arrival, step.disposition()) {
                    (_, Some(Disposition::Pending)) if is_past_limit && step.task.is_none() => {
                        false
                    }
                    (_, Some(Disposition::Pending)) if is_past_limit && !action.once => true,
                    (Arrival::Waiting(_), _) => return Ok((Reach::Unknown, None)),
                    (Arrival::Ready(input), _) if action.once => {
                        let is_barred = self.bearing.borrow().course.bars(plan, action, input);
                        !is_barred
                            && matches!(
                                performer.guard(action, input, &globals).await?,
                                Verdict::Pass(_)
                            )
                    }
                    (_, Some(Disposition::Pending | Disposition::Deferred)) => {
                        return Ok((Reach::Unknown, None));
                    }
                    (_, it) => matches!(it, Some(Disposition::Success | Disposition::Passthrough)),
                };
                if let Some(input) = step.arrival.ready().filter(|_| counts) {
                    // A sum, so that moving a row changes nothing.
                    sum = sum.wrapping_add(u128::from_le_bytes(input.digest.0));
                    first.get_or_insert_with(|| (input.row.id, input.identity.path.clone()));
                }
            }
            // The action's own pass may be yet to come.
            family.forget(action.id);
            self.kept.offer(family);
        }
        let reach =
            if first.is_some() { Reach::Some(Digest(sum.to_le_bytes())) } else { Reach::None };
        Ok((reach, first))
    }

    /// A record's copy of what an action did once.
    pub(super) fn copy(&self, action: &Action, input: &Input) -> Decision {
        let Bearing { course, settled, .. } = &*self.bearing.borrow();
        let Some((first, deed)) = settled.get(&action.id).zip(course.deeds.get(&action.name))
        else {
            return Decision::Keep(None);
        };
        let Some(outcome) = deed.outcome.clone() else { return Decision::Keep(None) };
        let mut trail = Trail { notes: deed.notes.clone(), calls: Vec::new() };
        if first
            .as_ref()
            .is_some_and(|(row, path)| *row == input.row.id && *path == input.identity.path)
        {
            trail.calls.extend(deed.calls.iter().map(|&key| CallId { owner: NO_ROW, key }));
        }
        Decision::done(action, input, Digest::default(), outcome, trail)
    }
}
