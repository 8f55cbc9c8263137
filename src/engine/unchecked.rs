//! Keeps readers from trusting a result that rests on many records while some of them change.
//!
//! A task's digests cover its own record alone. So once anything above a file tool or a run-level
//! action is written, that action's results count as outdated until its own pass is over.

use std::collections::BTreeSet;

use anyhow::Result;

use super::{Engine, Parts, Pass};
use crate::plan::{Action, ActionId};
use crate::record::{Outdated, Step};

/// What this invocation has done at each action.
#[derive(Default)]
pub(super) struct Changes {
    written: BTreeSet<ActionId>,
    /// Those that it has marked as unchecked.
    marked: BTreeSet<ActionId>,
    left_outdated: BTreeSet<ActionId>,
}

impl Engine<'_> {
    /// Call it before a task of `action` is written.
    pub(super) fn note_write(&self, action: &Action) -> Result<()> {
        let Parts { plan, graph, store, invocation, .. } = &self.parts;
        let changes = &mut *self.changes.borrow_mut();
        if plan.is_stepped || !self.has_aggregates || !changes.written.insert(action.id) {
            return Ok(());
        }
        let is_below = graph.with_descendants([action.id]);
        let aggregates = plan.actions.iter().filter(|other| {
            other.rests_on_many_records() && is_below[other.id] && other.id != action.id
        });
        let readers = plan.state_readers_after(action).map(|reader| (reader, Outdated::SharedData));
        let mut marks = Vec::new();
        // All of these have their passes yet to come, so an earlier mark still stands.
        for (other, reason) in aggregates.map(|other| (other, Outdated::Input)).chain(readers) {
            if changes.marked.insert(other.id) {
                marks.push((other.name.as_str(), reason));
            }
        }
        store.mark_all_unchecked(&marks, *invocation)
    }

    pub(super) fn note_step(&self, action: &Action, step: &Step) {
        if step.outdated().is_some() {
            self.changes.borrow_mut().left_outdated.insert(action.id);
        }
    }

    /// Call it once `pass` has gone through the whole input.
    pub(super) fn note_pass(&self, pass: &Pass) -> Result<()> {
        let Parts { plan, graph, store, settings, trial_rows, .. } = &self.parts;
        if trial_rows.is_some() {
            return Ok(());
        }
        let left_outdated = self.changes.borrow().left_outdated.clone();
        let is_below_outdated =
            (!left_outdated.is_empty()).then(|| graph.with_descendants(left_outdated));
        for action in pass.actions.iter().map(|&id| &plan.actions[id]) {
            let saw_all = settings.selects(action.id) && self.retried_rows(action).is_none();
            if saw_all && is_below_outdated.as_ref().is_none_or(|is_below| !is_below[action.id]) {
                store.mark_checked(&action.name)?;
            }
        }
        Ok(())
    }
}
