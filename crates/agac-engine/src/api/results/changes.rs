//! Lists the outputs that the latest run changed, and counts them for each action.

use std::collections::HashSet;
use std::sync::Arc;

use agac_store::record::{ActionNode, RowId, RowTree, WorkflowGraph};
use agac_store::sqlite::{InputRowChange, NeededRows, Store};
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
    returned_rows: HashSet<RowId>,
    previously_needed_rows: NeededRows,
    pub by_action: Vec<(&'a Arc<ActionNode>, ActionChanges)>,
}

/// A heading of the summary, and the function that gives its number for an action.
type CountColumn = (&'static str, fn(&ActionChanges) -> u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum RowPresence {
    Present,
    Departed,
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
            returned_rows: store.returned_rows()?,
            previously_needed_rows: store.load_setting()?,
            by_action,
        })
    }

    /// Streams the changes in the order of the input, and counts each row as it is read. The
    /// outputs of rows that have left the run come last.
    pub fn changes(&mut self) -> Result<impl Iterator<Item = Result<RowChange>>> {
        let trees = self.store.resolved_row_trees_without_source(self.graph)?;
        let present = trees.map(|tree| (tree, RowPresence::Present));
        let departed = self.store.departed_row_trees(self.graph)?;
        let all = present.chain(departed.map(|tree| (tree, RowPresence::Departed)));
        Ok(all.flat_map(|(tree, presence)| {
            match tree.and_then(|tree| self.count_tree(&tree, presence)) {
                Ok(changes) => changes.into_iter().map(Ok).collect(),
                Err(error) => vec![Err(error)],
            }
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

    fn count_tree(&mut self, tree: &RowTree, presence: RowPresence) -> Result<Vec<RowChange>> {
        let previous = match self.returned_rows.contains(&tree.row.id) {
            true => tree.without_tasks(),
            false => {
                self.store.previous_row_tree(self.graph, tree, &self.previously_needed_rows)?
            }
        };
        let mut row_changes = Vec::new();
        for (node, counts) in &mut self.by_action {
            let mut changes = Vec::new();
            counts.add_present(self.store, &previous, tree, node, &mut changes)?;
            counts.add_removed(&previous, tree, node, &mut changes);
            for change in changes {
                let path = change.path.clone();
                let row = (presence == RowPresence::Present).then_some(tree.row.guid);
                row_changes.push(RowChange { row, path, action_id: node.id, change });
            }
        }
        Ok(row_changes)
    }

    /// A table of the counts, with the fields that changed most often.
    pub fn summary(&self) -> String {
        let mut columns: Vec<CountColumn> = vec![
            ("changed", |counts| counts.changed),
            ("same", |counts| counts.same),
            ("new", |counts| counts.new),
        ];
        let rarer_columns: [CountColumn; 2] =
            [("removed", |counts| counts.removed), ("not done yet", |counts| counts.waiting)];
        for (heading, count) in rarer_columns {
            if self.by_action.iter().any(|(_, counts)| count(counts) > 0) {
                columns.push((heading, count));
            }
        }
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
            row.extend(columns.iter().map(|(_, count)| number(count(counts))));
            row.push(fields.join(", "));
            rows.push(row);
        }
        let mut header = vec!["action"];
        header.extend(columns.iter().map(|(heading, _)| heading));
        header.push("fields");
        let table = table(&header, &rows);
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
    /// This is `None` if the row has left the run.
    pub row: Option<uuid::Uuid>,
    /// The record's path below that row, unless the record is gone.
    pub path: Option<String>,
    #[serde(skip)]
    pub action_id: agac_workflow::plan::ActionId,
    pub change: RecordChange,
}
