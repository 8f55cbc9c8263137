//! The route that lists one action's records, filtered and searched.
//!
//! Records are read from row trees. A row tree is one input row with all the records made from it,
//! and a step in that tree is one record at one action.

use std::sync::Arc;

use agac_store::record::{ActionNode, Disposition, RecordStep, RowTree};
use agac_store::sqlite::Store;
use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::record_cells::{RecordCells, truncate_cell};
use super::requested_run::{IndexedRun, ROWS_PER_PAGE, clamp_offset};
use super::reviews::decision_json;
use crate::record_index::{RecordIndexEntry, step_outputs};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, json_response};
use crate::search_text::SearchTerm;
use crate::server::WebServer;

const MAX_SEARCH_TERMS: usize = 10;

#[derive(Deserialize)]
struct RecordsQuery {
    action: String,
    /// One of the names that [`outcome_name`] gives, or `failures` for `failed` and `exhausted`.
    outcome: Option<String>,
    /// The id of a cause of failure.
    cause: Option<String>,
    #[serde(default, rename = "q")]
    search: String,
    #[serde(default)]
    offset: usize,
}

impl RecordsQuery {
    fn matches_outcome(&self, entry: &RecordIndexEntry) -> bool {
        let outcome = outcome_name(entry.disposition, entry.is_outdated);
        match self.outcome.as_deref() {
            None => true,
            Some("failures") => matches!(outcome, "failed" | "exhausted"),
            Some(wanted) => wanted == outcome,
        }
    }
}

/// Names what happened to a record. An outdated record is pending, but has a name of its own.
fn outcome_name(disposition: Disposition, is_outdated: bool) -> &'static str {
    if is_outdated { "outdated" } else { disposition.name() }
}

/// Lists one page of the records of an action that match the filters and the search. A cause that
/// no record has any more is no filter, and the response says so.
pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let query: RecordsQuery = request.query()?;
    let node = run.find_node(&query.action)?;
    let terms = SearchTerm::parse_all(&query.search);
    if terms.len() > MAX_SEARCH_TERMS {
        let message = format!("search for at most {MAX_SEARCH_TERMS} words, or put them in quotes");
        return Err(RouteError::bad_request(message));
    }
    let index = &run.index;
    let mut causes = index.report.actions[node.id].causes.iter();
    let cause_index = causes.position(|cause| query.cause == Some(cause.id.to_string()));
    let matching: Vec<_> = (index.actions[node.id].entries.iter())
        .filter(|entry| query.matches_outcome(entry))
        .filter(|entry| cause_index.is_none() || entry.cause_index.map(Into::into) == cause_index)
        .filter(|entry| terms.iter().all(|term| index.has_term(entry, term)))
        .collect();

    let offset = clamp_offset(query.offset, matching.len());
    let mut trees = run.store.row_trees(&index.graph)?;
    let mut current_tree = None::<RowTree>;
    let mut rows = Vec::new();
    for entry in matching.iter().skip(offset).take(ROWS_PER_PAGE) {
        // The records of one input row are adjacent, so its tree is read once.
        if current_tree.as_ref().is_none_or(|tree| tree.row.position != entry.row_position) {
            current_tree = trees.read_at(&index.graph, entry.row_position)?;
        }
        let Some(tree) = &current_tree else { continue };
        if let Some(step) = entry.find_step(tree, node) {
            rows.push(row_json(&run.store, tree, node, step, entry.guid)?);
        }
    }
    json_response(json!({
        "total": matching.len(),
        "size": ROWS_PER_PAGE,
        "offset": offset,
        "rows": rows,
        "stale": run.is_stale,
        "is_cause_gone": query.cause.is_some() && cause_index.is_none(),
        "searched_all": !index.search_text.is_full || terms.is_empty(),
    }))
}

fn row_json(
    store: &Store,
    tree: &RowTree,
    node: &ActionNode,
    step: &RecordStep,
    guid: Uuid,
) -> Result<Value> {
    let is_outdated = step.outdated_reason().is_some();
    let decision = store.decision_on_step(&node.name, step)?;
    let is_group = tree.row.row_set().is_some();
    Ok(json!({
        "id": guid,
        "row": tree.row.guid,
        "path": step.join_result.path().as_str(),
        "outcome": step.disposition().map(|disposition| outcome_name(disposition, is_outdated)),
        "reason": step.reason().map(|reason| truncate_cell(&reason)),
        "decision": decision.as_ref().map(decision_json),
        "members": if is_group { tree.row.data.value()["count"].as_u64() } else { None },
        "source": RecordCells::new(tree.row.data.value()),
        "output": step_outputs(step).next().map(RecordCells::new).unwrap_or_default(),
        "outputs": step_outputs(step).len(),
    }))
}
