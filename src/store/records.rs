//! Streams the records of one action after another.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::{KeptFamilies, Part, Store};
use crate::record::{Family, Graph, Node, Record};

impl Store {
    /// One action's records, in order.
    pub(crate) fn records<'a>(
        &'a self,
        graph: &'a Graph,
        node: &'a Node,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        self.walk_records(graph, node, Rc::default(), false)
    }

    /// The records of each of these actions in turn. The store must be read in one transaction.
    pub(crate) fn records_of_all<'a>(
        &'a self,
        graph: &'a Graph,
        nodes: &'a [&'a Arc<Node>],
    ) -> impl Iterator<Item = Result<Arc<Record>>> + 'a {
        let kept = Rc::<KeptFamilies>::default();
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
        graph: &'a Graph,
        node: &'a Node,
        kept: Rc<KeptFamilies>,
        is_followed: bool,
    ) -> Result<impl Iterator<Item = Result<Arc<Record>>> + 'a> {
        let part = Part { settled: vec![node.id], unsettled: Vec::new(), kept: kept.clone() };
        let mut families = self.families_in_part(graph, part)?.for_reader().peekable();
        let records_of = move |family: Family| {
            let records: Vec<_> = family.records(node).cloned().collect();
            if is_followed {
                kept.offer(family);
            }
            records
        };
        let groups = std::iter::from_fn(move || {
            let first = match families.next()? {
                Ok(first) => first,
                Err(error) => return Some(vec![Err(error)]),
            };
            let file = first.row.file_index;
            let mut records = records_of(first);
            // A file tool's order can only be restored with all of its file at hand.
            if node.ranked {
                let same_file = |next: &Result<Family>| {
                    next.as_ref().is_ok_and(|next| next.row.file_index == file)
                };
                while let Some(Ok(family)) = families.next_if(same_file) {
                    records.extend(records_of(family));
                }
                records.sort_by_cached_key(|record| record.rank());
            }
            Some(records.into_iter().map(Ok).collect())
        });
        Ok(groups.flatten())
    }
}
