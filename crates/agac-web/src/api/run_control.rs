//! The routes that start, step, retry and cancel runs. The work itself is done by agac commands in
//! processes of their own. A stepped run is one that advances only when it is told to.

use std::sync::Arc;

use agac_engine::api::CommandLine;
use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};

use super::requested_run::RequestedRun;
use crate::request::RouteRequest;
use crate::response::{RouteError, RouteResult, empty_response, json_response};
use crate::server::WebServer;

#[derive(Deserialize)]
#[serde(tag = "command", rename_all = "snake_case")]
enum RunControlRequest {
    Run,
    Retry,
    /// Creates a stepped run.
    Start,
    Step,
    Skip {
        action: String,
    },
}

/// Starts a command on a run, and responds with the name of the run to view.
pub(crate) fn launch_command(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let command = request.json()?;
    let name = &run.name;
    let on_workflow =
        |verb| CommandLine::new(&[verb]).option("agent", name).flag("park-reviews").flag("quiet");
    let next = CommandLine::new(&["next"]).option("run", name);
    let line = match (command, &run.stepped_run) {
        (RunControlRequest::Start, None) => return start_stepped_run(server, name),
        (RunControlRequest::Run, None) => on_workflow("run"),
        (RunControlRequest::Retry, None) => on_workflow("retry"),
        (RunControlRequest::Run, Some(_)) => next.flag("until-done"),
        (RunControlRequest::Step, Some(_)) => next,
        (RunControlRequest::Retry, Some(_)) => next.flag("retry"),
        (RunControlRequest::Skip { action }, Some(_)) => next.option("skip", action),
        _ => return Err(RouteError::bad_request("that command is for the other kind of run")),
    };
    if run.location.is_busy() {
        return Err(RouteError::conflict("it is running already"));
    }
    server.jobs.launch(name, || server.agac_command(&line))?;
    json_response(json!({"run": name}))
}

fn start_stepped_run(server: &WebServer, workflow: &str) -> RouteResult {
    let line = CommandLine::new(&["start"]).flag("json").positional(workflow);
    let output = server.agac_command(&line)?.output().context("cannot start agac")?;
    // Output that is not JSON is reported below as a failure to start.
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap_or_default();
    let Some(id) = printed.get("id") else {
        let message = printed["error"]["message"].as_str().unwrap_or("it did not start");
        return Err(RouteError::conflict(message));
    };
    json_response(json!({"run": id}))
}

#[derive(Deserialize)]
struct CancelRunRequest {
    /// Whether a stepped run is to end permanently.
    #[serde(default)]
    for_good: bool,
}

/// Stops the process that works on a run, or ends a stepped run permanently.
pub(crate) fn cancel(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let CancelRunRequest { for_good } = request.json()?;
    match run.stepped_run {
        Some(stepped_run) if for_good => {
            stepped_run.cancel().map_err(RouteError::conflict)?;
        }
        _ if run.location.is_busy() => run.location.request_stop().context("cannot stop it")?,
        _ => return Err(RouteError::conflict("nothing is running")),
    }
    empty_response()
}
