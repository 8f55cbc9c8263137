//! Tests that every kind of model call in a version 1 store is reused, and not paid for again.
//!
//! The fixture has an earlier prompt's answers, a reprompt, a judge, an agent, a review, an open
//! batch and an upstream workflow.

use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::{format_version, preserves};
use crate::running::echo;
use crate::support::{Mock, Project, Reply, Request, files};
use crate::web::Ui;

const WORKFLOWS: [&str; 2] = ["intake", "flow"];
const PARK_REVIEWS: &[&str] = &["--park-reviews"];

fn fixture(name: &str) -> PathBuf {
    super::fixtures().join("calls").join(name)
}

fn store_path(workflow: &str) -> String {
    format!("agent_workflow/{workflow}/agent_io/store/{workflow}.agac.db")
}

/// Copies the fixture's project, and sends all its HTTP requests to `proxy`.
fn project(proxy: &Mock) -> Project {
    let project = Project::empty().env("HTTP_PROXY", &proxy.url());
    for (name, text) in files(&fixture("project")) {
        project.write(&name, text);
    }
    let home = project.root().join("home");
    project.env("AGAC_HOME", home.to_str().unwrap())
}

fn edit_workflow(project: &Project, workflow: &str, from: &str, to: &str) {
    let path = format!("agent_workflow/{workflow}/agent_config/{workflow}.yml");
    let text = fs::read_to_string(project.root().join(&path)).unwrap();
    assert!(text.contains(from));
    project.write(&path, text.replace(from, to));
}

fn records(project: &Project) -> Value {
    let of_workflow = |workflow| project.agac(&["records", "-w", workflow]).exits(0).json();
    WORKFLOWS.into_iter().map(of_workflow).collect()
}

/// Returns the project with its version 1 stores, and a vendor that serves only the finished batch.
fn restored_project() -> (Project, Mock) {
    let vendor = Mock::new(|request| match request.uri.path() {
        "/v1/batches/b1" => Reply::raw(200, batch_job("completed")),
        "/v1/files/output/content" => {
            Reply::raw(200, fs::read_to_string(fixture("batch.jsonl")).unwrap())
        }
        _ => Reply::error(400, "invalid_request_error"),
    });
    let project = project(&vendor);
    for workflow in WORKFLOWS {
        project.write(&store_path(workflow), fs::read(fixture(&format!("{workflow}.db"))).unwrap());
    }
    (project, vendor)
}

/// Returns OpenAI's description of the fixture's batch, with this status.
fn batch_job(status: &str) -> Value {
    let is_done = status == "completed";
    json!({
        "id": "b1",
        "status": status,
        "output_file_id": is_done.then_some("output"),
        "request_counts": {"total": 2, "completed": if is_done { 2 } else { 0 }, "failed": 0},
    })
}

/// Describes each request that would have cost money, since the last call of this function.
fn paid_requests(vendor: &Mock) -> Vec<String> {
    let posts = vendor.take().into_iter().filter(|request| request.method == "POST");
    posts.map(|request| format!("{} {}", request.uri, request.text())).collect()
}

#[test]
fn read_only_commands_show_all_records_and_leave_the_store_at_version_1() {
    let (project, vendor) = restored_project();
    let recorded: Value =
        serde_json::from_slice(&fs::read(fixture("records.json")).unwrap()).unwrap();
    assert!(preserves(&records(&project), &recorded), "{}", records(&project));
    let plan = project.agac(&["plan", "-a", "flow", "--json"]).exits(0).json();
    assert_eq!(plan["total"]["calls"], 0, "{plan}");
    let ui = Ui::start(&project);
    for route in
        ["runs", "run?run=flow", "run/changes?run=flow", "run/records?run=flow&action=label"]
    {
        ui.wait_for_json(&format!("/api/{route}"), |_| true);
    }
    for workflow in WORKFLOWS {
        project.agac(&["diff", "-a", workflow]).exits(0);
        assert_eq!(
            format_version(&fs::read(project.root().join(store_path(workflow))).unwrap()),
            1
        );
    }
    assert!(vendor.take().is_empty());
}

#[test]
fn the_open_batch_is_collected_and_not_sent_again() {
    let (project, vendor) = restored_project();
    project.run(&["--upstream", "--park-reviews"]).exits(0);
    assert_eq!(project.column("shelve", "/content/shelve/v"), json!(["Shelve rye", "Shelve oat"]));
    assert_eq!(paid_requests(&vendor), [""; 0]);
}

#[test]
fn every_task_that_is_done_again_finds_its_calls_and_decisions() {
    let (project, vendor) = restored_project();
    project.run(PARK_REVIEWS).exits(0);
    let before = records(&project);
    // The key is part of every action's definition, and of no request.
    for workflow in WORKFLOWS {
        edit_workflow(&project, workflow, "\nactions:", "\ndefaults: {on_empty: skip}\nactions:");
    }
    for action in ["label", "repaired", "research", "sign_off", "shelve"] {
        assert_eq!(project.column(action, "/_state"), json!(["outdated", "outdated"]), "{action}");
    }
    project.run(&["--upstream", "--park-reviews"]).exits(0);
    assert_eq!(paid_requests(&vendor), [""; 0]);
    assert_eq!(records(&project), before);
}

#[test]
fn an_earlier_prompt_finds_its_answers_and_a_new_one_does_not() {
    let (project, vendor) = restored_project();
    edit_workflow(&project, "intake", "Sort", "Earlier");
    project.agac(&["run", "-a", "intake"]).exits(0);
    let values = project.agac(&["records", "-w", "intake", "--field", "content.sort.v"]).json();
    assert_eq!(values, json!(["Earlier rye", "Earlier oat"]));
    assert_eq!(paid_requests(&vendor), [""; 0]);

    edit_workflow(&project, "intake", "Earlier", "New");
    project.agac(&["run", "-a", "intake"]).exits(1);
    assert_eq!(paid_requests(&vendor).len(), 2);
}

fn tool_call(name: &str, arguments: Value) -> Reply {
    let function = json!({"name": name, "arguments": arguments.to_string()});
    let call = json!({"id": "call1", "type": "function", "function": function});
    let message = json!({"role": "assistant", "tool_calls": [call]});
    let choice = json!({"index": 0, "message": message, "finish_reason": "tool_calls"});
    Reply::raw(200, json!({"choices": [choice]}))
}

/// Answers the online calls that are made while the fixture is recorded.
fn scripted_reply(request: &Request) -> Reply {
    if request.has("You are a judge") {
        Reply::json(json!({"passed": true, "reason": "It is kind."}))
    } else if request.has("Bread keeps") {
        tool_call("output", json!({"v": "three days"}))
    } else if request.has("Research") {
        tool_call("read", json!({"path": "seed_data/facts.txt"}))
    } else if request.has("Repair") && !request.has("Your last reply") {
        Reply::json(json!({"v": 1}))
    } else {
        echo(request)
    }
}

/// Returns the output file of a batch, with one line for each request in the upload.
fn batch_output(upload: &Request) -> String {
    let form = String::from_utf8_lossy(&upload.raw);
    let lines = form.lines().filter(|line| line.starts_with('{')).map(|line| {
        let line: Value = serde_json::from_str(line).unwrap();
        let content = json!({"v": line["body"]["messages"][0]["content"]}).to_string();
        let choice = json!({"message": {"content": content}, "finish_reason": "stop"});
        let response = json!({"status_code": 200, "body": {"choices": [choice]}});
        format!("{}\n", json!({"custom_id": line["custom_id"], "response": response}))
    });
    lines.collect()
}

#[test]
#[ignore = "writes the fixture, with the released program that AGAC_RELEASED names"]
fn record_the_fixture() {
    assert!(!fixture("flow.db").exists(), "a released fixture is never replaced");
    let output = Arc::new(Mutex::new(String::new()));
    let uploaded = output.clone();
    let vendor = Mock::new(move |request| match request.uri.path() {
        "/v1/files" => {
            *uploaded.lock().unwrap() = batch_output(request);
            Reply::raw(200, json!({"id": "input", "status": "processed"}))
        }
        "/v1/batches" | "/v1/batches/b1" => Reply::raw(200, batch_job("in_progress")),
        _ => scripted_reply(request),
    });
    let project = project(&vendor).run_by(std::env::var("AGAC_RELEASED").unwrap());
    for (from, to) in [("Sort", "Earlier"), ("Earlier", "Sort")] {
        edit_workflow(&project, "intake", from, to);
        project.agac(&["run", "-a", "intake"]).exits(0);
    }
    project.run(PARK_REVIEWS).exits(4);
    Ui::start(&project).approve_the_rest("sign_off");
    project.run(PARK_REVIEWS).exits(4);

    fs::write(fixture("records.json"), records(&project).to_string()).unwrap();
    fs::write(fixture("batch.jsonl"), output.lock().unwrap().as_str()).unwrap();
    // The last reader to close has moved SQLite's write-ahead log into the store file.
    for workflow in WORKFLOWS {
        fs::copy(project.root().join(store_path(workflow)), fixture(&format!("{workflow}.db")))
            .unwrap();
    }
}
