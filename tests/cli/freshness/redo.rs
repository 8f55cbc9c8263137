//! Tests that a redo (`--fresh` or `--rerun`) removes a result only once it is replaced, and that a
//! refused run removes none.

use serde_json::json;

use super::{answer_new, counts, out_of_quota, states, values};
use crate::running::{DIAMOND, SINGLE, echo, finished_run, numbered, take_prompts};
use crate::support::{Project, Reply, files};
use crate::web::Ui;

#[test]
fn a_redo_that_stops_before_its_first_answer_changes_nothing() {
    let (project, mock) = finished_run(DIAMOND, 2);
    let earlier_target = files(&project.io("target"));
    for flags in [&["--fresh"][..], &["--rerun", "b"], &["--rerun", "b", "--where", "v != ''"]] {
        mock.script(|_| Reply::error(401, "invalid_api_key"));
        project.run(flags).exits(1);
        assert_eq!(counts(&project, "d"), [2, 0, 0]);
        assert_eq!(files(&project.io("target")), earlier_target);
        mock.take();
        project.run(&[]).exits(0);
        assert!(mock.take().is_empty());
    }
}

#[test]
fn a_redo_that_stops_half_way_keeps_the_rest_and_the_next_run_finishes_it() {
    let (project, mock) = finished_run(SINGLE, 3);
    mock.script(
        |request| if request.has("r1") { answer_new(request) } else { out_of_quota(request) },
    );
    project.run(&["--fresh", "--concurrency-limit", "1"]).exits(5);
    assert_eq!(values(&project, "a"), json!(["new", "A r2", "A r3"]));
    assert_eq!(files(&project.io("target")).len(), 3);
    assert_eq!(counts(&project, "a"), [1, 0, 2]);

    mock.script(answer_new);
    mock.take();
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A r2", "A r3"]);
    project.workflow(&SINGLE.replace("name: a,", "name: a, on_empty: skip,")).run(&[]).exits(0);
    assert!(mock.take().is_empty());
    assert_eq!(values(&project, "a"), json!(["new", "new", "new"]), "the latest answer wins");
}

#[test]
fn a_redo_that_fails_is_reported_and_keeps_the_earlier_result() {
    let (project, mock) = finished_run(SINGLE, 2);
    mock.script(|request| {
        if request.has("r2") {
            Reply::error(400, "invalid_request_error")
        } else {
            answer_new(request)
        }
    });
    project.run(&["--fresh"]).exits(3).says("the earlier result is kept");
    project.agac(&["retry", "-a", "flow"]).exits(3);
    assert_eq!(counts(&project, "a"), [1, 1, 0]);
    assert_eq!(values(&project, "a"), json!(["new", "A r2"]));
    assert_eq!(files(&project.io("target")).len(), 2);

    mock.script(answer_new);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(values(&project, "a"), json!(["new", "new"]));
}

#[test]
fn a_review_that_is_rerun_keeps_its_result_until_a_person_has_decided_again() {
    let review = "actions:
  - {name: check, kind: hitl, hitl: {instructions: Look}, context_scope: {observe: [source.id]}}";
    let project = Project::new(review);
    project.rows(numbered(1)).run(&["--park-reviews"]).exits(4);
    Ui::start(&project).approve_the_rest("check");
    project.run(&["--park-reviews"]).exits(0);

    project.run(&["--rerun", "check", "--park-reviews"]).exits(4);
    project.run(&["--park-reviews"]).exits(4);
    assert_eq!(files(&project.io("target")).len(), 1);
    Ui::start(&project).approve_the_rest("check");
    project.run(&["--park-reviews"]).exits(0);
    assert_eq!(counts(&project, "check"), [1, 0, 0]);
}

#[test]
fn input_that_is_refused_leaves_the_earlier_input_and_its_results() {
    let (project, mock) = finished_run(SINGLE, 2);
    project.rows(json!([{"ID": "r1"}])).run(&[]).exits(1).says("which no input row has");
    assert_eq!(states(&project, "a"), json!(["processed", "processed"]));

    let earlier_target = files(&project.io("target"));
    mock.script(|_| Reply::error(401, "invalid_api_key"));
    project.rows(json!([{"id": "other"}])).run(&[]).exits(1);
    assert_eq!(files(&project.io("target")), earlier_target);
    mock.script(echo);
    project.run(&[]).exits(0);
    assert_eq!(files(&project.io("target")).len(), 1);
}

#[test]
fn a_file_that_changes_while_the_input_is_read_refuses_the_run() {
    let (project, _mock) = finished_run(SINGLE, 3);
    let splitter = "def cut(text, *_):
    open('agent_workflow/flow/agent_io/staging/in.json', 'w').write('[{\"id\": \"half\"}]')
    return [text]
";
    project.write("tools/cut.py", splitter).stage("a.md", "notes");
    project.workflow(&format!("defaults: {{split_method: cut}}\n{SINGLE}"));
    project.run(&[]).exits(1).says("in.json changed while the input was being read");
    assert_eq!(project.records("a").len(), 3);
}

#[cfg(target_os = "linux")]
#[test]
fn two_file_names_that_differ_only_in_invalid_utf8_are_refused() {
    use std::os::unix::ffi::OsStrExt;
    let project = Project::new(SINGLE);
    for name in [b"caf\xe9.csv", b"caf\xe8.csv"] {
        let name = std::ffi::OsStr::from_bytes(name);
        std::fs::write(project.io("staging").join(name), "id\nr1\n").unwrap();
    }
    project.run(&[]).exits(1).says("not UTF-8").says("rename them");
}

#[test]
fn downstream_files_of_a_redone_answer_stay_until_the_redo_ends() {
    let (project, mock) = finished_run(DIAMOND, 1);
    mock.script(
        |request| if request.has("A r1") { answer_new(request) } else { out_of_quota(request) },
    );
    project.run(&["--fresh"]).exits(5);
    assert_eq!(files(&project.io("target")).len(), 4);
    assert_eq!(counts(&project, "d"), [0, 0, 1]);
}

#[test]
fn review_decisions_survive_a_failed_redo_and_an_auto_approved_one() {
    let workflow = "actions:
  - {name: check, kind: hitl, hitl: {instructions: Look}, context_scope: {observe: [source.id]}}
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}";
    let mock = crate::support::Mock::new(echo);
    let project = Project::new(workflow).served_by(&mock);
    project.rows(numbered(2)).run(&["--park-reviews"]).exits(4);
    Ui::start(&project).approve_the_rest("check");
    project.run(&["--park-reviews"]).exits(0);
    let decided = project.records("check");

    mock.script(|_| Reply::error(401, "invalid_api_key"));
    project.run(&["--fresh", "--park-reviews"]).exits(1);
    project.run(&["--park-reviews"]).exits(0);
    mock.script(echo);
    let project = project.env("AGAC_HITL_AUTO_APPROVE", "true");
    project.run(&["--fresh"]).exits(0);
    assert_eq!(project.records("check"), decided);
}
