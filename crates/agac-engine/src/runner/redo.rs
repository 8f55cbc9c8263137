//! Marks finished tasks to be done again with new model calls, when a command asks for that. A task
//! is the work of one action on one record, and a row tree holds one input row with all its tasks.

use std::collections::HashSet;
use std::sync::Arc;

use agac_base::error::UserError;
use agac_lang::expr::Expr;
use agac_store::record::{
    ActionInput, ActionNode, InvocationId, Record, RowTree, RunState, WorkflowGraph,
};
use agac_store::sqlite::TaskKey;
use agac_workflow::plan::ActionId;
use anyhow::Result;
use indexmap::IndexSet;
use uuid::Uuid;

use super::{AbandonMode, WorkflowRunner};
use crate::event::Event;
use crate::scheduler::EngineSettings;

/// Which finished work a run redoes with new model calls.
pub enum RedoRequest {
    Nothing,
    Everything,
    /// All that the marked actions did. The flags are indexed by action id.
    Actions(Vec<bool>),
    /// What the `redone` actions did for the records that match at one of `actions`.
    Records {
        actions: Vec<ActionId>,
        redone: Vec<bool>,
        filter: RedoFilter,
    },
}

/// Picks the records to redo. A record must match each of the fields that is set.
#[derive(Default)]
pub struct RedoFilter {
    /// The `--where` condition, in which every field starts with a namespace.
    pub condition: Option<Expr>,
    /// The ids of the records, or of those that they were split from.
    pub records: Option<HashSet<Uuid>>,
}

impl RedoFilter {
    /// Returns the ids that the matching records of `tree` had when they reached one of `actions`.
    pub(crate) fn matching_guids(
        &self,
        tree: &RowTree,
        graph: &WorkflowGraph,
        actions: &[ActionId],
    ) -> Result<IndexSet<Uuid>> {
        let mut found = IndexSet::new();
        for node in actions.iter().map(|&id| &graph.nodes[id]) {
            let mut records = tree.records(node).peekable();
            for step in tree.steps(node) {
                let Some(input) = step.join_result.input() else { continue };
                let is_of_input = |record: &&Arc<Record>| Arc::ptr_eq(&record.input, input);
                let outputs: Vec<_> = std::iter::from_fn(|| records.next_if(is_of_input)).collect();
                if step.task.is_some() && self.is_match(input, &outputs)? {
                    found.insert(input.identity.guid);
                }
            }
        }
        Ok(found)
    }

    /// Whether the filter matches `input`, from which an action produced `outputs`.
    fn is_match(&self, input: &ActionInput, outputs: &[&Arc<Record>]) -> Result<bool> {
        let is_named = self.records.as_ref().is_none_or(|guids| {
            let mut ids = input.guids().chain(outputs.iter().map(|record| record.identity.guid));
            ids.any(|guid| guids.contains(&guid))
        });
        if !is_named {
            return Ok(false);
        }
        let Some(condition) = &self.condition else { return Ok(true) };
        let holds = |record: Option<&Record>| {
            let result = condition.evaluate(&|name| match record {
                Some(record) if record.node.name == name => Some(record.value()),
                _ => input.namespace(name),
            });
            result.map_err(|error| {
                let message =
                    format!("--where cannot be tested on record {}: {error}", input.identity.guid);
                let hint = "fix the value, or rule it out with `!=` and `AND`";
                anyhow::anyhow!(UserError::invalid(message).with_hint(hint))
            })
        };
        for record in outputs {
            if holds(Some(record))? {
                return Ok(true);
            }
        }
        Ok(outputs.is_empty() && holds(None)?)
    }
}

impl WorkflowRunner<'_> {
    /// Marks the tasks that are to get new answers. Each task keeps its old result until it has a
    /// new one.
    pub(super) fn request_redo(&self, redo: &RedoRequest, settings: &EngineSettings) -> Result<()> {
        let Self { graph, store, .. } = self;
        let everything = vec![true; graph.nodes.len()];
        let redone = match redo {
            RedoRequest::Nothing => return Ok(()),
            RedoRequest::Everything => &everything,
            RedoRequest::Actions(redone) | RedoRequest::Records { redone, .. } => redone,
        };
        let nodes: Vec<_> = graph.nodes.iter().filter(|node| redone[node.id]).collect();
        let mut limited_rows = self.rows_within_limits(settings)?;
        if let Some(rows) = &mut limited_rows {
            rows.extend(store.first_group_rows(settings.limits.records.unwrap_or(u64::MAX))?);
        }
        store.clear_outstanding_chunks()?;

        if let RedoRequest::Records { actions, filter, .. } = redo {
            let mut tasks = self.matching_tasks(actions, filter, &nodes)?;
            tasks.retain(|key| limited_rows.as_ref().is_none_or(|rows| rows.contains(&key.row)));
            if tasks.is_empty() {
                (self.events)(Event::Warning("no stored record matches, so none is redone".into()));
            }
            return store.request_redo(&tasks);
        }
        let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
        // A limited run leaves open batches and once-per-run actions alone, because the rows beyond
        // the limit need them too.
        if limited_rows.is_none() {
            if matches!(redo, RedoRequest::Everything) {
                self.abandon_batches(AbandonMode::UnlessRefused)?;
            }
            self.request_redo_of_run_tasks(|name| names.contains(&name))?;
        }
        let rows: Option<Vec<_>> = limited_rows.map(Vec::from_iter);
        store.request_redo_of_actions(&names, rows.as_deref())
    }

    /// Returns the tasks of `redone` for the records that match at one of `actions`.
    fn matching_tasks(
        &self,
        actions: &[ActionId],
        filter: &RedoFilter,
        redone: &[&Arc<ActionNode>],
    ) -> Result<Vec<TaskKey>> {
        let mut tasks = Vec::new();
        for tree in self.store.resolved_row_trees(&self.graph)? {
            let tree = tree?;
            let guids = filter.matching_guids(&tree, &self.graph, actions)?;
            if guids.is_empty() {
                continue;
            }
            for node in redone {
                let done = tree.steps(node).iter().filter(|step| step.task.is_some());
                let inputs = done.filter_map(|step| step.join_result.ready_input());
                let inputs = inputs.filter(|input| input.guids().any(|id| guids.contains(&id)));
                tasks.extend(inputs.map(|input| TaskKey::new(node, input)));
            }
        }
        Ok(tasks)
    }

    /// Requests a redo of the chosen run-level actions, which work once for the whole run.
    pub(super) fn request_redo_of_run_tasks(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let mut run_state: RunState = self.store.load_setting()?;
        let invocation = self.store.next_invocation_id()?;
        for (_, task) in run_state.run_tasks.iter_mut().filter(|(name, _)| is_chosen(name)) {
            task.redo.get_or_insert(invocation);
        }
        self.store.save_setting(&run_state)
    }

    /// Withdraws the redo requests that `invocation` made and did not complete.
    pub(super) fn withdraw_redo(&self, invocation: InvocationId) -> Result<()> {
        let mut run_state: RunState = self.store.load_setting()?;
        for task in run_state.run_tasks.values_mut() {
            task.redo = task.redo.filter(|requested| *requested != invocation);
        }
        self.store.save_setting(&run_state)?;
        self.store.withdraw_redo(invocation)
    }
}
