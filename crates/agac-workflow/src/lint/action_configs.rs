//! Looks up how an action of a plan was written, so that a warning can point to the place.

use std::collections::HashMap;

use crate::config::{ActionConfig, WorkflowConfig};

pub(super) type ActionConfigsByName<'a> = HashMap<&'a str, &'a ActionConfig>;

pub(super) fn action_configs_by_name(workflow: &WorkflowConfig) -> ActionConfigsByName<'_> {
    workflow.actions.iter().map(|action| (action.name.value.as_str(), action)).collect()
}
