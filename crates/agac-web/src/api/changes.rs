//! The route that lists the outputs that the latest run changed, as `agac diff` does.

use std::sync::Arc;

use agac_engine::api::results::ChangeCounts;
use agac_store::record::WorkflowGraph;
use serde::Deserialize;
use serde_json::{Value, json};

use super::requested_run::{ROWS_PER_PAGE, RequestedRun};
use crate::request::RouteRequest;
use crate::response::{RouteResult, json_response, with_exact_numbers};
use crate::server::WebServer;

#[derive(Deserialize)]
struct ChangesQuery {
    action: Option<String>,
    #[serde(default)]
    offset: usize,
}

/// Counts the changes at each action, and lists one page of them. Past the end, that is the last.
pub(crate) fn list(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let store = RequestedRun::from_request(server, request)?.open_store()?;
    let graph: WorkflowGraph = store.load_setting()?;
    let query: ChangesQuery = request.query()?;
    let mut change_counts = ChangeCounts::new(&store, &graph, None)?;
    let mut total = 0;
    let mut offset = 0;
    let mut rows = Vec::new();
    for change in change_counts.changes()? {
        let change = change?;
        if query.action.as_ref().is_some_and(|name| *name != graph.nodes[change.action_id].name) {
            continue;
        }
        if total % ROWS_PER_PAGE == 0 && total <= query.offset {
            offset = total;
            rows.clear();
        }
        if rows.len() < ROWS_PER_PAGE {
            rows.push(change);
        }
        total += 1;
    }
    let counts = change_counts.by_action.iter();
    let actions: Value =
        counts.map(|(node, counts)| json!({"name": node.name, "counts": counts})).collect();
    json_response(json!({
        "actions": actions,
        "total": total,
        "size": ROWS_PER_PAGE,
        "offset": offset,
        "rows": with_exact_numbers(json!(rows)),
    }))
}
