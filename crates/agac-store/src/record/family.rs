//! A family is one input row with all that descends from it. It is the unit that the engine admits
//! and that the store reads, since records of different rows never need each other to join.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::join::{self, JoinResult};
use super::{
    ActionInput, ActionNode, LazyJson, Outcome, OutdatedReason, Record, RecordPath, RecordStep,
    Task, WorkflowGraph,
};
use agac_base::digest::Digest;
use agac_workflow::plan::ActionId;

pub type RowId = i64;

/// Owns the calls that all rows share.
pub const NO_ROW: RowId = 0;

#[derive(Debug)]
pub struct InputRow {
    pub id: RowId,
    /// Its place in the whole input.
    pub position: u64,
    pub guid: Uuid,
    /// The first row with the same content.
    pub(crate) repeat_of: Option<Uuid>,
    pub file: Arc<str>,
    pub file_index: u64,
    pub data: LazyJson,
    /// A bit for each of the plan's feeds that it came by.
    pub source_mask: u64,
    /// The namespaces that it brings from another workflow.
    pub(crate) upstream_data: Option<LazyJson>,
    pub upstream_gaps: UpstreamGaps,
    /// Covers `data`, `carried` and the failures among `gaps`.
    pub digest: Digest,
}

impl InputRow {
    /// Whether another workflow has yet to finish or redo what this row brings from there.
    pub fn is_waiting_on_upstream(&self) -> bool {
        self.upstream_gaps.values().any(|gap| *gap == UpstreamGap::Waiting)
    }
}

/// The actions of another workflow that have no current result for a row, by name.
pub type UpstreamGaps = BTreeMap<String, UpstreamGap>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum UpstreamGap {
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
pub type TasksByPath = HashMap<RecordPath, Arc<Task>>;

/// What an action holds for one path. An action's entries cover the whole family, with no gaps,
/// which is what lets a join tell a filtered record from one that has not come yet.
#[derive(Clone, Debug)]
pub(crate) enum PathEntry {
    Record(Arc<Record>),
    Excluded(RecordPath, ExclusionReason),
    Waiting(RecordPath),
}

/// Where branches disagree, the earliest of these holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExclusionReason {
    /// It took another way.
    OtherBranch,
    Filtered,
    OverLimit,
    /// Its row is not of the kind that this branch reads.
    OtherSource,
}

impl PathEntry {
    pub(super) fn path(&self) -> &RecordPath {
        match self {
            Self::Record(record) => &record.identity.path,
            Self::Excluded(path, _) | Self::Waiting(path) => path,
        }
    }
}

/// It holds only the actions that have been read or settled.
#[derive(Debug)]
pub struct RowTree {
    pub row: Arc<InputRow>,
    /// The tasks as the store had them, some of which may be out of date.
    stored_tasks: BTreeMap<ActionId, TasksByPath>,
    stored_bytes: usize,
    resolved: BTreeMap<ActionId, ResolvedSteps>,
}

#[derive(Debug)]
struct ResolvedSteps {
    steps: Vec<RecordStep>,
    entries: Vec<PathEntry>,
}

impl RowTree {
    pub fn new(row: InputRow) -> Self {
        Self {
            row: Arc::new(row),
            stored_tasks: BTreeMap::new(),
            stored_bytes: 0,
            resolved: BTreeMap::new(),
        }
    }

    /// The size of its row and its stored tasks.
    pub fn bytes(&self) -> usize {
        let carried = self.row.upstream_data.as_ref().map_or(0, |data| data.text().len());
        self.row.data.text().len() + carried + self.stored_bytes
    }

    pub(crate) fn add_stored_task(&mut self, action: ActionId, path: RecordPath, task: Task) {
        self.stored_bytes += task.bytes();
        let replaced = self.stored_tasks.entry(action).or_default().insert(path, task.into());
        self.stored_bytes -= replaced.map_or(0, |task| task.bytes());
    }

    pub fn stored_tasks(
        &self,
        action: ActionId,
    ) -> impl Iterator<Item = (&RecordPath, &Arc<Task>)> {
        self.stored_tasks.get(&action).into_iter().flatten()
    }

    pub fn take_stored_tasks(&mut self, action: ActionId) -> TasksByPath {
        let tasks = self.stored_tasks.remove(&action).unwrap_or_default();
        self.stored_bytes -= tasks.values().map(|task| task.bytes()).sum::<usize>();
        tasks
    }

    /// Drops all that it holds of an action that no settled action lies below.
    pub fn remove_action(&mut self, action: ActionId) {
        self.take_stored_tasks(action);
        self.resolved.remove(&action);
    }

    pub(crate) fn resolved_count(&self) -> usize {
        self.resolved.len()
    }

    /// Those of `actions`, and of the actions above them, that are not settled, in the plan's order.
    pub(crate) fn unresolved_actions(
        &self,
        graph: &WorkflowGraph,
        actions: &[ActionId],
    ) -> BTreeSet<ActionId> {
        let mut unsettled = BTreeSet::new();
        let mut open = actions.to_vec();
        while let Some(action) = open.pop() {
            if !self.resolved.contains_key(&action) && unsettled.insert(action) {
                open.extend(&graph.nodes[action].branches);
            }
        }
        unsettled
    }

    /// The records that reach `node`, once all its branches are settled.
    pub fn join_results(&self, node: &ActionNode) -> Vec<JoinResult> {
        let branches: Vec<_> = node.branches.iter().map(|&id| self.entries(id)).collect();
        join::join_results(&self.row, node, &branches)
    }

    /// Settles `node` from the stored tasks that still apply, doing no work.
    pub(crate) fn resolve_from_stored(&mut self, node: &Arc<ActionNode>) {
        let stored = self.stored_tasks.get(&node.id);
        let steps = self.join_results(node).into_iter().map(|arrival| {
            let task =
                arrival.ready_input().and_then(|input| Self::current_task(stored?, input)).cloned();
            RecordStep { join_result: arrival, task }
        });
        self.set_steps(node, steps.collect());
    }

    /// Marks those current tasks of a settled `node` as outdated for which `find` gives a reason.
    pub fn mark_outdated(
        &mut self,
        node: &Arc<ActionNode>,
        find: impl Fn(&ActionInput, &Task) -> Option<OutdatedReason>,
    ) {
        let mut changed = Vec::new();
        for step in self.steps(node) {
            let Some((input, task)) = step.join_result.ready_input().zip(step.task.as_ref()) else {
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
            self.add_stored_task(node.id, path, task);
        }
        self.resolve_from_stored(node);
    }

    /// The stored task that was run on this very record. A dismissal outlasts edits above, except
    /// after a split, where the same path may come to hold another item.
    pub fn current_task<'a>(stored: &'a TasksByPath, input: &ActionInput) -> Option<&'a Arc<Task>> {
        stored.get(&input.identity.path).filter(|task| {
            task.basis == input.digest
                || matches!(task.outcome, Outcome::Dismissed { .. })
                    && input.identity.guid == input.row.guid
        })
    }

    pub fn set_steps(&mut self, node: &Arc<ActionNode>, steps: Vec<RecordStep>) {
        let mut entries = Vec::with_capacity(steps.len());
        steps.iter().for_each(|step| step.append_entries(node, &mut entries));
        self.resolved.insert(node.id, ResolvedSteps { steps, entries });
    }

    pub fn steps(&self, node: &ActionNode) -> &[RecordStep] {
        self.resolved.get(&node.id).map_or(&[], |settled| &settled.steps)
    }

    fn entries(&self, action: ActionId) -> &[PathEntry] {
        self.resolved.get(&action).map_or(&[], |settled| &settled.entries)
    }

    pub fn records(&self, node: &ActionNode) -> impl Iterator<Item = &Arc<Record>> + use<'_> {
        self.entries(node.id).iter().filter_map(|entry| match entry {
            PathEntry::Record(record) => Some(record),
            PathEntry::Excluded(..) | PathEntry::Waiting(_) => None,
        })
    }
}
