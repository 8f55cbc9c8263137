//! How runs stand, and the commands that work on them.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{IndexedRun, RequestedRun};
use crate::reply::{RouteError, RouteRequest, RouteResult, json_response};
use crate::{WebServer, locked};
use agac_engine::api::CommandLine;
use agac_engine::output::ActionReport;
use agac_engine::stepping::{SteppedRun, SteppedRuns};
use agac_store::record::{RunState, WorkflowGraph};
use agac_store::sqlite::{Store, StoreLocation};

const MAX_HISTORY_ENTRIES: usize = 100;

/// `null` for a workflow that has not run.
fn run_summary(
    server: &WebServer,
    workflow: &str,
    location: &StoreLocation,
    run: Option<&SteppedRun>,
) -> Result<Value> {
    let standing =
        run.map(SteppedRun::read_snapshot).transpose()?.map(|snapshot| snapshot.progress);
    let Some(store) = Store::open_if_exists(location)? else { return Ok(Value::Null) };
    let (last, busy) = (store.invocations()?.pop(), location.is_busy());
    let status = match (&standing, &last) {
        _ if busy => "running",
        (Some(standing), _) => match standing.status.name() {
            "running" => "ready",
            status => status,
        },
        (None, Some(last)) => last.status.as_deref().unwrap_or("interrupted"),
        (None, None) => return Ok(Value::Null),
    };
    let mut reviews = 0;
    if (busy || status == "waiting")
        && store.load_setting::<WorkflowGraph>()?.nodes.iter().any(|it| it.review.is_some())
    {
        let (index, _) = server.run_caches.get_or_create(location).index(&store, false)?;
        let awaited = index.report.actions.iter().filter(|action| action.awaits_review());
        reviews = awaited.map(|action| action.counts.deferred).sum();
    }
    Ok(json!({
        "workflow": workflow,
        "run": run.map_or(workflow, |run| &run.id),
        "stepped": run.is_some(),
        "status": status,
        "at": last.as_ref().map(|it| &it.started_at).or(standing.as_ref().map(|it| &it.created_at)),
        "reviews": reviews,
    }))
}

pub(crate) fn list(server: &Arc<WebServer>, _: &RouteRequest) -> RouteResult {
    let (project, runs) = (server.open_project(), SteppedRuns::new(server.context.root()).all());
    let standing = project
        .all_workflows()
        .iter()
        .map(|it| (&*it.name, StoreLocation::new(&it.io_dir, &it.name), None));
    let all = standing.chain(runs.iter().map(|run| (run.workflow(), run.location(), Some(run))));
    let all = all.map(|(workflow, location, run)| {
        // The run's own view shows what is wrong with its store.
        run_summary(server, workflow, &location, run).unwrap_or_else(|_| {
            let name = run.map_or(workflow, |run| &run.id);
            json!({"workflow": workflow, "run": name, "stepped": run.is_some(), "status": "unreadable", "at": null, "reviews": 0})
        })
    });
    let mut all: Vec<_> = all.filter(|it| !it.is_null()).collect();
    all.sort_by(|a, b| b["at"].as_str().cmp(&a["at"].as_str()));
    json_response(all.into())
}

fn action_json(graph: &WorkflowGraph, report: &ActionReport, level: usize, busy: bool) -> Value {
    let causes = report.causes.values().enumerate().map(|(id, it)| {
        json!({"id": id, "cause": it.first_failure.cause, "count": it.count, "detail": it.first_failure.detail, "hint": it.first_failure.hint})
    });
    let node = &report.node;
    json!({
        "name": node.name,
        "level": level,
        "needs": node.branches.iter().map(|&id| &graph.nodes[id].name).collect::<Vec<_>>(),
        "status": report.status(busy).name(),
        "tally": report.counts,
        "causes": causes.collect::<Value>(),
        "warnings": report.warnings,
        "fake": report.has_fake_answers,
        "review": node.review.is_some(),
    })
}

pub(crate) fn overview(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Query {
        invocation: Option<i64>,
    }
    let (target, query) = (RequestedRun::from_request(server, asked)?, asked.query::<Query>()?);
    let (job, location) = (server.jobs.latest_for_run(&target.name), &target.location);
    let is_held = location.is_busy();
    let busy = is_held || job.as_ref().is_some_and(|job| job.exit_code.is_none());
    let stepping = target.stepped_run.as_ref().map(SteppedRun::read_snapshot).transpose()?.map(|it| {
        let (it, tasks) = (&it.progress, it.progress.tasks.values().collect::<Vec<_>>());
        json!({"status": it.status, "step": it.current_step(), "total": it.total_steps(), "tasks": tasks})
    });
    let mut overview = json!({
        "run": target.name, "busy": busy, "stopping": location.is_stopping(), "job": job,
        "stepping": stepping, "stale": false, "actions": [], "history": [], "chart": null, "state": {},
    });
    let IndexedRun { store, index, is_stale } = match target.open(server, false) {
        Err(RouteError(StatusCode::NOT_FOUND, _)) => return json_response(overview),
        opened => opened?,
    };
    let mut levels = Vec::<usize>::new();
    let actions = index.report.actions.iter().map(|report| {
        levels.push(report.node.branches.iter().map(|&id| levels[id] + 1).max().unwrap_or(0));
        action_json(&index.graph, report, levels[report.node.id], is_held)
    });
    overview["actions"] = actions.collect();
    (overview["stale"], overview["state"]) =
        (is_stale.into(), store.load_setting::<RunState>()?.state.into());

    let (watch, invocations) = (server.run_caches.get_or_create(location), store.invocations()?);
    let mut timeline = locked(&watch.timeline);
    timeline.load_new_calls(&store)?;
    let history =
        invocations.iter().rev().take(MAX_HISTORY_ENTRIES).enumerate().map(|(age, it)| {
            let unended = if age == 0 && is_held { "running" } else { "interrupted" };
            json!({
                "id": it.id,
                "command": it.command,
                "started": it.started_at,
                "finished": it.finished_at,
                "ending": it.status.as_deref().unwrap_or(unended),
                "bill": timeline.invocation_usage(it.id),
            })
        });
    overview["history"] = history.collect();
    let charted = invocations
        .iter()
        .find(|it| Some(it.id) == query.invocation.or(timeline.latest_invocation()));
    overview["chart"] = json!(charted.and_then(|it| {
        timeline.chart(it.id, it.started_at.parse::<Timestamp>().ok()?.as_millisecond())
    }));
    json_response(overview)
}

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum RunControlRequest {
    Run,
    Retry,
    /// Makes a stepped run.
    Start,
    Step,
    Skip {
        action: String,
    },
}

pub(crate) fn launch_command(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    let (target, command) = (RequestedRun::from_request(server, asked)?, asked.json()?);
    let name = &target.name;
    let whole_run =
        |verb| CommandLine::new(&[verb]).option("agent", name).flag("park-reviews").flag("quiet");
    let next = CommandLine::new(&["next"]).option("run", name);
    let line = match (command, target.stepped_run.is_some()) {
        (RunControlRequest::Start, false) => return start_stepped_run(server, name),
        (RunControlRequest::Run, false) => whole_run("run"),
        (RunControlRequest::Retry, false) => whole_run("retry"),
        (RunControlRequest::Run, true) => next.flag("until-done"),
        (RunControlRequest::Step, true) => next,
        (RunControlRequest::Retry, true) => next.flag("retry"),
        (RunControlRequest::Skip { action }, true) => next.option("skip", action),
        _ => return Err(RouteError::bad_request("that command is for the other kind of run")),
    };
    if target.location.is_busy() {
        return Err(RouteError::conflict("it is running already"));
    }
    server.launch_job(name, &line)?;
    json_response(json!({"run": name}))
}

fn start_stepped_run(server: &WebServer, workflow: &str) -> RouteResult {
    let line = CommandLine::new(&["start"]).flag("json").positional(workflow);
    let output = server.agac_command(&line)?.output().context("cannot start agac")?;
    let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match said.get("id") {
        Some(id) => json_response(json!({"run": id})),
        None => Err(RouteError::conflict(
            said["error"]["message"].as_str().unwrap_or("it did not start"),
        )),
    }
}

/// Stops the process that is at work, or ends a stepped run for good.
pub(crate) fn cancel(server: &Arc<WebServer>, asked: &RouteRequest) -> RouteResult {
    #[derive(Deserialize)]
    struct Cancel {
        #[serde(default)]
        for_good: bool,
    }
    let (target, Cancel { for_good }) = (RequestedRun::from_request(server, asked)?, asked.json()?);
    match target.stepped_run.filter(|_| for_good) {
        Some(run) => drop(run.cancel().map_err(RouteError::conflict)?),
        None if target.location.is_busy() => {
            target.location.request_stop().context("cannot stop it")?
        }
        None => return Err(RouteError::conflict("nothing is running")),
    }
    json_response(json!({}))
}
