//! The routes that report the status of runs: the list of all runs, and the overview of one.
//!
//! Each workflow has one main run, and any number of stepped runs, which advance only when they are
//! told to. An invocation is one command that worked on a run.

use std::sync::Arc;

use agac_engine::output::ActionReport;
use agac_engine::stepping::SteppedRun;
use agac_store::record::{RunState, WorkflowGraph};
use agac_store::sqlite::{Store, StoreLocation, StoredInvocation};
use anyhow::Result;
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::requested_run::{IndexedRun, RequestedRun};
use crate::call_timeline::CallTimeline;
use crate::jobs::BackgroundJob;
use crate::mutex::locked;
use crate::record_index::RecordIndex;
use crate::request::RouteRequest;
use crate::response::{RouteResult, json_response};
use crate::run_cache::IndexFreshness;
use crate::server::WebServer;

const MAX_HISTORY_ENTRIES: usize = 100;

#[derive(Serialize)]
struct RunListEntry<'a> {
    workflow: &'a str,
    /// The id of a stepped run, or else the workflow's name.
    run: &'a str,
    stepped: bool,
    #[serde(flatten)]
    activity: RunActivity,
}

#[derive(Serialize)]
struct RunActivity {
    status: String,
    /// The start of the latest invocation, or else the time at which a stepped run was created.
    at: Option<String>,
    /// How many records wait for a review.
    reviews: u64,
}

/// Lists the runs that have started, the latest first.
pub(crate) fn list(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let project = server.api.context().project();
    let stepped_runs = server.api.stepped_runs().all();
    let mut entries = Vec::new();
    for workflow in project.all_workflows() {
        let location = StoreLocation::new(&workflow.io_dir, &workflow.name);
        entries.extend(list_entry(server, &workflow.name, &location, None));
    }
    for run in &stepped_runs {
        entries.extend(list_entry(server, run.workflow(), &run.location(), Some(run)));
    }
    entries.sort_by(|left, right| right.activity.at.cmp(&left.activity.at));
    json_response(json!(entries))
}

fn list_entry<'a>(
    server: &WebServer,
    workflow: &'a str,
    location: &StoreLocation,
    stepped_run: Option<&'a SteppedRun>,
) -> Option<RunListEntry<'a>> {
    let activity = match read_activity(server, location, stepped_run) {
        Ok(activity) => activity?,
        // One damaged store must not fail the list. Opening that run shows the error.
        Err(_) => RunActivity { status: "unreadable".into(), at: None, reviews: 0 },
    };
    let run = stepped_run.map_or(workflow, |run| &run.id);
    Some(RunListEntry { workflow, run, stepped: stepped_run.is_some(), activity })
}

/// Reads the status of a run, or returns `None` if it has not started.
fn read_activity(
    server: &WebServer,
    location: &StoreLocation,
    stepped_run: Option<&SteppedRun>,
) -> Result<Option<RunActivity>> {
    let progress = match stepped_run {
        Some(run) => Some(run.read_snapshot()?.progress),
        None => None,
    };
    let Some(store) = Store::open_if_exists(location)? else { return Ok(None) };
    let latest = store.invocations()?.pop();
    let is_busy = location.is_busy();
    let status = match (&progress, &latest) {
        _ if is_busy => "running",
        (Some(progress), _) => match progress.status.name() {
            // No process works on the stepped run, so it is between two steps.
            "running" => "ready",
            status => status,
        },
        (None, Some(latest)) => latest.status.as_deref().unwrap_or("interrupted"),
        (None, None) => return Ok(None),
    };
    let may_await_review = is_busy || status == "waiting";
    let reviews =
        if may_await_review { count_awaiting_review(server, location, &store)? } else { 0 };
    let status = status.to_owned();
    let started_at = latest.map(|invocation| invocation.started_at);
    let created_at = progress.map(|progress| progress.created_at);
    Ok(Some(RunActivity { status, at: started_at.or(created_at), reviews }))
}

fn count_awaiting_review(
    server: &WebServer,
    location: &StoreLocation,
    store: &Store,
) -> Result<u64> {
    // A workflow without a review need not be indexed.
    if store.load_setting::<WorkflowGraph>()?.nodes.iter().all(|node| node.review.is_none()) {
        return Ok(0);
    }
    let cache = server.run_caches.get_or_create(location);
    let index = cache.index(store, IndexFreshness::MayBeStale)?.index;
    let reviews = index.report.actions.iter().filter(|action| action.awaits_review());
    Ok(reviews.map(|action| action.counts.deferred).sum())
}

#[derive(Deserialize)]
struct RunOverviewQuery {
    /// The invocation to chart. The default is the latest that made a call.
    invocation: Option<i64>,
}

/// The data for the page's Run view. The fields from `stale` on are empty until the run has a
/// store.
#[derive(Default, Serialize)]
struct RunOverview {
    run: String,
    busy: bool,
    stopping: bool,
    job: Option<BackgroundJob>,
    stepping: Option<Value>,
    stale: bool,
    actions: Vec<Value>,
    history: Vec<Value>,
    chart: Option<Value>,
    state: Map<String, Value>,
}

pub(crate) fn overview(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let query: RunOverviewQuery = request.query()?;
    let job = server.jobs.latest_for_run(&run.name);
    let is_locked = run.location.is_busy();
    let mut overview = RunOverview {
        run: run.name.clone(),
        // A job that has just started may not have locked the store yet.
        busy: is_locked || job.as_ref().is_some_and(BackgroundJob::is_running),
        stepping: run.stepped_run.as_ref().map(stepping_json).transpose()?,
        stopping: run.location.is_stopping(),
        job,
        ..RunOverview::default()
    };
    let IndexedRun { store, index, is_stale } = match run.open(server, IndexFreshness::MayBeStale) {
        Err(error) if error.status == StatusCode::NOT_FOUND => {
            return json_response(json!(overview));
        }
        opened => opened?,
    };
    overview.actions = actions_json(&index, is_locked);
    overview.stale = is_stale;
    overview.state = store.load_setting::<RunState>()?.state;

    let cache = server.run_caches.get_or_create(&run.location);
    let invocations = store.invocations()?;
    let mut timeline = locked(&cache.timeline);
    timeline.load_new_calls(&store)?;
    overview.history = history_json(&invocations, &timeline, is_locked);
    overview.chart = chart_json(&invocations, &timeline, query.invocation);
    json_response(json!(overview))
}

fn stepping_json(run: &SteppedRun) -> Result<Value> {
    let progress = run.read_snapshot()?.progress;
    Ok(json!({
        "status": progress.status,
        "step": progress.current_step(),
        "total": progress.total_steps(),
        "tasks": progress.tasks.values().collect::<Vec<_>>(),
    }))
}

fn actions_json(index: &RecordIndex, is_running: bool) -> Vec<Value> {
    // An action's level is the length of the longest chain of dependencies before it.
    let mut levels = Vec::<usize>::new();
    let mut actions = Vec::new();
    for report in &index.report.actions {
        let level = report.node.branches.iter().map(|&id| levels[id] + 1).max().unwrap_or(0);
        levels.push(level);
        actions.push(action_json(&index.graph, report, level, is_running));
    }
    actions
}

fn action_json(
    graph: &WorkflowGraph,
    report: &ActionReport,
    level: usize,
    is_running: bool,
) -> Value {
    let causes = report.causes.values().enumerate().map(|(id, cause)| {
        json!({
            "id": id,
            "cause": cause.first_failure.cause,
            "count": cause.count,
            "detail": cause.first_failure.detail,
            "hint": cause.first_failure.hint,
        })
    });
    let node = &report.node;
    json!({
        "name": node.name,
        "level": level,
        "needs": node.branches.iter().map(|&id| &graph.nodes[id].name).collect::<Vec<_>>(),
        "status": report.status(is_running).name(),
        "tally": report.counts,
        "causes": causes.collect::<Value>(),
        "warnings": report.warnings,
        "fake": report.has_fake_answers,
        "review": node.review.is_some(),
    })
}

/// Lists the latest invocations, the newest first.
fn history_json(
    invocations: &[StoredInvocation],
    timeline: &CallTimeline,
    is_running: bool,
) -> Vec<Value> {
    let mut history = Vec::new();
    for invocation in invocations.iter().rev().take(MAX_HISTORY_ENTRIES) {
        let is_newest = history.is_empty();
        let status = match &invocation.status {
            Some(status) => status,
            None if is_newest && is_running => "running",
            None => "interrupted",
        };
        history.push(json!({
            "id": invocation.id,
            "command": invocation.command,
            "started": invocation.started_at,
            "finished": invocation.finished_at,
            "ending": status,
            "bill": timeline.invocation_usage(invocation.id),
        }));
    }
    history
}

fn chart_json(
    invocations: &[StoredInvocation],
    timeline: &CallTimeline,
    chosen: Option<i64>,
) -> Option<Value> {
    let id = chosen.or(timeline.latest_invocation())?;
    let invocation = invocations.iter().find(|invocation| invocation.id == id)?;
    let started_at: Timestamp = invocation.started_at.parse().ok()?;
    timeline.chart(id, started_at.as_millisecond())
}
