//! The namespaces `workflow` and `state`, which belong to the run and not to a record. A namespace
//! is the first part of a field's name, as in `state.round`.

use agac_store::record::ActionInput;
use agac_store::sqlite::Store;
use agac_workflow::plan::{Action, Plan, StateValues};
use serde_json::{Value, json};

/// The run's namespaces, as one action sees them.
pub struct RunNamespaces {
    pub(super) workflow: Value,
    /// This is set only for an action that reads the state, since an action may be named `state`.
    pub(super) state: Option<Value>,
}

impl RunNamespaces {
    pub(crate) fn workflow_namespace(plan: &Plan, store: &Store) -> Value {
        json!({"name": plan.name, "run_id": store.run_name()})
    }

    pub fn new(workflow: &Value, action: &Action, state: &StateValues) -> Self {
        let reads_state = !action.scope.state_keys.is_empty();
        let state = reads_state.then(|| action.visible_state(state).into());
        Self { workflow: workflow.clone(), state }
    }

    /// Returns the run's namespace of this name, or else the record's.
    pub(super) fn namespace<'a>(&'a self, input: &'a ActionInput, name: &str) -> Option<&'a Value> {
        match (name, &self.state) {
            ("workflow", _) => Some(&self.workflow),
            ("state", Some(state)) => Some(state),
            _ => input.namespace(name),
        }
    }
}
