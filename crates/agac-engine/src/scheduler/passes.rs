//! Cuts a plan into passes, each of which takes the whole input through some of the actions. The
//! execution modes differ only in how the plan is cut.
//!
//! An action's *branches* are its direct dependencies, leaving out any that another of them already
//! depends on.

use std::collections::{BTreeMap, BTreeSet};

use agac_store::record::WorkflowGraph;
use agac_workflow::plan::{Action, ActionId, ActionWork, Granularity, Plan};

use super::settings::{EngineSettings, ExecutionMode};
use super::slots::WindowKind;

#[derive(Clone)]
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
    pub(super) kind: PassKind,
    /// Whether no later pass can use the row trees that this one has read.
    pub(super) is_last: bool,
}

/// How a pass goes through its rows. All kinds but the first have one action.
#[derive(Clone)]
pub(super) enum PassKind {
    /// Each row goes through the actions on its own.
    Streaming,
    /// The action needs all the records of a file at once.
    ByFile,
    /// The action has a `group_by`.
    Grouping,
    Dedupe,
    /// The action is a `take`, which runs these passes itself, for as many rows as it needs.
    Take(Vec<Pass>),
}

/// Returns the passes in the order in which they run.
pub(super) fn split_into_passes(
    plan: &Plan,
    graph: &WorkflowGraph,
    settings: &EngineSettings,
) -> Vec<Pass> {
    let is_by_level = plan.is_stateful() || settings.only_level.is_some();
    let splitter = PassSplitter { plan, graph, settings, is_by_level };
    let mut passes = splitter.passes(&splitter.stages(), None);
    if let Some(last) = passes.last_mut() {
        last.is_last = true;
    }
    passes
}

struct PassSplitter<'a> {
    plan: &'a Plan,
    graph: &'a WorkflowGraph,
    settings: &'a EngineSettings,
    /// Whether each level of the graph must end before the next begins.
    is_by_level: bool,
}

impl PassSplitter<'_> {
    /// Returns each action's stage. In `auto` mode a new stage starts only after a barrier: an
    /// action that takes many records at once, or whose tasks wait for a batch or a review.
    fn stages(&self) -> Vec<usize> {
        let actions = &self.plan.actions;
        let is_barrier = |action: &Action| self.has_own_pass(action) || action.parks_tasks();
        let mut stages: Vec<usize> = Vec::with_capacity(actions.len());
        for action in actions {
            let stage_after =
                |&need: &ActionId| stages[need] + usize::from(is_barrier(&actions[need]));
            stages.push(match self.settings.mode {
                ExecutionMode::Auto if self.is_by_level => action.level,
                ExecutionMode::Auto => action.needs.iter().map(stage_after).max().unwrap_or(0),
                ExecutionMode::Parallel => action.level,
                ExecutionMode::Sequential => action.id,
            });
        }
        stages
    }

    fn has_own_pass(&self, action: &Action) -> bool {
        // From a file tool down, the order of records is known only for a whole file.
        let needs_file_order =
            self.graph.nodes[action.id].is_ordered_by_file_tool && self.settings.is_ordered(action);
        action.is_set_operator() || action.granularity == Granularity::File || needs_file_order
    }

    /// Returns the passes of the actions that `take` runs, or else of those that no take runs.
    fn passes(&self, stages: &[usize], take: Option<ActionId>) -> Vec<Pass> {
        let run_by =
            |action: &Action| action.stopped_by.filter(|&id| id != action.id && !self.is_by_level);
        let mut by_stage: BTreeMap<usize, Vec<&Action>> = BTreeMap::new();
        for action in self.plan.actions.iter().filter(|action| run_by(action) == take) {
            by_stage.entry(stages[action.id]).or_default().push(action);
        }
        let mut passes = Vec::new();
        for actions in by_stage.into_values() {
            let (alone, streamed): (Vec<&Action>, Vec<_>) =
                actions.into_iter().partition(|action| self.has_own_pass(action));
            let mut by_row_set: BTreeMap<_, Vec<_>> = BTreeMap::new();
            for action in streamed {
                by_row_set.entry(action.row_set).or_default().push(action.id);
            }
            passes.extend(by_row_set.into_values().map(|ids| Pass::new(self.graph, ids)));
            for action in alone {
                let kind = self.own_pass_kind(stages, action);
                passes.push(Pass { kind, ..Pass::new(self.graph, vec![action.id]) });
            }
        }
        for pass in &mut passes {
            pass.is_last = take.is_some();
        }
        passes
    }

    fn own_pass_kind(&self, stages: &[usize], action: &Action) -> PassKind {
        match action.work {
            _ if action.grouping.is_some() => PassKind::Grouping,
            ActionWork::Dedupe(_) => PassKind::Dedupe,
            ActionWork::Take(_) => PassKind::Take(self.passes(stages, Some(action.id))),
            _ => PassKind::ByFile,
        }
    }
}

impl Pass {
    /// Returns the pass without the actions below `barriers`, or `None` if that leaves nothing to
    /// do.
    pub(super) fn without_blocked_actions(
        &self,
        graph: &WorkflowGraph,
        barriers: &BTreeSet<ActionId>,
    ) -> Option<Self> {
        if barriers.is_empty() {
            return Some(self.clone());
        }
        let is_blocked = graph.with_descendants(barriers.iter().copied());
        let actions: Vec<_> = self.actions.iter().copied().filter(|&id| !is_blocked[id]).collect();
        if actions.is_empty() {
            return None;
        }
        Some(Self { kind: self.kind.clone(), is_last: self.is_last, ..Self::new(graph, actions) })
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
            kind: PassKind::Streaming,
            is_last: false,
        }
    }
}
