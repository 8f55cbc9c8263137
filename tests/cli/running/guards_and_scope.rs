//! Tests which records reach a model, and which of their fields it is sent.

use serde_json::json;

use super::{echo, numbered, setup};

#[test]
fn guards_filter_skip_and_warn() {
    let workflow = r#"
actions:
  - {name: filter, prompt: "F {{ source.id }}", guard: source.id == "r1"}
  - {name: skip, prompt: "S {{ source.id }}", guard: {condition: source.id == "r1", on_false: skip}}
  - {name: warn, prompt: "W {{ source.id }}", guard: {condition: source.id == "r1", on_false: warn}}
  - {name: after_skip, dependencies: [skip], prompt: "{{ skip.v if skip else 'none' }}"}
  - {name: joined, dependencies: [filter, warn], prompt: "{{ filter.v }}+{{ warn.v }}"}
"#;
    let (project, mock) = setup(workflow, numbered(2), echo);
    project.run(&[]).exits(0).says("warn, 1 record: guard");
    assert_eq!(mock.take().len(), 7);
    assert_eq!(project.column("filter", "/content/source/id"), json!(["r1"]));
    assert_eq!(project.column("skip", "/_state"), json!(["processed", "guard_skipped"]));
    assert_eq!(project.column("after_skip", "/content/after_skip/v"), json!(["S r1", "none"]));
    assert_eq!(project.column("joined", "/content/joined/v"), json!(["F r1+W r1"]));
    let listed = project.agac(&["dispositions", "-a", "flow", "--filtered", "--json"]).json();
    let kinds: Vec<_> =
        listed.as_array().unwrap().iter().map(|entry| &entry["disposition"]).collect();
    assert_eq!(kinds, ["filtered", "passthrough"]);
}

#[test]
fn the_scope_decides_what_is_sent_and_every_field_is_stored() {
    let workflow = r#"
actions:
  - name: a
    prompt: "A {{ source.ref }}"
    context_scope:
      observe: [source.who, source.box.width, source.box.depth?]
      passthrough: [source.ref]
      drop: [source.who.card]
"#;
    let row = json!({"ref": 7, "who": {"name": "é", "card": 1}, "box": {"width": 3}, "other": 0});
    let (project, mock) = setup(workflow, json!([row]), echo);
    project.run(&[]).exits(0);
    let sent = r#"{"source": {"who": {"name": "é"}, "box.width": 3, "box.depth": null}}"#;
    assert_eq!(mock.take()[0].text(), format!("A 7\n{sent}"));
    assert_eq!(project.column("a", "/content/source"), json!([row]));
}

#[test]
fn a_record_whose_prompt_cannot_render_fails_alone_without_a_call() {
    let workflow = r#"
actions:
  - name: a
    prompt: "A {{ source.box.width }}"
    schema: {v: string!}
    context_scope: {observe: [source.box]}
"#;
    let row = |n| json!({"n": n, "box": if n == 3 { json!(null) } else { json!({"width": n}) }});
    let (project, mock) = setup(workflow, (1..=5).map(row).collect(), echo);
    let output = project.run(&[]).exits(3).says("a failed on 1 record").says("source.box");
    let guid = project.column("a", "/source_guid")[2].clone();
    output.says(guid.as_str().unwrap());
    assert_eq!(project.column("a", "/content/a/v"), json!(["A 1", "A 2", null, "A 4", "A 5"]));
    assert_eq!(mock.take().len(), 4);

    project.rows((1..=5).map(|n| json!({"n": n, "box": null})).collect());
    project.run(&[]).exits(1).says("misconfigured");
    assert!(mock.take().is_empty());
}
