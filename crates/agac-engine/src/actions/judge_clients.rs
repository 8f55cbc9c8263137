//! The clients of the judges, which are the models that test an action's `llm_judge` rules.

use std::collections::HashMap;

use agac_llm::{ModelClient, Transport};
use agac_workflow::plan::{ActionId, Plan};
use anyhow::Result;

/// The client for each action and index of a rule.
pub(super) struct JudgeClients(HashMap<(ActionId, usize), ModelClient>);

impl JudgeClients {
    pub(super) fn new(plan: &Plan, transport: &Transport) -> Result<Self> {
        let mut clients = HashMap::new();
        for action in &plan.actions {
            let Some(expect) = &action.checks.expect else { continue };
            for (rule_index, judge) in expect.judges() {
                clients.insert((action.id, rule_index), transport.client(&judge.model)?);
            }
        }
        Ok(Self(clients))
    }

    pub(super) fn client(&self, action: ActionId, rule_index: usize) -> &ModelClient {
        &self.0[&(action, rule_index)]
    }
}
