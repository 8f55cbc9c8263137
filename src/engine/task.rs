//! Decides whether one task's stored outcome still holds, and has it done if not.

use std::collections::HashSet;
use std::sync::Arc;

use super::Engine;
use super::family::Admission;
use super::holdings::Holdings;
use super::prompts::CountingClaimant;
use crate::actions::{
    Allowance, Job, Stop, Ticket, Trail, Verdict, View, flow, outcome_follows_policy, overruled,
    within_split_limit,
};
use crate::digest::Digest;
use crate::event::{Due, Event};
use crate::plan::Action;
use crate::record::{
    Arrival, Disposition, Family, Input, Outcome, Outdated, RowId, Step, Task, Tasks,
};
use crate::store::{Receipt, TaskKey};

/// A record that has met an action's limits and its guard.
pub(super) struct Screened<'a> {
    pub(super) arrival: Arrival,
    pub(super) admission: Admission,
    /// The task stored for its path, which may be out of date.
    pub(super) stored: Option<&'a Arc<Task>>,
    pub(super) decision: Decision,
    pub(super) ticket: Option<Ticket>,
}

pub(super) enum Decision {
    /// The store already says all there is to say.
    Keep(Option<Arc<Task>>),
    Write(Arc<Task>),
    /// It gets through, with the guard's warnings.
    Pass(Vec<String>),
}

impl Screened<'_> {
    /// Whether it counts as coming in.
    pub(super) fn counts(&self) -> bool {
        match self.arrival {
            Arrival::Gone(..) => false,
            Arrival::Ready(_) => self.admission != Admission::Over,
            _ => true,
        }
    }
}

impl Decision {
    pub(super) fn done(
        action: &Action,
        input: &Input,
        observed: Digest,
        outcome: Outcome,
        trail: Trail,
    ) -> Self {
        let (Trail { mut notes, calls }, definition) = (trail, action.definition);
        if !matches!(outcome, Outcome::Parked { .. }) {
            notes.dispatched.clear();
        }
        let basis = input.digest;
        let task =
            Task { definition, basis, observed, outcome, notes, calls, outdated: None, redo: None };
        Self::Write(task.into())
    }

    /// An outcome that was reached before the action saw anything.
    pub(super) fn unseen(action: &Action, input: &Input, outcome: Outcome) -> Self {
        Self::done(action, input, Digest::default(), outcome, Trail::default())
    }

    fn written_bytes(&self) -> Option<usize> {
        match self {
            Self::Write(task) => Some(task.bytes()),
            Self::Keep(_) | Self::Pass(_) => None,
        }
    }

    /// Spares the store a write that would change nothing.
    fn unless_stored(self, stored: Option<&Arc<Task>>) -> Self {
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
    pub(super) fn replacing(
        mut self,
        stored: Option<&Arc<Task>>,
        action: &Action,
        input: &Input,
    ) -> Self {
        if let (Self::Write(task), Some(stored)) = (&mut self, stored) {
            Arc::make_mut(task).replace(stored, outcome_follows_policy(action, input, stored));
        }
        self
    }

    /// Marks a new task as made from an incomplete or outdated set of records.
    pub(super) fn provisional(mut self) -> Self {
        if let Self::Write(task) = &mut self {
            Arc::make_mut(task).outdated = Some(Outdated::Input);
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
    pub(super) async fn screen<'a>(
        &self,
        action: &Action,
        arrival: Arrival,
        admission: Admission,
        tasks: &'a Tasks,
    ) -> Screened<'a> {
        let (stored, decision) = match arrival.ready() {
            Some(input) => {
                let (current, stored) =
                    (Family::current(tasks, input), tasks.get(&input.identity.path));
                // An action that is not selected may still find that a change above left it as it was.
                let may_hold = current.is_none()
                    && stored.is_some_and(|task| task.definition == action.definition);
                if self.parts.settings.selects(action.id)
                    || may_hold && action.file_tool().is_none()
                {
                    (stored, self.decide(action, input, admission, current).await)
                } else {
                    (stored, Decision::Keep(current.cloned()))
                }
            }
            None => (None, Decision::Keep(None)),
        };
        let mut ticket = self.allowances[action.id].as_ref().map(Allowance::ticket);
        if let Decision::Keep(Some(task)) = &decision {
            ticket.take().into_iter().for_each(|ticket| ticket.settle(&task.notes.judged));
        }
        Screened { arrival, admission, stored, decision, ticket }
    }

    async fn decide(
        &self,
        action: &Action,
        input: &Input,
        admission: Admission,
        current: Option<&Arc<Task>>,
    ) -> Decision {
        if self.bearing.borrow().course.bars(self.parts.plan, action, input) {
            return Decision::unseen(action, input, Outcome::Elsewhere);
        }
        // A file tool's outcome hangs on its other records too.
        let looks_again = action.file_tool().is_some() || View::reads_files(action);
        let has_expression = action.guard.as_ref().is_some_and(|guard| !guard.fields().is_empty());
        let hides_fields = action.llm().is_some() && action.scope.hides_fields();
        let holds = |task: &Arc<Task>| match task.outcome {
            Outcome::OverLimit => admission == Admission::Over,
            // A limit from the command line takes no result away.
            _ if admission == Admission::Over && self.parts.settings.is_limited() => true,
            _ if !task.is_settled() => false,
            Outcome::Dismissed { .. } => true,
            Outcome::Parked { .. } => false,
            _ if self.parts.plan.is_stepped && action.file_tool().is_none() => true,
            _ if action.follows_the_run() => false,
            _ if self.retests_guards && (has_expression || hides_fields) => false,
            _ if overruled(self.parts.plan, action, input, task).is_some() => false,
            _ if looks_again && task.observed != Digest::default() => false,
            _ => admission == Admission::Within && task.definition == action.definition,
        };
        if self.sets_aside(action, input) || current.is_some_and(holds) {
            return Decision::Keep(current.cloned());
        }
        match admission {
            Admission::Unknown => return Decision::Keep(None),
            Admission::Over => return Decision::unseen(action, input, Outcome::OverLimit),
            Admission::Within => {}
        }
        match self.parts.performer.guard(action, input, &self.globals(action)).await {
            Ok(Verdict::Pass(warnings)) => Decision::Pass(warnings),
            Ok(Verdict::Turn(outcome)) => Decision::unseen(action, input, outcome),
            Err(why) => {
                self.stop(why);
                Decision::Keep(None)
            }
        }
    }

    /// Whether this invocation leaves the task as it is, done or not.
    fn sets_aside(&self, action: &Action, input: &Input) -> bool {
        self.retried_rows(action).is_some_and(|rows| !rows.contains(&input.row.id))
            || input.row.waits_upstream()
            || self.is_stopped(action)
    }

    /// In a retry, the only rows that the action works on.
    pub(super) fn retried_rows(&self, action: &Action) -> Option<&HashSet<RowId>> {
        // One row can change what a file tool or the state makes of all the others.
        let rows = self.parts.settings.only_rows.as_ref().filter(|_| !self.is_stateful);
        rows.filter(|_| !self.parts.graph.nodes[action.id].ranked)
    }

    pub(super) async fn step(
        &self,
        action: &Action,
        screened: Screened<'_>,
        holdings: Option<&Holdings>,
    ) -> (Step, Option<Receipt>) {
        let Screened { arrival, stored, decision, ticket, .. } = screened;
        let decision = match (decision, arrival.ready()) {
            (Decision::Pass(warnings), Some(input)) => {
                // Later records wait for a ticket's holder, so it must not wait for them.
                let is_urgent = ticket.is_some();
                let row = input.row.position;
                let reservation = match holdings {
                    Some(holdings) => Some(holdings.reserve(action, row, is_urgent).await),
                    None => None,
                };
                let permit = match action.llm() {
                    Some(_) => Some(self.prompts.permit(action.id, is_urgent).await),
                    None => None,
                };
                let claimant = self.dispatcher.claimant(action.id, row);
                let slots = CountingClaimant { claimant, permit };
                // Boxed, because a rerun holds many steps and performs few.
                let decision =
                    Box::pin(self.perform(action, input, stored, warnings, ticket, slots)).await;
                if let Some(reservation) = reservation {
                    reservation.settle(decision.written_bytes());
                }
                decision
            }
            (decision, _) => decision,
        };
        let may_repeat = action.follows_the_run() || self.retests_guards;
        let decision = if may_repeat { decision.unless_stored(stored) } else { decision };
        let mut writes = Vec::new();
        let step = self.conclude(action, arrival, decision, &mut writes);
        (step, (!writes.is_empty()).then(|| self.parts.writer.tasks(writes)))
    }

    /// Announces the step, and adds to `writes` what the store must learn of it.
    pub(super) fn conclude(
        &self,
        action: &Action,
        arrival: Arrival,
        decision: Decision,
        writes: &mut Vec<(TaskKey, Arc<Task>)>,
    ) -> Step {
        let task = match (decision, arrival.ready()) {
            (Decision::Write(task), Some(input)) => {
                // The task's own receipt covers these, since the writer keeps their order.
                drop(self.parts.performer.store_observations());
                self.note_write(action).unwrap_or_else(|error| self.stop(Stop::Broken(error)));
                writes
                    .push((TaskKey::new(&self.parts.graph.nodes[action.id], input), task.clone()));
                Some(task).filter(|task| task.basis == input.digest)
            }
            (Decision::Keep(task), _) => task,
            _ => None,
        };
        let step = Step { arrival, task };
        self.note_step(action, &step);
        if let Some(disposition) = step.disposition() {
            if disposition == Disposition::Deferred && action.parks() {
                self.barriers.borrow_mut().insert(action.id);
            }
            (self.parts.events)(Event::Settled { action: action.id, disposition });
        }
        step
    }

    async fn perform(
        &self,
        action: &Action,
        input: &Input,
        stored: Option<&Arc<Task>>,
        warnings: Vec<String>,
        ticket: Option<Ticket>,
        slots: CountingClaimant<'_>,
    ) -> Decision {
        if self.is_stopped(action) {
            return Decision::Keep(None);
        }
        if action.once {
            return self.copy(action, input);
        }
        if let Some(outcome) = flow::outcome(action, input, &self.globals(action)) {
            return Decision::unseen(action, input, outcome);
        }
        let view = match View::new(action, input, &self.globals(action)) {
            Ok(view) => view,
            Err(failure) => return Decision::unseen(action, input, Outcome::Failed(failure)),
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
            && task.answers(action.definition, observed)
            && overruled(self.parts.plan, action, input, task).is_none()
        {
            if let Some(ticket) = ticket {
                ticket.settle(&task.notes.judged);
            }
            return Decision::reuse(task, input.digest);
        }
        if !self.parts.settings.selects(action.id) {
            return Decision::Keep(None);
        }
        self.announce(action, stored);
        let job = Job {
            row: input.row.id,
            guid: input.identity.guid,
            view,
            dispatched: parked
                .filter(|task| task.outdated.is_none())
                .map(|task| task.notes.dispatched.clone())
                .unwrap_or_default(),
            ticket,
            redo: stored.and_then(|task| task.redo),
            was_parked: parked.is_some(),
        };
        let mut trail = Trail::default();
        trail.notes.warnings = warnings;
        match self.parts.performer.perform(action, job, &slots, &mut trail).await {
            Ok(outcome) => {
                let outcome = within_split_limit(outcome, input);
                self.stop_if_fatal(action, &outcome);
                Decision::done(action, input, observed, outcome, trail)
                    .replacing(stored, action, input)
            }
            Err(why) => {
                self.stop(why);
                Decision::Keep(None)
            }
        }
    }

    /// Says why a task is about to be done, given the one that is stored.
    pub(super) fn announce(&self, action: &Action, stored: Option<&Arc<Task>>) {
        let why = stored.map_or(Due::New, |task| match task.outcome {
            Outcome::OverLimit => Due::New,
            _ if task.outdated == Some(Outdated::Edited) => Due::Edited,
            Outcome::Parked { .. } => Due::Unfinished,
            _ if task.redo.is_some() => Due::Requested,
            _ if task.outdated.is_some() => Due::Outdated,
            _ => Due::InputChanged,
        });
        (self.parts.events)(Event::Due { action: action.id, why });
    }

    /// In a stepped run, the other actions of the level go on.
    pub(super) fn stop_if_fatal(&self, action: &Action, outcome: &Outcome) {
        match outcome.failure().is_some_and(|failure| failure.fatal) {
            true if self.parts.plan.is_stepped => {
                self.bearing.borrow_mut().halted.insert(action.id);
            }
            true => self.stop(Stop::Cancelled),
            false => {}
        }
    }

    fn is_stopped(&self, action: &Action) -> bool {
        self.parts.stop.is_cancelled() || self.bearing.borrow().halted.contains(&action.id)
    }
}
