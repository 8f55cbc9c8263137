//! Streams the records of one action after another.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::{RowTreeCache, Store, TreeSelection};
use crate::record::{ActionNode, Record, RowTree, WorkflowGraph};

impl Store {
    /// One action's records, in order.
    pub fn records<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        node: &'a ActionNode,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        self.walk_records(graph, node, Rc::default(), false)
    }

    /// The records of each of these actions in turn. The store must be read in one transaction.
    pub fn records_of_all<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        nodes: &'a [&'a Arc<ActionNode>],
    ) -> impl Iterator<Item = Result<Arc<Record>>> + 'a {
        let kept = Rc::<RowTreeCache>::default();
        nodes.iter().enumerate().flat_map(move |(index, node)| {
            let is_followed = index + 1 < nodes.len();
            let (records, error) = match self.walk_records(graph, node, kept.clone(), is_followed) {
                Ok(records) => (Some(records), None),
                Err(error) => (None, Some(Err(error))),
            };
            records.into_iter().flatten().chain(error)
        })
    }

    /// `is_followed` says that another walk will take what this one keeps.
    fn walk_records<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        node: &'a ActionNode,
        kept: Rc<RowTreeCache>,
        is_followed: bool,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        let part =
            TreeSelection { to_resolve: vec![node.id], to_load: Vec::new(), cache: kept.clone() };
        let mut trees = self.selected_row_trees(graph, part)?.for_reader().peekable();
        let records_of = move |tree: RowTree| {
            let records: Vec<_> = tree.records(node).cloned().collect();
            if is_followed {
                kept.insert_if_room(tree);
            }
            records
        };
        let groups = std::iter::from_fn(move || {
            let first = match trees.next()? {
                Ok(first) => first,
                Err(error) => return Some(vec![Err(error)]),
            };
            let file = first.row.file_index;
            let mut records = records_of(first);
            // A file tool's order can only be restored with all of its file at hand.
            if node.is_ordered_by_file_tool {
                let same_file = |next: &Result<RowTree>| {
                    next.as_ref().is_ok_and(|next| next.row.file_index == file)
                };
                while let Some(Ok(tree)) = trees.next_if(same_file) {
                    records.extend(records_of(tree));
                }
                records.sort_by_cached_key(|record| record.rank());
            }
            Some(records.into_iter().map(Ok).collect())
        });
        Ok(groups.flatten())
    }
}
