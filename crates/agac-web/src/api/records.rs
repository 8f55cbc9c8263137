//! The table of records, one record's lineage, and what the latest run changed.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{ROWS_PER_PAGE, RequestedRun};
use crate::WebServer;
use crate::index::RecordIndexEntry;
use crate::reply::{RouteError, RouteRequest, RouteResult, json_response};
use agac_base::text::truncate_chars;
use agac_engine::api::results::ChangeCounts;
use agac_engine::output::Lineage;
use agac_lang::checks::VERDICT_KEY;
use agac_store::record::{Outcome, RecordStep, RowTree};

/// The most characters of one value in the table. The record's own view has it whole.
const MAX_CELL_CHARS: usize = 240;
const MAX_CELLS: usize = 12;
const MAX_SEARCH_WORDS: usize = 10;

#[derive(Deserialize)]
struct RecordsQuery {
    action: String,
    /// A disposition, or `failures`.
    outcome: Option<String>,
    cause: Option<u8>,
    #[serde(default)]
    #[serde(rename = "q")]
    search: String,
    #[serde(default)]
    offset: usize,
}

fn cells_json(value: &Value) -> Value {
    let text = |value: &Value| {
        truncate_chars(
            &value.as_str().map_or_else(|| value.to_string(), str::to_owned),
            MAX_CELL_CHARS,
        )
        .into_owned()
    };
    let fields = value.as_object().into_iter().flatten().take(MAX_CELLS);
    let cell = |(name, value): (&String, &Value)| match value["overall_pass"].as_bool() {
        Some(passed) if name == VERDICT_KEY => {
            json!([name, if passed { "passed" } else { "failed" }])
        }
        _ => json!([name, text(value)]),
    };
    fields.map(cell).collect()
}

fn row_json(family: &RowTree, step: &RecordStep, guid: Uuid) -> Value {
    let outputs = match step.task.as_ref().map(|task| &task.outcome) {
        Some(Outcome::Done(outputs)) => &outputs[..],
        _ => &[],
    };
    json!({
        "id": guid,
        "row": family.row.guid,
        "path": step.join_result.input().map_or(Lineage::ROW_PATH, |input| input.identity.path.as_str()),
        "outcome": step.disposition().map(|it| it.name()),
        "reason": step.reason().map(|it| truncate_chars(&it, MAX_CELL_CHARS).into_owned()),
        "source": cells_json(family.row.data.value()),
        "output": outputs.first().map_or(json!([]), |it| cells_json(it.data.value())),
        "outputs": outputs.len(),
    })
}

pub(crate) fn list(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (opened, filter) = (
        RequestedRun::from_request(server, asked)?.open(server, false)?,
        asked.query::<RecordsQuery>()?,
    );
    let (node, index) = (opened.find_node(&filter.action)?, &opened.index);
    if filter.search.split_whitespace().count() > MAX_SEARCH_WORDS {
        return Err(RouteError::bad_request(format_args!(
            "search for at most {MAX_SEARCH_WORDS} words"
        )));
    }
    let has_words = index.matcher(&filter.search);
    let fits = |entry: &&RecordIndexEntry| {
        let name = entry.disposition.name();
        let is_outcome =
            |it: &String| it == name || it == "failures" && matches!(name, "failed" | "exhausted");
        filter.outcome.as_ref().is_none_or(is_outcome)
            && filter.cause.is_none_or(|cause| entry.cause_index == Some(cause))
            && has_words(entry)
    };
    let found: Vec<_> = index.entries[node.id].iter().filter(fits).collect();
    let (mut families, mut rows) = (opened.store.row_trees(&index.graph)?, Vec::new());
    let mut family = None::<RowTree>;
    for entry in found.iter().skip(filter.offset).take(ROWS_PER_PAGE) {
        if family.as_ref().is_none_or(|it| it.row.position != entry.row_position) {
            family = families.read_at(&index.graph, entry.row_position)?;
        }
        rows.extend(
            family
                .as_ref()
                .and_then(|it| Some(row_json(it, entry.find_step(it, node)?, entry.guid))),
        );
    }
    json_response(json!({
        "total": found.len(),
        "size": ROWS_PER_PAGE,
        "rows": rows,
        "stale": opened.is_stale,
        "searched_all": index.is_searchable || filter.search.is_empty(),
    }))
}

pub(crate) fn lineage(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Query {
        row: Uuid,
        path: Option<String>,
    }
    let (opened, query) =
        (RequestedRun::from_request(server, asked)?.open(server, false)?, asked.query::<Query>()?);
    let (store, graph) = (&opened.store, &opened.index.graph);
    let position = store
        .row_position(query.row)?
        .ok_or_else(|| RouteError::not_found("the input has no such row now"))?;
    let (family, path) =
        (store.row_tree_at(graph, position)?, query.path.as_deref().unwrap_or(Lineage::ROW_PATH));
    json_response(json!(Lineage::load(store, graph, &family, path)?))
}

pub(crate) fn changes(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Query {
        action: Option<String>,
        #[serde(default)]
        offset: usize,
    }
    let (opened, query) =
        (RequestedRun::from_request(server, asked)?.open(server, false)?, asked.query::<Query>()?);
    let (store, graph) = (&opened.store, &opened.index.graph);
    let mut counts = ChangeCounts::new(store, graph, None)?;
    let mut total = 0usize;
    let mut shown = Vec::new();
    for change in counts.changes()? {
        let change = change?;
        if query.action.as_ref().is_some_and(|name| *name != graph.nodes[change.action_id].name) {
            continue;
        }
        if total >= query.offset && shown.len() < ROWS_PER_PAGE {
            shown.push(change);
        }
        total += 1;
    }
    let counts =
        counts.by_action.iter().map(|(node, counts)| json!({"name": node.name, "counts": counts}));
    json_response(
        json!({"actions": counts.collect::<Value>(), "total": total, "size": ROWS_PER_PAGE, "rows": shown}),
    )
}
