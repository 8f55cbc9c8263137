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
    Run {
        #[serde(default)]
        set: StateAssignments,
    },
    Retry,
    /// Creates a stepped run.
    Start {
        #[serde(default)]
        set: StateAssignments,
    },
    Step,
    Skip {
        action: String,
    },
    /// Edits a stepped run's state.
    State {
        set: StateAssignments,
    },
}

/// Values for keys of a run's state, each written as for `--set`.
#[derive(Default, Deserialize)]
struct StateAssignments(Vec<String>);

impl StateAssignments {
    fn add_to(&self, mut line: CommandLine) -> Result<CommandLine, RouteError> {
        for assignment in &self.0 {
            let parts = assignment.split_once('=').filter(|(key, _)| !key.trim().is_empty());
            let Some((key, value)) = parts else {
                let message =
                    format!("write each key of the state as KEY=VALUE, not `{assignment}`");
                return Err(RouteError::bad_request(message));
            };
            line = line.option("set", format_args!("{}={}", key.trim(), value.trim()));
        }
        Ok(line)
    }
}

/// Starts a command on a run, and responds with the name of the run to view.
pub(crate) fn launch_command(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let command = request.json()?;
    let name = &run.name;
    let on_workflow =
        |verb| CommandLine::new(&[verb]).option("agent", name).flag("park-reviews").flag("quiet");
    let on_stepped_run = |verb| CommandLine::new(&[verb]).option("run", name);
    let next = on_stepped_run("next");
    let line = match (command, &run.stepped_run) {
        (RunControlRequest::Start { set }, None) => return start_stepped_run(server, name, &set),
        (RunControlRequest::Run { set }, None) => set.add_to(on_workflow("run"))?,
        (RunControlRequest::Retry, None) => on_workflow("retry"),
        (RunControlRequest::Run { set }, Some(_)) if set.0.is_empty() => next.flag("until-done"),
        (RunControlRequest::Step, Some(_)) => next,
        (RunControlRequest::Retry, Some(_)) => next.flag("retry"),
        (RunControlRequest::Skip { action }, Some(_)) => next.option("skip", action),
        (RunControlRequest::State { set }, Some(_)) => set.add_to(on_stepped_run("state"))?,
        _ => return Err(RouteError::bad_request("that command is for the other kind of run")),
    };
    if run.location.is_busy() {
        return Err(RouteError::conflict("it is running already"));
    }
    server.jobs.launch(name, || server.agac_command(&line))?;
    json_response(json!({"run": name}))
}

fn start_stepped_run(server: &WebServer, workflow: &str, set: &StateAssignments) -> RouteResult {
    let line = set.add_to(CommandLine::new(&["start"]).flag("json").positional(workflow))?;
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
    /// Whether the process is to exit without waiting for its calls in flight.
    #[serde(default)]
    at_once: bool,
}

/// Stops the process that works on a run, or ends a stepped run permanently.
pub(crate) fn cancel(server: &Arc<WebServer>, request: &RouteRequest) -> RouteResult {
    let run = RequestedRun::from_request(server, request)?;
    let CancelRunRequest { for_good, at_once } = request.json()?;
    match run.stepped_run {
        Some(stepped_run) if for_good => {
            stepped_run.cancel().map_err(RouteError::conflict)?;
        }
        // The run has ended by itself meanwhile.
        _ if !run.location.is_busy() => {}
        _ if at_once => run.location.request_exit().context("cannot stop it")?,
        _ => run.location.request_stop().context("cannot stop it")?,
    }
    empty_response()
}
