//! Streams an action's records from the store in their final order, for readers and exports.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::{RowTreeCache, Store, TreeSelection};
use crate::record::{ActionNode, Record, RowTree, WorkflowGraph};

impl Store {
    /// Returns one action's records, in order.
    pub fn records<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        node: &'a ActionNode,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        self.walk_records(graph, node, Rc::default(), None)
    }

    /// Returns the records of each of these actions in turn. The store must be read in one
    /// transaction.
    pub fn records_of_all<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        nodes: &'a [&'a Arc<ActionNode>],
    ) -> impl Iterator<Item = Result<Arc<Record>>> + 'a {
        let cache = Rc::<RowTreeCache>::default();
        nodes.iter().enumerate().flat_map(move |(index, node)| {
            let is_last = index + 1 == nodes.len();
            let next_cache = if is_last { None } else { Some(cache.clone()) };
            let (records, error) = match self.walk_records(graph, node, cache.clone(), next_cache) {
                Ok(records) => (Some(records), None),
                Err(error) => (None, Some(Err(error))),
            };
            records.into_iter().flatten().chain(error)
        })
    }

    /// Walks the input once for `node`, starting from the trees in `cache`, and leaves the trees in
    /// `next_cache` for a walk that follows.
    fn walk_records<'a>(
        &'a self,
        graph: &'a WorkflowGraph,
        node: &'a ActionNode,
        cache: Rc<RowTreeCache>,
        next_cache: Option<Rc<RowTreeCache>>,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        let selection = TreeSelection::resolving(node, cache);
        let mut trees = self.selected_row_trees(graph, selection)?.for_reader().peekable();
        let records_of = move |tree: RowTree| {
            let records: Vec<_> = tree.records(node).cloned().collect();
            if let Some(next_cache) = &next_cache {
                next_cache.insert_if_room(tree);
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
            // A file tool orders all the records of one input file, so read the whole file before
            // sorting.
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
