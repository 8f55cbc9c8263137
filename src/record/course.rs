//! What happens once in a run: its state, the actions that patch it, and the choices made on it.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Input, InvocationId, Notes, Outcome, Record};
use crate::digest::Digest;
use crate::plan::{Action, Plan, State};

/// Stored as one value, so that an outcome, its patch and its choice are committed together.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Course {
    pub(crate) initial: State,
    pub(crate) state: State,
    /// In a stepped run: the level that is under way, and the state as it began.
    pub(crate) opening: Option<(usize, State)>,
    /// By action.
    pub(crate) deeds: IndexMap<String, Deed>,
    /// The actions that the user gave up, as branches that are not taken.
    pub(crate) given_up: BTreeSet<String>,
}

/// What an action did for the whole run.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Deed {
    /// Covers the action's definition, the state and the records that reached it.
    pub(crate) key: Digest,
    /// The part of the state that its guard was tested on.
    pub(crate) seen: State,
    /// `None` while it works, and after a crash.
    pub(crate) outcome: Option<Outcome>,
    pub(crate) patch: State,
    /// The actions that its choice starts.
    pub(crate) picked: Vec<String>,
    pub(crate) notes: Notes,
    /// The keys of its calls, which are filed under no row.
    pub(crate) calls: Vec<Digest>,
    /// The invocation that asked for new answers, which the action has yet to get.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) redo: Option<InvocationId>,
}

impl Deed {
    pub(crate) fn is_done(&self) -> bool {
        matches!(self.outcome, Some(Outcome::Done(_) | Outcome::Skipped { .. }))
    }

    /// Keeps the result of `earlier`, which this work was meant to renew, if it has none itself.
    pub(crate) fn keep_result_of(&mut self, earlier: &Self) {
        let renewed =
            earlier.outcome.as_ref().filter(|_| earlier.is_done() && earlier.redo.is_some());
        let result = earlier.notes.kept.as_deref().or(renewed);
        if let Some(result) = result.filter(|_| !self.is_done() && self.key == earlier.key) {
            self.notes.keep(result);
            self.patch.clone_from(&earlier.patch);
            self.picked.clone_from(&earlier.picked);
        }
    }
}

impl Course {
    /// Whether some run-level work has yet to get the new answers that were asked for.
    pub(crate) fn is_being_redone(&self) -> bool {
        self.deeds.values().any(|deed| deed.redo.is_some() || deed.notes.kept.is_some())
    }

    /// The user's edit, which work that is left in the current level sees too.
    pub(crate) fn edit(&mut self, patch: &State) {
        self.state.extend(patch.clone());
        self.opening.iter_mut().for_each(|(_, state)| state.extend(patch.clone()));
    }

    /// Whether the run turns this record away from the action. One that was not picked still runs
    /// if another branch of the same choice leads to it.
    pub(crate) fn bars(&self, plan: &Plan, action: &Action, input: &Input) -> bool {
        let is_chooser = |record: &Record| action.choosers.contains(&record.node.id);
        let picks = |&id: &usize| {
            self.deeds
                .get(&plan.actions[id].name)
                .is_some_and(|it| it.picked.contains(&action.name))
        };
        let is_led = || {
            let mut others = input.parents.iter().filter(|parent| !is_chooser(parent));
            others.any(|parent| parent.input.nearest_ancestors().any(|above| is_chooser(above)))
        };
        self.given_up.contains(&action.name)
            || !(action.choosers.is_empty() || action.choosers.iter().any(picks) || is_led())
    }
}
