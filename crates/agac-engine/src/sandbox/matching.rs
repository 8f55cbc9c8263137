//! Finds the stored records that an item of `records`, in a sandbox scenario or an expectations
//! file, matches. A row tree is one input row with the step that each action took on it.

use agac_base::diagnostic::{Code, Finding, Span};
use agac_store::record::{RecordStep, RowTree, WorkflowGraph};
use agac_store::sqlite::Store;
use agac_workflow::plan::{Plan, RecordMatcher};
use anyhow::Result;

/// Returns a warning for each item of the scenario's `records` that no record has matched.
pub fn unmatched_case_warnings(
    plan: &Plan,
    store: &Store,
    graph: &WorkflowGraph,
) -> Result<Vec<Finding>> {
    let mut unmatched: Vec<_> =
        plan.sandbox.iter().flat_map(|sandbox| &sandbox.record_matchers).collect();
    let mut trees = store.resolved_row_trees(graph)?;
    while !unmatched.is_empty()
        && let Some(tree) = trees.next().transpose()?
    {
        unmatched.retain(|(matcher, _)| !has_matching_record(&tree, graph, matcher));
    }
    Ok(unmatched.into_iter().map(|(_, span)| no_match_finding(span).into_warning()).collect())
}

/// Returns the error for an item of `records` that matches no record.
pub(super) fn no_match_finding(span: &Span) -> Finding {
    let hint = "compare it with the records that `agac records --sandbox` prints";
    Code::Unmet.error_at(span, "no record matches this").with_hint_text(hint)
}

/// Whether the record that came to this step matches.
pub(super) fn is_match(step: &RecordStep, matcher: &RecordMatcher) -> bool {
    step.join_result.input().is_some_and(|input| matcher.matches(|name| input.namespace(name)))
}

pub(super) fn has_matching_record(
    tree: &RowTree,
    graph: &WorkflowGraph,
    matcher: &RecordMatcher,
) -> bool {
    graph.nodes.iter().flat_map(|node| tree.steps(node)).any(|step| is_match(step, matcher))
}
