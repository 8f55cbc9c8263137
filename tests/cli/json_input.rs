//! JSON as programs write it.

use serde_json::{Value, json};

use crate::inputs::{configure, reading};
use crate::support::Project;

fn sources(project: &Project) -> Value {
    project.column("read", "/content/source")
}

#[test]
fn what_python_writes_is_read() {
    let lines = r#"{"a": NaN, "b": [Infinity, -Infinity], "NaN": "Infinity \"NaN\""}
{"cut": "good \ud83d", "low": "\uDE00!", "whole": "\ud83d\ude00", "slash": "\\ud83d"}"#;
    let expected = json!([
        {"a": null, "b": ["Infinity", "-Infinity"], "NaN": "Infinity \"NaN\""},
        {"cut": "good \u{fffd}", "low": "\u{fffd}!", "whole": "😀", "slash": "\\ud83d"},
    ]);
    for name in ["a.jsonl", "a.json"] {
        let project = reading("");
        project.stage(name, lines).run(&[]).exits(0);
        assert_eq!(sources(&project), expected);
    }
}

#[test]
fn rows_may_lie_under_a_key() {
    let export = r#"{"count": 2, "note": "a ] }", "data": {"tags": [{"items": 1}],
        "items": [{"n": 1}, {"n": 2}], "done": true}, "last": null}"#;
    let project = reading("data_source: {rows: data.items}");
    project.stage("a.json", export).stage("b.json", r#"[{"n": 3}]"#);
    project.stage("c.json", r#"{"data.items": [{"n": 4}]}"#).run(&[]).exits(0);
    assert_eq!(project.column("read", "/content/source/n"), json!([1, 2, 3, 4]));

    configure(&project, "data_source: {rows: data.item}");
    project.run(&[]).exits(1).says("a.json:1: this object has no list").says("mean `items`?");
    configure(&project, "data_source: {rows: data}");
    project.run(&[]).exits(1).says("a.json:1: `data` is no list");
    configure(&project, "data_source: {rows: data.items}");
    project.stage("a.json", export.strip_suffix('}').unwrap());
    project.run(&[]).exits(1).says("a.json:2: the file ends before");
}

#[test]
fn a_wrapped_export_names_the_setting_that_reads_it() {
    let project = reading("");
    project.stage("a.json", r#"{"orders": [{"n": 1}, {"n": 2}]}"#);
    project.run(&[]).exits(0).says("set `rows: orders`");
    assert_eq!(sources(&project), json!([{"orders": [{"n": 1}, {"n": 2}]}]));

    let large = format!(r#"{{"log": "{}", "orders": [{{"n": 1}}]}}"#, "x".repeat(17 << 20));
    project.stage("a.json", large).run(&[]).exits(1).says("larger than 16 MiB").says("as `rows`");
    configure(&project, "data_source: {rows: orders}");
    project.run(&[]).exits(0);
    assert_eq!(sources(&project), json!([{"n": 1}]));
}
