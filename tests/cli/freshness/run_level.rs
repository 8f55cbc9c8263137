//! Run-level actions, and the actions that read the state.

use serde_json::json;

use super::{renewed, states, values};
use crate::resuming::finished;
use crate::running::{echo, numbered};
use crate::support::{Mock, Project, Reply, files};

const WORKFLOW: &str = "
state: {tone: dry, v: none}
actions:
  - {name: once, granularity: run, prompt: 'Once {{ state.tone }}', schema: {v: string!}}
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {name: reader, dependencies: [a], prompt: 'Read {{ state.v }} {{ a.v }}', schema: {v: string!}}
";

#[test]
fn another_server_redoes_run_level_work() {
    let (project, _first) = finished(WORKFLOW, 1);
    let second = Mock::new(renewed);
    let project = project.served_by(&second);
    project.run(&[]).exits(0);
    assert_eq!(values(&project, "once"), json!(["new"]));
}

#[test]
fn an_edit_outdates_those_that_read_its_patch_without_depending_on_it() {
    let (project, _mock) = finished(WORKFLOW, 2);
    project.workflow(&WORKFLOW.replace("Once", "Edited"));
    assert_eq!(states(&project, "reader"), json!(["outdated", "outdated"]));
    project.run(&["--record-limit", "1"]).exits(0);
    assert_eq!(states(&project, "reader"), json!(["processed", "outdated"]));
    project.run(&[]).exits(0);
    assert_eq!(states(&project, "reader"), json!(["processed", "processed"]));
}

#[test]
fn a_redo_that_fails_keeps_the_earlier_result_and_state() {
    let (project, mock) = finished(WORKFLOW, 2);
    let published = files(&project.io("target"));
    mock.script(|_| Reply::error(400, "invalid_request_error"));
    project.run(&["--rerun", "once"]).exits(1);
    assert_eq!(files(&project.io("target")), published);
    mock.script(renewed);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(values(&project, "once"), json!(["new", "new"]));
}

#[test]
fn a_retry_takes_up_an_edit_of_the_state_and_keeps_what_was_set() {
    let mock = Mock::new(|request| match request.has("r2") {
        true => Reply::error(400, "invalid_request_error"),
        false => echo(request),
    });
    let workflow = "
state: {x: old, y: old}
actions: [{name: a, prompt: '{{ state.x }} {{ state.y }} {{ source.id }}', schema: {v: string!}}]
";
    let project = Project::new(workflow).served_by(&mock);
    project.rows(numbered(2)).run(&["--set", "y=set"]).exits(3);
    mock.script(echo);
    project.workflow(&workflow.replace("x: old", "x: new"));
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(values(&project, "a"), json!(["new set r1", "new set r2"]));
}
