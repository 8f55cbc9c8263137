//! The namespaces that belong to the run and not to a record.

use serde_json::Value;

use agac_store::record::ActionInput;
use agac_workflow::plan::{Action, StateValues};

pub struct RunNamespaces {
    pub(super) workflow: Value,
    /// Only for an action that reads it, since another action may be named `state`.
    pub(super) state: Option<Value>,
}

impl RunNamespaces {
    pub fn new(workflow: &Value, action: &Action, state: &StateValues) -> Self {
        let state =
            (!action.scope.state_keys.is_empty()).then(|| action.visible_state(state).into());
        Self { workflow: workflow.clone(), state }
    }

    /// One of its own, or else one of the record's.
    pub(super) fn namespace<'a>(&'a self, input: &'a ActionInput, name: &str) -> Option<&'a Value> {
        match (name, &self.state) {
            ("workflow", _) => Some(&self.workflow),
            ("state", Some(state)) => Some(state),
            _ => input.namespace(name),
        }
    }
}
