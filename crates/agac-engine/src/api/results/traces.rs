//! Loads the prompts that an action sent and the replies that came back.

use std::sync::Arc;

use agac_store::record::{ActionInput, ActionNode, RowTree};
use anyhow::Result;
use uuid::Uuid;

use super::stored::StoredResults;
use crate::output::CallTrace;

impl StoredResults {
    /// Streams the calls of `action`, in the order of the input. With `record`, which is a
    /// `source_guid` or a `target_id`, only the calls that were made for that record.
    pub fn traces(
        &self,
        action: &str,
        record: Option<Uuid>,
    ) -> Result<impl Iterator<Item = Result<CallTrace>> + '_> {
        let node = self.graph.find(action)?;
        let trees = self.store.resolved_row_trees_without_source(&self.graph)?;
        Ok(trees.flat_map(move |tree| {
            match tree.and_then(|tree| self.traces_of_tree(&tree, node, record)) {
                Ok(traces) => traces.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
        }))
    }

    fn traces_of_tree(
        &self,
        tree: &RowTree,
        node: &ActionNode,
        record: Option<Uuid>,
    ) -> Result<Vec<CallTrace>> {
        let mut traces = Vec::new();
        for step in tree.steps(node) {
            if let Some(input) = step.join_result.ready_input()
                && let Some(task) = &step.task
                && record.is_none_or(|id| is_task_of_record(tree, node, input, id))
            {
                traces.extend(CallTrace::load_for_task(&self.store, input, task)?);
            }
        }
        Ok(traces)
    }
}

/// Whether `id` names `input`, a record that it was split from, or one that `node` made from it.
fn is_task_of_record(
    tree: &RowTree,
    node: &ActionNode,
    input: &Arc<ActionInput>,
    id: Uuid,
) -> bool {
    let mut outputs = tree.records(node).filter(|record| Arc::ptr_eq(&record.input, input));
    input.descends_from(id)
        || input.identity.target_id(&node.name) == id
        || outputs.any(|record| record.identity.guid == id || record.target_id() == id)
}
