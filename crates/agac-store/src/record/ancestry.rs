//! The records above an input. No record holds a list of them, so a long workflow takes time and
//! memory in proportion to its length.

use std::collections::VecDeque;
use std::sync::Arc;

use super::{ActionInput, Outcome, Record};
use agac_workflow::plan::ActionId;

/// What is often asked of all the records above an input.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AncestrySummary {
    pub(super) is_outdated: bool,
    /// A file tool returned no row for one.
    pub(super) is_left_out: bool,
    /// A file tool made one from records that differ in some fields.
    pub(super) has_differing_fields: bool,
    /// One has an id other than its row's.
    pub(super) has_other_guid: bool,
    /// The last file tool, and the place that it gave the record.
    pub(super) rank: Option<(ActionId, u64)>,
}

impl AncestrySummary {
    pub(super) fn from_parents(parents: &[Arc<Record>]) -> Self {
        let mut all = Self::default();
        for parent in parents {
            let above = &parent.input.ancestry;
            let task = parent.task.as_deref();
            all.is_outdated |=
                above.is_outdated || task.is_some_and(|task| task.outdated.is_some());
            all.is_left_out |= above.is_left_out
                || task.is_some_and(|task| matches!(task.outcome, Outcome::Unclaimed));
            all.has_differing_fields |=
                above.has_differing_fields || !parent.differing_fields.is_empty();
            all.has_other_guid |=
                above.has_other_guid || parent.identity.guid != parent.input.row.guid;
            let own_rank = parent.output().and_then(|output| Some((parent.node.id, output.rank?)));
            all.rank = all.rank.max(own_rank.or(above.rank));
        }
        all
    }
}

impl ActionInput {
    /// The record at every action above, in the plan's order.
    pub fn ancestors(&self) -> Vec<&Arc<Record>> {
        let mut ancestors: Vec<_> = self.nearest_ancestors().collect();
        ancestors.sort_by_key(|record| record.node.id);
        ancestors
    }

    /// As [`Self::ancestors`], but the parents first, then theirs, and so on.
    pub fn nearest_ancestors(&self) -> impl Iterator<Item = &Arc<Record>> {
        NearestAncestors {
            parents: self.parents.iter(),
            queue: VecDeque::new(),
            visited: Vec::new(),
        }
    }
}

struct NearestAncestors<'a> {
    parents: std::slice::Iter<'a, Arc<Record>>,
    /// The records whose parents are yet to come.
    queue: VecDeque<&'a Record>,
    /// By action. Branches meet again above a join.
    visited: Vec<bool>,
}

impl<'a> Iterator for NearestAncestors<'a> {
    type Item = &'a Arc<Record>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            let Some(record) = self.parents.next() else {
                self.parents = self.queue.pop_front()?.input.parents.iter();
                continue;
            };
            let action = record.node.id;
            if self.visited.len() <= action {
                self.visited.resize(action + 1, false);
            }
            if !std::mem::replace(&mut self.visited[action], true) {
                self.queue.push_back(record);
                return Some(record);
            }
        }
    }
}
