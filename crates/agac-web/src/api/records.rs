//! The routes that show a run's records: the table of one action's records, the lineage of one
//! record, and the outputs that the latest run changed.
//!
//! Records are read from row trees. A row tree is one input row with all the records made from it,
//! and a step in that tree is one record at one action.

use std::sync::Arc;

use agac_base::text::truncate_chars;
use agac_engine::api::results::{ChangeCounts, StoredResults};
use agac_engine::output::Lineage;
use agac_lang::checks::VERDICT_KEY;
use agac_store::record::{RecordStep, RowTree};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::requested_run::{IndexedRun, ROWS_PER_PAGE};
use crate::record_index::{RecordIndexEntry, step_outputs};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, json_response};
use crate::server::WebServer;

/// The table cuts a value at this many characters. The record's own view shows it whole.
const MAX_CELL_CHARS: usize = 240;
/// The table shows this many fields of an input or an output.
const MAX_CELLS: usize = 12;
const MAX_SEARCH_WORDS: usize = 10;

#[derive(Deserialize)]
struct RecordsQuery {
    action: String,
    /// The name of a disposition (what happened to a record), or `failures` for both `failed` and
    /// `exhausted`.
    outcome: Option<String>,
    /// The position of a cause of failure in the action's report.
    cause: Option<u8>,
    #[serde(default, rename = "q")]
    search: String,
    #[serde(default)]
    offset: usize,
}

impl RecordsQuery {
    fn matches_filters(&self, entry: &RecordIndexEntry) -> bool {
        let disposition = entry.disposition.name();
        let has_outcome = match self.outcome.as_deref() {
            None => true,
            Some("failures") => matches!(disposition, "failed" | "exhausted"),
            Some(outcome) => outcome == disposition,
        };
        has_outcome && self.cause.is_none_or(|cause| entry.cause_index == Some(cause))
    }
}

/// Lists one page of the records of an action that match the filters and the search.
pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let query: RecordsQuery = request.query()?;
    let node = run.find_node(&query.action)?;
    if query.search.split_whitespace().count() > MAX_SEARCH_WORDS {
        return Err(RouteError::bad_request(format!(
            "search for at most {MAX_SEARCH_WORDS} words"
        )));
    }
    let index = &run.index;
    let matches_search = index.matcher(&query.search);
    let matching: Vec<_> = index.entries[node.id]
        .iter()
        .filter(|entry| query.matches_filters(entry) && matches_search(entry))
        .collect();

    let mut trees = run.store.row_trees(&index.graph)?;
    let mut current_tree = None::<RowTree>;
    let mut rows = Vec::new();
    for entry in matching.iter().skip(query.offset).take(ROWS_PER_PAGE) {
        // The records of one input row are adjacent, so its tree is read once.
        if current_tree.as_ref().is_none_or(|tree| tree.row.position != entry.row_position) {
            current_tree = trees.read_at(&index.graph, entry.row_position)?;
        }
        let Some(tree) = &current_tree else { continue };
        if let Some(step) = entry.find_step(tree, node) {
            rows.push(row_json(tree, step, entry.guid));
        }
    }
    json_response(json!({
        "total": matching.len(),
        "size": ROWS_PER_PAGE,
        "rows": rows,
        "stale": run.is_stale,
        "searched_all": index.is_fully_searchable || query.search.is_empty(),
    }))
}

fn row_json(tree: &RowTree, step: &RecordStep, guid: Uuid) -> Value {
    let input = step.join_result.input();
    json!({
        "id": guid,
        "row": tree.row.guid,
        "path": input.map_or(Lineage::ROW_PATH, |input| input.identity.path.as_str()),
        "outcome": step.disposition().map(|disposition| disposition.name()),
        "reason": step.reason().map(|reason| truncate_cell(&reason)),
        "source": cells(tree.row.data.value()),
        "output": step_outputs(step).next().map(cells).unwrap_or_default(),
        "outputs": step_outputs(step).len(),
    })
}

/// Returns the name and the text of the first fields of a record.
fn cells(record: &Value) -> Vec<(&str, String)> {
    let Some(fields) = record.as_object() else { return Vec::new() };
    fields
        .iter()
        .take(MAX_CELLS)
        .map(|(name, value)| (name.as_str(), cell_text(name, value)))
        .collect()
}

fn cell_text(name: &str, value: &Value) -> String {
    if name == VERDICT_KEY {
        match value["overall_pass"].as_bool() {
            Some(true) => return "passed".into(),
            Some(false) => return "failed".into(),
            None => {}
        }
    }
    match value {
        Value::String(text) => truncate_cell(text),
        _ => truncate_cell(&value.to_string()),
    }
}

fn truncate_cell(text: &str) -> String {
    truncate_chars(text, MAX_CELL_CHARS).into_owned()
}

#[derive(Deserialize)]
struct LineageQuery {
    row: Uuid,
    /// The splits that lead from the input row to the record. Without a path, the whole row is
    /// shown.
    path: Option<String>,
}

/// Shows what each action did with one record, from its input row on.
pub(crate) fn lineage(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let IndexedRun { store, index, .. } = IndexedRun::from_request(server, request)?;
    let query: LineageQuery = request.query()?;
    let position = store
        .row_position(&index.graph, query.row)?
        .ok_or_else(|| RouteError::not_found("the input has no such row now"))?;
    let results = StoredResults { store, graph: index.graph.clone() };
    let path = query.path.as_deref().unwrap_or(Lineage::ROW_PATH);
    json_response(json!(results.lineage_at(position, path)?))
}

#[derive(Deserialize)]
struct ChangesQuery {
    action: Option<String>,
    #[serde(default)]
    offset: usize,
}

/// Counts the outputs that the latest run changed at each action, and lists one page of them.
pub(crate) fn changes(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let IndexedRun { store, index, .. } = IndexedRun::from_request(server, request)?;
    let query: ChangesQuery = request.query()?;
    let mut change_counts = ChangeCounts::new(&store, &index.graph, None)?;
    let mut total = 0;
    let mut rows = Vec::new();
    for change in change_counts.changes()? {
        let change = change?;
        let action = &index.graph.nodes[change.action_id].name;
        if query.action.as_ref().is_some_and(|wanted| wanted != action) {
            continue;
        }
        if total >= query.offset && rows.len() < ROWS_PER_PAGE {
            rows.push(change);
        }
        total += 1;
    }
    let actions: Value = change_counts
        .by_action
        .iter()
        .map(|(node, counts)| json!({"name": node.name, "counts": counts}))
        .collect();
    json_response(json!({"actions": actions, "total": total, "size": ROWS_PER_PAGE, "rows": rows}))
}
