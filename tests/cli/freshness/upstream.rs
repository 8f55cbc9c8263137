//! Tests that records which failed, wait or are outdated in an upstream workflow count as such in
//! the workflow that reads them.

use serde_json::json;

use super::{answer_only, counts, states, values};
use crate::running::{echo, numbered};
use crate::support::{Mock, Project, Reply, files};

const INTAKE: &str = "
actions:
  - {name: first, prompt: 'First {{ source.id }}', schema: {v: string!}}
  - {name: sort, dependencies: [first], prompt: 'Sort {{ source.id }}', schema: {v: string!}}
";
const INTAKE_FILE: &str = "agent_workflow/intake/agent_config/intake.yml";
const RUN_INTAKE: &[&str] = &["run", "-a", "intake", "--concurrency-limit", "1"];

/// Returns a project whose workflow `flow` reads the workflow `intake`, which has three rows.
fn downstream_project(mock: &Mock) -> Project {
    let workflow = "
upstream: [{workflow: intake, actions: [sort]}]
actions: [{name: label, dependencies: [sort], prompt: 'Label {{ sort.v }}', schema: {v: string!}}]
";
    let project = Project::new(workflow).served_by(mock);
    project.write(INTAKE_FILE, INTAKE);
    project.write("agent_workflow/intake/agent_io/staging/in.json", numbered(3).to_string());
    project
}

#[test]
fn an_upstream_failure_counts_downstream_until_it_is_retried() {
    let mock = Mock::new(|request| {
        if request.has("First r2") {
            Reply::error(400, "invalid_request_error")
        } else {
            echo(request)
        }
    });
    let project = downstream_project(&mock);
    project.agac(RUN_INTAKE).exits(3);
    project.run(&[]).exits(3).says("failed at `first` in the workflow `intake`");
    assert_eq!(states(&project, "label"), json!(["processed", "cascade_skipped", "processed"]));

    mock.script(echo);
    project.agac(&["retry", "-a", "intake"]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(counts(&project, "label"), [3, 0, 0]);
}

#[test]
fn a_record_that_is_unfinished_upstream_waits_downstream() {
    let mock = Mock::new(echo);
    let project = downstream_project(&mock);
    project.agac(&["run", "-a", "intake", "--select", "first"]).exits(0);
    mock.script(answer_only("r1"));
    project.agac(RUN_INTAKE).exits(5);
    project.run(&[]).exits(4).says("wait for `intake`");
    assert_eq!(counts(&project, "label"), [1, 0, 2]);
    mock.script(echo);
    project.run(&["--upstream"]).exits(0);
    assert_eq!(counts(&project, "label"), [3, 0, 0]);
}

#[test]
fn a_record_that_is_outdated_upstream_is_outdated_downstream_and_keeps_its_file() {
    let mock = Mock::new(echo);
    let project = downstream_project(&mock);
    project.run(&["--upstream"]).exits(0);
    project.write(INTAKE_FILE, INTAKE.replace("Sort", "New"));
    project.run(&[]).exits(4);
    assert_eq!(counts(&project, "label"), [0, 0, 3]);

    project.run(&["--upstream", "--record-limit", "1"]).exits(0);
    assert_eq!(
        values(&project, "label"),
        json!(["Label New r1", "Label Sort r2", "Label Sort r3"])
    );
    assert_eq!(states(&project, "label"), json!(["processed", "outdated", "outdated"]));
    assert_eq!(files(&project.io("target/label")).len(), 3);
}

#[test]
fn downstream_status_shows_which_records_have_changed_upstream() {
    let mock = Mock::new(echo);
    let project = downstream_project(&mock);
    project.run(&["--upstream"]).exits(0);
    project.write(INTAKE_FILE, INTAKE.replace("Sort", "New"));
    assert_eq!(counts(&project, "label"), [0, 0, 3]);
    project.write(INTAKE_FILE, INTAKE);
    mock.script(super::answer_new);
    project.agac(&["run", "-a", "intake", "--rerun", "sort", "--record-limit", "1"]).exits(0);
    assert_eq!(states(&project, "label"), json!(["outdated", "processed", "processed"]));
}

#[test]
fn a_full_run_on_a_limited_upstream_run_is_refused() {
    let mock = Mock::new(echo);
    let project = downstream_project(&mock);
    project.run(&["--upstream", "--record-limit", "2"]).exits(0);
    project.agac(&["status", "-a", "intake"]).says("Only the start of the input");
    project.run(&[]).exits(1).says("has only been tried");
    project.agac(&["run", "-a", "intake", "--record-limit", "9"]).exits(0);
    project.run(&[]).exits(0);
}
