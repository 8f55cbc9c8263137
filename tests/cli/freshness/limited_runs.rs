//! Tests that a run limited by `--record-limit` or `--file-limit` leaves all other results alone.

use serde_json::json;

use super::{TOTAL, TOTAL_TOOL, answer_new, counts, states, values};
use crate::running::{DIAMOND, SINGLE, echo, finished_run, numbered, take_prompts};
use crate::support::{Mock, Project, Reply, files};

const ONE_RECORD: &[&str] = &["--record-limit", "1"];

#[test]
fn a_limited_run_touches_no_other_record() {
    let (project, mock) = finished_run(DIAMOND, 3);
    project.stage("more.json", json!([{"id": "other"}]).to_string()).run(&[]).exits(0);
    let earlier_target = files(&project.io("target"));
    mock.take();
    project.run(ONE_RECORD).exits(0);
    project.run(&["--file-limit", "1", "--record-limit", "1", "--fresh"]).exits(0);
    assert_eq!(mock.take().len(), 4);
    assert_eq!(files(&project.io("target")), earlier_target);
    project.run(&[]).exits(0);
    assert!(mock.take().is_empty());
}

#[test]
fn a_limited_run_after_an_edit_leaves_the_other_results_outdated() {
    let (project, mock) = finished_run(SINGLE, 3);
    project.workflow(&SINGLE.replace("'A ", "'New ")).rows(numbered(4)).run(ONE_RECORD).exits(0);
    assert_eq!(take_prompts(&mock), ["New r1"]);
    assert_eq!(states(&project, "a"), json!(["processed", "outdated", "outdated"]));
    assert_eq!(counts(&project, "a"), [1, 0, 3]);
    assert_eq!(files(&project.io("target")).len(), 3);
}

#[test]
fn the_other_pieces_of_a_split_keep_their_results() {
    let mock = Mock::new(|request| {
        if request.has("A r1") {
            Reply::json(json!([{"v": "x"}, {"v": "y"}]))
        } else {
            echo(request)
        }
    });
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.id }}', schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: 'B {{ a.v }}', schema: {v: string!}}
";
    let project = Project::new(workflow).served_by(&mock);
    project.rows(numbered(1)).run(&[]).exits(0);
    mock.script(answer_new);
    project.run(&["--record-limit", "1", "--rerun", "b"]).exits(0);
    project.run(&[]).exits(0);
    assert_eq!(values(&project, "b"), json!(["new", "B y"]));
}

#[test]
fn a_limited_run_never_replaces_a_total_with_a_partial_one() {
    let mock = Mock::new(echo);
    let project = Project::new(TOTAL).served_by(&mock);
    project.write("tools/total.py", TOTAL_TOOL).rows(numbered(3)).run(&[]).exits(0);
    let earlier_target = files(&project.io("target"));
    for flags in [ONE_RECORD, &["--record-limit", "1", "--fresh"]] {
        project.run(flags).exits(0);
        assert_eq!(files(&project.io("target")), earlier_target);
    }
}

#[test]
fn a_total_from_a_limited_run_is_not_current() {
    let (project, _mock) = finished_run(SINGLE, 3);
    project.write("tools/total.py", TOTAL_TOOL).workflow(TOTAL).run(ONE_RECORD).exits(0);
    assert_eq!(project.column("total", "/content/total/all"), json!(["A r1"]));
    assert_eq!(states(&project, "total"), json!(["outdated"]));
    project.run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/all"), json!(["A r1, A r2, A r3"]));
}

#[test]
fn a_limited_run_after_an_edit_keeps_the_total_as_outdated() {
    let mock = Mock::new(echo);
    let project = Project::new(TOTAL).served_by(&mock);
    project.write("tools/total.py", TOTAL_TOOL).rows(numbered(2)).run(&[]).exits(0);
    project.workflow(&TOTAL.replace("'A ", "'New ")).run(ONE_RECORD).exits(0);
    assert_eq!(states(&project, "total"), json!(["outdated"]));
    assert_eq!(files(&project.io("target/total")).len(), 1);
    project.run(&[]).exits(0);
    assert_eq!(project.column("total", "/content/total/all"), json!(["New r1, New r2"]));
}

#[test]
fn a_retry_reaches_a_failure_past_the_limit_of_a_later_run() {
    let mock = Mock::new(|request| {
        if request.has("r3") { Reply::error(400, "invalid_request_error") } else { echo(request) }
    });
    let project = Project::new(SINGLE).served_by(&mock);
    project.rows(numbered(3)).run(&[]).exits(3);
    mock.script(echo);
    project.run(ONE_RECORD).exits(0);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(counts(&project, "a"), [3, 0, 0]);
}
