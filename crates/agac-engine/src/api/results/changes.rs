//! Lists the outputs that the latest run changed, and counts them for each action.

use std::sync::Arc;

use agac_store::record::{ActionNode, RowTree, WorkflowGraph};
use agac_store::sqlite::{InputRowChange, Store};
use anyhow::Result;

use crate::output::format::{number, table};
use crate::output::{ActionChanges, RecordChange};
use crate::runner::selector;

/// The most fields that the summary names for one action.
const MAX_SUMMARY_FIELDS: usize = 5;

/// For each chosen action, what the latest run did to the records that have been read so far.
pub struct ChangeCounts<'a> {
    store: &'a Store,
    graph: &'a WorkflowGraph,
    /// Whether the changes to keyed input rows are wanted too.
    includes_input: bool,
    input_counts: InputChangeCounts,
    pub by_action: Vec<(&'a Arc<ActionNode>, ActionChanges)>,
}

#[derive(Default)]
struct InputChangeCounts {
    changed: u64,
    added: u64,
    removed: u64,
}

impl<'a> ChangeCounts<'a> {
    /// Starts at zero, for the action of this name with its versions, or for all actions.
    pub fn new(store: &'a Store, graph: &'a WorkflowGraph, action: Option<&str>) -> Result<Self> {
        let ids = match action {
            Some(name) => selector::actions_named(graph, name)?,
            None => (0..graph.nodes.len()).collect(),
        };
        let by_action =
            ids.iter().map(|&id| (&graph.nodes[id], ActionChanges::default())).collect();
        Ok(Self {
            store,
            graph,
            includes_input: action.is_none(),
            input_counts: InputChangeCounts::default(),
            by_action,
        })
    }

    /// Streams the changes in the order of the input, and counts each row as it is read.
    pub fn changes(&mut self) -> Result<impl Iterator<Item = Result<RowChange>>> {
        let trees = self.store.resolved_row_trees_without_source(self.graph)?;
        Ok(trees.flat_map(|tree| match tree.and_then(|tree| self.count_tree(&tree)) {
            Ok(changes) => changes.into_iter().map(Ok).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    /// Returns the changes to the input rows, if those have a key, and then those of the actions.
    pub fn all_changes(&mut self) -> Result<impl Iterator<Item = Result<RecordChange>>> {
        let mut input_changes = None;
        if self.includes_input {
            for change in self.store.input_row_changes()? {
                match change? {
                    InputRowChange { before: None, .. } => self.input_counts.added += 1,
                    InputRowChange { after: None, .. } => self.input_counts.removed += 1,
                    _ => self.input_counts.changed += 1,
                }
            }
            input_changes = Some(self.store.input_row_changes()?);
        }
        let input_changes = input_changes.into_iter().flatten();
        let of_input = input_changes.map(|change| change.map(RecordChange::from_input_row));
        Ok(of_input.chain(self.changes()?.map(|row_change| Ok(row_change?.change))))
    }

    fn count_tree(&mut self, tree: &RowTree) -> Result<Vec<RowChange>> {
        let mut row_changes = Vec::new();
        for (node, counts) in &mut self.by_action {
            let mut changes = Vec::new();
            counts.add_row_tree(self.store, tree, node, &mut changes)?;
            for change in changes {
                row_changes.push(RowChange { row: tree.row.guid, action_id: node.id, change });
            }
        }
        Ok(row_changes)
    }

    /// A table of the counts, with the fields that changed most often.
    pub fn summary(&self) -> String {
        let mut rows = Vec::new();
        for (node, counts) in &self.by_action {
            let mut fields: Vec<_> = counts.fields.iter().collect();
            fields.sort_by_key(|(_, count)| std::cmp::Reverse(**count));
            fields.truncate(MAX_SUMMARY_FIELDS);
            let fields: Vec<_> = fields
                .iter()
                .map(|(name, count)| format!("{name} ({})", number(**count)))
                .collect();
            let mut row = vec![node.name.clone()];
            row.extend([counts.changed, counts.same, counts.new].map(number));
            row.push(fields.join(", "));
            rows.push(row);
        }
        let table = table(&["action", "changed", "same", "new", "fields"], &rows);
        let InputChangeCounts { changed, added, removed } = self.input_counts;
        if changed + added + removed == 0 {
            return table;
        }
        let [changed, added, removed] = [changed, added, removed].map(number);
        format!("Input rows: {changed} changed, {added} new, {removed} removed\n\n{table}")
    }
}

/// A changed output, with the input row that it comes from.
#[derive(serde::Serialize)]
pub struct RowChange {
    pub row: uuid::Uuid,
    #[serde(skip)]
    pub action_id: agac_workflow::plan::ActionId,
    pub change: RecordChange,
}
