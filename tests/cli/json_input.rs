//! Tests JSON input that is not strictly valid, and JSON whose rows are nested under a key.

use serde_json::{Value, json};

use crate::inputs::{reader_project, set_defaults};
use crate::running::{echo, take_prompts};
use crate::support::{Mock, Project};

fn input_rows(project: &Project) -> Value {
    project.column("read", "/content/source")
}

#[test]
fn nan_infinity_and_lone_surrogates_are_read() {
    let lines = r#"{"a": NaN, "b": [Infinity, -Infinity], "NaN": "Infinity \"NaN\""}
{"cut": "good \ud83d", "low": "\uDE00!", "whole": "\ud83d\ude00", "slash": "\\ud83d"}"#;
    let expected = json!([
        {"a": null, "b": ["Infinity", "-Infinity"], "NaN": "Infinity \"NaN\""},
        {"cut": "good \u{fffd}", "low": "\u{fffd}!", "whole": "😀", "slash": "\\ud83d"},
    ]);
    for name in ["a.jsonl", "a.json"] {
        let project = reader_project("");
        project.stage(name, lines).run(&[]).exits(0);
        assert_eq!(input_rows(&project), expected);
    }
}

#[test]
fn comments_trailing_commas_and_fences_are_read_in_input_and_seeds() {
    let typed = r#"```json
// Rates, "as of" May ]
[{"n": 1, /* a } and a " */ "url": "http://a/*,]", // it's {
  "tags": [1, NaN,],}, /** last **/
]
```"#;
    let expected = json!([{"n": 1, "url": "http://a/*,]", "tags": [1, null]}]);
    let mock = Mock::new(echo);
    let scope = "context_scope: {seed: {rates: $file:rates.json}}";
    let action = format!(
        "{{name: read, prompt: '{{{{ seed.rates | tojson }}}}', schema: {{v: string}}, {scope}}}"
    );
    let project = Project::new(&format!("actions: [{action}]")).served_by(&mock);
    project.write("seed_data/rates.json", typed).stage("a.json", typed).run(&[]).exits(0);
    assert_eq!(input_rows(&project), expected);
    assert_eq!(serde_json::from_str::<Value>(&take_prompts(&mock)[0]).unwrap(), expected);
    project.workflow(&format!("actions: [{}]", action.replace("rates.json", "rates.yml")));
    project.write("seed_data/rates.yml", "\n").run(&[]).exits(1).says("rates.yml` is empty");
    project.write("seed_data/rates.yml", "```\na: 1\n```").run(&[]).exits(1).says("code fence");
    project
        .write("seed_data/rates.yml", "a:\u{a0}1\nb: 2")
        .run(&[])
        .exits(1)
        .says("line 1 has a no-break");
    project
        .write("seed_data/rates.yml", "{}")
        .stage("a.json", "[{}]\n/* [{}]")
        .run(&[])
        .exits(1)
        .says("a.json:2: this comment is not");
}

#[test]
fn rows_may_be_nested_under_a_key() {
    let export = r#"{"count": 2, "note": "a ] }", "data": {"tags": [{"items": 1}],
        "items": [{"n": 1}, {"n": 2}], "done": true}, "last": null}"#;
    let project = reader_project("data_source: {rows: data.items}");
    project.stage("a.json", export).stage("b.json", r#"[{"n": 3}]"#);
    project.stage("c.json", r#"{"data.items": [{"n": 4}]}"#).run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source/n"), json!([1, 2, 3, 4]));

    set_defaults(&project, "data_source: {rows: data.item}");
    project.run(&[]).exits(1).says("a.json:1: this object has no list").says("mean `items`?");
    set_defaults(&project, "data_source: {rows: data}");
    project.run(&[]).exits(1).says("a.json:1: `data` is no list");
    set_defaults(&project, "data_source: {rows: data.items}");
    project.stage("a.json", export.strip_suffix('}').unwrap());
    project.run(&[]).exits(1).says("a.json:2: the file ends before");
}

#[test]
fn a_list_wrapped_in_an_object_suggests_the_rows_setting() {
    let project = reader_project("");
    project.stage("a.json", r#"{"orders": [{"n": 1}, {"n": 2}]}"#);
    project.run(&[]).exits(0).says("set `rows: orders`");
    assert_eq!(input_rows(&project), json!([{"orders": [{"n": 1}, {"n": 2}]}]));

    let large = format!(r#"{{"log": "{}", "orders": [{{"n": 1}}]}}"#, "x".repeat(17 << 20));
    project.stage("a.json", large).run(&[]).exits(1).says("larger than 16 MiB").says("as `rows`");
    set_defaults(&project, "data_source: {rows: orders}");
    project.run(&[]).exits(0);
    assert_eq!(input_rows(&project), json!([{"n": 1}]));
}
