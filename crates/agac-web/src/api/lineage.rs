//! The routes that trace one record: what each action did with it and, for a group, its members.

use std::collections::HashSet;
use std::sync::Arc;

use agac_engine::api::results::StoredResults;
use agac_engine::output::Lineage;
use agac_store::record::{ActionNode, RowTree};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::record_cells::RecordCells;
use super::requested_run::{IndexedRun, ROWS_PER_PAGE, clamp_offset};
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, json_response, with_exact_numbers};
use crate::server::WebServer;

#[derive(Deserialize)]
struct LineageQuery {
    row: Uuid,
    /// The splits that lead from the input row to the record. Without a path, the whole row is
    /// shown.
    path: Option<String>,
    /// The position of the first member to list.
    #[serde(default)]
    offset: usize,
}

fn find_row(run: &IndexedRun, row: Uuid) -> Result<u64, RouteError> {
    let position = run.store.row_position(&run.index.graph, row)?;
    position.ok_or_else(|| RouteError::not_found("that record is no longer in the run"))
}

/// Shows what each action did with one record, from its input row on.
pub(crate) fn read(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let query: LineageQuery = request.query()?;
    let position = find_row(&run, query.row)?;
    let results = StoredResults { store: run.store, graph: run.index.graph.clone() };
    let path = query.path.as_deref().unwrap_or(Lineage::ROW_PATH);
    let mut lineage = json!(results.lineage_at(position, path)?);
    // The page gets the members from `list_members`, a page at a time.
    if let Some(Value::Object(group)) = lineage.get_mut("group") {
        group.shift_remove("members");
        group["key"] = with_exact_numbers(group["key"].take());
    }
    lineage["source"] = with_exact_numbers(lineage["source"].take());
    make_outputs_exact(&mut lineage);
    json_response(lineage)
}

/// Keeps the numbers exact in the outputs of the steps and splits below `parent`.
fn make_outputs_exact(parent: &mut Value) {
    for key in ["steps", "splits"] {
        for child in parent.get_mut(key).and_then(Value::as_array_mut).into_iter().flatten() {
            child["output"] = with_exact_numbers(child["output"].take());
            make_outputs_exact(child);
        }
    }
}

/// Lists one page of a group's members, in the order of the input.
pub(crate) fn list_members(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = IndexedRun::from_request(server, request)?;
    let query: LineageQuery = request.query()?;
    let graph = &run.index.graph;
    let group = run.store.row_tree_at(graph, find_row(&run, query.row)?)?;
    let Some(grouping) = group.row.row_set() else {
        return Err(RouteError::not_found("that record is no group"));
    };
    let guids: HashSet<_> = run.store.group_members(group.row.id)?.into_iter().collect();
    let candidates = run.index.actions[grouping].members.iter();
    let members: Vec<_> = candidates.filter(|(guid, _)| guids.contains(guid)).collect();

    let offset = clamp_offset(query.offset, members.len());
    let mut trees = run.store.row_trees(graph)?;
    let mut rows = Vec::new();
    for (guid, position) in members.iter().skip(offset).take(ROWS_PER_PAGE) {
        let Some(tree) = trees.read_at(graph, *position)? else { continue };
        rows.extend(member_json(&tree, &graph.nodes[grouping], *guid));
    }
    json_response(
        json!({"total": members.len(), "size": ROWS_PER_PAGE, "offset": offset, "rows": rows}),
    )
}

/// Describes a member by its input row, and by the outputs of the actions that led it to `node`.
fn member_json(tree: &RowTree, node: &ActionNode, guid: Uuid) -> Option<Value> {
    let joined = tree.join_branches(node);
    let mut inputs = joined.iter().filter_map(|joined| joined.ready_input());
    let input = inputs.find(|input| input.identity.guid == guid)?;
    let outputs =
        input.parents.iter().map(|parent| (&parent.node.name, RecordCells::new(parent.value())));
    Some(json!({
        "id": guid,
        "row": tree.row.guid,
        "path": input.identity.path.as_str(),
        "source": RecordCells::new(tree.row.data.value()),
        "outputs": outputs.collect::<Vec<_>>(),
    }))
}
