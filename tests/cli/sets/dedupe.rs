//! Tests `dedupe`, which keeps the first of equal records.

use serde_json::json;

use super::{refuse_bad, setup, texts};
use crate::running::{echo, take_prompts};

#[test]
fn the_first_record_is_kept_whole_and_lists_the_others_across_files() {
    let rows = (1..=3).map(|id| json!({"id": id, "title": "Rye", "price": id * 10})).collect();
    let workflow = "actions: [{take: all, count: 99}, {dedupe: unique, of: all, on: source.title}]";
    let (project, _mock) = setup(workflow, rows, echo);
    project.stage("z.csv", "id,title,price\n4,Rye,40\n5,Rye,50\n").run(&[]).exits(0);
    let kept = project.records("unique");
    assert_eq!(kept.len(), 1);
    assert_eq!(kept[0]["content"]["source"], json!({"id": 1, "title": "Rye", "price": 10}));
    let ids = project.column("all", "/source_guid");
    let others = &ids.as_array().unwrap()[1..];
    assert_eq!(kept[0]["content"]["unique"], json!({"count": 5, "duplicates": others}));
    project.agac(&["dispositions", "-a", "flow", "--filtered"]).says("it is a duplicate of");
}

#[test]
fn only_the_listed_differences_are_ignored() {
    let rows = json!(["Café Süd", "Cafe\u{301} Süd", "CAFÉ SÜD", " Café  Süd", "«Café Süd»!"]);
    let rows = rows.as_array().unwrap().iter().map(|text| json!({ "text": text })).collect();
    let (project, _mock) = setup("", rows, echo);
    for (ignored, kept) in
        [("", 4), ("case", 3), ("case, spaces", 2), ("case, spaces, punctuation", 1)]
    {
        project.workflow(&format!(
            "actions: [{{dedupe: unique, on: [source.text], ignore: [{ignored}]}}]"
        ));
        project.run(&[]).exits(0);
        assert_eq!(project.records("unique").len(), kept, "{ignored}");
    }
}

#[test]
fn a_record_that_lacks_the_field_fails_and_is_no_duplicate() {
    let rows = json!([{"text": "x"}, {"other": 1}, {"other": 2}]);
    let (project, _mock) = setup("actions: [{dedupe: unique, on: source.text}]", rows, echo);
    project.run(&[]).exits(3).says("the compared field `source.text` is missing");
    project.workflow("actions: [{dedupe: unique, on: source.txt}]");
    project.run(&[]).exits(1).says("which no input row has").says("did you mean `text`?");
}

#[test]
fn a_retried_record_takes_its_place_as_the_first() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {dedupe: unique, of: a, on: origin.file}
  - {name: b, dependencies: [unique], prompt: 'B {{ source.text }}', schema: {v: string!}}
";
    let (project, mock) = setup(workflow, texts("bad y z"), refuse_bad);
    project.run(&[]).exits(3);
    assert_eq!(project.column("b", "/content/b/v"), json!([null, "B y"]));
    mock.take();
    mock.script(echo);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    assert_eq!(take_prompts(&mock), ["A bad", "B bad"]);
    assert_eq!(project.column("b", "/content/b/v"), json!(["B bad"]));
}

#[test]
fn skipped_records_and_different_numbers_are_no_duplicates() {
    let workflow = "
actions:
  - {name: a, guard: {condition: \"source.text IN ['x', 'x!']\", on_false: skip}, prompt: A, schema: {v: string!}}
  - {dedupe: answers, on: a.v}
  - {dedupe: numbers, on: source.text, ignore: punctuation}
";
    let (project, _mock) = setup(workflow, texts("$1.5 $15 $-15 x x!"), echo);
    project.run(&[]).exits(0);
    for action in ["answers", "numbers"] {
        assert_eq!(
            project.column(action, "/content/source/text"),
            json!(["$1.5", "$15", "$-15", "x"])
        );
    }
}

#[test]
fn a_failure_that_a_retry_turned_into_a_duplicate_is_tried_when_it_comes_back() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {dedupe: unique, of: a, on: origin.file}
  - {name: b, dependencies: [unique], prompt: 'bad {{ source.text }}', schema: {v: string!}}
";
    let (project, mock) = setup(workflow, texts("bad y"), refuse_bad);
    project.run(&[]);
    mock.script(echo);
    project.agac(&["retry", "-a", "flow"]).exits(0);
    project.rows(texts("y")).run(&[]).exits(0);
    assert_eq!(project.column("b", "/content/b/v"), json!(["bad y"]));
}
