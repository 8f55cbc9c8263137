//! Cuts a plan into passes, each of which takes the whole input through some of the actions. The
//! execution modes differ only in how the plan is cut.
//!
//! An action's *branches* are its direct dependencies, leaving out any that another of them already
//! depends on.

use std::collections::{BTreeMap, BTreeSet};

use agac_store::record::WorkflowGraph;
use agac_workflow::plan::{Action, ActionId, Granularity, Plan};

use super::settings::{EngineSettings, ExecutionMode};
use super::slots::WindowKind;

pub(super) struct Pass {
    /// The actions that do work, in the plan's order.
    pub(super) actions: Vec<ActionId>,
    /// The branches of `actions` that are in earlier passes, whose results are read back from the
    /// store.
    pub(super) earlier_dependencies: Vec<ActionId>,
    /// For each of `actions`, how many of its branches are in this pass.
    pub(super) dependency_counts: Vec<usize>,
    /// For each of `actions`, the indexes in `actions` of those that have it as a branch.
    pub(super) dependents: Vec<Vec<usize>>,
    /// Whether the pass has one action, which needs all the records of a file at once.
    pub(super) is_by_file: bool,
    pub(super) is_last: bool,
}

/// Returns the passes in the order in which they run. In `auto` mode a new pass starts only after a
/// barrier: an action that takes whole files, or whose tasks wait for a batch or a review.
pub(super) fn split_into_passes(
    plan: &Plan,
    graph: &WorkflowGraph,
    settings: &EngineSettings,
) -> Vec<Pass> {
    // From a file tool down, the order of records is known only for a whole file.
    let is_by_file = |action: &Action| match action.granularity {
        Granularity::File => true,
        Granularity::Record | Granularity::Run => {
            graph.nodes[action.id].is_ordered_by_file_tool && settings.is_ordered(action)
        }
    };
    let is_barrier = |action: &Action| is_by_file(action) || action.parks_tasks();
    let is_by_level = plan.is_stateful() || settings.only_level.is_some();
    let mut stages = Vec::with_capacity(plan.actions.len());
    let mut by_stage: BTreeMap<usize, Vec<ActionId>> = BTreeMap::new();
    for action in &plan.actions {
        let stage_after =
            |&need: &ActionId| stages[need] + usize::from(is_barrier(&plan.actions[need]));
        let stage = match settings.mode {
            ExecutionMode::Auto if is_by_level => action.level,
            ExecutionMode::Auto => action.needs.iter().map(stage_after).max().unwrap_or(0),
            ExecutionMode::Parallel => action.level,
            ExecutionMode::Sequential => action.id,
        };
        stages.push(stage);
        by_stage.entry(stage).or_default().push(action.id);
    }
    let mut passes = Vec::new();
    for actions in by_stage.into_values() {
        let (whole_file, streamed): (Vec<_>, _) =
            actions.into_iter().partition(|&id| is_by_file(&plan.actions[id]));
        if !streamed.is_empty() {
            passes.push(Pass::new(graph, streamed));
        }
        for id in whole_file {
            passes.push(Pass { is_by_file: true, ..Pass::new(graph, vec![id]) });
        }
    }
    if let Some(last) = passes.last_mut() {
        last.is_last = true;
    }
    passes
}

impl Pass {
    /// Returns the pass without the actions below `barriers`, or `None` if that leaves nothing to
    /// do.
    pub(super) fn without_blocked_actions(
        self,
        graph: &WorkflowGraph,
        barriers: &BTreeSet<ActionId>,
    ) -> Option<Self> {
        if barriers.is_empty() {
            return Some(self);
        }
        let is_blocked = graph.with_descendants(barriers.iter().copied());
        let actions: Vec<_> = self.actions.into_iter().filter(|&id| !is_blocked[id]).collect();
        if actions.is_empty() {
            return None;
        }
        Some(Self {
            is_by_file: self.is_by_file,
            is_last: self.is_last,
            ..Self::new(graph, actions)
        })
    }

    pub(super) fn window_kind(&self) -> WindowKind {
        if self.dependency_counts.iter().any(|&branches| branches > 0) {
            WindowKind::Chained
        } else {
            WindowKind::Unchained
        }
    }

    fn new(graph: &WorkflowGraph, actions: Vec<ActionId>) -> Self {
        let mut earlier = BTreeSet::new();
        let mut dependency_counts = vec![0; actions.len()];
        let mut dependents = vec![Vec::new(); actions.len()];
        for (index, &action) in actions.iter().enumerate() {
            for branch in &graph.nodes[action].branches {
                if let Ok(above) = actions.binary_search(branch) {
                    dependency_counts[index] += 1;
                    dependents[above].push(index);
                } else {
                    earlier.insert(*branch);
                }
            }
        }
        Self {
            actions,
            earlier_dependencies: earlier.into_iter().collect(),
            dependency_counts,
            dependents,
            is_by_file: false,
            is_last: false,
        }
    }
}
