//! A row tree is one input row with all the records that descend from it. It is the unit that the
//! engine admits and that the store reads, since records of different rows never need each other to
//! join. An action is "resolved" in a tree once the tree holds its steps: what reached the action,
//! and the task that dealt with each record.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use agac_workflow::plan::ActionId;

use super::freshness::{self, Facts};
use super::join::{self, JoinResult};
use super::path_entry::PathEntry;
use super::{
    ActionInput, ActionNode, InputRow, OutdatedReason, Record, RecordPath, RecordStep, Task,
    WorkflowGraph,
};

/// One action's stored tasks in one row tree, by the path of the incoming record.
pub type TasksByPath = HashMap<RecordPath, Arc<Task>>;

/// One input row, with the tasks and records of the actions that have been read or resolved.
#[derive(Debug)]
pub struct RowTree {
    pub row: Arc<InputRow>,
    /// The tasks as the store had them, some of which may be out of date.
    stored_tasks: BTreeMap<ActionId, TasksByPath>,
    stored_bytes: usize,
    resolved: BTreeMap<ActionId, ResolvedSteps>,
    /// The takes that have enough records before this row.
    pub(crate) satisfied_takes: Vec<ActionId>,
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
            satisfied_takes: Vec::new(),
        }
    }

    /// Returns a tree of the same row, with no task and no action resolved.
    pub fn without_tasks(&self) -> Self {
        Self {
            row: self.row.clone(),
            stored_tasks: BTreeMap::new(),
            stored_bytes: 0,
            resolved: BTreeMap::new(),
            satisfied_takes: Vec::new(),
        }
    }

    /// Returns the size of the row and its stored tasks.
    pub fn bytes(&self) -> usize {
        let upstream_bytes = self.row.upstream_data.as_ref().map_or(0, |data| data.text().len());
        self.row.data.text().len() + upstream_bytes + self.stored_bytes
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

    pub(crate) fn stored_task(&self, action: ActionId, path: &RecordPath) -> Option<&Arc<Task>> {
        self.stored_tasks.get(&action)?.get(path)
    }

    pub fn take_stored_tasks(&mut self, action: ActionId) -> TasksByPath {
        let tasks = self.stored_tasks.remove(&action).unwrap_or_default();
        self.stored_bytes -= tasks.values().map(|task| task.bytes()).sum::<usize>();
        tasks
    }

    /// Drops the action's tasks and steps from the tree. No resolved action may depend on that
    /// action.
    pub fn remove_action(&mut self, action: ActionId) {
        self.take_stored_tasks(action);
        self.resolved.remove(&action);
    }

    pub(crate) fn resolved_count(&self) -> usize {
        self.resolved.len()
    }

    /// Returns those of `actions`, and of the actions above them, that are not resolved, in the
    /// plan's order.
    pub(crate) fn unresolved_actions(
        &self,
        graph: &WorkflowGraph,
        actions: &[ActionId],
    ) -> BTreeSet<ActionId> {
        let mut unresolved = BTreeSet::new();
        let mut to_visit = actions.to_vec();
        while let Some(action) = to_visit.pop() {
            let node = &graph.nodes[action];
            if node.row_set == self.row.row_set()
                && !self.resolved.contains_key(&action)
                && unresolved.insert(action)
            {
                to_visit.extend(&node.branches);
            }
        }
        unresolved
    }

    /// Returns the records that reach `node`. All its branches must be resolved.
    pub fn join_results(&self, node: &ActionNode) -> Vec<JoinResult> {
        if node.row_set != self.row.row_set() {
            return Vec::new();
        }
        if node.has_group_by {
            return vec![join::group_result(&self.row)];
        }
        let joined = self.join_branches(node);
        if node.stopped_by.is_some_and(|take| self.satisfied_takes.contains(&take)) {
            return joined.into_iter().map(JoinResult::into_not_needed).collect();
        }
        joined
    }

    /// Returns the records of this row that come out of `node`'s branches. For an action with
    /// `group_by`, those are the candidates for its groups.
    pub fn join_branches(&self, node: &ActionNode) -> Vec<JoinResult> {
        let branches: Vec<_> = node.branches.iter().map(|&id| self.entries(id)).collect();
        join::join_results(&self.row, node, &branches)
    }

    /// Resolves `node` from the stored tasks that still apply, doing no work.
    pub(crate) fn resolve_from_stored(&mut self, node: &Arc<ActionNode>) {
        let stored = self.stored_tasks.get(&node.id);
        let steps = self.join_results(node).into_iter().map(|join_result| {
            let task = join_result
                .ready_input()
                .and_then(|input| Self::current_task(stored?, input))
                .cloned();
            RecordStep { join_result, task }
        });
        self.set_steps(node, steps.collect());
    }

    /// Marks each task of a resolved `node` as outdated if `find_reason` gives a reason for it. A
    /// task that is outdated already keeps its reason.
    pub fn mark_outdated(
        &mut self,
        node: &Arc<ActionNode>,
        find_reason: impl Fn(&ActionInput, &Task) -> Option<OutdatedReason>,
    ) {
        let mut changed = Vec::new();
        for step in self.steps(node) {
            let Some(input) = step.join_result.ready_input() else { continue };
            let Some(task) = &step.task else { continue };
            if task.outdated.is_none()
                && let Some(reason) = find_reason(input, task)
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

    /// Returns the stored task that was done on exactly this record. The task may still be
    /// outdated.
    pub fn current_task<'a>(stored: &'a TasksByPath, input: &ActionInput) -> Option<&'a Arc<Task>> {
        let has_fixed_content = input.is_whole_row() && !input.row.has_mutable_content;
        stored.get(&input.identity.path).filter(|task| {
            freshness::check(Facts::Record { task, digest: input.digest, has_fixed_content })
                .is_current()
        })
    }

    /// Resolves `node` with these steps, and derives the records that it hands on.
    pub fn set_steps(&mut self, node: &Arc<ActionNode>, steps: Vec<RecordStep>) {
        let mut entries = Vec::with_capacity(steps.len());
        for step in &steps {
            step.append_entries(node, &mut entries);
        }
        self.resolved.insert(node.id, ResolvedSteps { steps, entries });
    }

    pub fn steps(&self, node: &ActionNode) -> &[RecordStep] {
        self.resolved.get(&node.id).map_or(&[], |resolved| &resolved.steps)
    }

    fn entries(&self, action: ActionId) -> &[PathEntry] {
        self.resolved.get(&action).map_or(&[], |resolved| &resolved.entries)
    }

    /// Returns the records that leave a resolved `node`, in order.
    pub fn records(&self, node: &ActionNode) -> impl Iterator<Item = &Arc<Record>> + use<'_> {
        self.entries(node.id).iter().filter_map(|entry| match entry {
            PathEntry::Record(record) => Some(record),
            PathEntry::Excluded(..) | PathEntry::Waiting(_) => None,
        })
    }
}
