//! An in-memory index of a run's records, which the page can filter and search quickly. An entry
//! holds only what filters need, and the records that are shown are then read from the store.
//!
//! The store gives its records as row trees. A row tree is one input row with all that was made
//! from it, and a step in it is one record at one action.

use std::ops::Range;

use agac_engine::api::results::StoredResults;
use agac_engine::output::RunReport;
use agac_store::record::{ActionNode, Disposition, Outcome, RecordStep, RowTree, WorkflowGraph};
use agac_store::sqlite::{OutdatedAssumptions, ReviewSubject};
use anyhow::Result;
use serde_json::Value;
use uuid::Uuid;

use crate::search_text::{SearchTerm, SearchText};

pub(crate) struct RecordIndex {
    pub(crate) graph: WorkflowGraph,
    /// What edits have outdated. A store needs these to show its records as the index does.
    pub(crate) outdated: OutdatedAssumptions,
    /// Why results may be outdated although they are not marked so.
    pub(crate) doubt: Option<String>,
    pub(crate) report: RunReport,
    /// The records of each action, indexed by the action's id.
    pub(crate) actions: Vec<ActionIndex>,
    pub(crate) search_text: SearchText,
}

#[derive(Default)]
pub(crate) struct ActionIndex {
    pub(crate) entries: Vec<RecordIndexEntry>,
    /// How many current records have come to the action.
    pub(crate) records_in: u64,
    /// How many current records the action hands on to later ones.
    pub(crate) records_out: u64,
    /// For a `group_by`, the id and the row's position of each record that comes to be grouped.
    pub(crate) members: Vec<(Uuid, u64)>,
}

/// One record at one action.
pub(crate) struct RecordIndexEntry {
    /// The position in the input of the row that the record comes from.
    pub(crate) row_position: u64,
    pub(crate) guid: Uuid,
    pub(crate) disposition: Disposition,
    pub(crate) is_outdated: bool,
    /// For a failed record, the position of its cause among those in the action's report.
    pub(crate) cause_index: Option<u16>,
    /// For a record that waits for a review, the identity under which its decision is stored.
    pub(crate) review_subject: Option<Box<ReviewSubject>>,
    row_text: Range<u32>,
    output_text: Range<u32>,
}

impl RecordIndex {
    pub(crate) fn build(results: &StoredResults, doubt: Option<String>) -> Result<Self> {
        let StoredResults { store, graph } = results;
        let mut index = Self {
            graph: graph.clone(),
            outdated: store.outdated_assumptions(),
            doubt,
            report: RunReport::new(graph),
            actions: graph.nodes.iter().map(|_| ActionIndex::default()).collect(),
            search_text: SearchText::default(),
        };
        for tree in store.resolved_row_trees(graph)? {
            let tree = tree?;
            index.report.add_row_tree(&tree);
            let row_text = index.search_text.append([tree.row.data.value()], "");
            for node in &graph.nodes {
                for step in tree.steps(node) {
                    index.add_step(&tree, node, step, &row_text);
                }
                index.add_records_in_and_out(&tree, node);
            }
        }
        index.report.failed_inputs = store.failed_inputs()?;
        index.report.add_short_takes(store)?;
        Ok(index)
    }

    fn add_step(
        &mut self,
        tree: &RowTree,
        node: &ActionNode,
        step: &RecordStep,
        row_text: &Range<u32>,
    ) {
        let Some(disposition) = step.disposition() else { return };
        let reason = step.reason().unwrap_or_default();
        let output_text = self.search_text.append(step_outputs(step), &reason);
        let causes = &self.report.actions[node.id].causes;
        let failure = step.failure().filter(|_| !disposition.is_waiting());
        let cause_index = failure.and_then(|failure| causes.position_of(failure));
        self.actions[node.id].entries.push(RecordIndexEntry {
            row_position: tree.row.position,
            guid: record_guid(tree, step),
            disposition,
            is_outdated: step.outdated_reason().is_some(),
            cause_index: cause_index.and_then(|index| index.try_into().ok()),
            review_subject: ReviewSubject::from_waiting_step(step).map(Box::new),
            row_text: row_text.clone(),
            output_text,
        });
    }

    fn add_records_in_and_out(&mut self, tree: &RowTree, node: &ActionNode) {
        let action = &mut self.actions[node.id];
        let handed_on = tree.records(node).filter(|record| {
            let is_to_be_redone = record.task.as_ref().is_some_and(|task| task.redo.is_some());
            let is_current = record.outdated_reason().is_none() && !is_to_be_redone;
            is_current && record.state.continues_downstream()
        });
        action.records_out += handed_on.count() as u64;
        if !node.has_group_by {
            let inputs = tree.steps(node).iter().filter_map(|step| step.join_result.ready_input());
            action.records_in += inputs.filter(|input| !input.is_outdated()).count() as u64;
        } else if self.graph.incoming_row_set(node) == tree.row.row_set() {
            for joined in tree.join_branches(node) {
                let Some(input) = joined.ready_input() else { continue };
                action.members.push((input.identity.guid, tree.row.position));
                action.records_in += u64::from(!input.is_outdated());
            }
        }
    }

    /// Whether an entry has `term`: in its row, its output or its reason, or as the start of its id.
    pub(crate) fn has_term(&self, entry: &RecordIndexEntry, term: &SearchTerm) -> bool {
        self.search_text.contains(&entry.output_text, term)
            || self.search_text.contains(&entry.row_text, term)
            || term.is_prefix_of(entry.guid)
    }
}

impl ActionIndex {
    /// Returns the records that wait at this review action.
    pub(crate) fn awaiting_review(
        &self,
    ) -> impl Iterator<Item = (&RecordIndexEntry, &ReviewSubject)> {
        self.entries.iter().filter_map(|entry| Some((entry, entry.review_subject.as_deref()?)))
    }
}

impl RecordIndexEntry {
    /// Finds the entry's step, which may be gone if the run has moved on since the index was built.
    pub(crate) fn find_step<'a>(
        &self,
        tree: &'a RowTree,
        node: &ActionNode,
    ) -> Option<&'a RecordStep> {
        tree.steps(node)
            .iter()
            .find(|step| record_guid(tree, step) == self.guid && step.disposition().is_some())
    }
}

/// Returns the outputs of a step, which has none unless it succeeded.
pub(crate) fn step_outputs(step: &RecordStep) -> impl ExactSizeIterator<Item = &Value> {
    let outputs = match step.task.as_ref().map(|task| &task.outcome) {
        Some(Outcome::Done(outputs)) => &outputs[..],
        _ => &[],
    };
    outputs.iter().map(|output| output.data.value())
}

/// Returns the id of a step's record, or that of its row if no record reached the action.
fn record_guid(tree: &RowTree, step: &RecordStep) -> Uuid {
    step.join_result.input().map_or(tree.row.guid, |input| input.identity.guid)
}
