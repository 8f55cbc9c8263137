//! Tests human reviews (`kind: hitl`), in which a person approves or rejects records on the web
//! page.

use serde_json::{Value, json};

use super::Ui;
use crate::running::{echo, numbered};
use crate::support::{Mock, Project, Reply};

const FLOW: &str = "
actions:
  - {name: label, prompt: 'Label {{ source.id }}', schema: {v: string!}}
  - name: check
    kind: hitl
    dependencies: [label]
    hitl: {instructions: Look closely, port: 39181, timeout: 3600, rejection_reasons: [typo]}
    context_scope: {observe: [label.*]}
  - {name: ship, dependencies: [check], guard: check.hitl_status == 'approved', prompt: '{{ label.v }}', schema: {v: string!}}
";
const REVIEW: &str = "/api/run/review?run=flow&action=check";

fn project(mock: &Mock, flow: &str) -> Project {
    let project = Project::new(flow).served_by(mock);
    project.rows(numbered(3));
    project
}

/// Posts a decision on the record at index `item` of the review, and checks the HTTP status.
#[track_caller]
fn decide(ui: &Ui, item: usize, mut decision: Value, status: u16) {
    let record = ui.get(REVIEW)["items"][item].take();
    let key = record["key"].as_str().unwrap();
    decision["keys"] = json!([key]);
    if record["decision"].is_object() {
        decision["seen"] = json!({key: record["decision"]["version"]});
    }
    ui.post("/api/run/review/decide?run=flow&action=check", decision, status);
}

#[test]
fn a_run_serves_the_page_and_goes_on_when_the_review_is_finished() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    let mut ui = Ui::spawn(&project, &["-q", "run", "-a", "flow"]).signed_in();
    assert_eq!(ui.get(REVIEW)["items"][1]["fields"], json!({"v": "Label r2"}));
    decide(&ui, 1, json!({"status": "rejected", "comment": " "}), 400);
    decide(&ui, 1, json!({"status": "rejected", "reason": "other"}), 400);
    decide(&ui, 1, json!({"status": "rejected", "reason": "typo"}), 200);
    decide(&ui, 0, json!({"status": "rejected", "comment": "slip"}), 200);
    decide(&ui, 0, json!({"status": "undecided"}), 200);
    ui.post("/api/run/review/finish?run=flow&action=check", json!({}), 409);
    ui.approve_the_rest("check");
    assert!(ui.child.wait().unwrap().success());
    assert_eq!(project.column("check", "/content/check/user_comment"), json!(["", "typo", ""]));
    assert_eq!(project.column("ship", "/content/ship/v"), json!(["Label r1", "Label r3"]));
}

#[test]
fn the_link_of_a_review_opens_that_review_and_nothing_else() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    let ui = Ui::spawn(&project, &["-q", "run", "-a", "flow"]).signed_in();
    let me = ui.get("/api/me");
    assert_eq!(me["role"], Value::Null);
    assert_eq!(me["reviews"], json!([{"run": "flow", "action": "check"}]));
    for path in ["/", "/assets/app.js", REVIEW] {
        assert_eq!(ui.send("GET", path, "").status, 200, "{path}");
    }
    for path in [
        "/api/workflows",
        "/api/runs",
        "/api/run?run=flow&action=check",
        "/api/run/records?run=flow&action=check",
        "/api/run/lineage?run=flow&action=check",
        "/api/run/review?run=flow&action=label",
        "/api/run/review?run=flow&action=check&run=other",
        "/api/assistant/sessions",
        "/api/settings",
    ] {
        assert_eq!(ui.send("GET", path, "").status, 403, "{path}");
    }
    for path in ["/api/run/cancel?run=flow&action=check", "/api/settings/user"] {
        ui.post(path, json!({}), 403);
    }
    decide(&ui, 0, json!({"status": "approved"}), 200);
    assert_eq!(ui.get(REVIEW)["items"][0]["decision"]["by"], "reviewer");
}

#[test]
fn neither_a_closed_terminal_nor_a_timeout_loses_a_decision() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    let killed = Ui::spawn(&project, &["run", "-a", "flow"]).signed_in();
    decide(&killed, 0, json!({"status": "rejected", "comment": "no"}), 200);
    drop(killed);
    project
        .workflow(&FLOW.replace("3600", "5"))
        .run(&[])
        .exits(4)
        .says("decisions so far are kept")
        .says("agac ui");
    assert!(project.records("ship").is_empty());

    let ui = Ui::start(&project);
    assert_eq!(ui.get("/api/runs")[0]["reviews"], 2);
    ui.approve_the_rest("check");
    assert_eq!(ui.run_command("flow", "run")["job"]["exit_code"], 0);
    assert_eq!(project.column("ship", "/content/ship/v"), json!(["Label r2", "Label r3"]));
    assert_eq!(mock.take().len(), 5);
}

#[test]
fn a_decision_holds_only_for_what_was_shown() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    project.run(&["--park-reviews"]).exits(4);
    let ui = Ui::start(&project);
    let shown = ui.get(REVIEW);
    decide(&ui, 0, json!({"status": "approved"}), 200);
    project.workflow(&FLOW.replace("Label", "Tag")).run(&["--park-reviews"]).exits(4);
    ui.wait_for_json(REVIEW, |review| {
        review["edition"] != shown["edition"] && review["total"] == 3 && review["approved"] == 0
    });
    assert_eq!(ui.get("/api/run/changes?run=flow&action=label")["total"], 3);
    let stale = json!({"rest_of": shown["edition"], "status": "approved"});
    ui.post("/api/run/review/decide?run=flow&action=check", stale, 409);

    ui.approve_the_rest("check");
    decide(&ui, 0, json!({"status": "undecided"}), 409);
    project.workflow(&FLOW.replace("Label", "Tag").replace("closely", "again")).run(&[]).exits(0);
    project.run(&["--rerun", "check", "--park-reviews"]).exits(4);
    assert_eq!(
        project.agac(&["status", "-a", "flow", "--json"]).json()["actions"][1]["dispositions"]["deferred"],
        3
    );
}

#[test]
fn a_decision_is_replaced_only_by_one_who_saw_it_and_lineage_names_who_made_it() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    project.run(&["--park-reviews"]).exits(4);
    let ui = Ui::start(&project);
    let first = ui.get(REVIEW)["items"][0].take();
    decide(&ui, 0, json!({"status": "rejected", "comment": "rude"}), 200);
    let unaware = json!({"keys": [first["key"]], "status": "approved"});
    let refusal = ui.post("/api/run/review/decide?run=flow&action=check", unaware, 409);
    assert!(refusal.to_string().contains("local admin has rejected"), "{refusal}");

    decide(&ui, 0, json!({"status": "approved"}), 200);
    assert_eq!(ui.get(REVIEW)["items"][0]["earlier"][0]["comment"], "rude");
    ui.approve_the_rest("check");
    project.run(&[]).exits(0);
    let row = first["row"].as_str().unwrap();
    project.agac(&["lineage", "-a", "flow", row]).exits(0).says("approved by local admin");
}

#[test]
fn a_retry_leaves_an_unfinished_review_open() {
    let mock =
        Mock::new(
            |request| {
                if request.has("r3") { Reply::error(400, "invalid") } else { echo(request) }
            },
        );
    let project = project(&mock, FLOW);
    project.run(&["--park-reviews"]).exits(4);
    let ui = Ui::start(&project);
    decide(&ui, 0, json!({"status": "approved"}), 200);
    project.agac(&["retry", "-a", "flow", "--park-reviews"]).exits(4);
    decide(&ui, 0, json!({"status": "undecided"}), 200);
}

#[test]
fn waiting_records_are_listed_after_a_partial_run_and_are_no_change() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    project.run(&["--park-reviews"]).exits(4);
    let ui = Ui::start(&project);
    ui.approve_the_rest("check");
    project.run(&[]).exits(0);
    assert_eq!(ui.get("/api/runs")[0]["in_review"], false);
    project.workflow(&FLOW.replace("Label", "Tag")).run(&["--park-reviews"]).exits(4);
    let counts = &ui.get("/api/run/changes?run=flow")["actions"][1]["counts"];
    assert_eq!((&counts["changed"], &counts["waiting"]), (&json!(0), &json!(3)));
    project.run(&["--select", "label"]).exits(0);
    assert_eq!(ui.get("/api/runs")[0]["reviews"], 3);
}

#[test]
fn the_environment_and_the_sandbox_approve_with_no_page() {
    let mock = Mock::new(echo);
    let project = project(&mock, FLOW);
    project.run(&["--sandbox"]).exits(0);
    project.agac(&["start", "flow"]).exits(0);
    project.agac(&["next", "--until-done"]).exits(4).says("waiting  check");
    let project = project.env("AGAC_HITL_AUTO_APPROVE", "true");
    project.run(&[]).exits(0).says("auto-approved");
    let approval = json!({"hitl_status": "approved", "user_comment": ""});
    assert_eq!(project.column("ship", "/content/check"), json!([approval, approval, approval]));
}

#[test]
fn an_invalid_review_action_is_refused() {
    let flow = FLOW
        .replace("instructions: Look closely, ", "")
        .replace("kind: hitl", "kind: hitl\n    granularity: record");
    let output =
        Project::new(&flow.replace("'approved'", "'aproved'")).agac(&["validate"]).exits(1);
    output
        .says("no `hitl.instructions`")
        .says("remove `granularity`")
        .says("did you mean \"approved\"?");
}
