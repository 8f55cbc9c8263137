//! Walks the records "above" an action's input: its ancestors, which earlier actions produced. A
//! record points only to its parents, and holds no list of all its ancestors, so that time and
//! memory grow linearly with a workflow's length.

use std::collections::VecDeque;
use std::sync::Arc;

use agac_workflow::plan::ActionId;

use super::{ActionInput, Outcome, Record};

/// Precomputed facts about all the records above an input, so that common queries need no walk. A
/// "file tool" is an action that is given all the records of an input file at once.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct AncestrySummary {
    /// Whether the task of any of them is outdated.
    pub(super) is_outdated: bool,
    /// Whether a file tool returned no row for any of them.
    pub(super) is_left_out: bool,
    /// Whether a file tool made any of them from records that differ in some fields.
    pub(super) has_differing_fields: bool,
    /// Whether any of them has an id other than its row's.
    pub(super) has_other_guid: bool,
    /// The last file tool above, and the record's position in that tool's output.
    pub(super) rank: Option<(ActionId, u64)>,
}

impl AncestrySummary {
    pub(super) fn from_parents(parents: &[Arc<Record>]) -> Self {
        let mut summary = Self::default();
        for parent in parents {
            let above = &parent.input.ancestry;
            let task = parent.task.as_deref();
            summary.is_outdated |=
                above.is_outdated || task.is_some_and(|task| task.outdated.is_some());
            summary.is_left_out |= above.is_left_out
                || task.is_some_and(|task| matches!(task.outcome, Outcome::Unclaimed));
            summary.has_differing_fields |=
                above.has_differing_fields || !parent.differing_fields.is_empty();
            summary.has_other_guid |=
                above.has_other_guid || parent.identity.guid != parent.input.row.guid;
            let own_rank = parent.output().and_then(|output| Some((parent.node.id, output.rank?)));
            summary.rank = summary.rank.max(own_rank.or(above.rank));
        }
        summary
    }
}

impl ActionInput {
    /// Returns the record at every action above, in the plan's order.
    pub fn ancestors(&self) -> Vec<&Arc<Record>> {
        let mut ancestors: Vec<_> = self.nearest_ancestors().collect();
        ancestors.sort_by_key(|record| record.node.id);
        ancestors
    }

    /// Returns the same records as [`Self::ancestors`], but the parents first, then theirs, and so
    /// on.
    pub fn nearest_ancestors(&self) -> impl Iterator<Item = &Arc<Record>> {
        NearestAncestors {
            parents: self.parents.iter(),
            queue: VecDeque::new(),
            visited: Vec::new(),
        }
    }
}

/// A breadth-first walk over the records above an input.
struct NearestAncestors<'a> {
    parents: std::slice::Iter<'a, Arc<Record>>,
    /// The records whose parents are yet to come.
    queue: VecDeque<&'a Record>,
    /// Whether each action's record has been returned. The branches of a join share ancestors,
    /// which must be returned only once.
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
