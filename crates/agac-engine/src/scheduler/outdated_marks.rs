//! Marks a result that depends on many records as outdated while some of those records are
//! changing.
//!
//! A task's digests cover its own record alone. So once anything above a file tool, an operator on
//! sets or a run-level action is written, that action is marked as "unchecked". Whatever reads the
//! store treats that action's results as outdated until the action's own pass over the input has
//! ended.

use agac_store::record::{OutdatedReason, RecordStep};
use agac_workflow::plan::Action;
use anyhow::Result;

use super::engine::{Engine, EngineContext};
use super::passes::Pass;

impl Engine<'_> {
    /// Marks the aggregates below `action` and the readers of the state that it sets. Call it
    /// before a task of `action` is written.
    pub(super) fn mark_dependents_unchecked(&self, action: &Action) -> Result<()> {
        let EngineContext { plan, graph, store, invocation, .. } = &self.context;
        let changes = &mut *self.changes.borrow_mut();
        if plan.is_stepped || !self.has_aggregates || !changes.written_actions.insert(action.id) {
            return Ok(());
        }
        let is_below = graph.with_descendants([action.id]);
        let aggregates = plan.actions.iter().filter(|other| {
            other.depends_on_many_records()
                && is_below[other.id]
                && (other.id != action.id || action.selects_records())
        });
        let readers =
            plan.state_readers_after(action).map(|reader| (reader, OutdatedReason::SharedData));
        let mut marks = Vec::new();
        // The passes of these actions have not run yet, so a mark that this invocation set earlier
        // is still in the store and need not be written again.
        for (other, reason) in aggregates.map(|other| (other, OutdatedReason::Input)).chain(readers)
        {
            if changes.marked_unchecked.insert(other.id) {
                marks.push((other.name.as_str(), reason));
            }
        }
        store.mark_all_unchecked(&marks, *invocation)
    }

    /// Makes readers treat all the results of an operator on sets as outdated.
    pub(super) fn mark_set_operator_unchecked(&self, action: &Action) -> Result<()> {
        let EngineContext { store, invocation, .. } = &self.context;
        store.mark_unchecked(&action.name, OutdatedReason::Input, invocation + 1)
    }

    /// Notes a result that stays outdated, so that the marks below `action` stay too.
    pub(super) fn track_outdated_step(&self, action: &Action, step: &RecordStep) {
        if step.outdated_reason().is_some() {
            self.changes.borrow_mut().left_outdated.insert(action.id);
        }
    }

    /// Removes the marks of the pass's actions that have seen all their records as they are now.
    /// Call it once `pass` has gone through the whole input.
    pub(super) fn mark_pass_checked(&self, pass: &Pass) -> Result<()> {
        let EngineContext { plan, graph, store, settings, limited_rows, .. } = &self.context;
        if limited_rows.is_some() {
            return Ok(());
        }
        let left_outdated = self.changes.borrow().left_outdated.clone();
        let is_below_outdated =
            (!left_outdated.is_empty()).then(|| graph.with_descendants(left_outdated));
        for action in pass.actions.iter().map(|&id| &plan.actions[id]) {
            let saw_all = settings.is_selected(action.id) && self.retried_rows(action).is_none();
            if saw_all && is_below_outdated.as_ref().is_none_or(|is_below| !is_below[action.id]) {
                store.mark_checked(&action.name)?;
            }
        }
        Ok(())
    }
}
