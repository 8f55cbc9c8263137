//! The route that gives the page's Run view all that it shows of one run. An invocation is one
//! command that worked on the run.

use std::sync::Arc;

use agac_engine::output::{ActionReport, failed_inputs};
use agac_engine::runner::state_overrides;
use agac_engine::stepping::SteppedRunProgress;
use agac_store::record::RunState;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::requested_run::{IndexedRun, RequestedRun};
use super::run_list::run_status;
use crate::call_timeline::CallTimeline;
use crate::jobs::BackgroundJob;
use crate::mutex::locked;
use crate::record_index::RecordIndex;
use crate::request::RouteRequest;
use crate::response::{RouteResult, json_response, with_exact_numbers};
use crate::run_cache::IndexFreshness;
use crate::run_history::{self, HistoryEntry};
use crate::server::WebServer;

const MAX_HISTORY_ENTRIES: usize = 100;
/// The most causes of failure that are listed for one action.
const MAX_LISTED_CAUSES: usize = 50;

#[derive(Deserialize)]
struct RunOverviewQuery {
    /// The invocation to chart. The default is the latest command.
    invocation: Option<i64>,
}

/// The fields from `stale` on are empty until the run has a store.
#[derive(Default, Serialize)]
struct RunOverview {
    run: String,
    status: Option<String>,
    busy: bool,
    /// Whether a job of the page has yet to take the run, and so cannot be cancelled.
    starting: bool,
    stopping: bool,
    /// A sentence on each model that leaves the run's calls unanswered.
    stalls: Vec<String>,
    /// Why the latest command failed or was refused.
    error: Option<String>,
    job: Option<BackgroundJob>,
    stepping: Option<Value>,
    history: Vec<Value>,
    stale: bool,
    /// Why results may be outdated although they are not marked so.
    doubt: Option<String>,
    failed_inputs: String,
    actions: Vec<Value>,
    chart: Option<Value>,
    state: Value,
    /// The keys of the state that the latest command set, each as `KEY=VALUE`.
    state_overrides: Vec<String>,
}

pub(crate) fn overview(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let query: RunOverviewQuery = request.query()?;
    let job = server.jobs.latest_for_run(&run.name);
    let activity = run.location.activity();
    let is_locked = activity.is_some();
    let is_busy = is_locked || job.as_ref().is_some_and(BackgroundJob::is_running);
    let progress = run.stepped_progress()?;
    let opened = match run.open(server, IndexFreshness::MayBeStale) {
        Err(error) if error.status == StatusCode::NOT_FOUND => None,
        opened => Some(opened?),
    };
    let history = run_history::load(&run.location, opened.as_ref().map(|run| &run.store), is_busy)?;
    let latest = history.last();
    let job_error = job.as_ref().and_then(|job| job.unreported_error(latest));
    let error = job_error.or(latest.and_then(|latest| latest.error.as_deref()));
    let mut overview = RunOverview {
        run: run.name.clone(),
        status: run_status(is_busy, progress.as_ref(), latest).map(str::to_owned),
        busy: is_busy,
        starting: is_busy && !is_locked,
        stopping: run.location.is_stopping(),
        stalls: activity.unwrap_or_default().stalls.into_values().collect(),
        error: error.filter(|_| !is_busy).map(str::to_owned),
        stepping: progress.as_ref().map(stepping_json),
        job,
        ..RunOverview::default()
    };
    let Some(IndexedRun { store, index, is_stale }) = opened else {
        overview.history = history_json(&history, &CallTimeline::default());
        return json_response(json!(overview));
    };
    overview.stale = is_stale;
    overview.doubt.clone_from(&index.doubt);
    overview.failed_inputs = failed_inputs::describe(&index.report.failed_inputs);
    overview.actions = actions_json(&index, is_locked);
    overview.state = with_exact_numbers(store.load_setting::<RunState>()?.state.into());
    for (key, value) in state_overrides(&store)? {
        overview.state_overrides.push(format!("{key}={value}"));
    }

    let cache = server.run_caches.get_or_create(&run.name, &run.location);
    let mut timeline = locked(&cache.timeline);
    timeline.load_new_calls(&store)?;
    overview.history = history_json(&history, &timeline);
    let charted =
        history.iter().rfind(|entry| query.invocation.is_none_or(|id| entry.id == Some(id)));
    overview.chart = charted.and_then(|entry| chart_json(entry, &timeline));
    json_response(json!(overview))
}

fn stepping_json(progress: &SteppedRunProgress) -> Value {
    json!({
        "status": progress.status,
        "step": progress.current_step(),
        "total": progress.total_steps(),
        "tasks": progress.tasks.values().collect::<Vec<_>>(),
    })
}

fn actions_json(index: &RecordIndex, is_running: bool) -> Vec<Value> {
    // An action's level is the length of the longest chain of dependencies before it.
    let mut levels = Vec::<usize>::new();
    let mut actions = Vec::new();
    for report in &index.report.actions {
        let level = report.node.branches.iter().map(|&id| levels[id] + 1).max().unwrap_or(0);
        levels.push(level);
        actions.push(action_json(index, report, level, is_running));
    }
    actions
}

fn action_json(
    index: &RecordIndex,
    report: &ActionReport,
    level: usize,
    is_running: bool,
) -> Value {
    let causes = report.causes.most_common(MAX_LISTED_CAUSES).into_iter().map(|cause| {
        json!({
            "id": cause.id.to_string(),
            "cause": cause.cause(),
            "count": cause.count,
            "detail": cause.first_detail(),
            "hint": cause.first_failure.hint,
        })
    });
    let node = &report.node;
    let records = &index.actions[node.id];
    json!({
        "name": node.name,
        "level": level,
        "needs": node.branches.iter().map(|&id| &index.graph.nodes[id].name).collect::<Vec<_>>(),
        "status": report.status(is_running).name(),
        "tally": report.counts,
        "in": records.records_in,
        "out": records.records_out,
        "outdated": report.outdated_count(),
        "notes": report.outdated_lines().chain(report.shortfall_line()).collect::<Vec<_>>(),
        "causes": causes.collect::<Value>(),
        "warnings": report.warnings,
        "fake": report.has_fake_answers,
        "in_review": node.review.is_some() && records.awaiting_review().next().is_some(),
    })
}

/// Lists the latest commands, the newest first.
fn history_json(history: &[HistoryEntry], timeline: &CallTimeline) -> Vec<Value> {
    let entries = history.iter().rev().take(MAX_HISTORY_ENTRIES).map(|entry| {
        let mut shown = json!(entry);
        shown["bill"] = timeline.invocation_usage(entry.id);
        shown
    });
    entries.collect()
}

fn chart_json(entry: &HistoryEntry, timeline: &CallTimeline) -> Option<Value> {
    let started_at: Timestamp = entry.started.parse().ok()?;
    timeline.chart(entry.id?, started_at.as_millisecond())
}
