//! A family is one input row with all that descends from it. It is the unit that the engine admits
//! and that the store reads, since records of different rows never need each other to join.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::join::{self, Arrival};
use super::{Data, Graph, Input, Node, Outcome, Outdated, Record, RecordPath, Step, Task};
use crate::digest::Digest;
use crate::plan::ActionId;

pub(crate) type RowId = i64;

/// Owns the calls that all rows share.
pub(crate) const NO_ROW: RowId = 0;

#[derive(Debug)]
pub(crate) struct Row {
    pub(crate) id: RowId,
    /// Its place in the whole input.
    pub(crate) position: u64,
    pub(crate) guid: Uuid,
    /// The first row with the same content.
    pub(crate) repeat_of: Option<Uuid>,
    pub(crate) file: Arc<str>,
    pub(crate) file_index: u64,
    pub(crate) data: Data,
    /// A bit for each of the plan's feeds that it came by.
    pub(crate) feeds: u64,
    /// The namespaces that it brings from another workflow.
    pub(crate) carried: Option<Data>,
    pub(crate) gaps: Gaps,
    /// Covers `data`, `carried` and the failures among `gaps`.
    pub(crate) digest: Digest,
}

impl Row {
    /// Whether another workflow has yet to finish or redo what this row brings from there.
    pub(crate) fn waits_upstream(&self) -> bool {
        self.gaps.values().any(|gap| *gap == Gap::Waiting)
    }
}

/// The actions of another workflow that have no current result for a row, by name.
pub(crate) type Gaps = BTreeMap<String, Gap>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Gap {
    Failed {
        workflow: String,
        /// The action that failed, which may lie above the one that is read.
        action: String,
        reason: String,
    },
    /// The record is unfinished or outdated there.
    Waiting,
}

/// One action's stored tasks in one family, by the path of the incoming record.
pub(crate) type Tasks = HashMap<RecordPath, Arc<Task>>;

/// What an action holds for one path. An action's entries cover the whole family, with no gaps,
/// which is what lets a join tell a filtered record from one that has not come yet.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    Record(Arc<Record>),
    Gone(RecordPath, Gone),
    Waiting(RecordPath),
}

/// Where branches disagree, the earliest of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Gone {
    /// It took another way.
    Elsewhere,
    Filtered,
    OverLimit,
    /// Its row is not of the kind that this branch reads.
    OtherFeed,
}

impl Entry {
    pub(super) fn path(&self) -> &RecordPath {
        match self {
            Self::Record(record) => &record.identity.path,
            Self::Gone(path, _) | Self::Waiting(path) => path,
        }
    }
}

/// It holds only the actions that have been read or settled.
#[derive(Debug)]
pub(crate) struct Family {
    pub(crate) row: Arc<Row>,
    /// The tasks as the store had them, some of which may be out of date.
    stored: BTreeMap<ActionId, Tasks>,
    stored_bytes: usize,
    settled: BTreeMap<ActionId, Settled>,
}

#[derive(Debug)]
struct Settled {
    steps: Vec<Step>,
    entries: Vec<Entry>,
}

impl Family {
    pub(crate) fn new(row: Row) -> Self {
        Self {
            row: Arc::new(row),
            stored: BTreeMap::new(),
            stored_bytes: 0,
            settled: BTreeMap::new(),
        }
    }

    /// The size of its row and its stored tasks.
    pub(crate) fn bytes(&self) -> usize {
        let carried = self.row.carried.as_ref().map_or(0, |data| data.text().len());
        self.row.data.text().len() + carried + self.stored_bytes
    }

    pub(crate) fn add_stored(&mut self, action: ActionId, path: RecordPath, task: Task) {
        self.stored_bytes += task.bytes();
        let replaced = self.stored.entry(action).or_default().insert(path, task.into());
        self.stored_bytes -= replaced.map_or(0, |task| task.bytes());
    }

    pub(crate) fn stored(
        &self,
        action: ActionId,
    ) -> impl Iterator<Item = (&RecordPath, &Arc<Task>)> {
        self.stored.get(&action).into_iter().flatten()
    }

    pub(crate) fn take_stored(&mut self, action: ActionId) -> Tasks {
        let tasks = self.stored.remove(&action).unwrap_or_default();
        self.stored_bytes -= tasks.values().map(|task| task.bytes()).sum::<usize>();
        tasks
    }

    /// Drops all that it holds of an action that no settled action lies below.
    pub(crate) fn forget(&mut self, action: ActionId) {
        self.take_stored(action);
        self.settled.remove(&action);
    }

    pub(crate) fn settled_count(&self) -> usize {
        self.settled.len()
    }

    /// Those of `actions`, and of the actions above them, that are not settled, in the plan's order.
    pub(crate) fn unsettled(&self, graph: &Graph, actions: &[ActionId]) -> BTreeSet<ActionId> {
        let mut unsettled = BTreeSet::new();
        let mut open = actions.to_vec();
        while let Some(action) = open.pop() {
            if !self.settled.contains_key(&action) && unsettled.insert(action) {
                open.extend(&graph.nodes[action].branches);
            }
        }
        unsettled
    }

    /// The records that reach `node`, once all its branches are settled.
    pub(crate) fn arrivals(&self, node: &Node) -> Vec<Arrival> {
        let branches: Vec<_> = node.branches.iter().map(|&id| self.entries(id)).collect();
        join::arrivals(&self.row, node, &branches)
    }

    /// Settles `node` from the stored tasks that still apply, doing no work.
    pub(crate) fn replay(&mut self, node: &Arc<Node>) {
        let stored = self.stored.get(&node.id);
        let steps = self.arrivals(node).into_iter().map(|arrival| {
            let task = arrival.ready().and_then(|input| Self::current(stored?, input)).cloned();
            Step { arrival, task }
        });
        self.settle(node, steps.collect());
    }

    /// Marks those current tasks of a settled `node` as outdated for which `find` gives a reason.
    pub(crate) fn outdate(
        &mut self,
        node: &Arc<Node>,
        find: impl Fn(&Input, &Task) -> Option<Outdated>,
    ) {
        let mut changed = Vec::new();
        for step in self.steps(node) {
            let Some((input, task)) = step.arrival.ready().zip(step.task.as_ref()) else {
                continue;
            };
            if task.outdated.is_none()
                && let Some(reason) = find(input, task)
            {
                let task = Task { outdated: Some(reason), ..Task::clone(task) };
                changed.push((input.identity.path.clone(), task));
            }
        }
        if changed.is_empty() {
            return;
        }
        for (path, task) in changed {
            self.add_stored(node.id, path, task);
        }
        self.replay(node);
    }

    /// The stored task that was run on this very record. A dismissal outlasts edits above, except
    /// after a split, where the same path may come to hold another item.
    pub(crate) fn current<'a>(stored: &'a Tasks, input: &Input) -> Option<&'a Arc<Task>> {
        stored.get(&input.identity.path).filter(|task| {
            task.basis == input.digest
                || matches!(task.outcome, Outcome::Dismissed { .. })
                    && input.identity.guid == input.row.guid
        })
    }

    pub(crate) fn settle(&mut self, node: &Arc<Node>, steps: Vec<Step>) {
        let mut entries = Vec::with_capacity(steps.len());
        steps.iter().for_each(|step| step.leave(node, &mut entries));
        self.settled.insert(node.id, Settled { steps, entries });
    }

    pub(crate) fn steps(&self, node: &Node) -> &[Step] {
        self.settled.get(&node.id).map_or(&[], |settled| &settled.steps)
    }

    fn entries(&self, action: ActionId) -> &[Entry] {
        self.settled.get(&action).map_or(&[], |settled| &settled.entries)
    }

    pub(crate) fn records(&self, node: &Node) -> impl Iterator<Item = &Arc<Record>> + use<'_> {
        self.entries(node.id).iter().filter_map(|entry| match entry {
            Entry::Record(record) => Some(record),
            Entry::Gone(..) | Entry::Waiting(_) => None,
        })
    }
}
