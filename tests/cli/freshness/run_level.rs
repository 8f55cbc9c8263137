//! Tests the freshness of actions with `granularity: run`, and of the actions that read the state
//! that those write.

use serde_json::json;

use super::{answer_new, states, values};
use crate::running::{echo, finished_run, numbered};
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
    let (project, _first) = finished_run(WORKFLOW, 1);
    let second = Mock::new(answer_new);
    let project = project.served_by(&second);
    project.run(&[]).exits(0);
    assert_eq!(values(&project, "once"), json!(["new"]));
}

#[test]
fn editing_a_run_level_action_outdates_the_readers_of_its_state() {
    let (project, _mock) = finished_run(WORKFLOW, 2);
    project.workflow(&WORKFLOW.replace("Once", "Edited"));
    assert_eq!(states(&project, "reader"), json!(["outdated", "outdated"]));
    project.run(&["--record-limit", "1"]).exits(0);
    assert_eq!(states(&project, "reader"), json!(["processed", "outdated"]));
    project.run(&[]).exits(0);
    assert_eq!(states(&project, "reader"), json!(["processed", "processed"]));
}

#[test]
fn a_redo_that_fails_keeps_the_earlier_result_and_state() {
    let (project, mock) = finished_run(WORKFLOW, 2);
    let earlier_target = files(&project.io("target"));
    mock.script(|_| Reply::error(400, "invalid_request_error"));
    project.run(&["--rerun", "once"]).exits(1);
    assert_eq!(files(&project.io("target")), earlier_target);
    mock.script(answer_new);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(values(&project, "once"), json!(["new", "new"]));
}

#[test]
fn a_retry_uses_an_edited_initial_state_and_keeps_set_values() {
    let mock = Mock::new(|request| {
        if request.has("r2") { Reply::error(400, "invalid_request_error") } else { echo(request) }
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
