//! Cuts a plan into passes. The execution modes differ in nothing else.

use std::collections::{BTreeMap, BTreeSet};

use super::{EngineSettings, ExecutionMode};
use agac_store::record::WorkflowGraph;
use agac_workflow::plan::{Action, ActionId, Plan};

pub(super) struct Pass {
    /// The actions that do work, in the plan's order.
    pub(super) actions: Vec<ActionId>,
    /// Their branches in earlier passes, whose results are read back from the store.
    pub(super) earlier_dependencies: Vec<ActionId>,
    /// By place in `actions`: how many of its branches are in this pass.
    pub(super) dependency_counts: Vec<usize>,
    /// By place in `actions`: the places of those that have it as a branch.
    pub(super) dependents: Vec<Vec<usize>>,
    /// Its one action needs all the records of a file at once.
    pub(super) is_by_file: bool,
    pub(super) is_last: bool,
}

pub(super) fn split_into_passes(
    plan: &Plan,
    graph: &WorkflowGraph,
    settings: &EngineSettings,
) -> Vec<Pass> {
    // From a file tool down, the order of records is known only for a whole file.
    let by_file = |action: &Action| {
        action.file_tool().is_some()
            || graph.nodes[action.id].is_ordered_by_file_tool && settings.is_ordered(action)
    };
    let is_barrier = |action: &Action| by_file(action) || action.parks_tasks();
    let by_level = plan.is_stateful() || settings.only_level.is_some();
    let mut stages = Vec::with_capacity(plan.actions.len());
    let mut by_stage: BTreeMap<usize, Vec<ActionId>> = BTreeMap::new();
    for action in &plan.actions {
        let after = |&need: &ActionId| stages[need] + usize::from(is_barrier(&plan.actions[need]));
        let stage = match settings.mode {
            ExecutionMode::Auto if by_level => action.level,
            ExecutionMode::Auto => action.needs.iter().map(after).max().unwrap_or(0),
            ExecutionMode::Parallel => action.level,
            ExecutionMode::Sequential => action.id,
        };
        stages.push(stage);
        by_stage.entry(stage).or_default().push(action.id);
    }
    let mut passes = Vec::new();
    for actions in by_stage.into_values() {
        let (alone, streamed): (Vec<_>, _) =
            actions.into_iter().partition(|&id| by_file(&plan.actions[id]));
        passes.extend((!streamed.is_empty()).then(|| Pass::new(graph, streamed, false)));
        passes.extend(alone.into_iter().map(|id| Pass::new(graph, vec![id], true)));
    }
    if let Some(last) = passes.last_mut() {
        last.is_last = true;
    }
    passes
}

impl Pass {
    /// Without the actions below `barriers`. `None` if that leaves nothing to do.
    pub(super) fn without_blocked_actions(
        self,
        graph: &WorkflowGraph,
        barriers: &BTreeSet<ActionId>,
    ) -> Option<Self> {
        if barriers.is_empty() {
            return Some(self);
        }
        let held = graph.with_descendants(barriers.iter().copied());
        let actions: Vec<_> = self.actions.into_iter().filter(|&id| !held[id]).collect();
        (!actions.is_empty())
            .then(|| Self { is_last: self.is_last, ..Self::new(graph, actions, self.is_by_file) })
    }

    /// Whether one of its actions follows another.
    pub(super) fn is_chained(&self) -> bool {
        self.dependency_counts.iter().any(|&branches| branches > 0)
    }

    fn new(graph: &WorkflowGraph, actions: Vec<ActionId>, by_file: bool) -> Self {
        let mut earlier = BTreeSet::new();
        let mut waits_for = vec![0; actions.len()];
        let mut dependents = vec![Vec::new(); actions.len()];
        for (place, &action) in actions.iter().enumerate() {
            for branch in &graph.nodes[action].branches {
                if let Ok(above) = actions.binary_search(branch) {
                    waits_for[place] += 1;
                    dependents[above].push(place);
                } else {
                    earlier.insert(*branch);
                }
            }
        }
        let earlier = earlier.into_iter().collect();
        Self {
            actions,
            earlier_dependencies: earlier,
            dependency_counts: waits_for,
            dependents,
            is_by_file: by_file,
            is_last: false,
        }
    }
}
