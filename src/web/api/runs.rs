//! How runs stand, and the commands that work on them.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::http::StatusCode;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Opened, Target};
use crate::output::ActionReport;
use crate::record::{Course, Graph};
use crate::stepping::{Run, Runs};
use crate::store::{Location, Store};
use crate::web::reply::{Asked, Refusal, Reply, data};
use crate::web::{Server, locked};

const MOST_HISTORY: usize = 100;

/// `null` for a workflow that has not run.
fn summary(
    server: &Server,
    workflow: &str,
    location: &Location,
    run: Option<&Run>,
) -> Result<Value> {
    let standing = run.map(Run::read).transpose()?.map(|snapshot| snapshot.standing);
    let Some(store) = Store::find(location)? else { return Ok(Value::Null) };
    let (last, busy) = (store.invocations()?.pop(), location.is_busy());
    let status = match (&standing, &last) {
        _ if busy => "running",
        (Some(standing), _) => match standing.status.name() {
            "running" => "ready",
            status => status,
        },
        (None, Some(last)) => last.ending.as_deref().unwrap_or("interrupted"),
        (None, None) => return Ok(Value::Null),
    };
    let mut reviews = 0;
    if (busy || status == "waiting")
        && store.get::<Graph>()?.nodes.iter().any(|it| it.review.is_some())
    {
        let (index, _) = server.watches.of(location).index(&store, false)?;
        let awaited = index.report.actions.iter().filter(|action| action.awaits_review());
        reviews = awaited.map(|action| action.tally.deferred).sum();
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

pub(in crate::web) fn list(server: &Arc<Server>, _: &Asked) -> Reply {
    let (project, runs) = (server.project(), Runs::of(server.context.root()).all());
    let standing = project
        .discovered()
        .iter()
        .map(|it| (&*it.name, Location::new(&it.io_dir, &it.name), None));
    let all = standing.chain(runs.iter().map(|run| (run.workflow(), run.location(), Some(run))));
    let all = all.map(|(workflow, location, run)| {
        // The run's own view shows what is wrong with its store.
        summary(server, workflow, &location, run).unwrap_or_else(|_| {
            let name = run.map_or(workflow, |run| &run.id);
            json!({"workflow": workflow, "run": name, "stepped": run.is_some(), "status": "unreadable", "at": null, "reviews": 0})
        })
    });
    let mut all: Vec<_> = all.filter(|it| !it.is_null()).collect();
    all.sort_by(|a, b| b["at"].as_str().cmp(&a["at"].as_str()));
    data(all.into())
}

fn action(graph: &Graph, report: &ActionReport, level: usize, busy: bool) -> Value {
    let causes = report.causes.values().enumerate().map(|(id, it)| {
        json!({"id": id, "cause": it.first.cause, "count": it.count, "detail": it.first.detail, "hint": it.first.hint})
    });
    let node = &report.node;
    json!({
        "name": node.name,
        "level": level,
        "needs": node.branches.iter().map(|&id| &graph.nodes[id].name).collect::<Vec<_>>(),
        "status": report.status(busy).name(),
        "tally": report.tally,
        "causes": causes.collect::<Value>(),
        "warnings": report.warnings,
        "fake": report.fake,
        "review": node.review.is_some(),
    })
}

pub(in crate::web) fn overview(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Query {
        invocation: Option<i64>,
    }
    let (target, query) = (Target::of(server, asked)?, asked.query::<Query>()?);
    let (job, location) = (server.jobs.of(&target.name), &target.location);
    let is_held = location.is_busy();
    let busy = is_held || job.as_ref().is_some_and(|job| job.exit_code.is_none());
    let stepping = target.stepped.as_ref().map(Run::read).transpose()?.map(|it| {
        let (it, tasks) = (&it.standing, it.standing.tasks.values().collect::<Vec<_>>());
        json!({"status": it.status, "step": it.step(), "total": it.total_steps(), "tasks": tasks})
    });
    let mut overview = json!({
        "run": target.name, "busy": busy, "stopping": location.is_stopping(), "job": job,
        "stepping": stepping, "stale": false, "actions": [], "history": [], "chart": null, "state": {},
    });
    let Opened { store, index, is_stale } = match target.open(server, false) {
        Err(Refusal(StatusCode::NOT_FOUND, _)) => return data(overview),
        opened => opened?,
    };
    let mut levels = Vec::<usize>::new();
    let actions = index.report.actions.iter().map(|report| {
        levels.push(report.node.branches.iter().map(|&id| levels[id] + 1).max().unwrap_or(0));
        action(&index.graph, report, levels[report.node.id], is_held)
    });
    overview["actions"] = actions.collect();
    (overview["stale"], overview["state"]) = (is_stale.into(), store.get::<Course>()?.state.into());

    let (watch, invocations) = (server.watches.of(location), store.invocations()?);
    let mut timeline = locked(&watch.timeline);
    timeline.catch_up(&store)?;
    let history = invocations.iter().rev().take(MOST_HISTORY).enumerate().map(|(age, it)| {
        let unended = if age == 0 && is_held { "running" } else { "interrupted" };
        json!({
            "id": it.id,
            "command": it.command,
            "started": it.started_at,
            "finished": it.finished_at,
            "ending": it.ending.as_deref().unwrap_or(unended),
            "bill": timeline.bill(it.id),
        })
    });
    overview["history"] = history.collect();
    let charted =
        invocations.iter().find(|it| Some(it.id) == query.invocation.or(timeline.latest()));
    overview["chart"] = json!(charted.and_then(|it| {
        timeline.chart(it.id, it.started_at.parse::<Timestamp>().ok()?.as_millisecond())
    }));
    data(overview)
}

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum Command {
    Run,
    Retry,
    /// Makes a stepped run.
    Start,
    Step,
    Skip {
        action: String,
    },
}

pub(in crate::web) fn command(server: &Arc<Server>, asked: &Asked) -> Reply {
    let (target, command) = (Target::of(server, asked)?, asked.json()?);
    let name = &target.name;
    // With `=`, no name can pass for an option.
    let (agent, run) = (format!("--agent={name}"), format!("--run={name}"));
    let args: Vec<String> = match (command, target.stepped.is_some()) {
        (Command::Start, false) => return start(server, name),
        (Command::Run, false) => vec!["run".into(), agent, "--park-reviews".into(), "-q".into()],
        (Command::Retry, false) => {
            vec!["retry".into(), agent, "--park-reviews".into(), "-q".into()]
        }
        (Command::Run, true) => vec!["next".into(), run, "--until-done".into()],
        (Command::Step, true) => vec!["next".into(), run],
        (Command::Retry, true) => vec!["next".into(), run, "--retry".into()],
        (Command::Skip { action }, true) => vec!["next".into(), run, format!("--skip={action}")],
        _ => return Err(Refusal::invalid("that command is for the other kind of run")),
    };
    if target.location.is_busy() {
        return Err(Refusal::conflict("it is running already"));
    }
    server.launch(name, &args)?;
    data(json!({"run": name}))
}

fn start(server: &Server, workflow: &str) -> Reply {
    let mut command = server.agac(&["start".into(), "--json".into()])?;
    let output = command.args(["--", workflow]).output().context("cannot start agac")?;
    let said: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    match said.get("id") {
        Some(id) => data(json!({"run": id})),
        None => {
            Err(Refusal::conflict(said["error"]["message"].as_str().unwrap_or("it did not start")))
        }
    }
}

/// Stops the process that is at work, or ends a stepped run for good.
pub(in crate::web) fn cancel(server: &Arc<Server>, asked: &Asked) -> Reply {
    #[derive(Deserialize)]
    struct Cancel {
        #[serde(default)]
        for_good: bool,
    }
    let (target, Cancel { for_good }) = (Target::of(server, asked)?, asked.json()?);
    match target.stepped.filter(|_| for_good) {
        Some(run) => drop(run.cancel().map_err(Refusal::conflict)?),
        None if target.location.is_busy() => {
            target.location.ask_to_stop().context("cannot stop it")?
        }
        None => return Err(Refusal::conflict("nothing is running")),
    }
    data(json!({}))
}
