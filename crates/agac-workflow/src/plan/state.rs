//! The parts of a plan that concern a run's state. See `docs/reference/stepping.md`.

use std::path::PathBuf;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Action, ActionWork, GuardCondition, Plan, PythonFunction};
use agac_base::digest::Digest;
use agac_lang::schema::Schema;

pub type StateValues = Map<String, Value>;

/// What a workflow says of itself.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct WorkflowMetadata {
    pub version: Option<String>,
    pub author: Option<String>,
    pub repository: Option<String>,
    pub license: Option<String>,
}

/// A function of a builder workflow.
#[derive(Clone, Debug)]
pub struct BuilderCallback {
    /// The workflow's file.
    pub file: PathBuf,
    /// Its node's name, after the prefixes of its subgraphs and dots.
    pub name: String,
    /// Covers that file, and the project's files that it imports.
    pub digest: Digest,
}

/// A function from the state to a patch.
pub enum StatePatcher {
    Python { function: PythonFunction, schema: Option<Arc<Schema>> },
    Node(BuilderCallback),
}

/// A `condEdge`.
#[derive(Clone, Debug)]
pub struct CondEdge {
    pub callback: BuilderCallback,
    /// Each name that it may return, with the actions that this starts.
    pub targets: IndexMap<String, Vec<String>>,
}

impl Action {
    /// Whether it is done, or decides something, once for the whole run.
    pub(crate) fn affects_run_state(&self) -> bool {
        self.is_run_level() || self.cond_edge.is_some()
    }

    /// Whether its outcome can change while its definition and the record stay the same.
    pub fn depends_on_run_state(&self) -> bool {
        self.is_run_level()
            || !self.scope.state_keys.is_empty()
            || !self.cond_edge_sources.is_empty()
    }

    /// The part of `state` that its prompt, scope, guard or route reads.
    pub fn visible_state(&self, state: &StateValues) -> StateValues {
        let reads = &self.scope.state_keys;
        let is_read = |key: &String| reads.iter().any(|it| it.as_ref().is_none_or(|it| it == key));
        state.iter().filter(|(key, _)| is_read(key)).map(|(k, v)| (k.clone(), v.clone())).collect()
    }

    fn reads_input(&self) -> bool {
        let scope = &self.scope;
        let mut references =
            scope.observe.iter().chain(&scope.passthrough).chain(&scope.attachments);
        references.any(|reference| reference.namespace == "source")
            || !scope.per_record_seeds.is_empty()
            || matches!(&self.work, ActionWork::Route(route) if route.field_path[0] == "source")
            || self.guard.as_ref().is_some_and(|guard| {
                matches!(guard.condition, GuardCondition::Function { .. }) && !self.is_run_level()
                    || guard.field_paths().iter().any(|path| path[0] == "source")
            })
    }
}

impl Plan {
    pub fn is_stateful(&self) -> bool {
        self.actions
            .iter()
            .any(|action| action.affects_run_state() || action.depends_on_run_state())
    }

    /// The actions that read the state after `action` has patched it.
    pub fn state_readers_after(&self, action: &Action) -> impl Iterator<Item = &Action> {
        let later = if action.is_run_level() { &self.actions[action.id + 1..] } else { &[] };
        let level = action.level;
        later.iter().filter(move |other| {
            !other.scope.state_keys.is_empty() && (other.is_run_level() || other.level > level)
        })
    }

    /// If not, and there are no input files, it runs on one empty record.
    pub fn needs_input(&self) -> bool {
        !self.is_stateful() || self.actions.iter().any(Action::reads_input)
    }
}
