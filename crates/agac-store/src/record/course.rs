//! What happens once in a run: its state, the actions that patch it, and the choices made on it.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{ActionInput, InvocationId, Outcome, Record, TaskNotes};
use agac_base::digest::Digest;
use agac_workflow::plan::{Action, Plan, StateValues};

/// Stored as one value, so that an outcome, its patch and its choice are committed together.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunState {
    #[serde(rename = "initial")]
    pub initial_state: StateValues,
    pub state: StateValues,
    /// In a stepped run: the level that is under way, and the state as it began.
    #[serde(rename = "opening")]
    pub level_start: Option<(usize, StateValues)>,
    /// By action.
    #[serde(rename = "deeds")]
    pub run_tasks: IndexMap<String, RunTask>,
    /// The actions that the user gave up, as branches that are not taken.
    #[serde(rename = "given_up")]
    pub abandoned_actions: BTreeSet<String>,
}

/// What an action did for the whole run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunTask {
    /// Covers the action's definition, the state and the records that reached it.
    pub key: Digest,
    /// The part of the state that its guard was tested on.
    #[serde(rename = "seen")]
    pub guard_state: StateValues,
    /// `None` while it works, and after a crash.
    pub outcome: Option<Outcome>,
    pub patch: StateValues,
    /// The actions that its choice starts.
    #[serde(rename = "picked")]
    pub chosen_actions: Vec<String>,
    pub notes: TaskNotes,
    /// The keys of its calls, which are filed under no row.
    pub calls: Vec<Digest>,
    /// The invocation that asked for new answers, which the action has yet to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redo: Option<InvocationId>,
}

impl RunTask {
    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Done(_) | Outcome::Skipped { .. }))
    }

    /// Keeps the result of `earlier`, which this work was meant to renew, if it has none itself.
    pub fn keep_result_of(&mut self, earlier: &Self) {
        let renewed =
            earlier.outcome.as_ref().filter(|_| earlier.is_done() && earlier.redo.is_some());
        let result = earlier.notes.kept_outcome.as_deref().or(renewed);
        if let Some(result) = result.filter(|_| !self.is_done() && self.key == earlier.key) {
            self.notes.keep_outcome(result);
            self.patch.clone_from(&earlier.patch);
            self.chosen_actions.clone_from(&earlier.chosen_actions);
        }
    }
}

impl RunState {
    /// Whether some run-level work has yet to get the new answers that were asked for.
    pub fn is_being_redone(&self) -> bool {
        self.run_tasks.values().any(|deed| deed.redo.is_some() || deed.notes.kept_outcome.is_some())
    }

    /// The user's edit, which work that is left in the current level sees too.
    pub fn apply_edit(&mut self, patch: &StateValues) {
        self.state.extend(patch.clone());
        self.level_start.iter_mut().for_each(|(_, state)| state.extend(patch.clone()));
    }

    /// Whether the run turns this record away from the action. One that was not picked still runs
    /// if another branch of the same choice leads to it.
    pub fn excludes_record(&self, plan: &Plan, action: &Action, input: &ActionInput) -> bool {
        let is_chooser = |record: &Record| action.cond_edge_sources.contains(&record.node.id);
        let picks = |&id: &usize| {
            self.run_tasks
                .get(&plan.actions[id].name)
                .is_some_and(|it| it.chosen_actions.contains(&action.name))
        };
        let is_led = || {
            let mut others = input.parents.iter().filter(|parent| !is_chooser(parent));
            others.any(|parent| parent.input.nearest_ancestors().any(|above| is_chooser(above)))
        };
        self.abandoned_actions.contains(&action.name)
            || !(action.cond_edge_sources.is_empty()
                || action.cond_edge_sources.iter().any(picks)
                || is_led())
    }
}
