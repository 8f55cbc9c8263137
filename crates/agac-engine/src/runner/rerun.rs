//! Picks finished work to pay for again.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexSet;
use uuid::Uuid;

use super::{AbandonMode, WorkflowRunner};
use crate::event::Event;
use crate::scheduler::EngineSettings;
use agac_base::error::UserError;
use agac_lang::expr::Expr;
use agac_store::record::{
    ActionInput, ActionNode, InvocationId, Record, RowTree, RunState, WorkflowGraph,
};
use agac_store::sqlite::TaskKey;
use agac_workflow::plan::ActionId;

/// What a run gets new answers for.
pub enum RedoRequest {
    Nothing,
    Everything,
    /// All that the marked actions did.
    Actions(Vec<bool>),
    /// What the `redone` actions did for the records that match at one of `actions`.
    Records {
        actions: Vec<ActionId>,
        redone: Vec<bool>,
        narrowing: RedoFilter,
    },
}

#[derive(Default)]
pub struct RedoFilter {
    /// Every field in it starts with a namespace.
    pub condition: Option<Expr>,
    pub records: Option<HashSet<Uuid>>,
}

impl RedoFilter {
    /// The ids under which the matching records came to one of `actions`.
    pub fn matching_guids(
        &self,
        family: &RowTree,
        graph: &WorkflowGraph,
        actions: &[ActionId],
    ) -> Result<IndexSet<Uuid>> {
        let mut found = IndexSet::new();
        for node in actions.iter().map(|&id| &graph.nodes[id]) {
            let mut made = family.records(node).peekable();
            for step in family.steps(node) {
                let Some(input) = step.join_result.input() else { continue };
                let own = || made.next_if(|record| Arc::ptr_eq(&record.input, input));
                let own: Vec<_> = std::iter::from_fn(own).collect();
                if step.task.is_some() && self.is_match(input, &own)? {
                    found.insert(input.identity.guid);
                }
            }
        }
        Ok(found)
    }

    /// `own` is what the action made of `input`.
    fn is_match(&self, input: &ActionInput, own: &[&Arc<Record>]) -> Result<bool> {
        let named = self.records.as_ref().is_none_or(|guids| {
            let mut ids = input.guids().chain(own.iter().map(|record| record.identity.guid));
            ids.any(|guid| guids.contains(&guid))
        });
        let Some(condition) = self.condition.as_ref().filter(|_| named) else { return Ok(named) };
        let holds = |record: Option<&Record>| {
            let holds = condition.evaluate(&|name| match record {
                Some(record) if record.node.name == name => Some(record.value()),
                _ => input.namespace(name),
            });
            holds.map_err(|error| {
                anyhow::anyhow!(
                    UserError::invalid(format!(
                        "--where cannot be tested on record {}: {error}",
                        input.identity.guid
                    ))
                    .with_hint("fix the value, or rule it out with `!=` and `AND`")
                )
            })
        };
        for record in own {
            if holds(Some(record))? {
                return Ok(true);
            }
        }
        Ok(own.is_empty() && holds(None)?)
    }
}

impl WorkflowRunner<'_> {
    /// Marks the tasks that are to get new answers. Each keeps its result until it has one.
    pub(super) fn request_redo(&self, redo: &RedoRequest, settings: &EngineSettings) -> Result<()> {
        let Self { graph, store, .. } = self;
        let everything = vec![true; graph.nodes.len()];
        let redone = match redo {
            RedoRequest::Nothing => return Ok(()),
            RedoRequest::Everything => &everything,
            RedoRequest::Actions(redone) | RedoRequest::Records { redone, .. } => redone,
        };
        let nodes: Vec<_> = graph.nodes.iter().filter(|node| redone[node.id]).collect();
        let trial_rows = self.rows_within_limits(settings)?;
        store.clear_outstanding_chunks()?;

        if let RedoRequest::Records { actions, narrowing, .. } = redo {
            let mut tasks = self.matching_tasks(actions, narrowing, &nodes)?;
            tasks.retain(|key| trial_rows.as_ref().is_none_or(|rows| rows.contains(&key.row)));
            if tasks.is_empty() {
                (self.events)(Event::Warning("no stored record matches, so none is redone".into()));
            }
            return store.request_redo(&tasks);
        }
        let names: Vec<_> = nodes.iter().map(|node| node.name.as_str()).collect();
        // Open batches and run-level work serve the rows past a limit too.
        if trial_rows.is_none() {
            if matches!(redo, RedoRequest::Everything) {
                self.abandon_batches(AbandonMode::UnlessRefused)?;
            }
            self.request_redo_of_run_tasks(|name| names.contains(&name))?;
        }
        let rows: Option<Vec<_>> = trial_rows.map(Vec::from_iter);
        store.request_redo_of_actions(&names, rows.as_deref())
    }

    /// The tasks of `redone` for the records that match at one of `actions`.
    fn matching_tasks(
        &self,
        actions: &[ActionId],
        narrowing: &RedoFilter,
        redone: &[&Arc<ActionNode>],
    ) -> Result<Vec<TaskKey>> {
        let mut tasks = Vec::new();
        for family in self.store.resolved_row_trees(&self.graph)? {
            let family = family?;
            let guids = narrowing.matching_guids(&family, &self.graph, actions)?;
            for node in redone.iter().filter(|_| !guids.is_empty()) {
                let done = family.steps(node).iter().filter(|step| step.task.is_some());
                let inputs = done.filter_map(|step| step.join_result.ready_input());
                let inputs = inputs.filter(|input| input.guids().any(|id| guids.contains(&id)));
                tasks.extend(inputs.map(|input| TaskKey::new(node, input)));
            }
        }
        Ok(tasks)
    }

    /// Asks for new answers to what the chosen actions did once for the whole run.
    pub(super) fn request_redo_of_run_tasks(&self, is_chosen: impl Fn(&str) -> bool) -> Result<()> {
        let mut course: RunState = self.store.load_setting()?;
        let invocation = self.store.next_invocation_id()?;
        for (_, deed) in course.run_tasks.iter_mut().filter(|(name, _)| is_chosen(name)) {
            deed.redo.get_or_insert(invocation);
        }
        self.store.save_setting(&course)
    }

    /// Takes back the requests of `invocation` that it has not met.
    pub(super) fn withdraw_redo(&self, invocation: InvocationId) -> Result<()> {
        let mut course: RunState = self.store.load_setting()?;
        for deed in course.run_tasks.values_mut() {
            deed.redo = deed.redo.filter(|requested| *requested != invocation);
        }
        self.store.save_setting(&course)?;
        self.store.withdraw_redo(invocation)
    }
}
