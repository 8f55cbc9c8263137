//! Tests `unnest`, which makes a record of each item of a list.

use serde_json::{Value, json};

use super::setup;
use crate::running::{echo, take_prompts};
use crate::support::files;

const ITEMS: &str = "
defaults: {data_source: {key: id}}
actions:
  - {unnest: item, of: source.items}
  - {name: a, dependencies: [item], prompt: 'A {{ item.value }}', schema: {v: string!}}
";

fn orders(items: Value) -> Value {
    json!([{"id": 1, "items": items}, {"id": 2, "items": ["other"]}])
}

#[test]
fn an_inserted_item_costs_only_its_own_call_and_moves_no_id() {
    let (project, mock) = setup(ITEMS, orders(json!(["p", "q", "q"])), echo);
    project.run(&[]).exits(0);
    assert_eq!(mock.take().len(), 4);
    let ids = project.column("a", "/source_guid");
    project.rows(orders(json!(["new", "p", "q", "q"]))).run(&[]).exits(0);
    assert_eq!(take_prompts(&mock), ["A new"]);
    assert_eq!(
        project.column("a", "/source_guid").as_array().unwrap()[1..],
        ids.as_array().unwrap()[..]
    );
}

#[test]
fn items_end_with_their_list_and_their_row() {
    let (project, _mock) = setup(ITEMS, json!([]), echo);
    let inputs =
        [orders(json!([1, 2, 3])), orders(json!([2])), orders(json!([])), orders(json!(null))];
    for (rows, count) in
        inputs.into_iter().chain([json!([{"id": 2, "items": [0]}])]).zip([3, 1, 0, 0, 0])
    {
        project.rows(rows).run(&[]).exits(0);
        assert_eq!(project.records("a").len(), count + 1);
        assert_eq!(files(&project.io("target/a")).len(), count + 1);
    }
}

#[test]
fn a_field_that_is_no_list_fails_its_record() {
    let (project, _mock) = setup(ITEMS, orders(json!("p, q")), echo);
    project.run(&[]).exits(3).says("`source.items` is not a list");
    let failed = [
        "records",
        "-w",
        "flow",
        "-a",
        "item",
        "--state",
        "failed",
        "--field",
        "content.source.id",
    ];
    assert_eq!(project.agac(&failed).exits(0).json(), json!([1]));
    let values = ["records", "-w", "flow", "-a", "a", "--field", "content.a.v"];
    assert_eq!(project.agac(&values).exits(0).json(), json!(["A other"]));
}
