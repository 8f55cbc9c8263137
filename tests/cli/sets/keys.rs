//! Tests `data_source.key`, which lets a row keep its id when it changes.

use serde_json::json;

use super::{dismiss_second_record, refuse_bad, setup};
use crate::running::{echo, take_prompts};

const UNKEYED: &str = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: 'B {{ a.v }} {{ source.state }}', schema: {v: string!}}
";

fn keyed(key: &str) -> String {
    format!("defaults: {{data_source: {{key: {key}}}}}{UNKEYED}")
}

#[test]
fn a_changed_row_keeps_its_id_and_redoes_only_what_observes_the_change() {
    let row = |id: u32, text, state| json!({"id": id, "text": text, "state": state});
    let rows = json!([row(1, "x", "open"), row(2, "y", "open"), row(3, "z", "open")]);
    let (project, mock) = setup(&keyed("id"), rows, echo);
    project.run(&[]).exits(0);
    mock.take();
    let ids = project.column("a", "/source_guid");

    project.rows(json!([row(1, "x", "shut"), row(2, "y", "open"), row(4, "w", "open")]));
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A w", "B A w open", "B A x shut"]);
    assert_eq!(project.column("a", "/source_guid")[0], ids[0]);
    project.agac(&["diff", "-a", "flow"]).says("Input rows: 1 changed, 1 new, 1 removed");
    let changes = project.agac(&["diff", "-a", "flow", "--json"]).json();
    let state = json!([{"field": "state", "before": "open", "after": "shut"}]);
    assert_eq!((&changes[0]["action"], &changes[0]["fields"]), (&json!("source"), &state));
    assert_eq!(changes[2]["source_guid"], ids[2]);

    project.run(&[]).exits(0);
    assert_eq!(project.agac(&["diff", "-a", "flow", "--json"]).json(), json!([]));
}

#[test]
fn a_key_can_be_added_changed_and_removed_at_no_cost() {
    let rows = json!([{"id": 1, "text": "x", "state": "s"}, {"id": 2, "text": "y", "state": "s"}]);
    let (project, mock) = setup(UNKEYED, rows.clone(), echo);
    project.run(&[]).exits(0);
    mock.take();
    for workflow in [keyed("id"), keyed("[text, state]"), UNKEYED.to_owned()] {
        project.workflow(&workflow).run(&[]).exits(0);
        assert_eq!(mock.take().len(), 0);
        let (fresh, _mock) = setup(&workflow, rows.clone(), echo);
        fresh.run(&[]).exits(0);
        assert_eq!(project.records("b"), fresh.records("b"));
    }
}

#[test]
fn a_key_is_the_same_as_a_number_and_as_text() {
    let (project, _mock) = setup(&keyed("id"), json!([{"id": 7, "text": "x", "state": "s"}]), echo);
    project.stage("more.csv", "id,text,state\n7,y,s\n");
    project.run(&[]).exits(1).says("more.csv, row 1 repeats the key of in.json, row 1");
}

#[test]
fn a_null_in_a_key_refuses_the_run_and_names_the_row() {
    let row = |aisle| json!({"shop": "a", "aisle": aisle, "text": "x", "state": "s"});
    let rows = json!([row(json!(1)), row(json!(null)), row(json!(" ")), row(json!([1]))]);
    let (project, mock) = setup(&keyed("[shop, aisle]"), rows, echo);
    let refusal = project.run(&[]).exits(1);
    refusal.says("row 2 has no `aisle`").says("row 3 has no `aisle`").says("row 4 has a list");
    assert_eq!(mock.take().len(), 0);
}

#[test]
fn a_repeated_key_is_refused_in_a_first_run_and_in_a_later_one() {
    let row = |text| json!({"id": "k7", "text": text, "state": "s"});
    let both = json!([row("red"), row("blue")]);
    let (project, _mock) = setup(&keyed("id"), both.clone(), echo);
    project.run(&[]).exits(1).says("row 2 repeats the key of").says("row 1: id = \"k7\"");
    project.rows(json!([row("red")])).run(&[]).exits(0);
    project.rows(both).run(&[]).exits(1).says("row 2 repeats the key of");
    assert_eq!(project.column("a", "/content/source/text"), json!(["red"]));
}

#[test]
fn a_dismissed_row_comes_back_only_when_what_failed_is_corrected() {
    let rows = |text, state| json!([{"id": 1, "text": "x", "state": "s"}, {"id": 2, "text": text, "state": state}]);
    let (project, mock) = setup(&keyed("id"), rows("bad", "s"), refuse_bad);
    project.run(&[]).exits(3);
    dismiss_second_record(&project, "a");
    mock.take();
    project.rows(rows("bad", "t")).run(&[]).exits(0);
    assert_eq!(mock.take().len(), 0);
    project.rows(rows("good", "t")).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A good", "B A good t"]);
}

#[test]
fn a_misnamed_key_and_a_padded_repeat_are_explained() {
    let workflow = |key| {
        format!("defaults: {{data_source: {{key: {key}}}}}\nactions: [{{take: all, count: 9}}]")
    };
    let (project, _mock) = setup("", json!([{"id": "1"}, {"id": "1 "}]), echo);
    for key in ["source.id", "ID"] {
        project.workflow(&workflow(key)).run(&[]).exits(1).says("did you mean `id`?");
    }
    project.workflow(&workflow("id")).run(&[]).exits(1).says("row 2 repeats the key");
}

#[test]
fn a_corrected_row_is_no_longer_given_up_in_a_later_workflow() {
    let workflow = "defaults: {data_source: {key: id}}\nactions: [{take: all, count: 9}]";
    let rows = |text| json!([{"id": 1, "text": "x"}, {"id": 2, "text": text}]);
    let (project, _mock) = setup(workflow, rows("bad"), refuse_bad);
    let later = "name: later
upstream: [{workflow: flow, actions: [all]}]
actions: [{name: b, dependencies: [all], prompt: 'B {{ source.text }}', schema: {v: string!}}]";
    project.write("agent_workflow/later/agent_config/later.yml", later);
    let run_both = ["run", "-a", "later", "--upstream"];
    project.agac(&run_both).exits(3);
    let record = format!("b:{}", project.column("all", "/source_guid")[1].as_str().unwrap());
    project
        .agac(&["retry", "-a", "later", "--filter", &record, "--reason", "it is a test"])
        .exits(0);
    project.rows(rows("y")).agac(&run_both).exits(0);
    let values = ["records", "-w", "later", "-a", "b", "--field", "content.b.v"];
    assert_eq!(project.agac(&values).json(), json!(["B x", "B y"]));
    project
        .agac(&["records", "-w", "later", "--field", "b.v"])
        .exits(0)
        .says("no record has `b.v`");
}
