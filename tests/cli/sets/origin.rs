//! Tests the namespace `origin`, which says where a record comes from.

use serde_json::json;

use super::{setup, texts};
use crate::running::{echo, take_prompts};
use crate::support::Project;

#[test]
fn a_moved_row_keeps_its_id_and_redoes_only_what_reads_its_place() {
    let workflow = "
actions:
  - {name: a, prompt: 'A {{ source.text }}', schema: {v: string!}}
  - {name: b, dependencies: [a], prompt: 'B {{ origin.file }} {{ origin.row }} {{ a.v }}', schema: {v: string!}}
";
    let (project, mock) = setup(workflow, texts("x"), echo);
    project.stage("more.csv", "text\ny\nz\n").run(&[]).exits(0);
    let id = project.column("b", "/source_guid")[2].clone();
    mock.take();
    project.stage("more.csv", "text\nz\n").run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["B more.csv 1 A z"]);
    assert_eq!(project.column("b", "/source_guid")[1], id);
}

#[test]
fn a_chunk_has_its_number_and_the_page_on_which_it_starts() {
    let project = Project::new(
        "actions: [{take: first, count: 99, per: origin.page}]
defaults: {chunk_config: {chunk_size: 4, chunk_overlap: 0, split_method: chars}}",
    );
    project.stage("report.pdf", include_bytes!("../../inputs/report.pdf")).run(&[]).exits(0);
    let origins = project.column("first", "/content/origin");
    let origins = origins.as_array().unwrap();
    assert_eq!(origins[0], json!({"file": "report.pdf", "row": null, "page": 1, "chunk": 1}));
    let last = origins.last().unwrap();
    assert_eq!((&last["page"], &last["chunk"]), (&json!(3), &json!(origins.len())));
}

#[test]
fn an_action_or_a_field_named_origin_or_group_keeps_its_meaning() {
    let workflow = "
actions:
  - {name: origin, guard: group == 'g', prompt: 'O {{ source.group }}', schema: {v: string!}}
  - {name: b, dependencies: [origin], prompt: 'B {{ origin.v }}', schema: {v: string!}}
";
    let (project, mock) = setup(workflow, json!([{"group": "g"}, {"group": "h"}]), echo);
    project.run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["B O g", "O g"]);
}

#[test]
fn a_chunks_number_cannot_be_read_if_documents_are_cut_in_two_ways() {
    let project = Project::new(
        "actions:
  - {name: a, chunk_size: 900, prompt: '{{ source.content }}', schema: {v: string!}}
  - {name: b, chunk_size: 500, prompt: '{{ origin.chunk }}', schema: {v: string!}}",
    );
    project.agac(&["validate", "-a", "flow"]).exits(1).says("documents are cut in several ways");
}
