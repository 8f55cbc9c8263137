//! Tests the commands that report on stored results: `status`, `dispositions`, `records` and
//! `traces`.

use serde_json::json;

use crate::running::{DIAMOND, echo, numbered};
use crate::support::{Mock, Project, Reply};

/// Returns a project that has run on two rows, of which the second failed at `c`.
fn project_with_failure() -> Project {
    let mock = Mock::new(|request| {
        if request.has("C A r2") { Reply::json(json!({"v": false})) } else { echo(request) }
    });
    let project = Project::new(DIAMOND).served_by(&mock);
    project.rows(numbered(2)).run(&[]).exits(3);
    // Reading must not depend on the workflow's files.
    project.workflow("actions: [broken");
    project
}

#[test]
fn status_and_dispositions_account_for_every_record() {
    let project = project_with_failure();
    let commands: [&[&str]; 3] =
        [&["status"], &["dispositions"], &["dispositions", "--quarantined"]];
    let shown =
        commands.map(|command| project.agac(&[command, &["-a", "flow"]].concat()).exits(0).stdout);
    insta::assert_snapshot!(shown.join("\n"));
}

#[test]
fn records_can_be_filtered_and_reduced_to_one_field() {
    let project = project_with_failure();
    let records =
        |flags: &[&str]| project.agac(&[&["records", "-w", "flow"], flags].concat()).json();
    let guid = project.column("a", "/source_guid")[1].clone();
    let one = ["--source-guid", guid.as_str().unwrap(), "--field", "_state"];
    assert_eq!(records(&one), json!(["processed", "processed", "failed", "cascade_skipped"]));
    assert_eq!(records(&["-a", "d", "--field", "content.c.v"]), json!(["C A r1"]));
    assert_eq!(records(&["--file", "other.json"]), json!([]));
    let snapshots = records(&["--snapshots"]);
    assert_eq!(snapshots[0]["record_id"], guid);
    assert_eq!(snapshots[0]["input_snapshot"]["content"]["a"], json!({"v": "A r2"}));
    project.agac(&["records", "-w", "flow", "-a", "e"]).exits(1).says("a, b, c, d");
}

#[test]
fn traces_hold_every_attempt() {
    let project = project_with_failure();
    let id = project.column("c", "/target_id")[1].clone();
    let command = ["traces", "-w", "flow", "-a", "c", "--record", id.as_str().unwrap()];
    insta::assert_snapshot!(project.agac(&command).exits(0).stdout);
    let traces = project.agac(&[&command[..], &["--json"]].concat()).json();
    assert_eq!((&traces[0]["record_id"], &traces[1]["attempt"]), (&id, &json!(2)));
    assert_eq!(traces[0]["llm_context"], "");
}

#[test]
fn reading_before_any_run_says_so_and_writes_nothing() {
    let project = Project::new(DIAMOND);
    project.agac(&["records", "-w", "flow"]).exits(1).says("agac run -a flow");
    project.agac(&["retry", "-a", "flow"]).exits(1).says("nothing is stored");
    project.agac(&["status", "-a", "flow"]).exits(0).says("has not run yet");
    assert!(!project.io("store").exists());
}
