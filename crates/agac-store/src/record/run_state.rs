//! What a run stores apart from its records: the workflow's `state`, the work of the actions that
//! run only once and patch that state, and the branches that were chosen based on that state.

use std::collections::BTreeSet;

use agac_base::digest::Digest;
use agac_workflow::plan::{Action, Plan, StateValues};
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::special_digests::INVALIDATED_RUN_KEY;
use super::{ActionInput, InvocationId, Outcome, Record, TaskNotes};

/// The state of a run and its run tasks. They are stored as one value, so that an outcome, its
/// patch and its choice are committed together.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunState {
    #[serde(rename = "initial")]
    pub initial_state: StateValues,
    pub state: StateValues,
    /// In a stepped run, the level (the actions at one depth of the graph) that is under way, and
    /// the state when that level began.
    #[serde(rename = "opening")]
    pub level_start: Option<(usize, StateValues)>,
    /// The run tasks, by the name of their action.
    #[serde(rename = "deeds")]
    pub run_tasks: IndexMap<String, RunTask>,
    /// The actions that the user abandoned. They are treated as branches that were not taken.
    #[serde(rename = "given_up")]
    pub abandoned_actions: BTreeSet<String>,
}

/// What an action did once for the whole run: its run-level work, its choice of branches, or both.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunTask {
    /// A digest of the action's definition, the state and the records that reached the action.
    pub key: Digest,
    /// The part of the state that the action's guard was tested on.
    #[serde(rename = "seen")]
    pub guard_state: StateValues,
    /// The outcome, which is `None` while the action works and after a crash.
    pub outcome: Option<Outcome>,
    /// The values that the action put into the state.
    pub patch: StateValues,
    /// The actions that the action's choice starts.
    #[serde(rename = "picked")]
    pub chosen_actions: Vec<String>,
    pub notes: TaskNotes,
    /// The keys of the action's calls, which belong to no input row.
    pub calls: Vec<Digest>,
    /// The invocation that asked for new answers, which the action has yet to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redo: Option<InvocationId>,
}

impl RunTask {
    pub fn is_done(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Done(_) | Outcome::Skipped { .. }))
    }

    /// Makes the next run do this work again, by giving it a key that no run computes.
    pub fn invalidate(&mut self) {
        self.key = INVALIDATED_RUN_KEY;
    }
}

impl RunState {
    /// Whether some run-level work has yet to get the new answers that were asked for.
    pub fn is_being_redone(&self) -> bool {
        self.run_tasks
            .values()
            .any(|run_task| run_task.redo.is_some() || run_task.notes.kept_outcome.is_some())
    }

    /// Applies the user's edit of the state. The work that is left in the current level sees it
    /// too.
    pub fn apply_edit(&mut self, patch: &StateValues) {
        self.state.extend(patch.clone());
        if let Some((_, state)) = &mut self.level_start {
            state.extend(patch.clone());
        }
    }

    /// Whether the run keeps this record away from the action. An action that was not chosen still
    /// runs if another branch of the same choice leads to it.
    pub fn excludes_record(&self, plan: &Plan, action: &Action, input: &ActionInput) -> bool {
        let is_chooser = |record: &Record| action.cond_edge_sources.contains(&record.node.id);
        let has_chosen = |&id: &usize| {
            self.run_tasks
                .get(&plan.actions[id].name)
                .is_some_and(|run_task| run_task.chosen_actions.contains(&action.name))
        };
        let is_reached_by_other_branch = || {
            let mut others = input.parents.iter().filter(|parent| !is_chooser(parent));
            others.any(|parent| parent.input.nearest_ancestors().any(|above| is_chooser(above)))
        };
        self.abandoned_actions.contains(&action.name)
            || !(action.cond_edge_sources.is_empty()
                || action.cond_edge_sources.iter().any(has_chosen)
                || is_reached_by_other_branch())
    }
}
