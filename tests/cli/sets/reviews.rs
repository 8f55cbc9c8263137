//! Tests reviews of keyed rows, and reviews above a `take`.

use serde_json::json;

use super::setup;
use crate::running::{echo, numbered};
use crate::web::Ui;

const REVIEW: &str = "
actions:
  - {name: check, kind: hitl, hitl: {instructions: Look}, context_scope: {observe: [source.id]}}
";

#[test]
fn a_review_can_be_finished_after_a_key_is_added() {
    let (project, _mock) = setup(REVIEW, numbered(2), echo);
    project.run(&["--park-reviews"]).exits(4);
    project.workflow(&format!("defaults: {{data_source: {{key: id}}}}{REVIEW}"));
    project.run(&["--park-reviews"]).exits(4);
    Ui::start(&project).approve_the_rest("check");
    project.run(&["--park-reviews"]).exits(0);
    assert_eq!(
        project.column("check", "/content/check/hitl_status"),
        json!(["approved", "approved"])
    );
}

#[test]
fn the_actions_below_a_full_take_do_not_wait_for_reviews_that_it_does_not_need() {
    let workflow = format!(
        "{REVIEW}
  - {{take: final, count: 2, where: check.hitl_status == 'approved'}}
  - {{name: b, dependencies: [final], prompt: 'B {{{{ source.id }}}}', schema: {{v: string!}}}}"
    );
    let (project, _mock) = setup(&workflow, numbered(9), echo);
    let decide = |id: &str, decision: serde_json::Value| {
        let ui = Ui::start(&project);
        let review = ui.wait_for_json("/api/run/review?run=flow&action=check", |_| true);
        let mut items = review["items"].as_array().unwrap().iter();
        let mut decision = decision;
        decision["keys"] = json!([items.find(|item| item["fields"]["id"] == id).unwrap()["key"]]);
        ui.post("/api/run/review/decide?run=flow&action=check", decision, 200);
        ui
    };
    project.run(&["--park-reviews"]).exits(4);
    decide("r1", json!({"status": "rejected", "comment": "no"})).approve_the_rest("check");
    project.run(&["--park-reviews"]).exits(4);
    decide("r3", json!({"status": "approved"}));
    project.run(&["--park-reviews"]).exits(0);
    assert_eq!(project.column("b", "/content/b/v"), json!(["B r2", "B r3"]));
}
