//! Tests the output that a job scheduler reads: JSON logs and `run_results.json`.

use serde_json::{Value, json};

use crate::running::{SINGLE, echo, numbered};
use crate::support::{Mock, Project, Reply, files};

fn run_results(project: &Project) -> Value {
    serde_json::from_slice(&std::fs::read(project.io("logs/run_results.json")).unwrap()).unwrap()
}

fn parse_log(log: &str) -> Vec<Value> {
    log.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[test]
fn every_line_is_json_and_the_last_one_is_the_result() {
    let mock =
        Mock::new(
            |request| if request.has("r2") { Reply::error(400, "invalid") } else { echo(request) },
        );
    let project = Project::new(&format!("unknown_key: 1\n{SINGLE}")).served_by(&mock);
    let log = parse_log(&project.rows(numbered(3)).run(&["--log-format", "json"]).exits(3).stderr);
    let events: Vec<_> = log.iter().map(|entry| json!([entry["level"], entry["event"]])).collect();
    let expected = json!([
        ["warning", "message"],
        ["info", "started"],
        ["info", "progress"],
        ["warning", "finished"]
    ]);
    assert_eq!(json!(events), expected);

    let results = run_results(&project);
    assert_eq!(results["actions"], log[3]["actions"]);
    assert_eq!((&results["status"], &results["exit_code"]), (&json!("failed_records"), &json!(3)));
    assert_eq!(results["actions"][0]["failures"][0]["count"], 1);
    let total = json!({"calls": 2, "input_tokens": 200, "output_tokens": 40, "cost": null, "failed": 1, "waiting": 0, "failed_inputs": 0});
    assert_eq!(results["total"], total);
}

#[test]
fn a_run_that_cannot_start_replaces_the_earlier_run_results() {
    let mock = Mock::new(echo);
    let project = Project::new(SINGLE).served_by(&mock).env("AGENT_ACTIONS_LOG_RETAIN_RUNS", "2");
    project.rows(numbered(1)).run(&[]).exits(0);
    assert_eq!(run_results(&project)["status"], "done");

    let log = project.stage("in.json", "[{").run(&["--log-format", "json"]).exits(1).stderr;
    assert!(parse_log(&log).iter().any(|entry| entry["level"] == "error"));
    assert!(run_results(&project)["error"].as_str().unwrap().contains("in.json"));

    project.workflow("actions: [{name: a}]").run(&[]).exits(1);
    assert!(run_results(&project)["error"].as_str().unwrap().contains("did not pass its checks"));
    assert_eq!(files(&project.io("logs/runs")).len(), 2);
}
