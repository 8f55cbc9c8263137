//! The run-wide data of this invocation: the workflow's `state`, the part of it that each action
//! sees, and the branches that have been chosen.
//!
//! A *stepped* run is one that the user advances one level at a time, with `agac next`.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use agac_store::record::{ActionInput, RecordPath, RowId, RunState, WorkflowGraph};
use agac_store::sqlite::Store;
use agac_workflow::plan::{Action, ActionId, Plan, StateValues};
use anyhow::Result;
use serde_json::Value;

use crate::actions::{RunNamespaces, flow};

pub(super) struct RunContext {
    pub(super) run_state: RunState,
    /// The run-wide namespaces, such as `state`, that each action sees, indexed by action.
    pub(super) namespaces: Vec<Rc<RunNamespaces>>,
    /// The actions whose run task (the work that they do once in a run) is settled for this
    /// invocation. Each maps to the first record that reached the action, whose task lists the run
    /// task's calls.
    pub(super) resolved_actions: HashMap<ActionId, Option<(RowId, RecordPath)>>,
    /// In a stepped run, the actions that a record's failure has ended.
    pub(super) halted_actions: BTreeSet<ActionId>,
    /// Whether the run cannot go on, because the state that later levels start from is not known.
    pub(super) is_blocked: bool,
    workflow_namespace: Value,
}

impl RunContext {
    /// Loads the stored state. Only a stepped run continues from it. Any other run starts from the
    /// initial state, and applies the patches of its run tasks again.
    pub(super) fn new(plan: &Plan, store: &Store) -> Result<Self> {
        let mut run_state: RunState = store.load_setting()?;
        if !plan.is_stepped {
            run_state.state.clone_from(&run_state.initial_state);
            run_state
                .run_tasks
                .retain(|name, _| plan.actions.iter().any(|action| action.name == *name));
        }
        let workflow_namespace = RunNamespaces::workflow_namespace(plan, store);
        let namespaces = plan
            .actions
            .iter()
            .map(|action| RunNamespaces::new(&workflow_namespace, action, &run_state.state).into())
            .collect();
        Ok(Self {
            run_state,
            namespaces,
            resolved_actions: HashMap::new(),
            halted_actions: BTreeSet::new(),
            is_blocked: false,
            workflow_namespace,
        })
    }

    /// Shows the actions of `level` (those at one depth of the graph) the state as it was when the
    /// level began. In a stepped run, that may have been in an earlier command.
    pub(super) fn enter_level(&mut self, plan: &Plan, level: &[Action]) {
        let number = level[0].level;
        let state = match self.run_state.level_start.take() {
            Some((started, state)) if started == number => state,
            _ => self.run_state.state.clone(),
        };
        for action in level {
            self.set_visible_state(action, &state);
        }
        if plan.is_stepped {
            self.run_state.level_start = Some((number, state));
        }
    }

    pub(super) fn set_visible_state(&mut self, action: &Action, state: &StateValues) {
        self.namespaces[action.id] =
            RunNamespaces::new(&self.workflow_namespace, action, state).into();
    }

    /// Whether a choice of the run, or the record's own route, keeps the record from `action`.
    pub(super) fn excludes_record(
        &self,
        plan: &Plan,
        action: &Action,
        input: &ActionInput,
    ) -> bool {
        self.run_state.excludes_record(plan, action, input)
            || flow::takes_other_branch(action, input, &self.namespaces[action.id])
    }
}

/// Whether a stepped run's level has nothing to do, because no record reaches any of its actions.
pub(crate) fn is_level_idle(
    plan: &Plan,
    graph: &WorkflowGraph,
    store: &Store,
    level: usize,
) -> Result<bool> {
    for node in graph.groupings().filter(|node| plan.actions[node.id].level == level) {
        if !store.has_groups(&node.name)? {
            return Ok(false);
        }
    }
    let run_context = RunContext::new(plan, store)?;
    for tree in store.resolved_row_trees(graph)? {
        let tree = tree?;
        for action in plan.actions.iter().filter(|action| action.level == level) {
            let steps = tree.steps(&graph.nodes[action.id]).iter();
            let mut ready = steps.filter_map(|step| step.join_result.ready_input());
            if ready.any(|input| !run_context.excludes_record(plan, action, input)) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}
