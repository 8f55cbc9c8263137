//! `run_results.json` is never that of an earlier run.

use serde_json::json;

use super::*;
use crate::resuming::finished;
use crate::support::{Reply, files};

fn status(project: &Project) -> Value {
    let results = results(project);
    json!([results["status"], results["exit_code"]])
}

/// A second run with a call in flight, after one that succeeded.
fn second_run() -> (HeldModel, Child) {
    let held = HeldModel::new(1);
    held.release();
    held.project.run(&[]).exits(0);
    held.project.rows(numbered(2));
    held.hold();
    let run = held.start_run();
    (held, run)
}

#[test]
fn a_killed_run_leaves_word_that_it_began() {
    let (held, mut run) = second_run();
    run.kill().unwrap();
    run.wait().unwrap();
    assert_eq!(status(&held.project), json!(["running", null]));
}

#[test]
fn a_forced_stop_is_recorded() {
    let (held, run) = second_run();
    send(id_of(&run), libc::SIGTERM);
    wait_until_stopping(&held.project);
    send(id_of(&run), libc::SIGTERM);
    assert_eq!(exit_code(run), Some(130));
    assert_eq!(status(&held.project), json!(["interrupted", 130]));
    assert_eq!(files(&held.project.io("logs/runs")).len(), 2);
}

#[test]
fn every_refusal_is_recorded() {
    let (project, _mock) = finished(SINGLE, 1);
    let refusals: [(&[&str], i32); 7] = [
        (&["run", "--no-such-flag", "-a", "flow"], 2),
        (&["run", "-aflow", "--no-such-flag"], 2),
        (&["-q", "retry", "--max-in-flight", "0", "--agent=flow"], 2),
        (&["run", "-a", "flow", "--select", "absent"], 1),
        (&["run", "-a", "flow", "--state", "absent.json"], 1),
        (&["retry", "-a", "flow", "--from", "absent"], 1),
        (&["retry", "-a", "flow", "--budget", "1"], 1),
    ];
    for (args, code) in refusals {
        project.run(&[]).exits(0);
        project.agac(args).exits(code);
        assert_eq!(status(&project), json!(["failed", code]), "{args:?}");
    }
    project.run(&[]).exits(0);
    project.write("agent_workflow/flow/agent_io/store/flow.agac.db", "damaged");
    project.agac(&["retry", "-a", "flow"]).exits(1);
    assert_eq!(status(&project), json!(["failed", 1]));
}

#[test]
fn a_retry_with_nothing_to_do_is_recorded_and_a_dry_run_is_not() {
    let (project, _mock) = finished(SINGLE, 2);
    let of_run = results(&project);
    project.agac(&["retry", "-a", "flow", "--dry-run"]).exits(0);
    project.run(&["--rerun", "a", "--dry-run"]).exits(0);
    project.run(&["--help"]).exits(0);
    assert_eq!(results(&project), of_run);

    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(status(&project), json!(["done", 0]));
    assert_eq!(results(&project)["total"]["calls"], 0);
}

#[test]
fn a_workflow_whose_upstream_stops_is_recorded_as_not_run() {
    let mock = Mock::new(echo);
    let workflow = "upstream: [{workflow: intake, actions: [a]}]
actions: [{name: b, dependencies: [a], prompt: 'B {{ a.v }}', schema: {v: string!}}]";
    let project = Project::new(workflow).served_by(&mock);
    let input = "agent_workflow/intake/agent_io/staging/in.json";
    project.write("agent_workflow/intake/agent_config/intake.yml", SINGLE);
    project.write(input, numbered(1).to_string()).run(&["--upstream"]).exits(0);

    mock.script(|_| Reply::error(402, "insufficient_quota"));
    project.write(input, numbered(2).to_string()).run(&["--upstream"]).exits(5);
    assert_eq!(status(&project), json!(["out_of_quota", 5]));
    assert!(results(&project)["error"].as_str().unwrap().contains("was not run"));
}
