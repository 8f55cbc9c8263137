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
    left_outdated: BTreeSet<ActionId>,
}

impl Engine<'_> {
    /// Call it before a task of `action` is written.
    pub(super) fn note_write(&self, action: &Action) -> Result<()> {
        let Parts { plan, graph, store, invocation, .. } = &self.parts;
        if plan.is_stepped || !self.changes.borrow_mut().written.insert(action.id) {
            return Ok(());
        }
        for reader in plan.state_readers_after(action) {
            store.mark_unchecked(&reader.name, Outdated::SharedData, *invocation)?;
        }
        let is_below = graph.with_descendants([action.id]);
        for other in plan.actions.iter().filter(|other| other.rests_on_many_records()) {
            if is_below[other.id] && other.id != action.id {
                store.mark_unchecked(&other.name, Outdated::Input, *invocation)?;
            }
        }
        Ok(())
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
        let is_below_outdated = graph.with_descendants(left_outdated);
        for action in pass.actions.iter().map(|&id| &plan.actions[id]) {
            let saw_all = settings.selects(action.id) && self.retried_rows(action).is_none();
            if saw_all && !is_below_outdated[action.id] {
                store.mark_checked(&action.name)?;
            }
        }
        Ok(())
    }
}
